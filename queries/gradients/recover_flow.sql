-- This is about PIR's own convention: the ops that Paddle 3's backward builder emits, and their order.

-- The fills that may start a gradient flow: ones like a value (a seed) and zeros like one. A forward `ones_like`
-- looks the same, so a seed is certain only if it flows into a gradient op or an optimizer, or the user says so.
CREATE MACRO _flow_fills(flow_ops, flow_values, operands, backward_steps, loss_ids) AS TABLE
-- Each backward step, and whether it goes through a gradient op and not an ordinary one.
WITH RECURSIVE sorted_steps AS MATERIALIZED (
    SELECT step.source, step.target, maker.category = 'gradient' AS is_dedicated
    FROM query_table(backward_steps) AS step
    INNER JOIN query_table(flow_ops) AS maker ON step.via = maker.op_id
),

-- The nodes that surely hold gradients: what gradient ops and optimizers read, and what that is made of.
gradients (node) AS (
    SELECT source FROM sorted_steps WHERE is_dedicated
    UNION
    SELECT operand.value_id
    FROM query_table(operands) AS operand
    INNER JOIN query_table(flow_ops) AS reader USING (op_id)
    WHERE reader.category = 'optimizer' AND operand.slot = 'grad'
    UNION
    SELECT step.source
    FROM gradients
    INNER JOIN sorted_steps AS step ON gradients.node = step.target
    WHERE NOT step.is_dedicated
),

-- Each value, with how often ops other than fetches and gradient ops read it.
reader_counts AS (
    SELECT value_id, count(*) AS readers
    FROM query_table(operands)
    WHERE op_id NOT IN (SELECT op_id FROM query_table(flow_ops) WHERE category IN ('output', 'gradient'))
    GROUP BY value_id
),

-- The losses that the user stated, each by the id of its first version.
losses AS (
    SELECT DISTINCT first_id FROM query_table(flow_values) WHERE list_contains(loss_ids::BIGINT[], value_id)
)

SELECT
    fill.program_id,
    fill.op_id,
    made.value_id AS gradient,
    model.value_id AS forward,
    if(amount.producer_number = 1, 'seed', 'zero') AS role,
    amount.producer_number = 1 AND losses.first_id IS NOT NULL AS is_stated,
    is_stated OR made.value_id IN (FROM gradients) OR coalesce(fill.role IN ('backward', 'seed'), FALSE) AS is_certain,
    -- A number that needs a gradient, and that nothing else reads, is most likely a loss.
    coalesce(
        amount.producer_number = 1 AND element_count(held.shape) = 1 AND NOT held.stop_gradient
        AND reader_counts.readers = 1,
        FALSE
    ) AS is_likely
FROM query_table(flow_ops) AS fill
INNER JOIN query_table(operands) AS model ON fill.op_id = model.op_id AND model.position = 0
INNER JOIN query_table(flow_values) AS made ON fill.op_id = made.op_id AND made.position = 0
INNER JOIN query_table(flow_values) AS held ON model.value_id = held.value_id
LEFT JOIN query_table(operands) AS amount ON fill.op_id = amount.op_id AND amount.position = 1
LEFT JOIN losses ON model.value_id = losses.first_id
LEFT JOIN reader_counts ON model.value_id = reader_counts.value_id
WHERE fill.kind = 'create_array_like' OR (fill.kind = 'full_like' AND amount.producer_number IN (0, 1));

-- The gradient ops that only one op can account for, by the forward values that they read. The walk resumes at
-- these after a stretch that it cannot follow.
CREATE MACRO _flow_anchors(ports, rules) AS TABLE
-- Each op type with its gradient op, and each slot of forward values that both have.
WITH shared_slots AS MATERIALIZED (
    SELECT DISTINCT rule.op_type, rule.gradient_op, theirs.name AS slot
    FROM query_table(rules) AS rule
    INNER JOIN main.op_slots AS own ON rule.op_type = own.op_type
    INNER JOIN main.op_slots AS theirs ON rule.gradient_op = theirs.op_type AND own.name = theirs.name
    WHERE
        own.dialect = 'pir' AND own.direction <> 'attribute'
        AND theirs.dialect = 'pir' AND theirs.direction = 'input' AND NOT ends_with(theirs.name, '_grad')
),

