-- Only for PIR: it goes by the ops that Paddle 3's backward builder emits, and by their order.

-- PIR names nothing, so its backward pass is recovered from the gradient flow. These macros lay a program out as
-- Paddle's backward builder saw it. They are the first stages of `_recovered_by_flow`.

-- The ops of the programs that may have a backward pass.
CREATE VIEW _internal._flow_unplaced_ops AS
FROM _declared_columns(NULL::STRUCT(
    program_id INTEGER, op_id BIGINT, block_id BIGINT, position INTEGER, op_type VARCHAR, kind VARCHAR,
    category VARCHAR, role VARCHAR, attribute_set_id BIGINT, gradient_op VARCHAR, number DOUBLE
));

CREATE MACRO _make_flow_unplaced_ops(program_ids) AS TABLE
-- The ops of the PIR programs that have a gradient op, an optimizer or a `full_like`.
WITH chosen AS MATERIALIZED (
    SELECT program_id, op_id, block_id, position, op_type, kind, category, role, attribute_set_id
    FROM main.ops
    WHERE _chosen(program_id, program_ids) AND dialect = 'pir'
    WINDOW in_program AS (PARTITION BY program_id)
    QUALIFY
        bool_or(category IN ('gradient', 'optimizer') OR kind = 'full_like') OVER in_program
        -- No gradient goes through what is assigned after the backward pass, as LookAhead assigns to the weights.
        AND (kind = 'assign_out' AND op_id > max(op_id) FILTER (category = 'gradient') OVER in_program) IS NOT TRUE
),

-- The attributes `value` and `bias`, as numbers.
numbers AS (
    SELECT attribute_set_id, name, try_cast(value AS DOUBLE) AS number
    FROM _internal._attribute_sets
    WHERE _chosen(program_id, program_ids) AND name IN ('value', 'bias')
)

SELECT chosen.*, known.gradient_op, numbers.number
FROM chosen
LEFT JOIN main.op_catalog AS known ON chosen.op_type = known.op_type AND known.dialect = 'pir'
LEFT JOIN numbers
    ON
        chosen.attribute_set_id = numbers.attribute_set_id
        AND numbers.name = CASE chosen.kind WHEN 'full' THEN 'value' WHEN 'scale' THEN 'bias' END;

-- The values of those programs. Paddle keys gradients by id and takes no notice of in-place writes, so first_id stands
-- for all versions.
CREATE VIEW _internal._flow_values AS
FROM _declared_columns(NULL::STRUCT(
    program_id INTEGER, value_id BIGINT, first_id BIGINT, op_id BIGINT, block_id BIGINT, origin VARCHAR, slot VARCHAR,
    position INTEGER, kind VARCHAR, dtype VARCHAR, shape BIGINT[], stop_gradient BOOLEAN
));

CREATE MACRO _make_flow_values(program_ids) AS TABLE
SELECT
    program_id,
    value_id,
    min(value_id) OVER (PARTITION BY program_id, name) AS first_id,
    op_id,
    block_id,
    origin,
    slot,
    position,
    kind,
    dtype,
    shape,
    stop_gradient
FROM main.ssa_values
WHERE _chosen(program_id, program_ids) AND program_id IN (SELECT program_id FROM _flow_unplaced_ops);

-- Each operand as listed_id, and as value_id, the value that it stands for: a popped value stands for the pushed
-- one, and an argument of a backward loop for the gradient that enters it.
CREATE VIEW _internal._flow_operands AS
FROM _declared_columns(NULL::STRUCT(
    op_id BIGINT, kind VARCHAR, position INTEGER, slot VARCHAR, listed_id BIGINT, listed_producer_id BIGINT,
    value_id BIGINT, producer_id BIGINT, producer_kind VARCHAR, producer_category VARCHAR, producer_number DOUBLE
));

CREATE MACRO _make_flow_operands(program_ids) AS TABLE
-- Each operand as the first version of its value, with the op that makes that.
WITH RECURSIVE listed AS MATERIALIZED (
    SELECT uses.op_id, reader.kind, uses.position, uses.slot, used.first_id AS listed_id, first.op_id AS producer_id
    FROM main.uses
    INNER JOIN _flow_unplaced_ops AS reader USING (op_id)
    INNER JOIN _flow_values AS used USING (value_id)
    INNER JOIN _flow_values AS first ON used.first_id = first.value_id
    WHERE _chosen(uses.program_id, program_ids)
),

-- Each value that is pushed, with its stack and its position in the tuple.
pushed AS MATERIALIZED (
    SELECT inlet.producer_id AS stack_id, item.position - 1 AS position, item.listed_id, item.producer_id
    FROM listed AS inlet
    INNER JOIN listed AS item USING (op_id)
    WHERE inlet.kind = 'tuple_push' AND inlet.position = 0 AND item.position > 0
),

-- Each value that is popped, with the outlet that it comes from and its position in the tuple.
popped AS MATERIALIZED (
    SELECT outlet.listed_id AS outlet_id, item.position, item.value_id
    FROM listed AS outlet
    INNER JOIN _flow_values AS item USING (op_id)
    WHERE outlet.kind = 'tuple_pop'
),

