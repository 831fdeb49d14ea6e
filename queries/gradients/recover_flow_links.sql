-- Only for PIR: it goes by the ops that Paddle 3's backward builder emits, and by their order.

-- Turns the pairs that the walk found into links between values and between ops, and lists what it left out.

-- The steps that lead on from each pair.
CREATE VIEW _internal._flow_taken_steps AS
FROM _declared_columns(NULL::STRUCT(
    gradient BIGINT, forward BIGINT, label VARCHAR, next_gradient BIGINT, next_forward BIGINT, gradient_op_id BIGINT,
    op_id BIGINT
));

CREATE MACRO _make_flow_taken_steps() AS TABLE
SELECT
    pair.gradient,
    pair.forward,
    back.label,
    back.target AS next_gradient,
    forth.target AS next_forward,
    back.via AS gradient_op_id,
    forth.via AS op_id
FROM _flow_pairs AS pair
INNER JOIN _flow_backward_steps AS back ON pair.gradient = back.source
INNER JOIN _flow_clear_steps AS forth ON _keyed(pair.forward, back.label) = forth.departure
-- A backward branch or loop also mirrors itself.
WHERE CASE WHEN pair.gradient < 0 THEN TRUE ELSE back.via > coalesce(forth.via, 0) END;

-- Each gradient with its forward value, the ops that add it to other terms, and whether it is handed on or used.
CREATE VIEW _internal._flow_value_links AS
FROM _declared_columns(NULL::STRUCT(
    gradient BIGINT, forward BIGINT, summed_by BIGINT[], is_handed_on BOOLEAN, is_used BOOLEAN
));

CREATE MACRO _make_flow_value_links() AS TABLE
-- Each value that a paired gradient op reads as the gradient of a result, with that result. It is that gradient,
-- wherever it comes from.
WITH consumed AS MATERIALIZED (
    SELECT DISTINCT back.source AS gradient, forth.source AS forward
    FROM _flow_pairs AS pair
    INNER JOIN _flow_backward_steps AS back ON pair.gradient = back.target
    INNER JOIN _flow_forward_steps AS forth
        ON _keyed(pair.forward, back.label) = _keyed(forth.target, forth.label)
    WHERE pair.gradient < 0
),

-- Each op that may be a sum, with its number of terms.
term_counts AS (
    SELECT via AS gradient_op_id, count(*) AS terms FROM _flow_backward_steps WHERE label = 'sum' GROUP BY via
),

-- The additions that are no sums of a gradient, such as weight decay. A true sum has only gradients of one value, or is
-- used as its gradient.
false_sums AS MATERIALIZED (
    SELECT step.next_gradient AS gradient, step.forward, gradient_op_id
    FROM _flow_taken_steps AS step
    INNER JOIN term_counts USING (gradient_op_id)
    ANTI JOIN consumed ON step.next_gradient = consumed.gradient AND step.forward = consumed.forward
    GROUP BY step.next_gradient, step.forward, gradient_op_id, term_counts.terms
    HAVING count(*) < term_counts.terms
),

-- The steps that were taken, without those through false sums.
steps AS MATERIALIZED (
    SELECT * FROM _flow_taken_steps ANTI JOIN false_sums USING (gradient_op_id, forward)
),

-- Each gradient with its forward value: from either end of a step, from `consumed`, or as a stated seed.
links AS (
    SELECT next_gradient AS gradient, next_forward AS forward FROM steps WHERE next_gradient > 0
    UNION
    SELECT gradient, forward FROM steps WHERE gradient > 0
    UNION
    SELECT gradient, forward FROM consumed
    UNION
    SELECT gradient, forward FROM _flow_starts WHERE is_stated
)

SELECT
    gradient,
    forward,
    coalesce(list_sort(list(DISTINCT steps.gradient_op_id) FILTER (steps.label = 'sum')), []) AS summed_by,
    coalesce(bool_or(steps.next_forward = forward), FALSE) AS is_handed_on,
    coalesce(bool_or(steps.label <> 'sum'), FALSE) AS is_used
FROM links
LEFT JOIN steps USING (gradient, forward)
GROUP BY gradient, forward;

-- Each backward op with the op that Paddle made it for.
CREATE VIEW _internal._flow_op_links AS
FROM _declared_columns(NULL::STRUCT(op_id BIGINT, gradient_op_id BIGINT, role VARCHAR));

CREATE MACRO _make_flow_op_links() AS TABLE
-- The pairs of ops that the walk found.
WITH direct AS MATERIALIZED (
    SELECT -forward AS op_id, -gradient AS gradient_op_id FROM _flow_pairs WHERE gradient < 0
),

