-- Sharding reasons about variables, not about single writes: these are the dependencies of Paddle's ProgramDeps.

-- Communication that the dependencies pass over, as either Paddle version names it.
CREATE MACRO _is_skipped_communication(kind) AS
kind IN ('all_reduce', 'c_allreduce_sum', 'sync_comm_stream', 'c_calc_comm_stream');

-- A row for each time that an op lists a variable. A ProgramDesc op lists what its bodies read and write; for the
-- others that is added here. is_forwarded: the op only passes the variable to or from a body.
CREATE MACRO _variable_accesses(program_ids, variables) AS TABLE
-- Each op, and whether its format lists what its bodies read and write.
WITH own_ops AS NOT MATERIALIZED (
    SELECT
        program_id, block_id, op_id,
        dialect IN (SELECT dialect FROM main.dialects WHERE has_named_slots) AS lists_everything
    FROM main.ops
    WHERE _chosen(program_id, program_ids)
),

-- Each value that an op reads, captures or writes. is_listed: the file lists it for that op.
touched AS (
    SELECT op_id, value_id, FALSE AS is_write, is_forwarded, TRUE AS is_listed
    FROM main.uses
    WHERE _chosen(program_id, program_ids)
    UNION ALL
    SELECT op_id, value_id, FALSE, TRUE, FALSE FROM captures_of(program_ids)
    UNION ALL
    SELECT op_id, value_id, TRUE, origin = 'merge', position IS NOT NULL
    FROM main.ssa_values
    WHERE
        _chosen(program_id, program_ids)
        AND (position IS NOT NULL OR origin = 'merge')
        AND kind IS DISTINCT FROM 'none'
)

SELECT own_ops.program_id, own_ops.block_id, op_id, named.variable, touched.is_write, touched.is_forwarded
FROM touched
INNER JOIN own_ops USING (op_id)
INNER JOIN query_table(variables) AS named USING (value_id)
WHERE touched.is_listed OR NOT own_ops.lists_everything;

-- The names that a user may give for each variable.
CREATE MACRO _variable_names(program_ids, variables) AS TABLE
-- The names that values have as inputs, outputs and parameters.
WITH others AS (
    SELECT value_id, name FROM main.inputs WHERE _chosen(program_id, program_ids)
    UNION ALL
    SELECT value_id, name FROM main.outputs WHERE _chosen(program_id, program_ids)
    UNION ALL
    SELECT value_id, unnest([name, structured_name]) FROM main.parameters WHERE _chosen(program_id, program_ids)
),

-- Each name, with each variable that it may mean. The name of the value itself comes first.
meanings AS (
    SELECT program_id, name, variable, 0 AS priority FROM query_table(variables)
    UNION ALL
    SELECT named.program_id, others.name, named.variable, 1
    FROM others
    INNER JOIN query_table(variables) AS named USING (value_id)
    WHERE others.name IS NOT NULL
)

SELECT program_id, name, arg_min(variable, (priority, variable)) AS variable FROM meanings GROUP BY program_id, name;

-- The accesses of each block that has dependencies, and a row without an op for each of its start variables.
-- is_tracked: the access is among the variable's using or generating ops.
--
-- An op is tracked if it reads a variable that is tracked by then, and tracks its outputs from there on. A tracked
-- branch starts its bodies from its inputs. So the walk runs over stretches: each lasts from one write of a variable
-- to the next, and is numbered below zero to differ from the ops.
CREATE MACRO _tracked_accesses(program_ids, accesses, starts) AS TABLE
-- Each op, and whether it is a branch or communication that is passed over.
WITH _kinds AS MATERIALIZED (
    SELECT op_id, category = 'branch' AS is_branch, _is_skipped_communication(kind) AS is_skipped
    FROM main.ops
    WHERE _chosen(program_id, program_ids)
),

-- The blocks of the chosen programs, the roots included.
_bodies AS MATERIALIZED (
    SELECT program_id, block_id, parent_op_id, position FROM main.blocks WHERE _chosen(program_id, program_ids)
),

