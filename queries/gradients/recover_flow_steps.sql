-- Only for PIR: it goes by the ops that Paddle 3's backward builder emits, and by their order.

-- The backward pass mirrors the forward pass. Both are cut into steps (side, source, label, target, via), where a
-- node is a value_id or a negated op_id: from a result to its op, and from the op to an operand. A backward step
-- has the label of the forward step that it mirrors, so a gradient and its value can be followed side by side.

-- For each op type with a gradient rule, which slot of the gradient op belongs to which slot of its own.
-- direction is that of the forward slot: the gradient of an output is an input of the gradient op.
CREATE VIEW _internal._flow_rules AS
FROM _declared_columns(NULL::STRUCT(
    op_type VARCHAR, gradient_op VARCHAR, direction VARCHAR, position INTEGER, gradient_position INTEGER
));

CREATE MACRO _make_flow_rules() AS TABLE
-- The op types in use that have a gradient op, except those with steps of their own. is_dedicated says that this is no
-- ordinary op, such as `scale`.
WITH types AS MATERIALIZED (
    SELECT
        forward.op_type,
        forward.gradient_op,
        forward.category = 'gradient' AS is_higher_order,
        backward.category = 'gradient' AS is_dedicated
    FROM main.op_catalog AS forward
    INNER JOIN main.op_catalog AS backward
        ON forward.dialect = backward.dialect AND forward.gradient_op = backward.op_type
    WHERE
        forward.dialect = 'pir'
        AND forward.op_type IN (SELECT op_type FROM _flow_ops)
        AND forward.category NOT IN ('branch', 'loop', 'call', 'stack')
        AND forward.kind NOT IN ('array_read', 'array_write', 'assign_out', 'increment')
),

-- Their outputs, and their inputs that take a gradient, numbered from both ends.
own AS (
    SELECT
        types.*,
        slots.direction,
        slots.position,
        slots.name,
        row_number() OVER (PARTITION BY types.op_type, slots.direction ORDER BY slots.position DESC) AS from_last,
        row_number() OVER (PARTITION BY types.op_type, slots.direction ORDER BY slots.position) AS from_first
    FROM types
    INNER JOIN main.op_slots AS slots USING (op_type)
    WHERE slots.dialect = 'pir' AND (slots.direction = 'output' OR slots.takes_gradient)
),

-- The slots of their gradient ops that hold gradients, each with the direction of the forward slot.
mirrored AS (
    SELECT
        op_type AS gradient_op,
        if(direction = 'input', 'output', 'input') AS direction,
        position,
        name,
        row_number() OVER (PARTITION BY op_type, op_slots.direction ORDER BY position DESC) AS from_last
    FROM main.op_slots
    WHERE
        dialect = 'pir'
        AND op_type IN (SELECT gradient_op FROM types)
        AND (op_slots.direction = 'output' OR (op_slots.direction = 'input' AND ends_with(name, '_grad')))
)

-- Slot names are regular only in the first order.
SELECT own.op_type, own.gradient_op, own.direction, own.position, mirrored.position AS gradient_position
FROM own
INNER JOIN mirrored USING (gradient_op, direction)
WHERE
    own.is_dedicated
    AND if(own.is_higher_order, own.from_last = mirrored.from_last, own.name || '_grad' = mirrored.name)
UNION ALL
SELECT op_type, gradient_op, direction, position, (gradient_op = 'pd_op.tensor_to_array' AND direction = 'output')::INT
FROM own
WHERE NOT is_dedicated AND from_first = 1;

-- What an op must have in common with its gradient op. Where that is an ordinary op, such as `scale`, its type says
-- little, so it must also do the right thing and be the only such reader of the gradient. `add_n` has one `scale`
-- for each term, and `turn` says which.
CREATE VIEW _internal._flow_signatures AS
FROM _declared_columns(NULL::STRUCT(side VARCHAR, op_id BIGINT, signature VARCHAR, turn BIGINT));

