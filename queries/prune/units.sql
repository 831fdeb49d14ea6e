-- To divide a program, its live nodes are gathered into units: a top-level op with all that is in its bodies, or a
-- value that is there before the run. No cut goes through a unit. A function is in none, as it goes with each call.
CREATE MACRO _unit_nodes(program_ids) AS TABLE
-- Each body, with the outermost op around it.
WITH outermost AS MATERIALIZED (
    -- A body's ops come after their parent.
    SELECT block_id, min(op_id) AS op_id FROM _enclosing(program_ids) GROUP BY block_id
),

-- The blocks of functions: those without a parent op, other than the root.
functions AS (
    SELECT block_id FROM main.blocks WHERE _chosen(program_id, program_ids) AND parent_op_id IS NULL AND position > 0
),

-- Those blocks, and all bodies inside them.
in_functions AS (
    FROM functions
    UNION ALL
    SELECT outermost.block_id
    FROM outermost
    INNER JOIN main.ops USING (op_id)
    WHERE _chosen(program_id, program_ids) AND ops.block_id IN (FROM functions)
),

-- Each node with its unit, live or not. The ops that only fetch are left out.
nodes AS (
    SELECT program_id, block_id, ops.op_id AS node_id, coalesce(outermost.op_id, ops.op_id) AS unit_id
    FROM main.ops
    LEFT JOIN outermost USING (block_id)
    WHERE _chosen(program_id, program_ids) AND category <> 'output'
    UNION ALL
    SELECT program_id, block_id, -value_id, coalesce(outermost.op_id, made.op_id, -value_id)
    FROM main.ssa_values AS made
    LEFT JOIN outermost USING (block_id)
    WHERE _chosen(program_id, program_ids) AND origin <> 'result'
)

SELECT program_id, node_id, unit_id
FROM nodes
ANTI JOIN in_functions USING (block_id)
ANTI JOIN _dead_nodes(program_ids) USING (node_id);

-- What each unit reads of another. A read is_tied if both must be in one stage. One without a value ties the ops that
-- touch a weight which the program updates, since the next run must see that update, or those that share memory.
CREATE MACRO _unit_reads(program_ids, nodes) AS TABLE
-- The values of the chosen programs.
WITH own AS MATERIALIZED (
    FROM main.ssa_values WHERE _chosen(program_id, program_ids)
),

-- The results of a branch that have only one source. Where the two sides of a branch are separate ops, these stay
-- empty when the other side runs.
maybe_written AS (
    SELECT value_id
    FROM main.flows
    WHERE _chosen(program_id, program_ids) AND kind IN ('yield', 'bypass')
    GROUP BY value_id
    HAVING count(*) = 1 AND value_id IN (
        SELECT value_id FROM own INNER JOIN main.ops USING (program_id, op_id) WHERE category = 'branch'
    )
),

-- Each read of a value that another unit makes.
reads AS MATERIALIZED (
    SELECT
        own.program_id,
        reader.unit_id,
        maker.unit_id AS source_id,
        value_id,
        own.name,
        coalesce(own.kind, 'tensor') <> 'tensor'
        OR own.origin = 'undefined'
        OR value_id IN (FROM maybe_written)
        OR -edge.node_id IN (SELECT value_id FROM own WHERE origin = 'alias') AS is_tied
    FROM _dependencies(program_ids) AS edge
    INNER JOIN own USING (value_id)
    INNER JOIN query_table(nodes) AS reader ON edge.node_id = reader.node_id
    INNER JOIN query_table(nodes) AS maker ON edge.source_node_id = maker.node_id
    WHERE reader.unit_id <> maker.unit_id
),

-- Each loaded tensor that the program writes again, with each unit that writes it.
updated AS (
    SELECT later.program_id, later.name, writer.unit_id
    FROM own AS later
    INNER JOIN query_table(nodes) AS writer ON writer.node_id = _node(later.origin, later.op_id, later.value_id)
    WHERE later.version > 0 AND (later.program_id, later.name) IN (
        SELECT (program_id, name) FROM own WHERE value_id IN (SELECT value_id FROM main.parameters)
    )
),

-- A write that shows through shared memory, with the makers of the tensors that share it.
sharing AS (
    SELECT DISTINCT seen.program_id, writer.unit_id, maker.unit_id AS source_id
    FROM main.flows
    INNER JOIN own AS seen USING (program_id, value_id)
    INNER JOIN own AS written ON source_id = written.value_id
    LEFT JOIN _in_place_results(program_ids) AS in_place ON written.value_id = in_place.value_id
    LEFT JOIN own AS replaced ON in_place.target_id = replaced.value_id
    CROSS JOIN unnest([seen.name, written.name, replaced.name]) AS sharer (name)
    INNER JOIN own AS earlier ON seen.program_id = earlier.program_id AND sharer.name = earlier.name
    INNER JOIN query_table(nodes) AS writer ON writer.node_id = _node(written.origin, written.op_id, written.value_id)
    INNER JOIN query_table(nodes) AS maker ON maker.node_id = _node(earlier.origin, earlier.op_id, earlier.value_id)
    WHERE
        flows.kind IN ('view', 'alias') AND maker.unit_id < writer.unit_id
        AND source_id IN (SELECT source_id FROM main.flows WHERE _chosen(program_id, program_ids) AND kind = 'view')
),

-- Each such tensor, with each unit that writes or reads it.
touching AS (
    FROM updated
    UNION
    SELECT program_id, name, unit_id FROM reads SEMI JOIN updated USING (program_id, name)
)

