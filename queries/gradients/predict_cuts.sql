-- For each node that gets no sound gradient, the nearest place on its way to the loss where the gradient is lost.
--
-- Looking from the parameter finds the cause: looking from the loss would find a flag that was only handed down
-- from it. Each node keeps one cut for each question (`none`: why no gradient; `unknown`; `flat`), so the walk is
-- linear. cut holds rank, distance, cause, node_id and value_id (the edge that is cut), op_id (the op that reads)
-- and next_node_id and next_value_id (the first step towards it).
CREATE MACRO _gradient_cuts(program_ids, edges, reached, wanted_programs) AS TABLE
-- The nodes that a gradient reaches without a caveat.
WITH RECURSIVE sound AS MATERIALIZED ( -- noqa: PRS
    SELECT node_id FROM query_table(reached) WHERE caveats = 0
),

-- The edges into all other nodes, in the wanted programs. Filler and stale links are left out.
rest AS MATERIALIZED (
    SELECT edge.*
    FROM query_table(edges) AS edge
    ANTI JOIN sound ON edge.source_node_id = sound.node_id
    WHERE edge.program_id IN (SELECT program_id FROM query_table(wanted_programs)) AND link NOT IN ('filler', 'stale')
),

-- What the loss depends on in any way.
feeding (node_id) AS (
    SELECT node_id FROM rest SEMI JOIN sound USING (node_id)
    UNION
    SELECT rest.source_node_id FROM feeding INNER JOIN rest USING (node_id)
),

-- The nodes on the reading side of those edges that a real gradient reaches, or may. A test with IN holds all its rows
-- in memory, so they are narrowed first.
reached_rest AS MATERIALIZED (
    SELECT node_id FROM query_table(reached) SEMI JOIN rest USING (node_id) WHERE caveats < 4
),

-- Each edge of `rest`, with whether its reader feeds the loss and is reached, and whether it passes a gradient.
judged AS (
    SELECT
        rest.*,
        ops.kind,
        rest.node_id IN (SELECT node_id FROM feeding) AS feeds_loss,
        rest.node_id IN (SELECT node_id FROM reached_rest) AS is_reached,
        coalesce(rest.caveat_bit < 4, FALSE) AS is_open
    FROM rest
    LEFT JOIN (FROM main.ops WHERE _chosen(program_id, program_ids)) AS ops USING (op_id)
    WHERE rest.link <> 'decides'
),

-- The edges at which a gradient is lost or put in doubt, each with its question, cause and rank (lowest is best).
candidates AS (
    SELECT
        *,
        CASE WHEN NOT is_open OR NOT feeds_loss THEN 'none' WHEN caveat_bit = 1 THEN 'unknown' ELSE 'flat' END
            AS question,
        CASE
            WHEN NOT feeds_loss THEN 'off path'
            WHEN is_open AND link = 'open' THEN 'integer'
            ELSE coalesce(stop, link)
        END AS cause,
        CASE
            WHEN NOT feeds_loss THEN CASE WHEN kind IN ('numpy', 'item') THEN 4 WHEN is_open THEN 5 ELSE 6 END
            WHEN cause <> 'input' THEN 1
            WHEN kind IN ('shape', 'shape64', 'numel', 'full_like') THEN 3
            ELSE 2
        END AS rank
    FROM judged
    WHERE
        NOT is_open
        OR (caveat_bit > 0 AND is_reached)
        OR (NOT feeds_loss AND node_id NOT IN (SELECT source_node_id FROM rest))
),

-- For each node behind a cut, the best cut above it and the next step there.
nearest (node_id, question, cut) USING KEY (node_id, question, min(cut)) AS (
    SELECT
        source_node_id,
        question,
        {
            'rank': rank, 'distance': 0, 'cause': cause, 'node_id': node_id, 'value_id': value_id, 'op_id': op_id,
            'next_node_id': node_id, 'next_value_id': value_id
        }
    FROM candidates
    UNION
    SELECT
        rest.source_node_id,
        question,
        struct_update(cut, distance := cut.distance + 1, next_node_id := node_id, next_value_id := rest.value_id)
    FROM nearest
    INNER JOIN rest USING (node_id)
    WHERE rest.caveat_bit < 4
)

SELECT node_id, question, cut FROM nearest;

-- The ops from a parameter to the place where its gradient is lost, both ends included. None if it gets a sound
-- gradient, is frozen or is unused.
--
-- program: a program_id.
-- weight: the parameter's value_id.
-- targets, no_gradient: as in parameter_gradients_of.
-- Returns step (from 0), op_id, op_type, reads (the name of the value by which the path enters it), layer, source.
--
-- Example:
--   FROM path_to_cut(1, (SELECT min(value_id) FROM parameters WHERE program_id = 1));
CREATE MACRO path_to_cut(program, weight, targets := NULL, no_gradient := NULL) AS TABLE
-- The values that the backward pass starts from.
WITH RECURSIVE _roots AS MATERIALIZED (
    FROM _gradient_roots([program], targets)
),

-- Every way by which a gradient could go.
_edges AS MATERIALIZED (
    FROM _gradient_edges([program], '_roots', no_gradient)
),

-- The nodes that the gradient reaches, with its caveats.
_reach AS MATERIALIZED (
    FROM _gradient_reach([program], '_edges')
),

-- One row: the node of the weight, and the question to answer about it, or NULL if there is none.
asked AS MATERIALIZED (
    SELECT
        any_value(source_node_id) AS node_id,
        CASE
            WHEN bool_or(stop IS NOT NULL) OR min(arriving) = 0 THEN NULL
            WHEN bool_and(arriving & 1 = 1) FILTER (arriving < 16) THEN 'unknown'
            WHEN min(arriving) IN (2, 3) THEN 'flat'
            ELSE 'none'
        END AS question
    FROM (
        SELECT source_node_id, stop, _with_caveat(_reach.caveats, _edges) AS arriving
        FROM _edges
        LEFT JOIN _reach USING (node_id)
        WHERE value_id = weight
    )
),

-- The nearest cut of each node, for that question.
cuts AS MATERIALIZED (
    FROM _gradient_cuts([program], '_edges', '_reach', '_roots') SEMI JOIN asked USING (question)
),

-- From the node that was asked about, step by step to its cut.
route (depth, cut) AS (
    SELECT 0, cut FROM cuts SEMI JOIN asked USING (node_id)
    UNION ALL
    SELECT depth + 1, cuts.cut
    FROM route
    INNER JOIN cuts ON route.cut.next_node_id = cuts.node_id
    WHERE route.cut.distance > 0
),

-- The ops on that route, each with the value that enters it. A flag is the doing of the op before it, so the path ends
-- there.
passed AS (
    SELECT min(depth) AS depth, _edges.op_id, arg_min(value_id, depth) AS value_id
    FROM route
    INNER JOIN _edges ON cut.next_node_id = _edges.node_id AND cut.next_value_id = _edges.value_id
    WHERE cut.distance > 0 OR cut.cause NOT IN ('flag', 'excluded', 'integer')
    GROUP BY _edges.op_id, _edges.node_id
)

SELECT row_number() OVER (ORDER BY depth) - 1 AS step, ops.op_id, op_type, entering.name AS reads, layer, source
FROM passed
INNER JOIN main.ops USING (op_id)
INNER JOIN main.ssa_values AS entering USING (program_id, value_id)
WHERE program_id = program
ORDER BY step;
