-- Statements about shapes and costs. Python runs them by name, with `library.query`.

-- name: of_program
-- The values of a program with their inferred dtypes and dimensions, in program order.
SELECT name, version, inferred_dtype AS dtype, dims, op_type, layer, value_id
FROM shapes
INNER JOIN main.ssa_values USING (program_id, value_id)
LEFT JOIN main.ops USING (program_id, op_id)
WHERE program_id = $program
ORDER BY op_id NULLS FIRST, value_id;

-- name: limits
-- What the ops of some programs demand, with the failures first.
SELECT program_id, verdict, statement, subject
FROM size_limits
WHERE _chosen(program_id, $ids)
ORDER BY program_id, verdict, op_id;

-- name: by_program
-- The total costs of each file. `paths` has the files, and `program_ids` the program of each.
SELECT
    path, macs, parameters, weight_bytes, peak_bytes, uncounted_ops, formula, uncounted_types, unsure_bodies,
    programs.name AS program, program_id
FROM (SELECT unnest($program_ids::INTEGER[]) AS program_id, unnest($paths::VARCHAR[]) AS path)
INNER JOIN costs_of($ids) USING (program_id)
INNER JOIN main.programs USING (program_id)
ORDER BY path, program_id;

-- name: by_layer
-- The costs of each layer of each file, in program order.
SELECT
    path,
    layer,
    if(
        bool_or(op_id IN (SELECT op_id FROM _internal._summed_costs WHERE macs IS NULL)), NULL, coalesce(sum(macs), 0)
    )::BIGINT AS macs,
    _whole_sum(parameters) AS parameters,
    _whole_sum(weight_bytes) AS weight_bytes,
    max(peak_bytes) AS peak_bytes,
    count(*) FILTER (is_uncounted) AS uncounted_ops,
    string_agg(formula, '+' ORDER BY op_id) AS formula,
    program_id
FROM (SELECT unnest($program_ids::INTEGER[]) AS program_id, unnest($paths::VARCHAR[]) AS path)
INNER JOIN costs_by_op_of($ids) USING (program_id)
GROUP BY path, program_id, layer
ORDER BY path, program_id, min(op_id);

-- name: by_op
-- The costs of each file, op by op.
SELECT
    path, op_id, op_type, layer, macs, parameters, weight_bytes, peak_bytes, is_uncounted::BIGINT AS uncounted_ops,
    formula, program_id
FROM (SELECT unnest($program_ids::INTEGER[]) AS program_id, unnest($paths::VARCHAR[]) AS path)
INNER JOIN costs_by_op_of($ids) USING (program_id)
ORDER BY path, op_id;

-- name: uncounted_types
-- The types of the ops whose cost cannot be counted.
SELECT DISTINCT op_type
FROM main.op_costs
INNER JOIN main.ops USING (program_id, op_id)
WHERE _chosen(program_id, $ids::INTEGER[]) AND formula IS NULL
ORDER BY op_type;

-- name: first_lost
-- The first tensor in use in some programs whose type is unknown although those of its op's operands are known, with
-- that op and whether it lacks its shape. It is the cause of the unknown types that follow.
-- The tensors of which the dtype, the rank or a size is unknown.
WITH lost AS MATERIALIZED (
    SELECT value_id, dims IS NULL OR list_count(dims) < len(dims) AS lacks_shape
    FROM shapes
    WHERE _chosen(program_id, $ids) AND (lacks_shape OR inferred_dtype IS NULL)
)

SELECT op_type, made.name, lacks_shape
FROM lost
INNER JOIN main.ssa_values AS made USING (value_id)
LEFT JOIN main.ops USING (program_id, op_id)
WHERE
    value_id IN (
        SELECT value_id FROM main.operands SEMI JOIN live_ops_of($ids) USING (op_id) WHERE _chosen(program_id, $ids)
        UNION ALL
        SELECT value_id FROM main.outputs
    )
ORDER BY
    NOT lacks_shape, (op_id IN (SELECT op_id FROM main.uses SEMI JOIN lost USING (value_id))) IS TRUE, op_id NULLS FIRST
LIMIT 1;

-- name: open_sizes
-- The dimensions of the tensors of some programs that are no numbers.
SELECT DISTINCT dim
FROM (SELECT unnest(dims) AS dim FROM shapes WHERE _chosen(program_id, $ids) AND elements IS NULL)
WHERE dim IS NOT NULL;

-- name: dead_ops
SELECT op_id FROM dead_ops_of($ids);

-- name: literals_behind
-- For each of `ops`, the nearest expand, tile or fill that it reads through the values in `fixed`. Such an op has a
-- literal size, which is then what froze a dimension.
WITH RECURSIVE
-- An op and the maker of one of its fixed operands.
reads AS (
    SELECT
        uses.op_id,
        makers.op_id AS maker_id,
        makers.kind IN ('expand', 'tile', 'full', 'full_with_tensor') AND makers.op_type <> 'Constant' AS has_literal
    FROM main.uses
    INNER JOIN main.ssa_values USING (value_id)
    INNER JOIN main.ops AS makers ON ssa_values.op_id = makers.op_id
    WHERE value_id IN (SELECT unnest($fixed::BIGINT[]))
),

-- The ops that each of `ops` reads in that way, up to those with a literal.
reached (start_id, op_id, has_literal) AS (
    SELECT op_id, op_id, FALSE FROM unnest($ops::BIGINT[]) AS starts (op_id)
    UNION
    SELECT reached.start_id, reads.maker_id, reads.has_literal
    FROM reached
    INNER JOIN reads USING (op_id)
    WHERE NOT reached.has_literal
)

SELECT start_id, max(op_id) AS maker_id, arg_max(op_type, op_id) AS maker_type
FROM reached
INNER JOIN main.ops USING (op_id)
WHERE has_literal
GROUP BY start_id;

-- name: fed_by_inputs
-- Those of `ops` that read something which is computed from an input.
WITH RECURSIVE
-- The uses in the programs of these ops.
chosen_uses AS MATERIALIZED (
    SELECT program_id, op_id, value_id
    FROM main.uses
    WHERE program_id IN (SELECT program_id FROM main.ops WHERE op_id IN (SELECT unnest($ops::BIGINT[])))
),

-- The ops that read an input, or a result of such an op.
fed (op_id) AS (
    SELECT op_id FROM chosen_uses SEMI JOIN main.inputs USING (value_id)
    UNION
    SELECT chosen_uses.op_id
    FROM fed
    INNER JOIN main.ssa_values USING (op_id)
    INNER JOIN chosen_uses USING (value_id)
)

SELECT op_id FROM fed WHERE op_id IN (SELECT unnest($ops::BIGINT[]));

-- name: current_programs
-- The programs whose stored shapes have this stamp.
SELECT program_id FROM main.inferences WHERE stamp = $stamp;
