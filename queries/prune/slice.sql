-- The write that each of some values stands for. An alias is another name for its source, so a cut at either
-- is a cut at both.
CREATE MACRO _unaliased(value_ids, program_ids) AS TABLE
-- Each alias, with the value that it is another name for.
WITH RECURSIVE _aliases AS MATERIALIZED (
    SELECT value_id, source_id FROM main.flows WHERE _chosen(program_id, program_ids) AND kind = 'alias'
),

-- Each given value, with all that it is another name for.
_steps (given_id, value_id) AS (
    SELECT given_id, given_id FROM unnest(value_ids::BIGINT[]) AS given (given_id)
    UNION
    SELECT _steps.given_id, _aliases.source_id FROM _steps INNER JOIN _aliases USING (value_id)
)

SELECT given_id, value_id FROM _steps ANTI JOIN _aliases USING (value_id);

-- The edges from each loaded weight to its last write, in the form of _dependencies. The next run reads what this
-- one leaves in a weight, so a slice that reads the weight needs that write. Training is the exception: its updates
-- are what a slice to a prediction is meant to lose.
CREATE MACRO _next_run_dependencies(program_ids) AS TABLE
-- The values that write a name again.
WITH later AS (
    FROM main.ssa_values WHERE _chosen(program_id, program_ids) AND version > 0
)

SELECT
    program_id,
    _node(loaded.origin, loaded.op_id, loaded.value_id) AS node_id,
    arg_max(_node(later.origin, later.op_id, later.value_id), later.version) AS source_node_id,
    arg_max(later.value_id, later.version) AS value_id,
    'next run' AS reason
FROM main.parameters
INNER JOIN main.ssa_values AS loaded USING (program_id, value_id)
INNER JOIN later USING (program_id, block_id)
WHERE
    _chosen(program_id, program_ids)
    AND loaded.name = later.name
    AND program_id NOT IN (
        SELECT ops.program_id
        FROM main.ops
        WHERE _chosen(ops.program_id, program_ids) AND ops.category IN ('gradient', 'optimizer')
    )
GROUP BY program_id, node_id;

-- The graph that a slice walks. Node 0 stands for the caller, and needs the targets and the chosen side effects.
-- An edge that reads a source leads to no node, since the source is fed; one of the program's own inputs is
-- fed as it always was.
CREATE MACRO _slice_dependencies(targets, sources, effects, program_ids) AS TABLE
-- The target values, each with its node.
WITH _targets AS MATERIALIZED (
    SELECT program_id, value_id, _node(origin, op_id, value_id) AS node_id
    FROM main.ssa_values
    WHERE _chosen(program_id, program_ids) AND value_id IN (SELECT unnest(targets::BIGINT[]))
),

-- The values at which the slice is cut: the sources, without those that are inputs already.
_fed AS (
    SELECT value_id FROM _unaliased(sources, program_ids)
    EXCEPT
    SELECT value_id FROM main.inputs WHERE _chosen(program_id, program_ids)
),

-- The edges before that cut: the dependencies, those of the next run, and those from the caller.
_whole AS (
    SELECT program_id, node_id, source_node_id, value_id, reason FROM _dependencies(program_ids)
    UNION ALL
    SELECT program_id, node_id, source_node_id, value_id, reason
    FROM _next_run_dependencies(program_ids)
    WHERE effects <> 'none'
    UNION ALL
    SELECT program_id, 0, node_id, value_id, 'target' FROM _targets
    UNION ALL
    SELECT program_id, 0, op_id, NULL, 'side effect'
    FROM main.ops
    WHERE
        _chosen(program_id, program_ids)
        AND effects = 'all'
        AND effect IN ('io', 'state', 'unknown')
        AND category NOT IN ('input', 'output')
)

SELECT node_id, CASE WHEN _fed.value_id IS NULL THEN source_node_id END AS source_node_id, _whole.value_id, reason
FROM _whole
LEFT JOIN _fed ON _whole.value_id = _fed.value_id
WHERE program_id IN (SELECT program_id FROM _targets);

-- What a slice keeps: a row with node_id for each node, and one with fed_id for each source that it reads. With
-- sources, there is one with missing_id for each input that it reads besides, and then it is refused.
CREATE MACRO _slice(targets, sources, effects, program_ids) AS TABLE
-- The edges of the graph that the slice walks.
WITH _edges AS MATERIALIZED (
    SELECT node_id, source_node_id, value_id FROM _slice_dependencies(targets, sources, effects, program_ids)
),

-- The root of the walk: node 0, the caller.
_caller AS (
    SELECT 0 AS node_id
),