-- The ports that do not hold a constant.
computed AS MATERIALIZED (
    SELECT op_id, direction, slot, element, value_id, op_type, category
    FROM query_table(ports)
    WHERE value_id NOT IN (SELECT value_id FROM query_table(ports) WHERE category = 'constant' AND direction = 'output')
),

-- Each forward op, with a hash of its values in those slots, if no other op with that gradient op has the same.
forward AS (
    SELECT op_id, gradient_op, bit_xor(hash(slot, element, value_id)) AS evidence
    FROM computed
    INNER JOIN shared_slots USING (op_type, slot)
    GROUP BY op_id, gradient_op
    QUALIFY count(*) OVER (PARTITION BY gradient_op, evidence) = 1
),

-- Each gradient op, with the same hash of the forward values that it reads.
backward AS (
    SELECT computed.op_id, computed.op_type AS gradient_op, bit_xor(hash(computed.slot, element, value_id)) AS evidence
    FROM computed
    SEMI JOIN shared_slots ON computed.op_type = shared_slots.gradient_op AND computed.slot = shared_slots.slot
    WHERE computed.direction = 'input' AND computed.category = 'gradient'
    GROUP BY computed.op_id, computed.op_type
)

SELECT -backward.op_id AS gradient, -forward.op_id AS forward
FROM backward
INNER JOIN forward USING (gradient_op, evidence)
WHERE backward.op_id > forward.op_id;

-- The links of the programs whose backward pass is not named. The columns are those of `_recovered`.
CREATE MACRO _recovered_by_flow(program_ids, loss_ids) AS TABLE
-- The ops of the programs that may have a backward pass.
WITH _unplaced AS MATERIALIZED (FROM _flow_ops(program_ids)),

-- Their values, each with the id of its first version.
_values AS MATERIALIZED (FROM _flow_values('_unplaced', program_ids)),

-- Each operand, with the value that it stands for.
_operands AS MATERIALIZED (FROM _flow_operands('_unplaced', '_values', program_ids)),

-- The tensors that each op reads and writes.
_ports AS MATERIALIZED (FROM _flow_ports('_unplaced', '_values', '_operands')),

-- Each body, with every op around it.
_around AS MATERIALIZED (FROM _enclosing(program_ids)),

-- Each body, with the place that it shares with its backward body, and its depth.
_places AS MATERIALIZED (FROM _flow_places('_unplaced', '_operands', '_around')),

-- The ops, each with the place of its block.
_ops AS MATERIALIZED (FROM _unplaced LEFT JOIN _places USING (block_id)),

-- What each branch or loop yields as which result.
_yields AS MATERIALIZED (FROM _flow_yields('_ops', '_values', '_operands')),

-- Each slot of an op type, with the matching slot of its gradient op.
_rules AS MATERIALIZED (FROM _flow_rules('_ops')),

-- Each op, with what it must have in common with the op that mirrors it.
_signatures AS MATERIALIZED (FROM _flow_signatures('_ops', '_operands', '_ports', '_rules')),

-- All forward and backward steps: through ops, through tensor arrays, and from gradient to gradient.
_steps AS MATERIALIZED (
    FROM _flow_op_steps('_ports', '_rules', '_signatures', '_yields')
    UNION ALL
    FROM _flow_array_steps('_ops', '_operands', '_ports', '_yields')
    UNION ALL
    FROM _flow_passing_steps('_ops', '_values', '_operands', '_ports', '_places', '_around', '_yields')
),

-- The backward steps.
_back AS MATERIALIZED (SELECT source, label, target, via FROM _steps WHERE side = 'backward'),

-- The forward steps, each with whether it is clear.
_all_forth AS MATERIALIZED (FROM _flow_forward_steps('_steps', '_operands')),

-- The clear ones, which alone are followed.
_forth AS MATERIALIZED (FROM _all_forth WHERE is_clear),

-- The fills that may be seeds or zero gradients.
_fills AS MATERIALIZED (FROM _flow_fills('_ops', '_values', '_operands', '_back', loss_ids)),

