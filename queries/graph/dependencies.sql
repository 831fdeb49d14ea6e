-- Walks run over nodes. An op and the results that it computes are one node, numbered op_id, which halves a
-- walk's depth. Any other value is a node of its own, numbered -value_id, so that one result of a branch or a
-- loop can be needed without the others.
CREATE MACRO _node(origin, op_id, value_id) AS
CASE WHEN origin = 'result' THEN op_id ELSE -value_id END;

-- The one edge list behind every closure: node_id needs source_node_id. value_id is the value that is read on
-- the way, and NULL where the need is one of structure. An audit shows only some programs, which the join heeds.
CREATE MACRO _dependencies(program_ids) AS TABLE
FROM _internal._node_edges SEMI JOIN main.programs USING (program_id) WHERE _chosen(program_id, program_ids);

-- The rows of _dependencies, worked out from the graph. They are stored with each program.
CREATE MACRO _find_dependencies(program_ids) AS TABLE
-- Each value that a node reads: as an operand, implicitly, or through a flow.
WITH reads AS (
    SELECT program_id, op_id AS node_id, value_id, 'operand' AS reason
    FROM main.uses
    WHERE _chosen(program_id, program_ids) AND NOT is_forwarded
    UNION ALL
    SELECT program_id, op_id AS node_id, value_id, kind AS reason
    FROM main.implicit_uses
    WHERE _chosen(program_id, program_ids)
    UNION ALL
    SELECT program_id, -value_id AS node_id, source_id AS value_id, kind AS reason
    FROM main.flows
    WHERE _chosen(program_id, program_ids)
),

-- Each value, with the node that makes it.
nodes AS (
    SELECT value_id, _node(origin, op_id, value_id) AS source_node_id
    FROM main.ssa_values
    WHERE _chosen(program_id, program_ids)
),

-- The blocks that belong to an op, such as a branch or a loop.
bodies AS (
    SELECT block_id, parent_op_id
    FROM main.blocks
    WHERE _chosen(program_id, program_ids) AND parent_op_id IS NOT NULL
),

-- The ops in those blocks, each with its parent op.
nested AS (
    SELECT ops.program_id, ops.op_id, ops.category, bodies.parent_op_id
    FROM main.ops
    INNER JOIN bodies USING (block_id)
    WHERE _chosen(ops.program_id, program_ids)
)

SELECT program_id, node_id, source_node_id, value_id, reason
FROM reads
INNER JOIN nodes USING (value_id)
UNION ALL
SELECT program_id, -value_id, op_id, NULL, 'decided by'
FROM main.ssa_values
WHERE _chosen(program_id, program_ids) AND origin = 'merge' AND op_id IS NOT NULL
UNION ALL
SELECT program_id, op_id, parent_op_id, NULL, 'inside'
FROM nested
UNION ALL
SELECT program_id, parent_op_id, op_id, NULL, 'ends with'
FROM nested
WHERE category = 'terminator';

-- The nodes that the roots need, the roots included. roots names a relation with node_id, and edges one like
-- _dependencies. UNION drops what was seen before, so a cycle ends the walk.
CREATE MACRO _needed_nodes(roots, edges) AS TABLE
-- The roots, and each node that a needed node needs.
WITH RECURSIVE _needed (node_id) AS (
    SELECT node_id::BIGINT FROM query_table(roots)
    UNION
    SELECT edge.source_node_id
    FROM _needed
    INNER JOIN query_table(edges) AS edge USING (node_id)
)

SELECT node_id FROM _needed;
