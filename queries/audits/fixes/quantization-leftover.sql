-- Each observer op, with the value that it observes.
WITH observers AS (
    SELECT program_id, op_id, value_id AS source_id
    FROM main.operands
    INNER JOIN main.ops USING (program_id, op_id)
    WHERE category = 'observer' AND operands.role = 'x'
),

-- The values that are outputs, or that an op other than an observer reads.
read_values AS (
    SELECT value_id FROM main.uses ANTI JOIN observers USING (op_id) UNION SELECT value_id FROM main.outputs
),

-- The observers that can be dropped. One whose statistics another op reads is part of the computation.
plain AS (
    FROM observers
    WHERE op_id NOT IN (
        SELECT op_id FROM main.ssa_values SEMI JOIN read_values USING (value_id) WHERE lower(slot) <> 'out'
    )
)

SELECT program_id, 'drop op' AS action, op_id, NULL AS value_id, NULL AS source_id FROM plain
UNION ALL
SELECT program_id, 'read instead', op_id, value_id, source_id
FROM plain
INNER JOIN main.ssa_values USING (program_id, op_id)
WHERE lower(slot) = 'out'
UNION ALL
SELECT program_id, 'leave', op_id, NULL, NULL
FROM main.ops
ANTI JOIN plain USING (op_id)
WHERE category = 'observer';
