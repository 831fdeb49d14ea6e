-- The ops that only training needs, in the programs that train. Gradients alone do not make one: a program with
-- outputs may differentiate by its inputs on purpose.
CREATE VIEW _internal._training_ops AS
-- The gradient, optimizer and reader ops, and those whose role is in the backward pass or the update.
WITH candidates AS MATERIALIZED (
    SELECT program_id, op_id, category
    FROM main.ops
    WHERE category IN ('gradient', 'optimizer', 'reader') OR role IN ('seed', 'backward', 'optimize')
),

-- The programs in which a live gradient op computes the gradient of a weight, and an op reads that. A gradient op names
-- the result for an operand after that operand's slot.
weight_gradients AS (
    SELECT program_id
    FROM candidates
    INNER JOIN main.uses USING (program_id, op_id)
    SEMI JOIN main.parameters USING (value_id)
    INNER JOIN main.ssa_values AS made USING (program_id, op_id)
    WHERE
        candidates.category = 'gradient'
        AND made.kind <> 'none'
        AND lower(made.slot) IN (lower(uses.slot) || '@grad', lower(uses.slot) || '_grad')
        AND made.op_id NOT IN (SELECT op_id FROM _dead)
        AND made.value_id IN (SELECT value_id FROM main.uses)
)

SELECT program_id, op_id, category
FROM candidates
WHERE
    program_id IN (
        SELECT program_id FROM candidates WHERE category IN ('optimizer', 'reader')
        UNION ALL
        SELECT program_id FROM _purposes WHERE has_gradients AND NOT has_outputs
        UNION ALL
        SELECT program_id FROM weight_gradients
    );
