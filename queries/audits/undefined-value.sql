-- id: undefined-value
-- severity: error
-- precision: very-high
-- title: An op reads a value that nothing defines
-- remedy: Export the program again. If a tool edited or pruned it, that tool removed the writer or dropped an input.
--
-- Reports each value that is read or fetched with no earlier write, and that is no input, parameter, argument or
-- outer value. The finding stands at its first reader.
--
-- Silent on omitted optional operands, tensor arrays, step scopes, values that a loop carries or only a branch writes,
-- gradients that a gradient op treats as zero, and the queue that a data loader supplies when it starts.
WITH undefined AS MATERIALIZED (
    SELECT program_id, value_id, name, dtype
    FROM main.ssa_values
    WHERE origin = 'undefined' AND coalesce(kind, 'tensor') IN ('tensor', 'selected_rows', 'sparse_coo', 'sparse_csr')
),

-- Handing a variable to a body is no read. Making another value of it, as a loop variable or a yield does, is one.
handed_on AS (
    SELECT undefined.value_id
    FROM undefined
    INNER JOIN main.flows ON undefined.value_id = flows.source_id
    INNER JOIN main.ssa_values AS receiver ON flows.value_id = receiver.value_id
    WHERE receiver.name <> undefined.name
),

reads AS (
    SELECT value_id, op_id
    FROM main.uses
    SEMI JOIN undefined USING (value_id)
    WHERE NOT is_forwarded OR value_id IN (SELECT value_id FROM handed_on)
    UNION ALL
    SELECT value_id, op_id FROM main.implicit_uses WHERE kind IN ('attribute', 'condition')
    UNION ALL
    SELECT value_id, op_id FROM main.outputs
)

SELECT
    undefined.program_id,
    min(op_id) AS op_id,
    value_id,
    format(
        'Nothing defines {}, which {}.',
        undefined.name,
        coalesce(arg_min(op_type, op_id) FILTER (category <> 'output') || ' reads', 'is an output')
    ) AS message
FROM undefined
INNER JOIN reads USING (value_id)
LEFT JOIN main.ops USING (op_id)
WHERE category IS DISTINCT FROM 'gradient' AND NOT (category IS NOT DISTINCT FROM 'reader' AND dtype IS NULL)
GROUP BY undefined.program_id, value_id, undefined.name;
