-- The values that the roots depend on, the roots included: through operands, in-place writes, and the conditions
-- of the branches and loops around them.
--
-- roots: the name of a relation with a value_id column.
-- program_ids: the programs that the roots are in. Optional; it only makes the walk faster.
-- Returns program_id, value_id, op_id.
--
-- Example:
--   WITH roots AS (SELECT value_id FROM outputs) FROM upstream('roots');
CREATE MACRO upstream(roots, program_ids := 'all') AS TABLE
-- The root values, each with its node.
WITH _roots AS MATERIALIZED (
    SELECT program_id, value_id, _node(origin, op_id, value_id) AS node_id
    FROM main.ssa_values
    WHERE _chosen(program_id, program_ids) AND value_id IN (SELECT value_id FROM query_table(roots))
),

-- The dependency edges of the programs that the roots are in.
_edges AS MATERIALIZED (
    SELECT node_id, source_node_id, value_id
    FROM _dependencies(program_ids)
    WHERE program_id IN (SELECT program_id FROM _roots)
),

-- The roots, and each value that a needed node reads.
_reached AS (
    SELECT value_id FROM _roots
    UNION ALL
    SELECT value_id FROM _edges WHERE node_id IN (SELECT node_id FROM _needed_nodes('_roots', '_edges'))
)

SELECT program_id, value_id, op_id
FROM main.ssa_values
WHERE _chosen(program_id, program_ids) AND value_id IN (SELECT value_id FROM _reached);

-- The values that depend on the roots, the roots included.
--
-- roots: the name of a relation with a value_id column.
-- program_ids: the programs that the roots are in. Optional; it only makes the walk faster.
-- Returns program_id, value_id, op_id.
--
-- Example:
--   WITH roots AS (SELECT value_id FROM inputs) FROM downstream('roots');
CREATE MACRO downstream(roots, program_ids := 'all') AS TABLE
-- The root values, each with its program.
WITH _roots AS MATERIALIZED (
    SELECT program_id, value_id
    FROM main.ssa_values
    WHERE _chosen(program_id, program_ids) AND value_id IN (SELECT value_id FROM query_table(roots))
),

-- The dependency edges of those programs, turned around so that a walk goes from a node to its readers.
_reversed AS MATERIALIZED (
    SELECT source_node_id AS node_id, node_id AS source_node_id, value_id
    FROM _dependencies(program_ids)
    WHERE program_id IN (SELECT program_id FROM _roots)
),

-- The nodes that read a root. The walk starts there, since the other results of its op do not depend on it.
_readers AS MATERIALIZED (
    SELECT source_node_id AS node_id FROM _reversed WHERE value_id IN (SELECT value_id FROM _roots)
)

SELECT program_id, value_id, op_id
FROM main.ssa_values
WHERE
    _chosen(program_id, program_ids)
    AND (
        value_id IN (SELECT value_id FROM _roots)
        OR _node(origin, op_id, value_id) IN (SELECT node_id FROM _needed_nodes('_readers', '_reversed'))
    );

-- What each value of some programs is directly computed from, across branches, loops, functions and in-place writes. A
-- recursion from value_id to source_id reaches exactly what `upstream` does, and the other way what `downstream` does.
-- A loop makes a cycle, so recurse with UNION and not UNION ALL. Read it into a MATERIALIZED step first, or DuckDB
-- computes it again at each level.
--
-- program_ids: a list of ids, or 'all'.
-- Returns program_id, value_id, op_id, source_id, source_op_id and reason.
--
-- Example:
--   SELECT reason, count(*) FROM dependencies_of([1]) GROUP BY reason;
CREATE MACRO dependencies_of(program_ids) AS TABLE
-- The edges between nodes. One without a value is a need of structure, as that of an op for the branch around it.
WITH RECURSIVE _node_edges AS MATERIALIZED (
    FROM _dependencies(program_ids)
),

-- The needs of structure.
_structure AS MATERIALIZED (
    SELECT node_id, source_node_id FROM _node_edges WHERE value_id IS NULL
),

-- Each node, with the ops that decide whether and how often it is made: those around it, and the ends of their bodies.
_deciders (node_id, decider_id) AS (
    SELECT node_id, source_node_id FROM _structure
    UNION
    SELECT _deciders.node_id, _structure.source_node_id
    FROM _deciders
    INNER JOIN _structure ON _deciders.decider_id = _structure.node_id
),

-- The values that each node reads, and those that its deciders read.
_sources AS (
    SELECT node_id, value_id AS source_id, reason FROM _node_edges WHERE value_id IS NOT NULL
    UNION
    SELECT _deciders.node_id, decider.value_id, 'control'
    FROM _deciders
    INNER JOIN _node_edges AS decider ON _deciders.decider_id = decider.node_id
    WHERE decider.value_id IS NOT NULL AND _deciders.decider_id <> _deciders.node_id
)

SELECT made.program_id, made.value_id, made.op_id, source_id, source.op_id AS source_op_id, reason
FROM _values_in(program_ids) AS made
INNER JOIN _sources ON _node(made.origin, made.op_id, made.value_id) = _sources.node_id
INNER JOIN _values_in(program_ids) AS source ON _sources.source_id = source.value_id;

-- dependencies_of for all programs.
--
-- Example:
--   SELECT source_id, reason FROM dependencies JOIN outputs USING (program_id, value_id);
CREATE VIEW dependencies AS
SELECT program_id, value_id, op_id, source_id, source_op_id, reason FROM dependencies_of('all');
