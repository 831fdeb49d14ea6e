-- The constant arguments that rules read. One that the file leaves out has its default, and one that is computed
-- while the program runs is NULL.
CREATE VIEW _internal._arguments AS
-- The ops of the kinds whose arguments rules read.
WITH _wanted AS MATERIALIZED (
    SELECT program_id, op_id, attribute_set_id, dialect, op_type, kind
    FROM main.ops
    WHERE kind IN (
        'dropout', 'dropout_nd', 'fused_dropout_add', 'rnn', 'batch_norm', 'sync_batch_norm', 'pool1d',
        'pool2d', 'pool3d', 'softplus', 'cross_entropy_with_softmax'
    )
),

-- Their arguments. For an op in a function, what the calls pass takes the place of its own.
stated AS (
    SELECT program_id, op_id, name, value FROM _arguments_of('_wanted') ANTI JOIN _passed_arguments USING (op_id, name)
    UNION ALL
    FROM _passed_arguments SEMI JOIN _wanted USING (op_id)
)

FROM stated
WHERE name IN (
    'p', 'dropout_prob', 'is_test', 'training_mode', 'num_layers', 'use_global_stats', 'trainable_statistics',
    'adaptive', 'global_pooling', 'kernel_size', 'beta', 'threshold', 'use_softmax', 'momentum', 'update_rate'
);

-- The ops that are set to behave as in training. rate is that of the dropout, NULL if it is computed,
-- and every framework's default of 0.5 if the file leaves it out.
CREATE VIEW _internal._in_training_mode AS
-- The dropouts, batch norms and RNNs whose flags or results say that they train.
WITH switched_on AS (
    SELECT op_id
    FROM _arguments
    INNER JOIN main.ops USING (op_id)
    WHERE
        -- Pools and activations may carry the flag too, but compute the same either way.
        (kind LIKE '%dropout%' OR kind LIKE '%batch_norm' OR kind = 'rnn')
        AND (
            (name = 'is_test' AND value IN ('false', '0'))
            OR (name IN ('training_mode', 'trainable_statistics') AND trim(value, '[]') IN ('true', '1'))
        )
    UNION
    -- Before opset 14, ONNX has no flag: a norm that gives its statistics is in training mode.
    SELECT op_id
    FROM main.ssa_values AS made
    INNER JOIN main.ops USING (program_id, op_id)
    WHERE
        op_type = 'BatchNormalization' AND made.position > 0
        AND op_id NOT IN (SELECT op_id FROM _arguments WHERE name IN ('training_mode', 'is_test'))
),

-- Each of those, with the arguments that can make the mode harmless: global statistics, the rate and the layers.
modes AS (
    SELECT
        op_id,
        max(_number(value)) FILTER (name = 'use_global_stats') AS use_global_stats,
        bool_or(name IN ('p', 'dropout_prob')) AS states_rate,
        max(_number(value)) FILTER (name IN ('p', 'dropout_prob')) AS stated_rate,
        max(_number(value)) FILTER (name = 'num_layers') AS layers
    FROM switched_on
    LEFT JOIN _arguments USING (op_id)
    GROUP BY op_id
)

SELECT program_id, op_id, op_type, kind LIKE '%batch_norm' AS is_norm, if(states_rate, stated_rate, 0.5) AS rate
FROM modes
INNER JOIN main.ops USING (op_id)
WHERE use_global_stats IS DISTINCT FROM 1 AND rate IS DISTINCT FROM 0 AND layers IS DISTINCT FROM 1;
