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

-- name: completion
-- The values on the ways from the lacking inputs to the targets that go round the sources. Each has its name, the node
-- that makes it (NULL for a lacking input), those that read it (NULL for one that a source reaches), and whether it can
-- be fed.
-- The dependencies that a slice with these targets and sources walks.
WITH RECURSIVE _edges AS MATERIALIZED (
    FROM _slice_dependencies($targets, $sources, $effects, $programs)
),

-- Node 0, the caller, which needs the targets.
_caller AS (
    SELECT 0 AS node_id
),

-- The edges out of the nodes that the slice keeps.
_kept AS MATERIALIZED (
    FROM _edges WHERE node_id IN (FROM _needed_nodes('_caller', '_edges'))
),

-- Those edges turned round, for walking downstream.
_reversed AS MATERIALIZED (
    SELECT source_node_id AS node_id, node_id AS source_node_id FROM _kept
),

-- The nodes that read a source, and the caller.
_readers AS (
    SELECT node_id FROM _kept WHERE source_node_id IS NULL OR value_id IN (SELECT unnest($sources::BIGINT[]))
    UNION ALL
    SELECT 0
),

-- The nodes of the inputs that the slice lacks.
_lacking AS (
    SELECT _node(origin, op_id, value_id) AS node_id
    FROM main.ssa_values
    WHERE program_id = $programs[1] AND value_id IN (SELECT unnest($missing::BIGINT[]))
),

-- Those readers, and all that is downstream of them. The cut lies before these.
after AS MATERIALIZED (
    FROM _needed_nodes('_readers', '_reversed')
),

-- The other nodes that follow from a lacking input. The cut goes through these.
before AS MATERIALIZED (
    FROM _needed_nodes('_lacking', '_reversed') EXCEPT FROM after
),

-- The values of the program.
own AS MATERIALIZED (
    FROM main.ssa_values WHERE program_id = $programs[1]
)

SELECT
    if(value_id IN (FROM _rewritten($programs)), own.name || '#' || version, coalesce(inputs.name, own.name)) AS label,
    if(source_node_id IN (FROM _lacking), NULL, source_node_id) AS maker_id,
    list(if(node_id IN (FROM after), NULL, node_id) ORDER BY node_id),
    own.kind = 'tensor' AND own.block_id = (SELECT min(block_id) FROM own) AS can_be_fed
FROM _kept
LEFT JOIN own USING (value_id)
LEFT JOIN main.inputs USING (value_id)
WHERE source_node_id IN (FROM before)
GROUP BY value_id, label, maker_id, can_be_fed
ORDER BY value_id;

-- name: matching
-- The top-level tensors that ops compute and whose name matches a pattern, leaving out what a runtime never fills.
SELECT value_id
FROM main.ssa_values AS made
INNER JOIN main.ops USING (program_id, op_id, block_id)
INNER JOIN main.blocks USING (program_id, block_id)
WHERE
    program_id = $program AND blocks.position = 0 AND made.name GLOB $pattern
    AND coalesce(made.kind, 'tensor') = 'tensor' AND origin IN ('result', 'merge')
    AND category NOT IN ('input', 'output', 'parameter', 'constant')
    AND (
        value_id IN (SELECT value_id FROM main.uses UNION ALL SELECT value_id FROM main.outputs) OR made.name = $pattern
    )
    AND op_id IN (SELECT op_id FROM live_ops_of([$program]))
ORDER BY value_id;

-- name: layer_ends
-- The tensors that leave the top-level ops of a layer, or those that enter them and depend on an input.
-- The top-level ops of the layer.
WITH inside AS MATERIALIZED (
    SELECT op_id
    FROM main.ops
    INNER JOIN main.blocks USING (program_id, block_id)
    WHERE program_id = $program AND blocks.position = 0 AND (layer GLOB $layer OR contains(layer, $layer))
),

-- The inputs of the program.
_fed AS (
    SELECT value_id FROM main.inputs WHERE program_id = $program
),

-- Each value that is read or fetched, and whether by an op of the layer.
reads AS (
    SELECT value_id, op_id IN (FROM inside) AS is_inside FROM real_inputs_of([$program])
    UNION
    SELECT value_id, FALSE FROM main.outputs WHERE program_id = $program
)

SELECT DISTINCT value_id
FROM reads
INNER JOIN downstream('_fed', [$program]) USING (value_id)
WHERE is_inside = $entering AND coalesce(op_id IN (FROM inside), FALSE) <> $entering
ORDER BY value_id;

-- name: kept_after_edit
-- The nodes that a program needs once some reads are cut, others added and some ops dropped. What was dead before
-- stays unless `sweeps`.
-- The dependencies before the edit.
WITH whole AS MATERIALIZED (
    SELECT node_id, source_node_id, value_id FROM _dependencies([$program])
),

-- Each value, with its node.
own AS MATERIALIZED (
    SELECT value_id, op_id, name, version, _node(origin, op_id, value_id) AS node_id
    FROM main.ssa_values
    WHERE program_id = $program
),

-- The nodes of the dropped ops and of their results.
dropped AS MATERIALIZED (
    SELECT unnest($dropped::BIGINT[]) AS node_id
    UNION
    SELECT node_id FROM own WHERE op_id IN (SELECT unnest($dropped::BIGINT[]))
),

