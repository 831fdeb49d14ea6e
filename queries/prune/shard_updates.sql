-- The ops that must go so that the unowned parameters stay as they are: those that write one, and those that only carry
-- its new value on, into an average or a slow weight. The sweep alone keeps them, as soon as any op reads that value.
--
-- unowned names a relation of program_id and variable, and variables one like _variables. Returns program_id and op_id.
CREATE MACRO _unowned_updates(program_ids, unowned, variables) AS TABLE
-- Each parameter that the program trains, and whether it is unowned.
WITH trained AS MATERIALIZED (
    SELECT program_id, parameter AS variable, disowned.variable IS NOT NULL AS is_unowned
    FROM _optimized_parameters(program_ids) AS weights
    LEFT JOIN (SELECT program_id, variable, variable AS parameter FROM query_table(unowned)) AS disowned
        USING (program_id, parameter)
),

-- The trained parameters, and the optimizer's state of the unowned ones.
optimized AS MATERIALIZED (
    FROM trained
    UNION
    SELECT program_id, variable, TRUE
    FROM query_table(unowned)
    SEMI JOIN (SELECT program_id, name AS variable FROM main.parameters) USING (program_id, variable)
    WHERE program_id IN (SELECT program_id FROM trained WHERE is_unowned)
),

-- The ops after the backward pass that compute something. Each rank must still run those that communicate.
late_ops AS MATERIALIZED (
    SELECT op_id
    FROM main.ops
    INNER JOIN _backward_spans(program_ids) USING (program_id)
    ANTI JOIN _abandoned_blocks(program_ids) USING (block_id)
    WHERE
        _chosen(program_id, program_ids) AND op_id > last_gradient_id AND effect IS DISTINCT FROM 'io'
        AND category NOT IN ('input', 'output', 'parameter', 'branch', 'loop', 'call', 'terminator')
),

-- The late ops that write such a variable. is_unowned: all of those that it writes are unowned.
writers AS MATERIALIZED (
    SELECT op_id, bool_and(optimized.is_unowned) AS is_unowned
    FROM _values_in(program_ids) AS written
    INNER JOIN query_table(variables) AS named USING (program_id, value_id)
    INNER JOIN optimized USING (program_id, variable)
    SEMI JOIN late_ops USING (op_id)
    WHERE written.origin = 'result'
    GROUP BY op_id
),

-- The writers of unowned variables alone, where the walk starts.
_unowned_writers AS (
    SELECT op_id AS node_id FROM writers WHERE is_unowned
),

-- The dependency edges, without those from an op to the terminators of its bodies.
edges AS MATERIALIZED (
    SELECT node_id, source_node_id FROM _dependencies(program_ids) WHERE reason <> 'ends with'
),

-- The edges from a node to the readers that could go with it: value nodes, and late ops that write nothing owned.
_to_readers AS MATERIALIZED (
    SELECT source_node_id AS node_id, node_id AS source_node_id
    FROM edges
    WHERE
        (edges.node_id < 0 OR edges.node_id IN (FROM late_ops))
        AND edges.node_id NOT IN (SELECT op_id FROM writers WHERE NOT is_unowned)
),

-- The unowned writers, and the nodes that carry their results on.
followers AS MATERIALIZED (
    SELECT node_id FROM _needed_nodes('_unowned_writers', '_to_readers')
),

-- The edges that read a follower, other than an unowned writer.
_to_followers AS MATERIALIZED (
    FROM edges WHERE source_node_id IN (FROM followers) AND source_node_id NOT IN (FROM _unowned_writers)
),

-- The ops that stay in any case, such as a fetch, and that read a follower.
_other_readers AS (
    SELECT node_id FROM _to_followers WHERE node_id NOT IN (FROM followers)
)

SELECT program_id, op_id
FROM main.ops
WHERE
    _chosen(program_id, program_ids) AND op_id IN (FROM followers)
    AND op_id NOT IN (FROM _needed_nodes('_other_readers', '_to_followers'));
