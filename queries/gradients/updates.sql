-- The optimizer op that updates each parameter of some programs. The columns are those of parameter_updates.
CREATE MACRO _parameter_updates(program_ids) AS TABLE
-- The parameters and gradients that optimizer ops read.
WITH optimizer_operands AS MATERIALIZED (
    SELECT program_id, op_id, lower(uses.slot) AS slot, uses.slot_index, uses.value_id
    FROM main.ops
    INNER JOIN main.uses USING (program_id, op_id)
    ANTI JOIN _abandoned_blocks(program_ids) USING (block_id)
    WHERE
        _chosen(program_id, program_ids) AND ops.category = 'optimizer'
        AND lower(uses.slot) IN ('param', 'params', 'grad', 'grads')
),

-- The elements of those that are vectors. An op that updates many parameters may take them as one.
vectors AS (
    SELECT made.value_id AS vector_id, uses.value_id, uses.position
    FROM main.ssa_values AS made
    INNER JOIN main.uses USING (program_id, op_id)
    WHERE
        _chosen(program_id, program_ids) AND made.kind = 'vector'
        AND made.value_id IN (SELECT value_id FROM optimizer_operands)
),

-- The write of a parameter that each op reads, with the gradient that it applies.
updates AS (
    SELECT
        program_id,
        op_id,
        any_value(coalesce(vectors.value_id, operand.value_id)) FILTER (starts_with(slot, 'param')) AS updated_id,
        any_value(coalesce(vectors.value_id, operand.value_id)) FILTER (starts_with(slot, 'grad')) AS applied_value_id
    FROM optimizer_operands AS operand
    LEFT JOIN vectors ON operand.value_id = vectors.vector_id
    GROUP BY program_id, op_id, coalesce(vectors.position, operand.slot_index)
    HAVING applied_value_id IS NOT NULL
),

-- Each parameter of those programs as it is loaded, with the name of its variable.
loaded AS (
    SELECT program_id, ssa_values.name, parameters.name AS parameter, value_id
    FROM main.parameters
    INNER JOIN main.ssa_values USING (program_id, value_id)
    WHERE _chosen(program_id, program_ids) AND program_id IN (SELECT program_id FROM optimizer_operands)
)

SELECT updates.program_id, loaded.parameter, loaded.value_id, updates.op_id, updates.applied_value_id
FROM updates
INNER JOIN _values_in(program_ids) AS updated ON updates.updated_id = updated.value_id
INNER JOIN loaded ON updated.program_id = loaded.program_id AND updated.name = loaded.name;

-- The optimizer op that updates each parameter, in all programs.
--
-- Example:
--   SELECT parameter, op_type FROM parameter_updates JOIN ops USING (op_id);
CREATE VIEW parameter_updates AS
FROM _parameter_updates('all');