-- Each gradient op that only one forward op can account for, with that op.
_anchors AS MATERIALIZED (FROM _flow_anchors('_ports', '_rules')),

-- Each program, with the first op of its backward pass.
_beginnings AS MATERIALIZED (
    SELECT program_id, min(op_id) AS op_id
    FROM _ops
    WHERE
        category = 'gradient'
        OR role IN ('backward', 'seed')
        OR op_id IN (SELECT op_id FROM _fills WHERE is_certain OR is_likely)
    GROUP BY program_id
),

-- The seeds that an anchor shows to belong to another value than the one whose shape they copy. Ones like one value can
-- be given as the seed of another.
_misleading AS (
    SELECT _fills.gradient
    FROM _fills
    INNER JOIN _back ON _fills.gradient = _back.source
    INNER JOIN _anchors ON _back.target = _anchors.gradient
    INNER JOIN _forth ON _keyed(_fills.forward, _back.label) = _forth.departure
    WHERE _fills.role = 'seed' AND nullif(_forth.target, _anchors.forward) IS NOT NULL
),

-- The fills that the walk starts from: the certain ones, and zeros inside the backward pass.
_starts AS MATERIALIZED (
    SELECT _fills.*
    FROM _fills
    INNER JOIN _beginnings USING (program_id)
    ANTI JOIN _misleading USING (gradient)
    WHERE _fills.is_certain OR (_fills.role = 'zero' AND _fills.op_id > _beginnings.op_id)
),

-- The pairs of a backward and a forward node that the walk reaches from those fills.
_followed AS MATERIALIZED (FROM _flow_walk('_starts', '_back', '_forth')),

-- The anchors that it does not reach.
_restarts AS MATERIALIZED (FROM _anchors ANTI JOIN _followed USING (gradient)),

-- All pairs: those from the fills, and those from these anchors.
_pairs AS MATERIALIZED (
    FROM _followed
    UNION
    FROM _flow_walk('_restarts', '_back', '_forth')
),

-- The steps that lead on from each pair.
_taken AS MATERIALIZED (FROM _flow_taken_steps('_pairs', '_back', '_forth')),

-- Each gradient, with its forward value.
_value_links AS MATERIALIZED (FROM _flow_value_links('_pairs', '_taken', '_starts', '_back', '_all_forth')),

-- Each backward op, with its forward op and its role.
_op_links AS MATERIALIZED (
    FROM _flow_op_links('_ops', '_values', '_operands', '_around', '_pairs', '_taken', '_starts', '_value_links')
),

-- The backward ops that have no link, each with the reason.
_unknown AS MATERIALIZED (
    FROM _flow_unknown_ops(
        '_ops', '_operands', '_around', '_fills', '_beginnings', '_all_forth', '_value_links', '_op_links'
    )
),

-- The gradients that an op without a link may be adding to others.
_maybe_partial AS (
    SELECT DISTINCT _back.source AS gradient
    FROM _back
    INNER JOIN _unknown ON _back.via = _unknown.op_id
    WHERE _back.label = 'sum'
)

SELECT
    _values.program_id,
    link.forward AS value_id,
    link.gradient AS gradient_value_id,
    CASE WHEN link.summed_by <> [] THEN TRUE WHEN _maybe_partial.gradient IS NULL THEN FALSE END AS is_partial,
    NOT link.is_handed_on AND NOT is_partial AND coalesce(made_in.depth, 0) <= coalesce(held_in.depth, 0) AS is_final,
    link.summed_by
FROM _value_links AS link
INNER JOIN _values ON link.gradient = _values.value_id
INNER JOIN _values AS held ON link.forward = held.value_id
LEFT JOIN _places AS made_in ON _values.block_id = made_in.block_id
LEFT JOIN _places AS held_in ON held.block_id = held_in.block_id
LEFT JOIN _maybe_partial ON link.gradient = _maybe_partial.gradient
UNION ALL BY NAME
SELECT _ops.program_id, link.op_id, link.gradient_op_id, link.role
FROM _op_links AS link
INNER JOIN _ops ON link.gradient_op_id = _ops.op_id
UNION ALL BY NAME
SELECT program_id, op_id AS gradient_op_id, 'unknown' AS role, reason FROM _unknown;
