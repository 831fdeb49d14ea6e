-- Predicts how far a gradient gets, by walking backward from the roots (such as a loss) along the edges of
-- predict_edges.sql. A caveat is a reason why a gradient that arrives may be of no use.

-- The caveats of a gradient after it crosses `edge`, given those that it had `before`. They are bits:
--    1 it passed an op that the catalog does not know
--    2 it passed a step function or an integer
--    4 it belongs to a later write of the same variable
--    8 it is zeros that stand in for a gradient
--   16 nothing arrives, but the node is still one that Paddle would differentiate
-- Zeros take the place of whatever came before, so an edge with bit 8 clears all earlier bits except 1.
CREATE MACRO _with_caveat(before, edge) AS
(if(edge.caveat_bit = 8, before & 1, before) | edge.caveat_bit)::TINYINT;

-- The nodes other than parameters that the gradient reaches, once for each set of caveats that it arrives with.
-- edges names a relation like _gradient_edges.
CREATE MACRO _gradient_reach(program_ids, edges) AS TABLE
-- The values of the parameters.
WITH RECURSIVE _loaded AS (
    SELECT value_id FROM main.parameters WHERE _chosen(program_id, program_ids)
),

-- The edges that pass something and do not end at a parameter.
_onward AS MATERIALIZED (
    -- Nothing lies behind a parameter, and half of all edges end at one. As an ANTI JOIN, DuckDB may turn this around
    -- and then compute it again at each level of the walk.
    SELECT node_id, source_node_id, caveat_bit
    FROM query_table(edges)
    WHERE caveat_bit IS NOT NULL AND (value_id IN (FROM _loaded)) IS NOT TRUE
),

-- The nodes reached so far. The walk starts at node 0, which stands for the caller who hands a gradient to the roots.
_reached (node_id, caveats) AS (
    SELECT 0::BIGINT, 0::TINYINT
    UNION
    SELECT _onward.source_node_id, _with_caveat(_reached.caveats, _onward)
    FROM _reached
    INNER JOIN _onward USING (node_id)
)

SELECT node_id, caveats FROM _reached;

-- An aggregate over the caveats, below 16, with which gradients arrive: true if one surely does, and NULL if all
-- passed an unknown op.
CREATE MACRO _gradient_certainty(caveats) AS
if(bool_or(caveats & 1 = 0), TRUE, NULL);

-- An aggregate over the same caveats: what is wrong with the best gradient that arrives, or NULL.
CREATE MACRO _gradient_caveat(caveats) AS
CASE
    WHEN min(caveats) >= 8 THEN 'zero'
    WHEN min(caveats) >= 4 THEN 'overwritten'
    WHEN min(caveats) >= 2 THEN 'flat'
END;