-- Each op in a body, with every op around it and the place of that one.
surrounded AS MATERIALIZED (
    SELECT inner_op.op_id AS inner_id, around.op_id, parent.place
    FROM _flow_ops AS inner_op
    INNER JOIN _flow_enclosing AS around USING (block_id)
    INNER JOIN _flow_ops AS parent ON around.op_id = parent.op_id
),

-- Each hint that a backward branch or loop mirrors a forward one. Branches on one condition can pass the same gradients
-- on, and what is linked inside them tells them apart.
votes AS (
    SELECT forth.op_id, back.op_id AS gradient_op_id, TRUE AS is_sure
    FROM direct
    INNER JOIN surrounded AS forth ON direct.op_id = forth.inner_id
    INNER JOIN surrounded AS back ON _keyed(direct.gradient_op_id, forth.place) = _keyed(back.inner_id, back.place)
    WHERE nullif(forth.op_id, back.op_id) IS NOT NULL
    UNION ALL
    SELECT op_id, gradient_op_id, forward <> next_forward
    FROM _flow_taken_steps
    WHERE gradient > 0 AND next_gradient > 0 AND op_id IS NOT NULL
),

-- The pairs with a hint. Where a backward op has sure hints, only those count.
elected AS (
    SELECT op_id, gradient_op_id
    FROM votes
    GROUP BY op_id, gradient_op_id
    QUALIFY bool_or(is_sure) = bool_or(bool_or(is_sure)) OVER (PARTITION BY gradient_op_id)
),

-- Each backward branch or loop that is left with one forward op, with that op.
control AS MATERIALIZED (
    SELECT op_id, gradient_op_id FROM elected QUALIFY count(*) OVER (PARTITION BY gradient_op_id) = 1
),

-- Each increment of a counter in a body, numbered within its block. A loop's counter takes no gradient, but the
-- backward loop counts it down again, in reverse order.
counted AS MATERIALIZED (
    SELECT
        op_id,
        counter.value_id,
        counting.place,
        counting.block_id,
        row_number() OVER (alike ORDER BY op_id) AS turn,
        count(*) OVER alike AS turns
    FROM _flow_operands AS counter
    INNER JOIN _flow_ops AS counting USING (op_id)
    WHERE counting.op_type = 'pd_op.increment_' AND counting.place IS NOT NULL
    WINDOW alike AS (PARTITION BY counting.block_id, counter.value_id)
),

-- The values that `assign_out_` overwrites. Which of their writes a fill or a sum was made for is not known.
overwritten AS (
    SELECT DISTINCT value_id FROM _flow_operands WHERE kind = 'assign_out' AND position = 1
),

-- Each link of values, with the op that makes the gradient and, if it is known, the one that makes the value.
linked AS MATERIALIZED (
    SELECT
        link.*,
        made.op_id AS gradient_op_id,
        made.block_id,
        if(overwritten.value_id IS NULL, held.op_id, NULL) AS producer_id
    FROM _flow_value_links AS link
    INNER JOIN _flow_values AS made ON link.gradient = made.value_id
    INNER JOIN _flow_values AS held ON link.forward = held.value_id
    LEFT JOIN overwritten ON link.forward = overwritten.value_id
),

-- Each gradient that ends a body or enters a loop, with the forward branch or loop. Such a sum is made for that op, and
-- any other for the value's op.
leaving AS (
    SELECT step.gradient, min(control.op_id) AS op_id
    FROM _flow_taken_steps AS step
    INNER JOIN control USING (gradient_op_id)
    INNER JOIN linked ON step.gradient = linked.gradient
    INNER JOIN main.blocks ON linked.block_id = blocks.block_id
    WHERE
        blocks.parent_op_id = control.gradient_op_id
        OR (starts_with(step.label, 'carry') AND step.forward = step.next_forward)
    GROUP BY step.gradient
),

-- Each sum whose term a later backward loop takes, with the forward loop. Paddle also sums what it has before a loop,
-- and then hands the loop the first term instead of the sum.
before_loops AS (
    SELECT added.next_gradient AS gradient, arg_min(control.op_id, control.gradient_op_id) AS op_id
    FROM _flow_taken_steps AS added
    INNER JOIN _flow_taken_steps AS carried USING (gradient, forward)
    INNER JOIN control ON carried.gradient_op_id = control.gradient_op_id
    WHERE
        added.label = 'sum'
        AND starts_with(carried.label, 'carry')
        AND sign(carried.gradient_op_id - added.gradient_op_id) = 1
    GROUP BY added.next_gradient
),

-- Each forward value, with the ops that add up its gradient.
sums AS (
    SELECT forward, unnest(summed_by) AS gradient_op_id FROM linked
),