SELECT program_id, unit_id, source_id, value_id, bool_or(is_tied) AS is_tied FROM reads GROUP BY ALL
UNION ALL
SELECT program_id, unit_id, min(unit_id) OVER (PARTITION BY program_id, name), NULL, TRUE FROM touching
UNION ALL
SELECT *, NULL, TRUE FROM sharing;

-- Each unit with its sort, and each unit of work with its place in the order of the run, counted on through all
-- programs. A unit is an `input`, `work` that is done once, or `cheap`: it follows from weights, constants and shapes
-- alone, and is repeated wherever it is needed. A `shape` is cheap too, but reads a tensor. The ops in the relation
-- `apart` are work in any case.
CREATE MACRO _units(program_ids, nodes, reads, apart) AS TABLE
-- Each op, and whether it reads only the shape of its operand.
WITH RECURSIVE own AS MATERIALIZED (
    SELECT op_id, category, family, effect, kind IN ('shape', 'shape64', 'numel') AS reads_shape
    FROM main.ops
    WHERE _chosen(program_id, program_ids)
),

-- The units that give the inputs.
fed AS MATERIALIZED (
    SELECT _node(origin, op_id, value_id) AS unit_id
    FROM main.inputs
    INNER JOIN main.ssa_values USING (program_id, value_id)
    WHERE _chosen(program_id, program_ids)
),

-- Each unit with each of its readers, except those that read only a shape.
onward AS MATERIALIZED (
    SELECT source_id, unit_id FROM query_table(reads) WHERE unit_id NOT IN (SELECT op_id FROM own WHERE reads_shape)
),

-- The units that are not cheap: inputs, units with a tie, an effect, control flow or a heavy op, and all downstream.
varying (unit_id) AS (
    (
        FROM fed
        UNION ALL
        SELECT unit_id FROM query_table(reads) WHERE value_id IS NULL
        UNION ALL
        SELECT unit_id
        FROM own
        INNER JOIN query_table(nodes) ON op_id = node_id
        WHERE
            effect IS NOT NULL
            OR category IN ('branch', 'loop', 'call', 'unknown')
            OR family IN ('convolution', 'matmul', 'attention', 'recurrent', 'einsum', 'model')
            OR op_id IN (SELECT op_id FROM query_table(apart))
    )
    UNION
    SELECT onward.unit_id FROM varying INNER JOIN onward ON varying.unit_id = onward.source_id
),

-- Each unit, with its sort.
sorted AS (
    SELECT
        program_id,
        unit_id,
        CASE
            WHEN unit_id IN (FROM fed) THEN 'input'
            WHEN unit_id IN (FROM varying) THEN 'work'
            WHEN unit_id IN (SELECT op_id FROM own WHERE reads_shape) THEN 'shape'
            ELSE 'cheap'
        END AS sort
    FROM query_table(nodes)
    WHERE node_id = unit_id
),

-- The units of the programs in which a unit reads a later one. Only those need sorting.
_disordered AS MATERIALIZED (
    SELECT program_id, unit_id AS op_id, 0 AS turn
    FROM query_table(nodes)
    WHERE node_id = unit_id AND program_id IN (
        SELECT program_id FROM query_table(reads) WHERE source_id > unit_id AND unit_id > 0
    )
),

-- Each of those units, with each unit that must run before it.
_needs AS MATERIALIZED (
    SELECT DISTINCT unit_id AS op_id, source_id AS earlier_id, 0 AS position
    FROM query_table(reads)
    WHERE program_id IN (SELECT program_id FROM _disordered) AND unit_id <> source_id
)

SELECT
    program_id,
    unit_id,
    sort,
    if(sort = 'work', row_number() OVER (PARTITION BY sort ORDER BY program_id, wave DESC, unit_id), NULL) AS place
FROM sorted
LEFT JOIN _waves('_disordered', '_needs') ON op_id = unit_id;

-- The work that needs each loaded tensor, at first hand or through cheap units.
CREATE MACRO _weight_reads(program_ids, reads, units) AS TABLE
-- The loaded tensors, with their sizes.
WITH RECURSIVE loaded AS MATERIALIZED (
    FROM loaded_tensors_of(program_ids)
),

-- Each read between units, with the place of the reader, which is NULL unless that is work.
onward AS MATERIALIZED (
    SELECT source_id, unit_id, value_id, place FROM query_table(reads) INNER JOIN query_table(units) USING (unit_id)
),

-- Each loaded tensor, with each unit that needs it. The walk stops at work.
reached (value_id, unit_id, place) AS (
    (
        SELECT value_id, unit_id, place FROM onward SEMI JOIN loaded USING (value_id)
        UNION ALL
        -- Those that a body holds itself.
        SELECT value_id, around.op_id, place
        FROM loaded
        INNER JOIN main.ssa_values USING (program_id, value_id)
        INNER JOIN _enclosing(program_ids) AS around USING (block_id)
        INNER JOIN query_table(units) ON around.op_id = unit_id
    )
    UNION
    SELECT reached.value_id, onward.unit_id, onward.place
    FROM reached
    INNER JOIN onward ON reached.unit_id = onward.source_id
    WHERE reached.place IS NULL
)

SELECT program_id, place, value_id, bytes, is_parameter
FROM reached
INNER JOIN loaded USING (value_id)
WHERE place IS NOT NULL;
