-- The edges over which a gradient goes from the targets towards the sources, with the caveats that it arrives with.
-- Those into an op without a rule are among them, with NULL caveats: a gradient is wanted there and cannot be had.
CREATE MACRO _gradient_flow(program_ids, targets, sources, no_gradient) AS TABLE
-- The values that the backward pass starts from.
WITH RECURSIVE _roots AS MATERIALIZED (
    FROM _gradient_roots(program_ids, targets)
),

-- Every way by which a gradient could go.
_edges AS MATERIALIZED (
    FROM _gradient_edges(program_ids, '_roots', no_gradient)
),

-- The edges inside the program that pass something, or would if their op had a gradient rule.
passable AS MATERIALIZED (
    FROM _edges WHERE node_id <> 0 AND stop IS NULL AND (caveat_bit < 16 OR link = 'no rule')
),

-- The values that want a gradient: the sources, or else the unfrozen parameters and all with stop_gradient off. Without
-- flags, a value needs a gradient if it is computed from a parameter that is not frozen.
wanted AS MATERIALIZED (
    SELECT unnest(sources::BIGINT[]) AS value_id
    UNION ALL
    SELECT value_id FROM _gradient_candidates(program_ids) WHERE _is_omitted(sources) AND NOT is_frozen
    UNION ALL
    SELECT value_id
    FROM main.ssa_values
    WHERE
        _chosen(program_id, program_ids) AND _is_omitted(sources) AND NOT stop_gradient
        AND program_id IN (SELECT program_id FROM _roots)
),

-- The nodes from which a gradient can go on to a value that wants one.
needing (node_id) AS (
    SELECT node_id FROM passable SEMI JOIN wanted USING (value_id)
    UNION
    SELECT passable.node_id FROM needing INNER JOIN passable ON needing.node_id = passable.source_node_id
)

SELECT
    program_id, node_id, op_id, block_id, position, value_id, link,
    if(link = 'no rule', NULL, _with_caveat(reach.caveats, _edges)) AS caveats
FROM _edges
INNER JOIN _gradient_reach(program_ids, '_edges') AS reach USING (node_id)
WHERE
    value_id IS NOT NULL
    AND if(link = 'no rule', stop IS NULL AND reach.caveats < 16, _with_caveat(reach.caveats, _edges) < 16)
    AND (value_id IN (SELECT value_id FROM wanted) OR source_node_id IN (SELECT node_id FROM needing));

-- The values that get a gradient.
--
-- program_ids, targets, sources, no_gradient: as in parameter_gradients_of.
-- Returns program_id, value_id, name, version, gets_gradient (true, or NULL if that depends on an unknown op) and
-- caveat (`flat`, `zero` or `overwritten`).
--
-- Example:
--   FROM differentiated_values_of([1]);
CREATE MACRO differentiated_values_of(program_ids, targets := NULL, sources := NULL, no_gradient := NULL) AS TABLE
-- Each value that a gradient arrives at, with whether that is sure and its caveat.
WITH received AS (
    SELECT value_id, _gradient_certainty(caveats) AS gets_gradient, _gradient_caveat(caveats) AS caveat
    FROM _gradient_flow(program_ids, targets, sources, no_gradient)
    WHERE caveats IS NOT NULL
    GROUP BY value_id
)

SELECT program_id, value_id, name, version, gets_gradient, caveat
FROM main.ssa_values
INNER JOIN received USING (value_id)
WHERE _chosen(program_id, program_ids);