-- The variables that a block starts from: the start variables in the root, and the inputs of a branch in its bodies.
-- opener_id is that branch.
_openings AS (
    SELECT program_id, block_id, variable, NULL AS opener_id
    FROM query_table(starts)
    INNER JOIN _bodies USING (program_id)
    WHERE _bodies.position = 0
    UNION
    SELECT _bodies.program_id, _bodies.block_id, access.variable, op_id
    FROM query_table(accesses) AS access
    INNER JOIN _kinds USING (op_id)
    INNER JOIN _bodies ON access.op_id = _bodies.parent_op_id
    WHERE _kinds.is_branch AND NOT access.is_write
),

-- Each access, and each opening as a write without an op.
_events AS (
    SELECT program_id, block_id, variable, op_id, is_write, is_forwarded, is_skipped, op_id AS opener_id
    FROM query_table(accesses)
    INNER JOIN _kinds USING (op_id)
    UNION ALL
    SELECT program_id, block_id, variable, NULL, TRUE, FALSE, FALSE, opener_id FROM _openings
),

-- Those events, numbered downward from -1 in the order that they happen to each variable.
_numbered AS MATERIALIZED (
    SELECT *, -row_number() OVER (ORDER BY block_id, variable, op_id NULLS FIRST, is_write) AS event_id FROM _events
),

-- Each event, with the stretch that it falls in and the op that began that stretch.
_stretches AS MATERIALIZED (
    SELECT
        *,
        min(if(is_write AND NOT is_skipped, event_id, NULL)) OVER earlier AS stretch_id,
        arg_min(opener_id, if(is_write AND NOT is_skipped, event_id, NULL)) OVER earlier AS stretch_opener_id
    FROM _numbered
    WINDOW earlier AS (
        PARTITION BY block_id, variable ORDER BY event_id DESC ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
    )
),

-- The edges from a stretch to the ops that read it and to the next stretch of its variable.
-- What a stretch leads to, its writer leads to directly. That halves the depth of the walk.
_edges AS MATERIALIZED (
    SELECT unnest([stretch_id, stretch_opener_id]) AS node_id, if(is_write, event_id, op_id) AS source_node_id
    FROM _stretches
    WHERE NOT is_skipped AND stretch_id IS NOT NULL
),

-- The first stretch of each start variable.
_roots AS MATERIALIZED (
    SELECT event_id AS node_id FROM _stretches WHERE opener_id IS NULL
),

-- The stretches and the ops that are tracked.
_reached AS MATERIALIZED (
    SELECT node_id FROM _needed_nodes('_roots', '_edges')
),

-- The blocks that have dependencies: the roots, and the bodies of tracked branches.
_blocks AS (
    SELECT block_id FROM _bodies WHERE position = 0
    UNION ALL
    SELECT _bodies.block_id
    FROM _bodies
    INNER JOIN _kinds ON _bodies.parent_op_id = _kinds.op_id
    WHERE _kinds.is_branch AND _kinds.op_id IN (SELECT node_id FROM _reached)
)

SELECT
    program_id,
    block_id,
    variable,
    op_id,
    is_write,
    is_forwarded,
    CASE
        WHEN op_id IS NULL THEN TRUE
        WHEN is_skipped THEN FALSE
        WHEN is_write THEN op_id IN (SELECT node_id FROM _reached)
        ELSE coalesce(
            stretch_id IN (SELECT node_id FROM _reached) OR stretch_opener_id IN (SELECT node_id FROM _reached), FALSE
        )
    END AS is_tracked
FROM _stretches
WHERE block_id IN (SELECT block_id FROM _blocks);

-- The start variables that these names mean, or else the defaults: what the sum all-reduces give, and in a
-- program without any, the gradient of each parameter. Where no name tells, that is what its optimizer reads.
CREATE MACRO _start_variables(program_ids, start_names, variables, names) AS TABLE
-- The attribute sets that rule an all-reduce out: it is model parallel, or is no sum.
WITH settings AS (
    SELECT attribute_set_id
    FROM _internal._attribute_sets
    WHERE
        _chosen(program_id, program_ids)
        AND ((name = 'use_model_parallel' AND value = 'true') OR (name = 'reduce_type' AND value <> '0'))
),

