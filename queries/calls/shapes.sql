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