-- The ops on the gradient path: a gradient reaches them, and one of their operands needs it.
--
-- program_ids, targets, sources, no_gradient: as in parameter_gradients_of.
-- Returns program_id, step (the backward order, from 0; a branch or loop comes before its bodies), op_id, op_type,
-- gradient_op (the type of the op that its gradient rule builds), caveat (`no gradient rule`, `unknown op`, or
-- `zero` or `overwritten` if the loss does not depend on it), layer and source.
--
-- Example:
--   SELECT op_type, gradient_op FROM gradient_path_of([1]) ORDER BY step;
CREATE MACRO gradient_path_of(program_ids, targets := NULL, sources := NULL, no_gradient := NULL) AS TABLE
-- Each op that a gradient goes through, with its caveat.
WITH passing AS (
    SELECT
        op_id,
        CASE
            WHEN bool_or(link = 'no rule') THEN 'no gradient rule'
            WHEN bool_and(link = 'unknown') THEN 'unknown op'
            ELSE nullif(_gradient_caveat(caveats), 'flat')
        END AS caveat
    FROM _gradient_flow(program_ids, targets, sources, no_gradient) AS flow
    WHERE
        link <> 'stale'
        -- An alias names the op that wrote its memory, and that op's rule has no part in it.
        AND -node_id NOT IN (
            SELECT value_id FROM main.ssa_values WHERE _chosen(program_id, program_ids) AND origin = 'alias'
        )
    GROUP BY op_id
),

-- Each op that has bodies, with the last op inside them.
extents AS (
    SELECT around.op_id, max(ops.op_id) AS last_op_id
    FROM _enclosing(program_ids) AS around
    INNER JOIN main.ops USING (program_id, block_id)
    WHERE _chosen(ops.program_id, program_ids)
    GROUP BY around.op_id
)

SELECT
    program_id,
    row_number() OVER (PARTITION BY program_id ORDER BY coalesce(last_op_id, op_id) DESC, op_id) - 1 AS step,
    op_id,
    op_type,
    known.gradient_op,
    passing.caveat,
    ops.layer,
    ops.source
FROM passing
INNER JOIN main.ops USING (op_id)
LEFT JOIN extents USING (op_id)
LEFT JOIN main.op_catalog AS known USING (dialect, op_type)
WHERE _chosen(program_id, program_ids);

-- The gradients that are sums, with a row for each term. All that a branch or loop adds to an outer value is one
-- term outside it, and may be a sum of its own in the body.
--
-- program_ids, targets, sources, no_gradient: as in parameter_gradients_of.
-- Returns program_id, value_id, name, block_id (where the terms are added), terms (how many), and for this term the
-- op_id, op_type and position of the operand that it comes from. op_id is NULL for a target's own seed.
--
-- Example:
--   SELECT name, list(op_type) FROM gradient_sums_of([1]) GROUP BY value_id, name, block_id;
CREATE MACRO gradient_sums_of(program_ids, targets := NULL, sources := NULL, no_gradient := NULL) AS TABLE
-- Each edge over which a gradient arrives at a value, with the block where it does and the value's own (home_id).
WITH arrivals AS MATERIALIZED (
    SELECT
        program_id, value_id, made.name, made.block_id AS home_id, flow.op_id, flow.position, flow.node_id,
        -- What a body yields gets the gradient there, and not where the merge is.
        greatest(flow.block_id, made.block_id) AS block_id
    FROM _gradient_flow(program_ids, targets, sources, no_gradient) AS flow
    INNER JOIN main.ssa_values AS made USING (program_id, value_id)
    WHERE _chosen(program_id, program_ids) AND caveats IS NOT NULL AND (flow.op_id IS NOT NULL OR node_id = 0)
),

-- Each term of a gradient, in its block. A branch or loop that reads an outer value is also a term in the block around
-- it.
terms AS (
    SELECT program_id, value_id, name, block_id, op_id, position FROM arrivals
    UNION
    SELECT program_id, value_id, name, around.outer_block_id, around.op_id, NULL
    FROM arrivals
    INNER JOIN _enclosing(program_ids) AS around USING (program_id, block_id)
    WHERE home_id < around.body_id
)

SELECT
    terms.program_id,
    value_id,
    name,
    terms.block_id,
    count(*) OVER (PARTITION BY value_id, terms.block_id) AS terms,
    terms.op_id,
    ops.op_type,
    terms.position
FROM terms
LEFT JOIN main.ops ON terms.op_id = ops.op_id AND _chosen(ops.program_id, program_ids)
QUALIFY count(*) OVER (PARTITION BY value_id, terms.block_id) > 1;