CREATE MACRO _make_flow_signatures() AS TABLE
-- Each `scale` op, with its factor as text: the number, or else the id of the value.
WITH factors AS (
    SELECT op_id, concat('by', coalesce(producer_number::TEXT, '%' || value_id)) AS factor
    FROM _flow_operands
    WHERE kind = 'scale' AND position = 1
),

-- Each op, with its factor if it has one.
placed AS MATERIALIZED (
    FROM _flow_ops LEFT JOIN factors USING (op_id)
),

-- Each op, with the dtype of its first result.
first_results AS (
    SELECT op_id, dtype FROM _flow_ports WHERE direction = 'output' AND position = 0 AND element = 0
),

-- The operands that have a slot for their gradient in the rules.
terms AS (
    SELECT op_id, element, dtype
    FROM _flow_ports
    SEMI JOIN _flow_rules USING (op_type, direction, position)
    WHERE direction = 'input'
),

-- The ordinary ops that may serve as gradient ops, each numbered among those that do the same to the same operand.
ordinary AS (
    SELECT
        placed.op_id,
        placed.place,
        placed.op_type,
        CASE placed.kind WHEN 'scale' THEN placed.factor WHEN 'cast' THEN result.dtype END AS detail,
        row_number() OVER (alike ORDER BY placed.op_id) - 1 AS turn,
        count(*) OVER alike AS turns
    FROM placed
    INNER JOIN _flow_ports AS first USING (op_id)
    LEFT JOIN first_results AS result USING (op_id)
    WHERE
        placed.category <> 'gradient'
        AND placed.op_type IN (SELECT gradient_op FROM _flow_rules)
        AND (placed.kind <> 'scale' OR placed.number = 0)
        AND first.direction = 'input' AND first.position = (placed.kind = 'tensor_to_array')::INT AND first.element = 0
    WINDOW alike AS (PARTITION BY placed.block_id, first.value_id, placed.op_type, detail)
),

-- The op types that only compute gradients.
dedicated AS (
    SELECT op_type FROM main.op_catalog WHERE dialect = 'pir' AND category = 'gradient'
)

SELECT 'backward' AS side, op_id, concat_ws(' ', place, op_type) AS signature, 0 AS turn
FROM placed
WHERE category = 'gradient'
UNION ALL
SELECT 'backward', op_id, concat_ws(' ', place, op_type, detail, turn, turns), turn FROM ordinary
UNION ALL
SELECT 'forward', op_id, concat_ws(' ', place, gradient_op), 0
FROM placed
WHERE gradient_op IN (FROM dedicated)
UNION ALL
SELECT
    'forward',
    placed.op_id,
    concat_ws(
        ' ',
        placed.place,
        placed.gradient_op,
        CASE placed.kind
            WHEN 'scale' THEN placed.factor
            WHEN 'add_n' THEN 'by1.0'
            WHEN 'sign' THEN 'by0.0'
            WHEN 'cast' THEN term.dtype
        END,
        term.element,
        count(*) OVER (PARTITION BY placed.op_id)
    ),
    term.element
FROM placed
INNER JOIN terms AS term USING (op_id)
WHERE placed.gradient_op NOT IN (FROM dedicated) AND (placed.kind = 'add_n' OR term.element = 0);

-- Steps through the ops that have a rule.
CREATE MACRO _flow_op_steps() AS TABLE
-- Each value that a body makes and yields, with the outermost result, whose gradient it takes.
WITH outermost AS (
    SELECT value_id, outermost_id FROM _flow_yields WHERE is_local AND is_remembered
),

-- The ports of forward ops that have a gradient, each with the position of that in the gradient op.
forward AS MATERIALIZED (
    SELECT port.op_id, direction, port.value_id, port.element, rule.gradient_position
    FROM _flow_ports AS port
    INNER JOIN _flow_rules AS rule USING (op_type, direction, position)
),

