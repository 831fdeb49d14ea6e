-- The ops that a shard drops if it does not own some parameters: their optimizer ops, and back from there what
-- served only those, as far as the start variables. All other writes to them go too, and the averages of them. It works
-- inside branches too.
--
-- program_ids: a list of ids, or 'all'.
-- unowned: the names of the parameters that other shards own. Their optimizer state goes with them.
-- start: as for variable_dependencies_of.
-- reserved: the names of variables that dropping an op must leave as they are.
-- Returns program_id, op_id, block (its index in the file), position, op_type, writes (a list of variables) and
-- is_still_read (an op that stays reads what this one wrote).
--
-- Example:
--   FROM shard_drops_of('all', ['linear_2.w_0']);
CREATE MACRO shard_drops_of(program_ids, unowned, start := NULL, reserved := NULL) AS TABLE
-- Each value, with its variable.
WITH _named AS MATERIALIZED (
    FROM _variables(program_ids)
),

-- The ops that the sweep removes.
removed AS MATERIALIZED (
    SELECT op_id FROM _swept_steps(program_ids, unowned, start, reserved, '_named') WHERE action = 'remove'
),

-- Those ops, and all ops in their bodies.
dropped AS MATERIALIZED (
    SELECT program_id, op_id, block_id, position, op_type
    FROM main.ops
    WHERE
        _chosen(program_id, program_ids)
        AND (
            op_id IN (SELECT op_id FROM removed)
            OR block_id IN (SELECT block_id FROM _enclosing(program_ids) WHERE op_id IN (SELECT op_id FROM removed))
        )
),

-- The flows as edges for a walk, from each value to its source.
_handovers AS MATERIALIZED (
    SELECT value_id AS node_id, source_id AS source_node_id
    FROM main.flows
    WHERE _chosen(program_id, program_ids) AND program_id IN (SELECT program_id FROM dropped)
),

-- The values that the remaining ops read.
_read AS MATERIALIZED (
    SELECT value_id AS node_id
    FROM (
        SELECT program_id, op_id, value_id FROM main.uses WHERE NOT is_forwarded
        UNION ALL
        SELECT program_id, op_id, value_id FROM main.implicit_uses
    ) AS reads
    ANTI JOIN dropped USING (op_id)
    ANTI JOIN (SELECT op_id FROM main.ops SEMI JOIN _abandoned_blocks(program_ids) USING (block_id)) USING (op_id)
    WHERE _chosen(program_id, program_ids) AND program_id IN (SELECT program_id FROM dropped)
),

-- Each dropped op, with the variables that it writes and whether a remaining op reads one of its values.
written AS (
    SELECT
        made.op_id,
        list(_named.variable ORDER BY made.position) FILTER (WHERE made.position IS NOT NULL) AS writes,
        bool_or(value_id IN (SELECT node_id FROM _needed_nodes('_read', '_handovers'))) AS is_still_read
    FROM main.ssa_values AS made
    INNER JOIN _named USING (value_id)
    SEMI JOIN dropped USING (op_id)
    WHERE _chosen(made.program_id, program_ids) AND made.kind IS DISTINCT FROM 'none'
    GROUP BY made.op_id
)

SELECT
    dropped.program_id,
    op_id,
    blocks.position AS block,
    dropped.position,
    dropped.op_type,
    coalesce(written.writes, []) AS writes,
    coalesce(written.is_still_read, FALSE) AS is_still_read
FROM dropped
INNER JOIN main.blocks USING (block_id)
LEFT JOIN written USING (op_id)
ORDER BY op_id;
