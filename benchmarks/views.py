"""Questions on the format-neutral views, each with its nearest form on the raw tables."""

QUESTIONS = {
    "`operands`": (
        "SELECT shape, count(*) FROM operands WHERE role = 'filter' GROUP BY ALL",
        """SELECT shape, count(*) FROM uses JOIN ops USING (op_id) JOIN ssa_values USING (value_id)
        WHERE op_type LIKE '%conv%' AND uses.slot = 'filter' GROUP BY ALL""",
    ),
    "`constant_arguments`": (
        """SELECT value, count(*) FROM constant_arguments JOIN ops USING (op_id)
        WHERE family = 'convolution' AND name = 'groups' GROUP BY ALL""",
        """SELECT value, count(*) FROM attributes JOIN ops USING (op_id)
        WHERE op_type LIKE '%conv%' AND name = 'groups' GROUP BY ALL""",
    ),
    "`op_edges`": (
        "SELECT producer_kind, user_kind, count(*) FROM op_edges GROUP BY ALL",
        """SELECT producer.kind, reader.kind, count(*) FROM uses JOIN ops AS reader USING (op_id)
        JOIN ssa_values AS used USING (value_id) JOIN ops AS producer ON used.op_id = producer.op_id GROUP BY ALL""",
    ),
    "`loaded_tensors`": (
        "SELECT program_id, sum(elements) FROM loaded_tensors WHERE is_parameter GROUP BY ALL",
        """SELECT program_id, sum(element_count(shape)) FROM parameters JOIN ssa_values USING (program_id, value_id)
        GROUP BY ALL""",
    ),
}