-- The ports of possible gradient ops that hold gradients, each with the signature of its op.
backward AS MATERIALIZED (
    SELECT port.op_id, port.direction, port.value_id, port.element, port.position, op.signature, op.turn
    FROM _flow_signatures AS op
    INNER JOIN _flow_ports AS port USING (op_id)
    SEMI JOIN _flow_rules AS rule
        ON
            port.op_type = rule.gradient_op
            AND port.direction <> rule.direction
            AND port.position = rule.gradient_position
    WHERE op.side = 'backward'
)

SELECT
    'forward' AS side,
    coalesce(outermost.outermost_id, value_id) AS source,
    concat_ws(' ', op.signature, forward.gradient_position, forward.element) AS label,
    -op_id AS target,
    op_id AS via
FROM forward
INNER JOIN _flow_signatures AS op USING (op_id)
LEFT JOIN outermost USING (value_id)
WHERE forward.direction = 'output' AND op.side = 'forward'
UNION ALL
SELECT 'forward', -op_id, concat_ws(' ', gradient_position, element), value_id, op_id
FROM forward
WHERE direction = 'input'
UNION ALL
SELECT 'backward', value_id, concat_ws(' ', signature, position, element), -op_id, op_id
FROM backward
WHERE direction = 'input'
UNION ALL
SELECT 'backward', -op_id, concat_ws(' ', position, element + turn), value_id, op_id
FROM backward
WHERE direction = 'output';

-- A tensor array has one gradient array, which is changed in place. Reading from the array is mirrored by a read,
-- an add and a write; writing x to it by a read and a write of zeros like x.
CREATE MACRO _flow_array_steps() AS TABLE
-- Each write to a tensor array, with the array, the item and the op that makes the item.
WITH written AS MATERIALIZED (
    SELECT array_.op_id, array_.value_id AS array_id, item.value_id AS item_id, item.listed_producer_id AS maker_id
    FROM _flow_operands AS array_
    INNER JOIN _flow_operands AS item USING (op_id)
    WHERE array_.kind = 'array_write' AND array_.position = 0 AND item.position = 1
),

-- Each read of a tensor array, with the array and the item.
fetched AS MATERIALIZED (
    SELECT array_.op_id, array_.value_id AS array_id, item.value_id AS item_id
    FROM _flow_operands AS array_
    INNER JOIN _flow_ports AS item USING (op_id)
    WHERE array_.kind = 'array_read' AND array_.position = 0 AND item.direction = 'output'
),

-- Paddle differentiates an array_write with four ops in a row: it reads the item's gradient, makes a zero, fills a
-- tensor like the item with it, and writes that back. Only their distance, 3, ties the write to the read.
cleared AS MATERIALIZED (
    SELECT fetched.op_id, fetched.array_id, fetched.item_id, model.value_id AS model_id
    FROM written
    INNER JOIN _flow_operands AS model ON written.maker_id = model.op_id
    INNER JOIN fetched ON written.op_id - 3 = fetched.op_id AND written.array_id = fetched.array_id
    WHERE model.kind = 'full_like' AND model.position = 0
),

-- Each value that a body makes and yields, with the outermost result, whose gradient it takes.
outermost AS (
    SELECT value_id AS item_id, outermost_id FROM _flow_yields WHERE is_local AND is_remembered
),

-- Each op, with the label that a read of an array has at its place.
placed AS (
    SELECT op_id, concat('read', place) AS label FROM _flow_ops
)

SELECT 'forward' AS side, array_id AS source, concat('write', item_id) AS label, -op_id AS target, op_id AS via
FROM written
UNION ALL
SELECT 'forward', -op_id, 'item', item_id, op_id FROM written
UNION ALL
SELECT 'backward', array_id, concat('write', model_id), -op_id, op_id FROM cleared
UNION ALL
SELECT 'backward', -op_id, 'item', item_id, op_id FROM cleared
UNION ALL
SELECT 'forward', coalesce(outermost.outermost_id, item_id), placed.label, -op_id, op_id
FROM fetched
INNER JOIN placed USING (op_id)
LEFT JOIN outermost USING (item_id)
UNION ALL
-- It differentiates an array_read with three: it reads the item's gradient so far, adds a term, and writes the sum.
SELECT 'backward', term.value_id, placed.label, -written.op_id, written.op_id
FROM written
INNER JOIN placed USING (op_id)
INNER JOIN _flow_operands AS term ON written.maker_id = term.op_id
INNER JOIN fetched ON written.op_id - 2 = fetched.op_id AND written.array_id = fetched.array_id
WHERE term.kind = 'add' AND term.position = 1;

