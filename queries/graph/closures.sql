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