-- Each popped value with the pushed one, and each outlet with itself. The stack of an inner loop is itself popped from
-- that of the outer one.
copies (copy_id, original_id, producer_id) AS (
    SELECT listed_id, listed_id, producer_id FROM listed WHERE kind = 'tuple_pop'
    UNION
    SELECT popped.value_id, pushed.listed_id, pushed.producer_id
    FROM copies
    INNER JOIN popped ON copies.copy_id = popped.outlet_id
    INNER JOIN pushed ON _keyed(copies.producer_id, popped.position) = _keyed(pushed.stack_id, pushed.position)
),

-- Each argument of a backward loop, with the operand that enters it. Such a loop runs while a stack has elements.
entering AS MATERIALIZED (
    SELECT argument.value_id AS copy_id, operand.listed_id AS original_id
    FROM listed AS test
    INNER JOIN _flow_unplaced_ops AS tester ON test.producer_id = tester.op_id
    INNER JOIN main.blocks ON test.op_id = blocks.parent_op_id
    INNER JOIN _flow_values AS argument ON blocks.block_id = argument.block_id
    INNER JOIN listed AS operand ON _keyed(test.op_id, argument.position + 1) = _keyed(operand.op_id, operand.position)
    WHERE test.position = 0 AND tester.kind = 'has_elements' AND argument.origin = 'argument'
),

-- Each copy of a value in a body, with all that it stands for outside.
entered (copy_id, original_id) AS (
    SELECT copy_id, original_id FROM entering
    UNION
    SELECT entered.copy_id, entering.original_id
    FROM entered
    INNER JOIN entering ON entered.original_id = entering.copy_id
),

-- Each popped value or argument, with the earliest value that it stands for.
originals AS (
    SELECT copy_id, min(original_id) AS original_id
    FROM (
        FROM copies
        UNION ALL BY NAME
        FROM entered
    ) AS stand_ins
    GROUP BY copy_id
)

SELECT
    listed.op_id,
    listed.kind,
    listed.position,
    listed.slot,
    listed.listed_id,
    listed.producer_id AS listed_producer_id,
    original.value_id,
    original.op_id AS producer_id,
    producer.kind AS producer_kind,
    producer.category AS producer_category,
    producer.number AS producer_number
FROM listed
LEFT JOIN originals ON listed.listed_id = originals.copy_id
INNER JOIN _flow_values AS original ON coalesce(originals.original_id, listed.listed_id) = original.value_id
LEFT JOIN _flow_unplaced_ops AS producer ON original.op_id = producer.op_id;

-- The tensors that each op reads and writes, with the elements of a vector in place of the vector.
CREATE VIEW _internal._flow_ports AS
FROM _declared_columns(NULL::STRUCT(
    op_id BIGINT, direction VARCHAR, position INTEGER, slot VARCHAR, element INTEGER, value_id BIGINT, op_type VARCHAR,
    category VARCHAR, dtype VARCHAR
));

CREATE MACRO _make_flow_ports() AS TABLE
-- The results that the ops list, without the empty ones.
WITH results AS MATERIALIZED (
    SELECT op_id, position, slot, value_id, kind
    FROM _flow_values
    WHERE op_id IS NOT NULL AND position IS NOT NULL AND kind IS DISTINCT FROM 'none'
),

-- Each vector, with the elements that are unpacked from it.
unpacked AS (
    SELECT vector.value_id AS vector_id, results.position, results.value_id
    FROM _flow_operands AS vector
    INNER JOIN results USING (op_id)
    WHERE vector.kind = 'unpack'
),

-- Each operand and result of each op. A vector has a row for each element.
ports AS (
    SELECT
        operand.op_id,
        'input' AS direction,
        operand.position,
        operand.slot,
        coalesce(packed.position, 0) AS element,
        coalesce(packed.value_id, operand.value_id) AS value_id
    FROM _flow_operands AS operand
    LEFT JOIN _flow_operands AS packed ON operand.producer_id = packed.op_id AND packed.kind = 'combine'
    UNION ALL
    SELECT
        results.op_id,
        'output',
        results.position,
        results.slot,
        coalesce(unpacked.position, 0),
        coalesce(unpacked.value_id, results.value_id)
    FROM results
    LEFT JOIN unpacked ON results.value_id = unpacked.vector_id
)

SELECT ports.*, owner.op_type, owner.category, held.dtype
FROM ports
INNER JOIN _flow_values AS held USING (value_id)
INNER JOIN _flow_unplaced_ops AS owner ON ports.op_id = owner.op_id
WHERE held.kind IS DISTINCT FROM 'vector' AND owner.category NOT IN ('pack', 'unpack', 'stack', 'optimizer');

-- Each body, with every op around it, from `_enclosing`.
CREATE VIEW _internal._flow_enclosing AS
FROM _declared_columns(NULL::STRUCT(
    program_id INTEGER, block_id BIGINT, op_id BIGINT, body_id BIGINT, outer_block_id BIGINT
));