-- The links of the ops themselves: gradient ops, branches and loops, counters, pops, fills and sums.
main_links AS MATERIALIZED (
    SELECT op_id, gradient_op_id, 'gradient' AS role FROM direct
    UNION ALL
    SELECT op_id, gradient_op_id, 'gradient' FROM control
    UNION ALL
    SELECT forth.op_id, back.op_id, 'gradient'
    FROM counted AS forth
    INNER JOIN counted AS back USING (value_id, place, turns)
    INNER JOIN main.blocks ON back.block_id = blocks.block_id
    WHERE
        forth.block_id < back.block_id AND forth.turn + back.turn = turns + 1
        AND blocks.parent_op_id IN (SELECT gradient_op_id FROM control)
    UNION ALL
    SELECT push.op_id, pop.op_id, 'gradient'
    FROM _flow_operands AS push
    INNER JOIN _flow_operands AS pop USING (producer_id, position)
    WHERE push.kind = 'tuple_push' AND pop.kind = 'tuple_pop'
    UNION ALL
    SELECT linked.producer_id, linked.gradient_op_id, fill.role
    FROM linked
    INNER JOIN _flow_starts AS fill USING (gradient, forward)
    UNION ALL
    SELECT coalesce(leaving.op_id, before_loops.op_id, linked.producer_id), linked.gradient_op_id, 'sum'
    FROM linked
    SEMI JOIN sums USING (forward, gradient_op_id)
    LEFT JOIN leaving USING (gradient)
    LEFT JOIN before_loops USING (gradient)
),

-- Each read or write of a tensor array, with the other ops that differentiate it, which lie next to the paired one.
array_parts AS MATERIALIZED (
    SELECT
        direct.op_id,
        direct.gradient_op_id + unnest(if(forth.kind = 'array_read', [-2, -1], [1, 2, 3])) AS gradient_op_id
    FROM direct
    INNER JOIN _flow_ops AS forth USING (op_id)
    WHERE forth.kind IN ('array_read', 'array_write')
),

-- The constants and vectors that are made for one backward op, and the op that unpacks its results.
parts AS (
    SELECT link.op_id, operand.listed_producer_id AS gradient_op_id, link.role
    FROM main_links AS link
    INNER JOIN _flow_operands AS operand ON link.gradient_op_id = operand.op_id
    INNER JOIN _flow_ops AS part ON operand.listed_producer_id = part.op_id
    WHERE
        part.category IN ('constant', 'pack')
        AND coalesce(operand.listed_producer_id > link.op_id, TRUE)
        AND operand.value_id NOT IN (SELECT gradient FROM linked)
    UNION
    SELECT direct.op_id, operand.op_id, 'gradient'
    FROM direct
    INNER JOIN _flow_operands AS operand ON direct.gradient_op_id = operand.producer_id
    WHERE operand.kind = 'unpack'
    UNION
    SELECT op_id, gradient_op_id, 'gradient' FROM array_parts
)

SELECT op_id, gradient_op_id, role FROM main_links
UNION
SELECT op_id, gradient_op_id, if(role = 'gradient', 'helper', role) FROM parts;

-- The ops of the backward pass that have no link. They are the loose ops after its beginning that hang together
-- with a gradient op, with a gradient that comes from nowhere, or with one that leads nowhere.
CREATE VIEW _internal._flow_unknown_ops AS
FROM _declared_columns(NULL::STRUCT(program_id INTEGER, op_id BIGINT, reason VARCHAR));

CREATE MACRO _make_flow_unknown_ops() AS TABLE
-- The backward ops that have a link.
WITH RECURSIVE mapped AS MATERIALIZED (
    SELECT gradient_op_id AS op_id FROM _flow_op_links
),

-- The blocks inside Python layers.
python_bodies AS (
    SELECT around.block_id
    FROM _flow_enclosing AS around
    INNER JOIN _flow_ops AS parent USING (op_id)
    WHERE parent.category = 'call'
),

-- The ops without a link from the beginning of the backward pass on, other than those of the update and the interface.
loose AS MATERIALIZED (
    SELECT candidate.program_id, candidate.op_id, candidate.op_type, candidate.category, candidate.role
    FROM _flow_ops AS candidate
    INNER JOIN _flow_beginnings AS beginning USING (program_id)
    ANTI JOIN mapped ON candidate.op_id = mapped.op_id
    ANTI JOIN python_bodies ON candidate.block_id = python_bodies.block_id
    WHERE
        candidate.op_id >= beginning.op_id
        AND candidate.category NOT IN ('optimizer', 'output', 'terminator', 'stack', 'input', 'parameter')
        AND candidate.role IS DISTINCT FROM 'optimize'
        AND (
            candidate.category = 'gradient'
            OR candidate.op_id NOT IN (SELECT op_id FROM _flow_op_links WHERE op_id IS NOT NULL)
        )
),

