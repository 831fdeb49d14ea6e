-- The values that get a gradient for some outcomes of the conditions and none for others.
--
-- A weight that both arms use always gets one, and no single path shows that. So the walk runs 64 scenarios at
-- once, a bit each: an edge holds the scenarios in which it runs, and a node collects those in which it is reached.
-- They are all outcomes of a program's first six conditions, with the others all false, all true and mixed.
CREATE MACRO _gradient_in_some_branches(program_ids, edges) AS TABLE
-- Each branch op, with its condition. A `logical_not` is looked through, so that both sides share one condition.
WITH RECURSIVE tests AS MATERIALIZED ( -- noqa: PRS
    SELECT
        program_id,
        branch.op_id,
        coalesce(negated.value_id, tested.value_id) AS condition_id,
        negated.value_id IS NOT NULL AS is_negated
    FROM main.ops AS branch
    INNER JOIN main.uses AS tested USING (program_id, op_id)
    INNER JOIN main.ssa_values AS condition USING (program_id, value_id)
    LEFT JOIN (
        SELECT op_id, value_id
        FROM main.ops
        INNER JOIN main.uses USING (program_id, op_id)
        WHERE _chosen(program_id, program_ids) AND kind = 'logical_not'
    ) AS negated ON condition.op_id = negated.op_id
    WHERE _chosen(program_id, program_ids) AND branch.category = 'branch' AND tested.position = 0
),

-- Those, with the conditions of each program numbered from 1.
numbered AS (
    SELECT *, dense_rank() OVER (PARTITION BY program_id ORDER BY condition_id) AS number FROM tests
),

-- Each body of a branch, with a bit for each scenario in which it runs.
arms AS MATERIALIZED (
    SELECT
        program_id,
        op_id,
        block_id,
        count(*) OVER (PARTITION BY op_id) = 1 AS is_alone,
        xor(
            coalesce(
                [
                    'aaaaaaaaaaaaaaaa', 'cccccccccccccccc', 'f0f0f0f0f0f0f0f0',
                    'ff00ff00ff00ff00', 'ffff0000ffff0000', 'ffffffff00000000'
                ].list_transform(lambda digits: ('0x' || digits)::UBIGINT)[number],
                hash(number) & ~1::UBIGINT | (1::UBIGINT << 63)
            ),
            if(is_negated = (body_index = 1), 0::UBIGINT, ~0::UBIGINT)
        ) AS scenarios
    FROM numbered
    INNER JOIN main.blocks USING (program_id)
    WHERE blocks.parent_op_id = numbered.op_id
),

-- Each merge, with a value that becomes it and the scenarios in which it does. An arm can hand over an outer value as
-- it is, and a lone arm leaves the earlier write when it does not run.
handovers AS (
    SELECT -merged.value_id AS node_id, uses.value_id, arms.scenarios
    FROM arms
    INNER JOIN main.ops AS ending USING (program_id, block_id)
    INNER JOIN main.uses ON ending.op_id = uses.op_id
    INNER JOIN main.ssa_values AS merged ON arms.op_id = merged.op_id AND uses.position = merged.position
    WHERE
        ending.category = 'terminator'
        AND _chosen(ending.program_id, program_ids)
        AND _chosen(uses.program_id, program_ids)
        AND _chosen(merged.program_id, program_ids)
    UNION ALL
    SELECT -value_id, flows.source_id, if(flows.kind = 'bypass', ~arms.scenarios, arms.scenarios)
    FROM arms
    INNER JOIN main.ssa_values USING (program_id, op_id)
    INNER JOIN main.flows USING (program_id, value_id)
    WHERE _chosen(program_id, program_ids) AND is_alone
),

-- The edges that pass a gradient, in programs with branches. They are set apart first, or the joins below hold the
-- edges of all programs in memory.
open_edges AS MATERIALIZED (
    SELECT node_id, value_id, source_node_id, block_id
    FROM query_table(edges)
    WHERE caveat_bit < 4 AND program_id IN (SELECT program_id FROM tests)
),

-- Each of those edges, with the scenarios in which it runs.
guarded AS MATERIALIZED (
    SELECT
        node_id,
        value_id,
        source_node_id,
        coalesce(arms.scenarios, ~0::UBIGINT) & coalesce(handed.scenarios, ~0::UBIGINT) AS scenarios
    FROM open_edges
    LEFT JOIN arms USING (block_id)
    LEFT JOIN (
        SELECT node_id, value_id, bit_or(scenarios) AS scenarios FROM handovers GROUP BY node_id, value_id
    ) AS handed USING (node_id, value_id)
),

-- Each node, with a bit for each choice of branches in which the gradient reaches it.
running (node_id, scenarios) USING KEY (node_id, bit_or(scenarios)) AS (
    SELECT 0::BIGINT, ~0::UBIGINT
    UNION
    SELECT guarded.source_node_id, running.scenarios & guarded.scenarios
    FROM running
    INNER JOIN guarded USING (node_id)
)

SELECT value_id
FROM guarded
INNER JOIN running USING (node_id)
GROUP BY value_id
HAVING bit_or(running.scenarios & guarded.scenarios) <> ~0::UBIGINT;