-- Each body, with its place and its depth. A body and its backward body have the same place: a branch is known by its
-- condition, and a loop by its stack.
CREATE VIEW _internal._flow_places AS
FROM _declared_columns(NULL::STRUCT(block_id BIGINT, place VARCHAR, depth BIGINT));

CREATE MACRO _make_flow_places() AS TABLE
-- The ops that push to a stack or test it for elements, each with that stack.
WITH stacks AS (
    SELECT operand.op_id, pusher.block_id, operand.producer_id AS stack_id, operand.kind
    FROM _flow_operands AS operand
    INNER JOIN _flow_unplaced_ops AS pusher USING (op_id)
    WHERE operand.position = 0 AND operand.kind IN ('tuple_push', 'has_elements')
),

-- Each body, with its own part of a place: a condition and an arm, a stack, or else its id.
marks AS (
    SELECT
        blocks.block_id,
        CASE parent.category
            WHEN 'branch' THEN concat('if', min(test.value_id), '.', blocks.body_index)
            WHEN 'loop' THEN concat('while', coalesce(min(drained.stack_id), min(filled.stack_id), -blocks.block_id))
            ELSE concat('block', blocks.block_id)
        END AS mark
    FROM main.blocks
    INNER JOIN _flow_unplaced_ops AS parent ON blocks.parent_op_id = parent.op_id
    LEFT JOIN _flow_operands AS test ON parent.op_id = test.op_id AND test.position = 0
    LEFT JOIN stacks AS drained ON test.producer_id = drained.op_id
    LEFT JOIN stacks AS filled ON blocks.block_id = filled.block_id AND filled.kind = 'tuple_push'
    GROUP BY blocks.block_id, blocks.body_index, parent.category
)

SELECT around.block_id, string_agg(marks.mark, '/' ORDER BY around.body_id) AS place, count(*) AS depth
FROM _flow_enclosing AS around
INNER JOIN marks ON around.body_id = marks.block_id
GROUP BY around.block_id;

-- The ops, each with the place and the depth of its block.
CREATE VIEW _internal._flow_ops AS
FROM _declared_columns(NULL::STRUCT(
    program_id INTEGER, op_id BIGINT, block_id BIGINT, position INTEGER, op_type VARCHAR, kind VARCHAR,
    category VARCHAR, role VARCHAR, attribute_set_id BIGINT, gradient_op VARCHAR, number DOUBLE, place VARCHAR,
    depth BIGINT
));

-- What each branch or loop yields as which result. A body takes the gradient of that result for the gradient of
-- the yielded value; outermost_id follows this through the bodies around it.
CREATE VIEW _internal._flow_yields AS
FROM _declared_columns(NULL::STRUCT(
    op_id BIGINT, category VARCHAR, block_id BIGINT, position INTEGER, value_id BIGINT, result_id BIGINT,
    is_local BOOLEAN, outermost_id BIGINT, is_remembered BOOLEAN
));

CREATE MACRO _make_flow_yields() AS TABLE
-- Each value that a body yields, with the result that it becomes. is_local says that the body itself makes it.
WITH RECURSIVE yields AS MATERIALIZED (
    SELECT
        parent.op_id,
        parent.category,
        blocks.block_id,
        result.position,
        operand.value_id,
        result.value_id AS result_id,
        yielded.block_id = blocks.block_id AS is_local
    FROM _flow_operands AS operand
    INNER JOIN _flow_ops AS terminator USING (op_id)
    INNER JOIN main.blocks ON terminator.block_id = blocks.block_id
    INNER JOIN _flow_ops AS parent ON blocks.parent_op_id = parent.op_id
    INNER JOIN _flow_values AS result
        ON
            _keyed(parent.op_id, operand.position - (parent.category = 'loop')::INTEGER)
            = _keyed(result.op_id, result.position)
    INNER JOIN _flow_values AS yielded ON operand.value_id = yielded.value_id
    WHERE operand.kind = 'yield' AND parent.category IN ('branch', 'loop')
),

-- Each local one, with its result. Of a value that is yielded twice, Paddle remembers the later result.
steps AS MATERIALIZED (
    SELECT value_id, max(result_id) AS result_id FROM yields WHERE is_local GROUP BY value_id
),

-- Each yielded value, with the result that it becomes at each depth.
outward (value_id, outer_id, depth) AS (
    SELECT value_id, result_id, 1 FROM steps
    UNION ALL
    SELECT outward.value_id, steps.result_id, outward.depth + 1
    FROM outward
    INNER JOIN steps ON outward.outer_id = steps.value_id
),

-- Each yielded value, with the last result that it becomes.
outermost AS (
    SELECT value_id, arg_max(outer_id, depth) AS outer_id FROM outward GROUP BY value_id
)

SELECT
    yields.*,
    coalesce(outermost.outer_id, yields.result_id) AS outermost_id,
    yields.result_id = max(yields.result_id) OVER (PARTITION BY yields.block_id, yields.value_id) AS is_remembered
FROM yields
LEFT JOIN outermost ON yields.result_id = outermost.value_id;