-- The nodes that the caller needs, and the caller itself.
_kept AS MATERIALIZED (
    SELECT node_id FROM _needed_nodes('_caller', '_edges') WHERE node_id IS NOT NULL
)

SELECT node_id, NULL::BIGINT AS fed_id, NULL::BIGINT AS missing_id FROM _kept WHERE node_id <> 0
UNION ALL
SELECT DISTINCT NULL::BIGINT, value_id, NULL::BIGINT
FROM _edges
SEMI JOIN _kept USING (node_id)
WHERE source_node_id IS NULL
UNION ALL
SELECT NULL, NULL, value_id
FROM main.inputs
INNER JOIN main.ssa_values USING (program_id, value_id)
WHERE
    _chosen(program_id, program_ids)
    AND _node(origin, op_id, value_id) IN (SELECT node_id FROM _kept)
    AND value_id NOT IN (SELECT value_id FROM _unaliased(sources, program_ids))
    AND program_id IN (
        SELECT program_id FROM main.ssa_values
        WHERE _chosen(program_id, program_ids) AND value_id IN (SELECT unnest(sources::BIGINT[]))
    );

-- The ops that compute some values, without the ops that only fetch them. Like `opgraph prune`, it refuses a value
-- inside a body, and sources that do not suffice. Among several programs, one that is refused has a single row, with
-- the cause in `error` and no op_id. If the values are all of one program, the query fails with that message.
--
-- targets: a list of value ids, from one program or from many.
-- sources: value ids that are fed instead of computed.
-- effects: 'state' keeps updates of the weights that the slice reads, except in a training program; 'all' keeps
--   every side effect; 'none' keeps only what the targets need in one run.
-- program_ids: the programs that the values are in. Optional; it only makes the walk faster.
-- strict: true fails the query at any refusal, and false never does, however many programs there are.
-- Returns program_id, op_id, error.
--
-- Example:
--   FROM sliced_ops((SELECT list(value_id) FROM outputs WHERE position = 0));
CREATE MACRO sliced_ops(targets, sources := [], effects := 'state', program_ids := 'all', strict := NULL) AS TABLE
-- The nodes that the slice keeps, the sources that it reads, and the inputs that it lacks.
WITH _found AS MATERIALIZED (
    FROM _slice(targets, sources, effects, program_ids)
),

-- The targets and the sources. An id that no value has is without a program.
_ends AS MATERIALIZED (
    SELECT program_id, value_id, name || if(version > 0, '#' || version, '') AS name, blocks.position > 0 AS is_in_body
    FROM unnest(targets::BIGINT[] || sources::BIGINT[]) AS given (value_id)
    LEFT JOIN _values_in(program_ids) USING (value_id)
    LEFT JOIN main.blocks USING (program_id, block_id)
    WHERE value_id IS NOT NULL
),

-- Each reason to refuse a program. A value in a body comes first, since it may be why the sources do not suffice.
_causes AS (
    SELECT program_id, 1 AS priority, value_id, format('no value of the programs has the id {}', value_id) AS cause
    FROM _ends
    WHERE program_id IS NULL
    UNION ALL
    SELECT program_id, 1, value_id, concat('the value ', name, ' is inside the body of a branch, a loop or a function')
    FROM _ends
    WHERE is_in_body
    UNION ALL
    SELECT program_id, 2, value_id, concat('the sources do not suffice: the slice also reads the input ', name)
    FROM main.inputs
    WHERE value_id IN (SELECT missing_id FROM _found)
),

-- A message for each program that is refused.
_refusals AS MATERIALIZED (
    SELECT
        program_id,
        concat(
            format('in {} (program {}), ', programs.name, program_id), first(cause ORDER BY priority, value_id)
        ) AS error
    FROM _causes
    LEFT JOIN main.programs USING (program_id)
    GROUP BY program_id, programs.name
),

-- The messages that fail the query.
_fatal AS (
    SELECT 'effects must be state, all or none' AS message WHERE effects NOT IN ('state', 'all', 'none')
    UNION ALL
    SELECT error FROM _refusals WHERE coalesce(strict, (SELECT count(DISTINCT program_id) < 2 FROM _ends))
)

SELECT program_id, op_id, NULL::VARCHAR AS error
FROM main.ops
ANTI JOIN _refusals USING (program_id)
WHERE _chosen(program_id, program_ids) AND op_id IN (SELECT node_id FROM _found)
UNION ALL
SELECT program_id, NULL, error FROM _refusals
UNION ALL
SELECT NULL, NULL, NULL FROM _fatal WHERE CASE WHEN message IS NOT NULL THEN error(message) ELSE FALSE END;
