-- The nodes that reach no output and no side effect. A random draw is no such effect; an unknown op may be.
CREATE MACRO _dead_nodes(program_ids) AS TABLE
FROM _internal._unneeded_nodes SEMI JOIN main.programs USING (program_id) WHERE _chosen(program_id, program_ids);

-- The rows of _dead_nodes, worked out by a walk. They are stored with each program.
CREATE MACRO _find_dead_nodes(program_ids) AS TABLE
WITH _edges AS NOT MATERIALIZED (
    SELECT program_id, node_id, source_node_id FROM _dependencies(program_ids)
),

-- The nodes that are live in any case: the outputs, and the ops with a side effect.
_roots AS MATERIALIZED (
    SELECT coalesce(outputs.op_id, _node(fetched.origin, fetched.op_id, fetched.value_id)) AS node_id
    FROM main.outputs
    INNER JOIN main.ssa_values AS fetched USING (value_id)
    WHERE _chosen(outputs.program_id, program_ids) AND _chosen(fetched.program_id, program_ids)
    UNION ALL
    SELECT op_id FROM main.ops WHERE _chosen(program_id, program_ids) AND effect IN ('io', 'state', 'unknown')
),

-- The programs that need a walk: those with a value node, a read of a later op, or an unread op that is no root.
-- In any other program, each chain of readers ends at a root, so all that is read is live.
_doubtful_programs AS MATERIALIZED (
    SELECT program_id FROM _edges WHERE node_id < 0 OR source_node_id >= node_id
    UNION
    SELECT program_id
    FROM _edges
    ANTI JOIN (SELECT source_node_id AS node_id FROM _edges) USING (node_id)
    ANTI JOIN _roots USING (node_id)
),

_doubtful_edges AS MATERIALIZED (
    SELECT node_id, source_node_id FROM _edges SEMI JOIN _doubtful_programs USING (program_id)
),

-- The edges between nodes that both need something. Half of all nodes are weights and constants, which need nothing.
-- The walk cannot spill to disk, so it leaves them out.
_inner_edges AS MATERIALIZED (
    FROM _doubtful_edges WHERE source_node_id IN (SELECT node_id FROM _doubtful_edges)
),

-- The nodes that the roots need over those edges, the roots included.
_inner_nodes AS MATERIALIZED (
    FROM _needed_nodes('_roots', '_inner_edges')
),

-- The nodes that are live. One can be listed more than once.
_live AS (
    SELECT node_id FROM _roots
    UNION ALL
    SELECT source_node_id FROM _edges ANTI JOIN _doubtful_programs USING (program_id)
    UNION ALL
    SELECT source_node_id FROM _doubtful_edges SEMI JOIN _inner_nodes USING (node_id)
),

-- Every node.
_nodes AS (
    SELECT program_id, op_id AS node_id FROM main.ops WHERE _chosen(program_id, program_ids)
    UNION ALL
    SELECT program_id, -value_id FROM _values_in(program_ids) WHERE origin <> 'result'
)

SELECT program_id, node_id FROM _nodes ANTI JOIN _live USING (node_id) ORDER BY program_id, node_id;

-- The ops of some programs that reach no output and no side effect. A program without outputs has none, since
-- its caller may fetch anything.
--
-- program_ids: a list of ids, or 'all'.
-- Returns program_id, op_id.
--
-- Example:
--   FROM dead_ops_of([1]);
CREATE MACRO dead_ops_of(program_ids) AS TABLE
SELECT program_id, node_id AS op_id
FROM _dead_nodes(program_ids)
WHERE node_id > 0 AND program_id IN (SELECT program_id FROM main.outputs);

-- The ops of some programs that are not dead.
--
-- program_ids: a list of ids, or 'all'.
-- Returns program_id, op_id.
--
-- Example:
--   FROM live_ops_of([1]);
CREATE MACRO live_ops_of(program_ids) AS TABLE
SELECT program_id, op_id
FROM main.ops
ANTI JOIN dead_ops_of(program_ids) AS dead USING (op_id)
WHERE _chosen(program_id, program_ids);

-- dead_ops_of for all programs.
--
-- Example:
--   SELECT op_type, count(*) FROM dead_ops JOIN ops USING (op_id) GROUP BY ALL;
CREATE VIEW dead_ops AS
SELECT program_id, op_id FROM dead_ops_of('all');

-- live_ops_of for all programs.
--
-- Example:
--   SELECT program_id, count(*) FROM live_ops GROUP BY ALL;
CREATE VIEW live_ops AS
SELECT program_id, op_id FROM live_ops_of('all');
