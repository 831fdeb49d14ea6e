-- The doubts with which a gradient arrives over an edge, as bits:
--    1 it passed an op that the catalog does not know
--    2 it passed a step function or an integer
--    4 it belongs to a later write of the same variable
--    8 it is zeros that stand in for a gradient
--   16 nothing arrives, but the node is still one that Paddle would differentiate
CREATE MACRO _gradient_doubts(before, edge) AS
(if(edge.doubt = 8, before & 1, before) | edge.doubt)::TINYINT;

-- The nodes other than parameters that the gradient reaches, once for each set of doubts that it arrives with.
CREATE MACRO _gradient_reach(program_ids, edges) AS TABLE
WITH RECURSIVE _loaded AS (
    SELECT value_id FROM main.parameters WHERE _chosen(program_id, program_ids)
),

_onward AS MATERIALIZED (
    -- Nothing lies behind a parameter, and half of all edges end at one.
    SELECT node_id, source_node_id, doubt
    FROM query_table(edges) AS edge
    ANTI JOIN _loaded USING (value_id)
    WHERE doubt IS NOT NULL
),

_reached (node_id, doubts) AS (
    SELECT 0::BIGINT, 0::TINYINT
    UNION
    SELECT _onward.source_node_id, _gradient_doubts(_reached.doubts, _onward)
    FROM _reached
    INNER JOIN _onward USING (node_id)
)

SELECT node_id, doubts FROM _reached;

-- Aggregates over the doubts, below 16, with which gradients arrive: whether one surely does, and what is wrong
-- with the best of them.
CREATE MACRO _gradient_certainty(doubts) AS
if(bool_or(doubts & 1 = 0), TRUE, NULL);

CREATE MACRO _gradient_caveat(doubts) AS
CASE
    WHEN min(doubts) >= 8 THEN 'zero'
    WHEN min(doubts) >= 4 THEN 'overwritten'
    WHEN min(doubts) >= 2 THEN 'flat'
END;
