-- What each op that communicates with other ranks sends or receives.
--
-- ring is its group of ranks. root and peer count within that group. name, dtype and shape are those of the tensor; a
-- buffer of several has the shape of all their elements in a row. is_model_parallel: the ranks hold parts of one layer.
CREATE MACRO _messages(program_ids) AS TABLE
-- The ops that have a training role in the catalog. Those that communicate are among them.
WITH roles AS MATERIALIZED (
    FROM _ops_with_training_roles(program_ids)
),

-- The communication attributes of those ops, a row for each attribute set.
settings AS (
    SELECT
        attribute_set_id,
        any_value(try_cast(value AS INTEGER)) FILTER (name = 'ring_id') AS ring,
        any_value(try_cast(value AS INTEGER)) FILTER (name IN ('root', 'root_id')) AS root,
        any_value(try_cast(value AS INTEGER)) FILTER (name = 'peer') AS peer,
        any_value(try_cast(value AS INTEGER)) FILTER (name = 'reduce_type') AS reduce_type,
        any_value(nullif(try_cast(value AS BIGINT[]), [])) FILTER (name = 'out_shape') AS received_shape,
        bool_or(name = 'use_model_parallel' AND value = 'true') AS is_model_parallel
    FROM _internal._attribute_sets
    SEMI JOIN roles USING (attribute_set_id)
    WHERE _chosen(program_id, program_ids)
    GROUP BY attribute_set_id
),

-- The results of those ops.
results AS MATERIALIZED (
    SELECT made.*, roles.training_role
    FROM _values_in(program_ids) AS made
    INNER JOIN roles USING (op_id)
    WHERE made.position IS NOT NULL
),

-- Each buffer that fuses several tensors, with the flat shape of all their elements.
buffers AS (
    SELECT whole.program_id, whole.name, [sum(element_count(part.shape))::BIGINT] AS shape
    FROM results AS whole
    INNER JOIN results AS part USING (op_id)
    WHERE whole.training_role = 'buffer' AND whole.slot = 'FusedOutput' AND part.slot = 'Output'
    GROUP BY whole.program_id, whole.name
),

-- The tensor of each op: its first operand, or the result of a receive.
tensors AS (
    SELECT op_id, arg_min(value_id, position) AS value_id
    FROM (
        SELECT op_id, value_id, position FROM results WHERE training_role = 'receive'
        UNION ALL
        SELECT op_id, value_id, position FROM _uses_in(program_ids) SEMI JOIN roles USING (op_id) WHERE slot <> 'Cond'
    )
    GROUP BY op_id
)

SELECT
    roles.program_id,
    roles.op_id,
    roles.op_type,
    roles.training_role,
    coalesce(settings.ring, 0) AS ring,
    settings.root,
    settings.peer,
    settings.reduce_type,
    tensor.name,
    tensor.dtype,
    coalesce(settings.received_shape, buffers.shape, tensor.shape) AS shape,
    settings.is_model_parallel IS TRUE OR roles.kind = 'mp_allreduce_sum' AS is_model_parallel
FROM roles
LEFT JOIN settings USING (attribute_set_id)
LEFT JOIN tensors USING (op_id)
LEFT JOIN _values_in(program_ids) AS tensor USING (value_id)
LEFT JOIN buffers ON roles.program_id = buffers.program_id AND tensor.name = buffers.name
WHERE roles.training_role NOT IN ('order', 'buffer', 'loss-scaling');
