-- The constant arguments that rules read. One that the file leaves out has its default, and one that is computed
-- while the program runs is NULL.
CREATE VIEW _arguments AS
WITH wanted (kinds, names) AS (
    VALUES
    (['reshape'], ['shape']),
    (['dropout', 'dropout_nd', 'fused_dropout_add'], ['p', 'dropout_prob', 'is_test', 'training_mode']),
    (['rnn'], ['dropout_prob', 'is_test', 'num_layers']),
    (['batch_norm', 'sync_batch_norm'], ['is_test', 'use_global_stats', 'trainable_statistics', 'training_mode']),
    (['pool2d', 'pool3d'], ['adaptive', 'global_pooling', 'kernel_size']),
    (['softplus'], ['beta', 'threshold'])
),

slots AS MATERIALIZED (
    SELECT dialect, op_type, op_slots.direction, op_slots.name AS slot, op_slots.canonical AS name, default_value
    FROM main.op_slots
    INNER JOIN main.op_catalog USING (dialect, op_type)
    INNER JOIN wanted ON list_contains(wanted.kinds, op_catalog.kind) AND list_contains(wanted.names, canonical)
    WHERE op_slots.direction <> 'output'
),

asked AS MATERIALIZED (
    SELECT program_id, op_id, attribute_set_id, direction, slot, name, default_value
    FROM main.ops
    INNER JOIN slots USING (dialect, op_type)
),

operands AS (
    SELECT
        asked.program_id,
        asked.op_id,
        asked.name,
        CASE
            WHEN count(constants.value) < count(*) THEN NULL
            WHEN count(*) = 1 THEN any_value(constants.value)
            ELSE '[' || string_agg(trim(constants.value, '[]'), ',' ORDER BY uses.slot_index) || ']'
        END AS value
    FROM asked
    INNER JOIN main.uses USING (op_id, slot)
    LEFT JOIN main._constants AS constants USING (value_id)
    WHERE asked.direction = 'input'
    GROUP BY asked.program_id, asked.op_id, asked.name
)

SELECT program_id, op_id, name, value FROM operands
UNION ALL
SELECT asked.program_id, asked.op_id, asked.name, coalesce(max(sets.value), max(asked.default_value))
FROM asked
ANTI JOIN operands USING (op_id, name)
LEFT JOIN main._attribute_sets AS sets ON asked.attribute_set_id = sets.attribute_set_id AND asked.slot = sets.name
GROUP BY asked.program_id, asked.op_id, asked.name
HAVING count(sets.value) + count(asked.default_value) > 0;

-- The ops that are set to behave as in training. rate is that of the dropout, NULL if it is computed,
-- and every framework's default of 0.5 if the file leaves it out.
CREATE VIEW _in_training_mode AS
WITH switched_on AS (
    SELECT op_id
    FROM main._arguments
    WHERE
        (name = 'is_test' AND value IN ('false', '0'))
        OR (name IN ('training_mode', 'trainable_statistics') AND trim(value, '[]') IN ('true', '1'))
),

modes AS (
    SELECT
        program_id,
        op_id,
        max(_number(value)) FILTER (name = 'use_global_stats') AS use_global_stats,
        bool_or(name IN ('p', 'dropout_prob')) AS states_rate,
        max(_number(value)) FILTER (name IN ('p', 'dropout_prob')) AS stated_rate,
        max(_number(value)) FILTER (name = 'num_layers') AS layers
    FROM main._arguments
    WHERE op_id IN (SELECT op_id FROM switched_on)
    GROUP BY program_id, op_id
)

SELECT program_id, op_id, op_type, kind LIKE '%batch_norm' AS is_norm, if(states_rate, stated_rate, 0.5) AS rate
FROM modes
INNER JOIN main.ops USING (program_id, op_id)
WHERE use_global_stats IS DISTINCT FROM 1 AND rate IS DISTINCT FROM 0 AND layers IS DISTINCT FROM 1;