-- Steps from a gradient straight to another: into a sum, out of a body, and through a loop. A Python layer is
-- mirrored as a whole, since its backward body is the user's own.
CREATE MACRO _flow_passing_steps() AS TABLE
-- Each body of a branch or a loop, with its op and its place.
WITH bodies AS MATERIALIZED (
    SELECT blocks.block_id, blocks.parent_op_id AS op_id, parent.category, places_.place
    FROM main.blocks
    INNER JOIN _flow_ops AS parent ON blocks.parent_op_id = parent.op_id
    INNER JOIN _flow_places AS places_ ON blocks.block_id = places_.block_id
    WHERE parent.category IN ('branch', 'loop')
),

-- Each op that has bodies, with the outer values that they read.
captured AS (
    SELECT DISTINCT around.op_id, operand.value_id
    FROM _flow_operands AS operand
    INNER JOIN _flow_ops AS reader USING (op_id)
    INNER JOIN _flow_enclosing AS around ON reader.block_id = around.block_id
    INNER JOIN _flow_values AS held ON operand.listed_id = held.value_id
    WHERE held.block_id < around.body_id
),

-- Each body with the values that its op captures, except the bodies of backward loops.
captures AS MATERIALIZED (
    SELECT bodies.*, captured.value_id
    FROM bodies
    INNER JOIN captured USING (op_id)
    WHERE op_id NOT IN (SELECT op_id FROM _flow_operands WHERE producer_kind = 'has_elements')
),

-- Each variable of a loop: its first value, its argument in the body and its result.
carried AS MATERIALIZED (
    SELECT bodies.*, operand.value_id AS start_id, argument.value_id AS argument_id, result.value_id AS result_id
    FROM bodies
    INNER JOIN _flow_operands AS operand USING (op_id)
    INNER JOIN _flow_values AS result
        ON _keyed(operand.op_id, operand.position - 1) = _keyed(result.op_id, result.position)
    INNER JOIN _flow_values AS argument
        ON _keyed(bodies.block_id, result.position) = _keyed(argument.block_id, argument.position)
    WHERE bodies.category = 'loop' AND argument.origin = 'argument'
),

-- Each value that a body makes and yields, with the outermost result, whose gradient it takes.
outermost AS MATERIALIZED (
    SELECT value_id, outermost_id FROM _flow_yields WHERE is_local AND is_remembered
),

-- Each port of a Python layer, once for each side, since the layer may be on either. is_entry says that the step goes
-- from the value to the op.
called AS MATERIALIZED (
    SELECT
        sides.side,
        op_id,
        port.value_id,
        (sides.side = 'forward') = (port.direction = 'output') AS is_entry,
        concat_ws(' ', 'call', layer.place, port.position, count(*) OVER alike) AS label
    FROM _flow_ports AS port
    INNER JOIN _flow_ops AS layer USING (op_id)
    CROSS JOIN (VALUES ('forward'), ('backward')) AS sides (side)
    WHERE layer.kind = 'pylayer'
    WINDOW alike AS (PARTITION BY op_id, port.direction)
)

SELECT 'backward' AS side, term.value_id AS source, 'sum' AS label, total.value_id AS target, op_id AS via
FROM _flow_ops AS adder
INNER JOIN _flow_ports AS term USING (op_id)
INNER JOIN _flow_ports AS total USING (op_id)
WHERE
    (adder.kind IN ('add_n', 'add_n_array') OR adder.op_type = 'pd_op.add_')
    AND term.direction = 'input' AND total.direction = 'output'
