-- Each value that is read or fetched although nothing defines it, with each op that reads it.
CREATE VIEW _internal._undefined_reads AS
-- The tensors that nothing defines.
WITH undefined AS MATERIALIZED (
    SELECT program_id, value_id, name, dtype
    FROM main.ssa_values
    WHERE origin = 'undefined' AND coalesce(kind, 'tensor') IN ('tensor', 'selected_rows', 'sparse_coo', 'sparse_csr')
),

-- Those that flow into a value of another name, as a loop variable or a yield does. That is a read, and only handing a
-- variable to a body is not.
handed_on AS (
    SELECT undefined.value_id
    FROM undefined
    INNER JOIN main.flows ON undefined.value_id = flows.source_id
    INNER JOIN main.ssa_values AS receiver ON flows.value_id = receiver.value_id
    WHERE receiver.name <> undefined.name
),

-- Each operand, attribute, condition or output that may read one, with its op.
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

SELECT undefined.program_id, value_id, undefined.name, op_id, op_type, category
FROM undefined
INNER JOIN reads USING (value_id)
LEFT JOIN main.ops USING (op_id)
ANTI JOIN _abandoned_blocks('all') USING (block_id)
WHERE category IS DISTINCT FROM 'gradient' AND NOT (category IS NOT DISTINCT FROM 'reader' AND dtype IS NULL);

-- The programs in which ops or inputs may reach no output only because of another fault, each with the likeliest one.
-- Dropping them would delete what the model was meant to compute.
CREATE VIEW _internal._false_deaths AS
-- The inputs that reach no output, with their types and shapes.
WITH unused_inputs AS MATERIALIZED (
    SELECT program_id, unused.name, dtype, shape
    FROM _unused AS unused
    INNER JOIN main.ssa_values USING (program_id, value_id)
    WHERE is_input
),

-- The weights and constants that a live op reads as its data, and not as a filter, a table or a matrix to multiply by.
constant_data AS (
    SELECT program_id, held.name, held.dtype, held.shape
    FROM main.operands
    INNER JOIN main.ops AS reader USING (program_id, op_id)
    INNER JOIN main.ssa_values AS held USING (program_id, value_id)
    LEFT JOIN main.ops AS maker ON held.op_id = maker.op_id
    ANTI JOIN _dead ON reader.op_id = _dead.op_id
    WHERE
        program_id IN (SELECT program_id FROM unused_inputs) AND len(held.shape) > 1
        AND (value_id IN (SELECT value_id FROM main.parameters) OR maker.category = 'constant')
        AND operands.role NOT IN ('filter', 'weight', 'w', 'r')
        AND NOT (reader.family = 'matmul' AND operands.role <> 'x')
        AND NOT (reader.kind = 'gather' AND operands.role = 'x')
),

-- Each fault that can make code look dead, in words. Rank 1 is the likeliest.
causes (program_id, rank, cause) AS (
    SELECT program_id, 1, format('nothing defines {}, so what was meant to make it only looks unused', name)
    FROM _undefined_reads
    ANTI JOIN _dead USING (op_id)
    UNION ALL
    SELECT program_id, 2, 'a name is defined twice, so one of its writers only looks unused'
    FROM main.defects
    WHERE kind = 'name defined twice' AND is_fatal
    UNION ALL
    SELECT
        unused.program_id,
        3,
        format(
            'the input {} reaches no output while the constant {} has its type and shape, so an example of it was '
            || 'probably baked in at export',
            unused.name, baked.name
        )
    FROM unused_inputs AS unused
    INNER JOIN constant_data AS baked USING (program_id, dtype)
    WHERE
        len(unused.shape) = len(baked.shape)
        AND list_bool_and([size IN (-1, baked.shape[axis]) FOR size, axis IN unused.shape])
    UNION ALL
    SELECT program_id, 4, 'no input reaches an output, so an example input was probably baked in at export'
    FROM unused_inputs
    GROUP BY program_id
    HAVING count(*) = (SELECT count(*) FROM main.inputs WHERE inputs.program_id = unused_inputs.program_id)
)

SELECT program_id, first(cause ORDER BY rank, cause) AS cause FROM causes GROUP BY program_id;