-- Each dropped write in place, with the node of the last write before it that stays, which its readers then see.
replaced AS (
    SELECT lost.value_id, earlier.node_id AS source_node_id
    FROM (FROM own SEMI JOIN dropped USING (node_id) WHERE version > 0) AS lost
    ASOF INNER JOIN (FROM own ANTI JOIN dropped USING (node_id)) AS earlier
        ON lost.name = earlier.name AND lost.version > earlier.version
),

-- The dependencies after the edit: without the cut reads and those on dropped nodes, and with the new reads.
_edges AS MATERIALIZED (
    SELECT node_id, coalesce(replaced.source_node_id, whole.source_node_id) AS source_node_id
    FROM whole
    LEFT JOIN replaced USING (value_id)
    ANTI JOIN (SELECT unnest($cut_ops::BIGINT[]) AS node_id, unnest($cut_values::BIGINT[]) AS value_id)
        USING (node_id, value_id)
    WHERE replaced.value_id IS NOT NULL OR whole.source_node_id NOT IN (FROM dropped)
    UNION ALL
    SELECT reader_id, node_id
    FROM (SELECT unnest($new_ops::BIGINT[]) AS reader_id, unnest($new_values::BIGINT[]) AS value_id)
    INNER JOIN own USING (value_id)
),

-- The nodes that stay in any case: the ends, the side effects and, unless `sweeps`, what was dead. None that is dropped
-- or in a block that nothing runs.
_roots AS MATERIALIZED (
    (
        SELECT node_id FROM own WHERE value_id IN (SELECT unnest($ends::BIGINT[]))
        UNION ALL
        SELECT op_id
        FROM main.ops
        WHERE program_id = $program AND effect IN ('io', 'state', 'unknown') AND category NOT IN ('input', 'output')
        UNION ALL
        SELECT node_id FROM _dead_nodes([$program]) WHERE NOT $sweeps
    )
    EXCEPT
    FROM dropped
    EXCEPT
    SELECT node_id
    FROM (SELECT op_id, node_id FROM own UNION ALL SELECT op_id, op_id FROM main.ops WHERE program_id = $program)
    INNER JOIN main.ops USING (op_id)
    SEMI JOIN _abandoned_blocks([$program]) USING (block_id)
)

FROM _needed_nodes('_roots', '_edges');

-- name: table_rows
-- The rows of the smallest weight that a value is looked up in, perhaps after a reshape or a cast.
-- Each operand, with the kind of its op.
WITH RECURSIVE reads AS MATERIALIZED (
    SELECT op_id, kind, value_id
    FROM main.operands INNER JOIN main.ops USING (program_id, op_id)
    WHERE program_id = $program
),

-- The value, and what reshapes, casts and copies make of it.
ids (value_id) AS (
    SELECT $value::BIGINT
    UNION
    SELECT made.value_id
    FROM ids
    INNER JOIN reads USING (value_id)
    INNER JOIN main.ssa_values AS made USING (op_id)
    WHERE reads.kind IN ('reshape', 'squeeze', 'unsqueeze', 'flatten', 'cast', 'assign')
)

SELECT min(shape[1])
FROM reads AS lookup
SEMI JOIN ids USING (value_id)
INNER JOIN reads AS source USING (op_id)
INNER JOIN main.ssa_values ON source.value_id = ssa_values.value_id
WHERE lookup.kind IN ('embedding', 'gather') AND len(shape) = 2 AND source.value_id NOT IN (FROM ids) AND shape[1] > 0;

-- name: fed_values
-- Those of some values that the elements of an input reach, and not only its shape.
-- The dependencies, without those of the ops that read only a shape.
WITH RECURSIVE edges AS MATERIALIZED (
    SELECT node_id, source_node_id, value_id
    FROM _dependencies([$program])
    WHERE node_id NOT IN (
        SELECT op_id FROM main.ops WHERE program_id = $program AND kind IN ('shape', 'shape64', 'numel')
    )
),

fed_inputs AS (
    SELECT value_id FROM main.inputs WHERE program_id = $program
),

-- The nodes that follow from an input over those edges.
reached (node_id) AS (
    SELECT node_id FROM edges SEMI JOIN fed_inputs USING (value_id)
    UNION
    SELECT edges.node_id FROM reached INNER JOIN edges ON reached.node_id = edges.source_node_id
)

SELECT value_id
FROM main.ssa_values
WHERE
    program_id = $program AND list_contains($values, value_id)
    AND (value_id IN (FROM fed_inputs) OR _node(origin, op_id, value_id) IN (FROM reached));

-- name: output_ops
SELECT name, op_id FROM main.outputs WHERE program_id = $program ORDER BY position;

-- name: ops_around_block
SELECT op_id, outer_block_id FROM main._enclosing([$program]) WHERE block_id = $id;

-- name: topological_order
SELECT op_id FROM topological_order_of([$program], $ops) ORDER BY if($reverse, reverse_rank, rank);

-- name: kept_ops_listing
SELECT * FROM listing($program) WHERE op_id IN (SELECT unnest($kept::BIGINT[])) ORDER BY op_id;

-- name: slice_remarks
FROM _slice_remarks($program, $kept);

-- name: unaliased_sources
FROM _unaliased($sources, $programs);