UNION ALL
SELECT 'forward', value_id, 'sum', value_id, NULL FROM _flow_values WHERE value_id = first_id
UNION ALL
SELECT 'backward', yielded.value_id, 'yield ' || bodies.place, yielded.result_id, bodies.op_id
FROM _flow_yields AS yielded
INNER JOIN bodies USING (block_id)
UNION ALL
SELECT 'forward', coalesce(outermost.outermost_id, value_id), label || place, value_id, op_id
FROM captures
CROSS JOIN (VALUES ('yield '), ('carry ')) AS ways (label)
LEFT JOIN outermost USING (value_id)
UNION ALL
SELECT 'forward', yielded.outermost_id, 'yield ' || captures.place, value_id, captures.op_id
FROM captures
INNER JOIN _flow_yields AS yielded USING (block_id, value_id)
WHERE captures.category = 'branch' AND yielded.is_remembered
UNION ALL
SELECT 'forward', unnest([argument_id, start_id]), 'yield ' || place, start_id, op_id FROM carried
UNION ALL
SELECT 'forward', coalesce(outermost.outermost_id, carried.result_id), 'carry ' || place, start_id, op_id
FROM carried
LEFT JOIN outermost ON carried.result_id = outermost.value_id
UNION ALL
SELECT 'backward', start_id, 'carry ' || place, result_id, op_id FROM carried
UNION ALL
SELECT
    side,
    if(is_entry, if(side = 'forward', coalesce(outermost.outermost_id, value_id), value_id), -op_id),
    label,
    if(is_entry, -op_id, value_id),
    op_id
FROM called
LEFT JOIN outermost USING (value_id);

-- All forward and backward steps: through ops, through tensor arrays, and from gradient to gradient.
CREATE VIEW _internal._flow_steps AS
FROM _declared_columns(NULL::STRUCT(side VARCHAR, source BIGINT, label VARCHAR, target BIGINT, via BIGINT));

CREATE MACRO _make_flow_steps() AS TABLE
FROM _flow_op_steps()
UNION ALL
FROM _flow_array_steps()
UNION ALL
FROM _flow_passing_steps();

-- The backward steps.
CREATE VIEW _internal._flow_backward_steps AS
FROM _declared_columns(NULL::STRUCT(source BIGINT, label VARCHAR, target BIGINT, via BIGINT));

-- The forward steps. `assign_out_` has no gradient op: it takes the gradient of its target for that of its source.
-- A step is not clear if another leads elsewhere from the same node under the same label.
CREATE VIEW _internal._flow_forward_steps AS
FROM _declared_columns(NULL::STRUCT(
    source BIGINT, label VARCHAR, target BIGINT, via BIGINT, departure VARCHAR, is_clear BOOLEAN
));

CREATE MACRO _make_flow_forward_steps() AS TABLE
-- Each source of an `assign_out_`, with the value that it overwrites.
WITH assigned AS (
    SELECT given.value_id AS source, overwritten.value_id AS overwritten_id
    FROM _flow_operands AS given
    INNER JOIN _flow_operands AS overwritten USING (op_id)
    WHERE given.kind = 'assign_out' AND given.position = 0 AND overwritten.position = 1
),

-- The forward steps. Those from such a source also start from the value that it overwrites.
forward AS (
    SELECT source, label, target, via FROM _flow_steps WHERE side = 'forward'
    UNION
    SELECT assigned.overwritten_id, step.label, step.target, step.via
    FROM _flow_steps AS step
    INNER JOIN assigned USING (source)
    WHERE step.side = 'forward' AND step.label <> 'sum'
)

SELECT *, _keyed(source, label) AS departure, min(target) OVER alike = max(target) OVER alike AS is_clear
FROM forward
WINDOW alike AS (PARTITION BY source, label);

-- The clear forward steps, which alone are followed.
CREATE VIEW _internal._flow_clear_steps AS
FROM _declared_columns(NULL::STRUCT(
    source BIGINT, label VARCHAR, target BIGINT, via BIGINT, departure VARCHAR, is_clear BOOLEAN
));
