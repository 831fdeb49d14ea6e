WITH active AS (
    SELECT op_id FROM _in_training_mode
)

SELECT
    'set' AS action,
    op_id,
    name,
    type,
    CASE WHEN type = 'bool' THEN (name = 'is_test')::VARCHAR ELSE (name = 'is_test')::INTEGER::VARCHAR END AS value
FROM main.attributes
SEMI JOIN active USING (op_id)
WHERE name IN ('is_test', 'training_mode', 'trainable_statistics')
UNION ALL BY NAME
SELECT 'set' AS action, op_id, name, 'bool' AS type, 'true' AS value
FROM main.constant_arguments
SEMI JOIN active USING (op_id)
WHERE name = 'is_test' AND is_default AND op_id NOT IN (SELECT op_id FROM main.operands WHERE role = 'training_mode')
AND op_id IN (SELECT op_id FROM main.ops INNER JOIN main.dialects USING (dialect) WHERE has_named_slots)
UNION ALL BY NAME
SELECT 'drop operand' AS action, op_id, value_id
FROM main.uses
SEMI JOIN active USING (op_id)
WHERE slot = 'training_mode'
UNION ALL BY NAME
-- An ONNX norm that gives its statistics is in training mode.
SELECT 'drop result' AS action, op_id, value_id
FROM main.ssa_values AS made
INNER JOIN main.ops USING (program_id, op_id)
SEMI JOIN active USING (op_id)
WHERE op_type = 'BatchNormalization' AND made.position > 0;
