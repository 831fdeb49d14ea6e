-- id: missed-fusion
-- severity: note
-- precision: medium
-- title: Ops could be fused
-- remedy: Nothing, if your runtime fuses them when it loads the model, as most do. Otherwise fold them before
--   exporting.
--
-- Counts three patterns in each inference program: a convolution and the batch norm after it, a matmul and the bias
-- added to it, and matmuls of one input that could share a joined weight. The message also counts the pairs that miss
-- by exactly one condition, and names it.
--
-- Silent where the only candidates have an intermediate that is fetched or read by other ops, have computed or shared
-- weights, or lie in different blocks.
WITH steps AS MATERIALIZED (
    -- The live ops of inference programs that can be part of a pattern.
    SELECT program_id, op_id, block_id, attribute_set_id, kind
    FROM main.ops
    ANTI JOIN _dead USING (op_id)
    WHERE
        kind IN ('conv2d', 'depthwise_conv2d', 'conv2d_transpose', 'conv3d', 'batch_norm', 'matmul', 'add')
        AND program_id IN (SELECT program_id FROM _purposes WHERE is_inference)
),

-- The values that are read more than once, or fetched.
shared_values AS MATERIALIZED (
    SELECT value_id FROM main.uses WHERE NOT is_forwarded GROUP BY value_id HAVING count(*) > 1
    UNION
    SELECT value_id FROM main.outputs
),

-- The data and weight operands of ops of those kinds, and whether each is a stored parameter.
operands AS MATERIALIZED (
    SELECT op_id, value_id, given.role AS slot, value_id IN (SELECT value_id FROM main.parameters) AS is_stored
    FROM main.operands AS given
    INNER JOIN main.ops USING (program_id, op_id)
    WHERE
        kind IN ('conv2d', 'depthwise_conv2d', 'conv2d_transpose', 'conv3d', 'batch_norm', 'matmul', 'add')
        AND given.role IN ('x', 'y', 'filter')
),

-- Each convolution and matmul, with whether its weight is stored and whether it is shared.
weighted AS MATERIALIZED (
    SELECT steps.*, is_stored, value_id IN (SELECT value_id FROM shared_values) AS is_shared
    FROM steps
    INNER JOIN operands USING (op_id)
    WHERE if(kind = 'matmul', slot = 'y', slot = 'filter')
),

-- Each of those (head), with each step that reads its result (tail). Their kinds are tested later, and not by an
-- equality: the planner might join on that first, all ops with all.
neighbours AS MATERIALIZED (
    SELECT head, tail, value_id
    FROM weighted AS head
    INNER JOIN main.ssa_values AS made ON head.op_id = made.op_id
    INNER JOIN operands USING (value_id)
    INNER JOIN steps AS tail ON operands.op_id = tail.op_id
    WHERE made.origin = 'result'
),

-- The neighbours that form a pattern, each with what keeps it from being fused.
pairs AS (
    SELECT
        head.program_id,
        head.op_id,
        if(head.kind = 'matmul', 'matmul and bias', 'convolution and batch norm') AS pattern,
        list_distinct([
            if(NOT head.is_stored, 'a computed weight', NULL),
            if(head.is_stored AND head.is_shared, 'a shared weight', NULL),
            if(value_id IN (SELECT value_id FROM shared_values), 'another reader in between', NULL),
            if(head.block_id <> tail.block_id, 'a block boundary', NULL),
            if(tail.op_id IN (SELECT op_id FROM _in_training_mode), 'training mode', NULL)
        ]) AS obstacles
    FROM neighbours
    WHERE
        if(head.kind = 'matmul', tail.kind = 'add', tail.kind = 'batch_norm')
        AND (head.kind <> 'matmul' OR tail.op_id IN (SELECT op_id FROM operands WHERE is_stored))
),

-- Each group of matmuls in a block that have the same input and attributes, and stored weights of their own.
siblings AS (
    SELECT program_id, min(op_id) AS op_id
    FROM weighted
    INNER JOIN operands USING (op_id)
    WHERE kind = 'matmul' AND slot = 'x' AND weighted.is_stored AND NOT is_shared
    GROUP BY program_id, block_id, attribute_set_id, value_id
    HAVING count(*) > 1
)

SELECT
    program_id,
    coalesce(min(op_id) FILTER (obstacles = []), min(op_id)) AS op_id,
    concat_ws(
        ' ',
        _counted(nullif(count(*) FILTER (obstacles = []), 0), 'pair') || format(' of {} could be fused.', pattern),
        format(
            '{} of {} could be, but for {}.',
            _counted(nullif(count(*) FILTER (obstacles <> []), 0), 'pair'),
            pattern,
            array_to_string(list_sort(list_distinct(list(obstacles[1]))), ' or ')
        )
    ) AS message,
    pattern AS subject
FROM pairs
WHERE len(obstacles) <= 1
GROUP BY program_id, pattern
HAVING bool_or(obstacles IN ([], ['training mode']))
UNION ALL
SELECT
    program_id,
    min(op_id),
    _counted(count(*), 'group') || ' of matmuls with one input could share a joined weight.',
    'sibling matmuls'
FROM siblings
GROUP BY program_id;
