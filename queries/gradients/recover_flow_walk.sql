-- Only for PIR: it goes by the ops that Paddle 3's backward builder emits, and by their order.

-- Finds where gradients start, and follows the backward and the forward pass side by side from there.

-- The fills that may start a gradient flow: ones like a value (a seed) and zeros like one. A forward `ones_like`
-- looks the same, so a seed is certain only if it flows into a gradient op or an optimizer, or the user says so.
CREATE VIEW _internal._flow_fills AS
FROM _declared_columns(NULL::STRUCT(
    program_id INTEGER, op_id BIGINT, gradient BIGINT, forward BIGINT, role VARCHAR, is_stated BOOLEAN,
    is_certain BOOLEAN, is_likely BOOLEAN
));

CREATE MACRO _make_flow_fills(loss_ids) AS TABLE
-- Each backward step, and whether it goes through a gradient op and not an ordinary one.
WITH RECURSIVE sorted_steps AS MATERIALIZED (
    SELECT step.source, step.target, maker.category = 'gradient' AS is_dedicated
    FROM _flow_backward_steps AS step
    INNER JOIN _flow_ops AS maker ON step.via = maker.op_id
),

-- The nodes that surely hold gradients: what gradient ops and optimizers read, and what that is made of.
gradients (node) AS (
    SELECT source FROM sorted_steps WHERE is_dedicated
    UNION
    SELECT operand.value_id
    FROM _flow_operands AS operand
    INNER JOIN _flow_ops AS reader USING (op_id)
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
    FROM _flow_operands
    WHERE op_id NOT IN (SELECT op_id FROM _flow_ops WHERE category IN ('output', 'gradient'))
    GROUP BY value_id
),

-- The losses that the user stated, each by the id of its first version.
losses AS (
    SELECT DISTINCT first_id FROM _flow_values WHERE list_contains(loss_ids::BIGINT[], value_id)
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
FROM _flow_ops AS fill
INNER JOIN _flow_operands AS model ON fill.op_id = model.op_id AND model.position = 0
INNER JOIN _flow_values AS made ON fill.op_id = made.op_id AND made.position = 0
INNER JOIN _flow_values AS held ON model.value_id = held.value_id
LEFT JOIN _flow_operands AS amount ON fill.op_id = amount.op_id AND amount.position = 1
LEFT JOIN losses ON model.value_id = losses.first_id
LEFT JOIN reader_counts ON model.value_id = reader_counts.value_id
WHERE fill.kind = 'create_array_like' OR (fill.kind = 'full_like' AND amount.producer_number IN (0, 1));

-- The gradient ops that only one op can account for, by the forward values that they read. The walk resumes at
-- these after a stretch that it cannot follow.
CREATE VIEW _internal._flow_anchors AS
FROM _declared_columns(NULL::STRUCT(gradient BIGINT, forward BIGINT));

CREATE MACRO _make_flow_anchors() AS TABLE
-- Each op type with its gradient op, and each slot of forward values that both have.
WITH shared_slots AS MATERIALIZED (
    SELECT DISTINCT rule.op_type, rule.gradient_op, theirs.name AS slot
    FROM _flow_rules AS rule
    INNER JOIN main.op_slots AS own ON rule.op_type = own.op_type
    INNER JOIN main.op_slots AS theirs ON rule.gradient_op = theirs.op_type AND own.name = theirs.name
    WHERE
        own.dialect = 'pir' AND own.direction <> 'attribute'
        AND theirs.dialect = 'pir' AND theirs.direction = 'input' AND NOT ends_with(theirs.name, '_grad')
),

-- The ports that do not hold a constant.
computed AS MATERIALIZED (
    SELECT op_id, direction, slot, element, value_id, op_type, category
    FROM _flow_ports
    WHERE value_id NOT IN (SELECT value_id FROM _flow_ports WHERE category = 'constant' AND direction = 'output')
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

-- Each program, with the first op of its backward pass.
CREATE VIEW _internal._flow_beginnings AS
FROM _declared_columns(NULL::STRUCT(program_id INTEGER, op_id BIGINT));

CREATE MACRO _make_flow_beginnings() AS TABLE
SELECT program_id, min(op_id) AS op_id
FROM _flow_ops
WHERE
    category = 'gradient'
    OR role IN ('backward', 'seed')
    OR op_id IN (SELECT op_id FROM _flow_fills WHERE is_certain OR is_likely)
GROUP BY program_id;

-- The fills that the walk starts from: the certain ones, and zeros inside the backward pass.
CREATE VIEW _internal._flow_starts AS
FROM _declared_columns(NULL::STRUCT(
    program_id INTEGER, op_id BIGINT, gradient BIGINT, forward BIGINT, role VARCHAR, is_stated BOOLEAN,
    is_certain BOOLEAN, is_likely BOOLEAN
));

CREATE MACRO _make_flow_starts() AS TABLE
-- The seeds that an anchor shows to belong to another value than the one whose shape they copy. Ones like one value can
-- be given as the seed of another.
WITH _misleading AS (
    SELECT fill.gradient
    FROM _flow_fills AS fill
    INNER JOIN _flow_backward_steps AS back ON fill.gradient = back.source
    INNER JOIN _flow_anchors AS anchor ON back.target = anchor.gradient
    INNER JOIN _flow_clear_steps AS forth ON _keyed(fill.forward, back.label) = forth.departure
    WHERE fill.role = 'seed' AND nullif(forth.target, anchor.forward) IS NOT NULL
)

SELECT fill.*
FROM _flow_fills AS fill
INNER JOIN _flow_beginnings AS beginning USING (program_id)
ANTI JOIN _misleading USING (gradient)
WHERE fill.is_certain OR (fill.role = 'zero' AND fill.op_id > beginning.op_id);

-- All pairs (gradient, forward) of nodes that mirror each other, from the pairs in `starts` on.
CREATE MACRO _flow_walk(starts) AS TABLE
-- The starts, and each pair that a backward and a forward step with one label lead to.
WITH RECURSIVE _mirrored (gradient, forward) AS (
    SELECT gradient::BIGINT, forward::BIGINT FROM query_table(starts)
    UNION
    SELECT back.target, forth.target
    FROM _mirrored
    INNER JOIN _flow_backward_steps AS back ON _mirrored.gradient = back.source
    INNER JOIN _flow_clear_steps AS forth ON _keyed(_mirrored.forward, back.label) = forth.departure
)

SELECT gradient, forward FROM _mirrored;

-- All pairs of a backward and a forward node that mirror each other.
CREATE VIEW _internal._flow_pairs AS
FROM _declared_columns(NULL::STRUCT(gradient BIGINT, forward BIGINT));

CREATE MACRO _make_flow_pairs() AS TABLE
-- The pairs that the walk reaches from the fills.
WITH _followed AS MATERIALIZED (
    FROM _flow_walk('_flow_starts')
),

-- The anchors that it does not reach.
_restarts AS MATERIALIZED (
    FROM _flow_anchors ANTI JOIN _followed USING (gradient)
)

FROM _followed
UNION
FROM _flow_walk('_restarts');
