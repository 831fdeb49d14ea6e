-- The ops that are in training mode.
WITH active AS MATERIALIZED (
    SELECT program_id, op_id FROM _in_training_mode
),

-- The statistics that ONNX batch norms among them give as results. A norm that gives those is in training mode.
statistics AS (
    SELECT op_id, value_id
    FROM main.ssa_values AS made
    INNER JOIN main.ops USING (program_id, op_id)
    SEMI JOIN active USING (op_id)
    WHERE op_type = 'BatchNormalization' AND made.position > 0
),

-- The edits that put each op into evaluation mode, and `leave` for a norm whose statistics are read.
actions AS (
    SELECT
        'set' AS action,
        op_id,
        name,
        type,
        if(type = 'bool', (name = 'is_test')::VARCHAR, (name = 'is_test')::INTEGER::VARCHAR) AS value
    FROM main.attributes
    SEMI JOIN active USING (op_id)
    WHERE name IN ('is_test', 'training_mode', 'trainable_statistics')
    UNION ALL BY NAME
    SELECT 'set' AS action, op_id, name, 'bool' AS type, 'true' AS value
    FROM main.constant_arguments
    SEMI JOIN active USING (op_id)
    WHERE
        name = 'is_test' AND is_default AND op_id NOT IN (SELECT op_id FROM main.operands WHERE role = 'training_mode')
        AND op_id IN (SELECT op_id FROM main.ops INNER JOIN main.dialects USING (dialect) WHERE has_named_slots)
    UNION ALL BY NAME
    SELECT 'drop operand' AS action, op_id, value_id
    FROM main.uses
    SEMI JOIN active USING (op_id)
    WHERE slot = 'training_mode'
    UNION ALL BY NAME
    SELECT 'drop result' AS action, op_id, value_id FROM statistics
    UNION ALL BY NAME
    SELECT 'leave' AS action, op_id
    FROM statistics
    WHERE value_id IN (SELECT value_id FROM main.uses UNION SELECT value_id FROM main.outputs)
)

FROM actions INNER JOIN active USING (op_id);