-- The variables that the other all-reduces write.
reduced AS MATERIALIZED (
    SELECT named.program_id, named.variable
    FROM main.ops
    INNER JOIN main.ssa_values AS made USING (op_id)
    INNER JOIN query_table(variables) AS named USING (value_id)
    ANTI JOIN settings USING (attribute_set_id)
    WHERE
        _chosen(ops.program_id, program_ids)
        AND _chosen(made.program_id, program_ids)
        AND ops.kind IN ('all_reduce', 'c_allreduce_sum')
        AND made.position IS NOT NULL
),

-- The gradients that are named after a parameter.
by_name AS MATERIALIZED (
    SELECT known.program_id, known.variable
    FROM main.parameters
    INNER JOIN query_table(names) AS known
        -- A second backward pass puts prefixes before the names that the first has taken.
        ON
            parameters.program_id = known.program_id
            AND parameters.name || '@GRAD' = regexp_replace(known.name, '^(grad/)+', '')
),

-- Those gradients, or in a program without any, the gradients that its optimizer ops read.
gradients AS (
    SELECT program_id, variable FROM by_name
    UNION ALL
    SELECT named.program_id, named.variable
    FROM _optimizer_operands(program_ids)
    INNER JOIN query_table(variables) AS named USING (value_id)
    WHERE slot = 'grad' AND named.program_id NOT IN (SELECT program_id FROM by_name)
)

SELECT program_id, variable FROM query_table(names) WHERE name IN (SELECT unnest(start_names::VARCHAR[]))
UNION
SELECT program_id, variable FROM reduced WHERE _is_omitted(start_names)
UNION
SELECT program_id, variable FROM gradients ANTI JOIN reduced USING (program_id) WHERE _is_omitted(start_names);

-- What optimizer ops read, by the slot's name across formats.
CREATE MACRO _optimizer_operands(program_ids) AS TABLE
SELECT op_id, uses.value_id, coalesce(slots.canonical, lower(uses.slot)) AS slot
FROM main.ops
INNER JOIN main.uses USING (op_id)
LEFT JOIN main.op_slots AS slots
    ON
        ops.dialect = slots.dialect
        AND ops.op_type = slots.op_type
        AND slots.direction = 'input'
        AND uses.slot = slots.name
WHERE _chosen(ops.program_id, program_ids) AND _chosen(uses.program_id, program_ids) AND ops.category = 'optimizer';

-- The rows of _tracked_accesses, given the names of the start variables.
CREATE MACRO _shard_accesses(program_ids, start_names, variables, names) AS TABLE
-- Each read and write of a variable by an op.
WITH _accesses AS MATERIALIZED (
    FROM _variable_accesses(program_ids, variables)
),

-- The start variables.
_starts AS MATERIALIZED (
    FROM _start_variables(program_ids, start_names, variables, names)
)

FROM _tracked_accesses(program_ids, '_accesses', '_starts');

-- The ops that use and generate each variable that depends on the start variables, as sharding tracks them: by
-- name, in program order, past all-reduces, and into the bodies of branches but not of loops.
--
-- program_ids: a list of ids, or 'all'.
-- start: the names of the start variables. By default the all-reduced gradients, or else all parameters' gradients.
-- Returns program_id, block_id, variable, is_start, using_ops (op ids, one for each time that the op lists the
-- variable) and generating_ops.
--
-- Example:
--   FROM variable_dependencies_of('all', start := ['linear_2.w_0@GRAD']);
CREATE MACRO variable_dependencies_of(program_ids, start := NULL) AS TABLE
-- Each value, with its variable.
WITH _named AS MATERIALIZED (
    FROM _variables(program_ids)
),

-- Each name that a user may give, with its variable.
_names AS MATERIALIZED (
    FROM _variable_names(program_ids, '_named')
)

SELECT
    program_id,
    block_id,
    variable,
    bool_or(op_id IS NULL) AS is_start,
    list_sort(coalesce(list(op_id) FILTER (WHERE NOT is_write), [])) AS using_ops,
    list_sort(coalesce(list(op_id) FILTER (WHERE is_write AND op_id IS NOT NULL), [])) AS generating_ops
FROM _shard_accesses(program_ids, start, '_named', '_names')
WHERE is_tracked
GROUP BY program_id, block_id, variable;
