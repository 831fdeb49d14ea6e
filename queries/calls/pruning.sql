-- Statements of slices and drafts. Python runs them by name, with `library.query`.

-- name: why
-- A shortest path from an op to what keeps it in a slice.
WITH own AS (FROM main.ssa_values WHERE program_id = $programs[1])

SELECT
    ops.op_id, ops.op_type, via.name || if(via.version > 0, '#' || via.version, '') AS value,
    step.reason, ops.layer, ops.source
FROM _slice_path($start, $targets, $sources, $effects, $programs) AS step
LEFT JOIN own AS via USING (value_id)
LEFT JOIN own AS passing ON passing.value_id = -step.node_id
LEFT JOIN (FROM main.ops WHERE program_id = $programs[1]) AS ops
    ON ops.op_id = if(step.node_id > 0, step.node_id, passing.op_id)
ORDER BY step.distance DESC;

-- name: input_nodes
-- A program's inputs, each with its node.
SELECT value_id, inputs.name, _node(origin, op_id, value_id)
FROM main.inputs
INNER JOIN main.ssa_values USING (program_id, value_id)
WHERE program_id = $program
ORDER BY inputs.position;

-- name: updated_variables
-- The variables that optimizers update.
SELECT variable
FROM _optimizer_operands([$program])
INNER JOIN _variables([$program]) USING (value_id)
WHERE slot = 'param';

-- name: slice
-- The nodes of a slice, the sources that it reads, and the inputs that it lacks.
SELECT
    list(node_id) FILTER (node_id IS NOT NULL),
    list(fed_id) FILTER (fed_id IS NOT NULL),
    list(missing_id) FILTER (missing_id IS NOT NULL)
FROM _slice($targets, $sources, $effects, $programs);
