-- Each tensor that an op lists as an operand, with a vector replaced by the tensors packed into it.
CREATE MACRO _gradient_operands(program_ids) AS TABLE
-- The operands that the ops list.
WITH own AS NOT MATERIALIZED (
    SELECT program_id, op_id, slot, value_id FROM main.uses WHERE _chosen(program_id, program_ids)
),

-- Each vector, with the tensors that are packed into it.
packed AS (
    SELECT vector.value_id, own.value_id AS element_id
    FROM main.ssa_values AS vector
    INNER JOIN main.ops USING (program_id, op_id)
    INNER JOIN own USING (program_id, op_id)
    WHERE _chosen(program_id, program_ids) AND ops.category = 'pack'
)

SELECT program_id, op_id, slot, coalesce(element_id, value_id) AS value_id FROM own LEFT JOIN packed USING (value_id);

-- The forward values whose data the backward pass reads, and so keeps alive. In a loop that is once for each round.
--
-- program_ids, targets, sources, no_gradient: as in parameter_gradients_of.
-- Returns program_id, value_id, name, dtype, shape, bytes (NULL with a dynamic dimension), unit_bytes (with each
-- dynamic dimension taken as 1), is_parameter (it is in memory anyway) and op_ids (whose gradients read it).
--
-- Example:
--   SELECT sum(unit_bytes) FROM saved_values_of([1]) WHERE NOT is_parameter;
CREATE MACRO saved_values_of(program_ids, targets := NULL, sources := NULL, no_gradient := NULL) AS TABLE
-- Each value, with the op and the slot that write it.
WITH written AS NOT MATERIALIZED (
    SELECT program_id, op_id, slot, value_id FROM main.ssa_values WHERE _chosen(program_id, program_ids)
),

-- Each vector, with the tensors that are unpacked from it.
unpacked AS (
    SELECT uses.value_id, written.value_id AS element_id
    FROM main.uses
    INNER JOIN main.ops USING (program_id, op_id)
    INNER JOIN written USING (program_id, op_id)
    WHERE _chosen(program_id, program_ids) AND ops.category = 'unpack'
),

-- Each op, with the tensors that it reads and writes by slot.
touched AS (
    SELECT op_id, 'input' AS direction, slot AS name, value_id FROM _gradient_operands(program_ids)
    UNION ALL
    SELECT op_id, 'output', slot, coalesce(element_id, value_id) FROM written LEFT JOIN unpacked USING (value_id)
),

-- Each value that a gradient reads, with the ops on the gradient path that save it.
saved AS (
    SELECT value_id, list(DISTINCT op_id ORDER BY op_id) AS op_ids
    FROM gradient_path_of(program_ids, targets := targets, sources := sources, no_gradient := no_gradient)
    INNER JOIN main.ops USING (program_id, op_id, op_type)
    INNER JOIN touched USING (op_id)
    INNER JOIN main.op_slots USING (dialect, op_type, direction, name)
    WHERE _chosen(program_id, program_ids) AND is_saved AND category NOT IN ('branch', 'loop')
    GROUP BY value_id
)

SELECT
    program_id,
    value_id,
    name,
    dtype,
    shape,
    tensor_bytes(dtype, shape) AS bytes,
    tensor_bytes(dtype, list_transform(shape, LAMBDA size: abs(size))) AS unit_bytes,
    persistable IS TRUE OR value_id IN (SELECT value_id FROM main.parameters) AS is_parameter,
    op_ids
FROM main.ssa_values
INNER JOIN saved USING (value_id)
WHERE _chosen(program_id, program_ids) AND coalesce(kind, '') NOT IN ('none', 'scope');

-- The rows of dynamic_shape_ops_of. gradient_path names a relation like gradient_path_of.
CREATE MACRO _dynamic_shape_ops(program_ids, gradient_path) AS TABLE
-- Each op that reads or captures a value with a dynamic dimension, with the first such value.
WITH dynamic AS (
    SELECT
        operands.op_id,
        min(value_id) AS value_id,
        arg_min(shape, value_id) AS shape,
        bool_or(kind = 'tensor') AS is_dense
    FROM (
        SELECT op_id, value_id FROM _gradient_operands(program_ids)
        UNION ALL
        SELECT op_id, value_id FROM captures_of(program_ids)
    ) AS operands
    INNER JOIN main.ssa_values USING (value_id)
    WHERE _chosen(program_id, program_ids) AND list_contains(shape, -1)
    GROUP BY operands.op_id
),

-- The exemptions name PIR ops. An op of another dialect is exempt if an op of its kind is.
exempt_kinds AS (
    SELECT DISTINCT kind FROM main.op_catalog WHERE dynamic_shape_vjp
),

-- The dialects for which the catalog lists exemptions.
listing_dialects AS (
    SELECT DISTINCT dialect FROM main.op_catalog WHERE dynamic_shape_vjp
)

SELECT
    program_id,
    op_id,
    op_type,
    dynamic.is_dense AND NOT if(
        dialect IN (SELECT dialect FROM listing_dialects),
        known.dynamic_shape_vjp IS TRUE,
        ops.kind IN (SELECT kind FROM exempt_kinds)
    ) AS skipped_in_3,
    dynamic.value_id,
    dynamic.shape,
    ops.layer,
    ops.source
FROM query_table(gradient_path) AS path
INNER JOIN main.ops USING (program_id, op_id, op_type)
INNER JOIN dynamic USING (op_id)
LEFT JOIN main.op_catalog AS known USING (dialect, op_type)
WHERE
    _chosen(program_id, program_ids)
    AND ops.category NOT IN ('pack', 'unpack')
    AND path.caveat IS DISTINCT FROM 'no gradient rule';

-- The ops on the gradient path whose gradient Paddle would not decompose into primitive ops, because an operand has
-- a dynamic dimension. Paddle 2.6 skips them all. Paddle 3 looks only at dense tensors, and exempts some ops.
--
-- program_ids, targets, sources, no_gradient: as in parameter_gradients_of.
-- Returns program_id, op_id, op_type, skipped_in_3, the value_id and shape of its first dynamic operand, layer and
-- source.
--
-- Example:
--   SELECT op_type, count(*) FROM dynamic_shape_ops_of([1]) WHERE skipped_in_3 GROUP BY ALL;
CREATE MACRO dynamic_shape_ops_of(program_ids, targets := NULL, sources := NULL, no_gradient := NULL) AS TABLE
-- The ops that a gradient goes through.
WITH _path AS (
    FROM gradient_path_of(program_ids, targets := targets, sources := sources, no_gradient := no_gradient)
)

FROM _dynamic_shape_ops(program_ids, '_path');
