-- id: cycle
-- severity: error
-- precision: very-high
-- title: An op needs its own result
-- remedy: Export it again. If a tool rewired the graph, it connected an op to a value that comes after it, or gave two
--   values one name.
--
-- Reports the first op of a cycle, once for a program.
--
-- Silent on loops, and on nodes that are only out of order.
SELECT
    program_id,
    min(op_id) AS op_id,
    format(
        'The graph has a cycle: {} reads {}, which is computed from its own result.',
        arg_min(op_type, op_id), first(name ORDER BY op_id, maker_id DESC)
    ) AS message,
    '' AS subject
FROM _early_reads
INNER JOIN main.ops USING (program_id, op_id)
WHERE is_cycle
GROUP BY program_id;