-- The gradients that lead nowhere though their value has a step to its op, and those that an unknown op makes.
stuck AS (
    SELECT link.gradient
    FROM _flow_value_links AS link
    INNER JOIN _flow_forward_steps AS step ON link.forward = step.source
    WHERE step.target < 0 AND NOT link.is_used AND NOT link.is_handed_on
    UNION
    SELECT link.gradient
    FROM _flow_value_links AS link
    INNER JOIN _flow_operands AS operand ON link.gradient = operand.value_id
    WHERE operand.producer_category = 'unknown'
),

-- The ops that show a gap in the links, with a reason if they give one. The lowest priority wins.
causes AS MATERIALIZED (
    SELECT op_id, 1 AS priority, 'the op is not in the catalog, so its slots are not known' AS reason
    FROM loose
    WHERE category = 'unknown' AND ends_with(op_type, '_grad')
    UNION ALL
    SELECT op_id, 2, 'no known gradient reaches it, and its operands single out no forward op'
    FROM loose
    WHERE category = 'gradient'
    UNION ALL
    SELECT op_id, 3, 'it looks like a seed, but no gradient op reads it; state the loss to link it'
    FROM _flow_fills
    WHERE is_likely
    UNION ALL
    SELECT op_id, 4, NULL FROM loose WHERE role = 'backward'
    UNION ALL
    SELECT op_id, 4, NULL FROM _flow_operands WHERE value_id IN (FROM stuck)
    UNION ALL
    SELECT producer_id, 4, NULL
    FROM _flow_operands
    WHERE value_id IN (SELECT gradient FROM _flow_value_links)
),

-- Each pair of loose ops of which one reads the other, both ways.
touching AS MATERIALIZED (
    SELECT unnest([op_id, listed_producer_id]) AS op_id, unnest([listed_producer_id, op_id]) AS other_id
    FROM _flow_operands
    WHERE op_id IN (SELECT op_id FROM loose) AND listed_producer_id IN (SELECT op_id FROM loose)
),

-- From each cause, through all the ops that touch it.
region (op_id) AS (
    SELECT op_id FROM causes SEMI JOIN loose USING (op_id)
    UNION
    SELECT touching.other_id FROM region INNER JOIN touching USING (op_id)
)

SELECT
    loose.program_id,
    op_id,
    coalesce(
        arg_min(causes.reason, causes.priority),
        'it is an ordinary op that matches no gradient rule, as in a decomposed backward pass'
    ) AS reason
FROM region
INNER JOIN loose USING (op_id)
LEFT JOIN causes USING (op_id)
GROUP BY loose.program_id, op_id;

-- The links and the unknown ops, in the columns of `_recovered`.
CREATE MACRO _flow_findings() AS TABLE
-- The gradients that an op without a link may be adding to others.
WITH _maybe_partial AS (
    SELECT DISTINCT back.source AS gradient
    FROM _flow_backward_steps AS back
    INNER JOIN _flow_unknown_ops AS unknown_op ON back.via = unknown_op.op_id
    WHERE back.label = 'sum'
)

SELECT
    made.program_id,
    link.forward AS value_id,
    link.gradient AS gradient_value_id,
    CASE WHEN link.summed_by <> [] THEN TRUE WHEN _maybe_partial.gradient IS NULL THEN FALSE END AS is_partial,
    NOT link.is_handed_on AND NOT is_partial AND coalesce(made_in.depth, 0) <= coalesce(held_in.depth, 0) AS is_final,
    link.summed_by
FROM _flow_value_links AS link
INNER JOIN _flow_values AS made ON link.gradient = made.value_id
INNER JOIN _flow_values AS held ON link.forward = held.value_id
LEFT JOIN _flow_places AS made_in ON made.block_id = made_in.block_id
LEFT JOIN _flow_places AS held_in ON held.block_id = held_in.block_id
LEFT JOIN _maybe_partial ON link.gradient = _maybe_partial.gradient
UNION ALL BY NAME
SELECT ops.program_id, link.op_id, link.gradient_op_id, link.role
FROM _flow_op_links AS link
INNER JOIN _flow_ops AS ops ON link.gradient_op_id = ops.op_id
UNION ALL BY NAME
SELECT program_id, op_id AS gradient_op_id, 'unknown' AS role, reason FROM _flow_unknown_ops AS unknown_op;
