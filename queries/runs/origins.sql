-- The ops that call a function, each with that function's block.
CREATE MACRO _function_calls(program_ids) AS TABLE
SELECT ops.op_id, blocks.block_id
FROM main.ops
INNER JOIN main.program_properties AS functions USING (program_id)
INNER JOIN main.blocks USING (program_id)
WHERE
    _chosen(program_id, program_ids) AND ops.category = 'call' AND functions.name = 'function:' || ops.op_type
    AND blocks.position::VARCHAR = functions.value;

-- Each argument of a function, with the value that each call passes to it.
CREATE MACRO _call_arguments(program_ids) AS TABLE
SELECT arguments.value_id AS argument_id, calls.op_id AS call_id, position, uses.value_id
FROM _function_calls(program_ids) AS calls
INNER JOIN _uses_in(program_ids) AS uses USING (op_id)
INNER JOIN _values_in(program_ids) AS arguments USING (block_id, position)
WHERE origin = 'argument';

-- Where each value's numbers come from: the operands of its op, its flows, or the operands of its function's calls.
-- is_passing marks a value that only stands for others, and of which a run may have no facts.
CREATE MACRO _number_sources(program_ids) AS TABLE
-- The values whose numbers each op reads. A call reads what its function gives.
WITH reads AS (
    SELECT op_id, value_id AS source_id
    FROM _uses_in(program_ids) AS uses
    INNER JOIN main.ops USING (program_id, op_id)
    ANTI JOIN _function_calls(program_ids) USING (op_id)
    WHERE _chosen(ops.program_id, program_ids) AND NOT is_forwarded AND (kind <> 'full_like' OR uses.position > 0)
    UNION ALL
    SELECT op_id, value_id FROM main.implicit_uses WHERE _chosen(program_id, program_ids)
),

-- Each value with each of its sources.
sources AS (
    SELECT value_id, source_id FROM _values_in(program_ids) INNER JOIN reads USING (op_id) WHERE origin = 'result'
    UNION ALL
    SELECT value_id, source_id FROM main.flows WHERE _chosen(program_id, program_ids)
    UNION ALL
    SELECT argument_id, value_id FROM _call_arguments(program_ids)
)

SELECT value_id, source_id, (origin = 'result' AND kind = 'tensor') IS NOT TRUE AS is_passing
FROM sources
INNER JOIN _values_in(program_ids) USING (value_id);

-- Where a NaN or an infinity that does harm is born, in each run of some programs.
--
-- A tensor enters a state when it first holds a graver sort of number. The gravity is 1 for negative infinities alone,
-- as in a mask, 2 for positive ones, and 3 for NaN. The walk goes back from the harm, always to the gravest states that
-- came earlier. That keeps it off masks, and makes it right in loops.
CREATE MACRO _births(program_ids) AS TABLE
-- The facts on the tensors.
WITH RECURSIVE facts AS MATERIALIZED (
    FROM _observed(program_ids) WHERE event IS NULL
),

-- The states of those that are not finite, with their ops.
states AS MATERIALIZED (
    SELECT
        run, facts.program_id, value_id, op_id, dtype, is_trace, elements, gravity, kind, family,
        [nullif(first_inf_step, first_positive_inf_step), first_positive_inf_step, first_nan_step][gravity] AS step,
        (gravity = 1 AND family = 'softmax') IS TRUE AS is_masked_logarithm,
        (category = 'optimizer' OR kind = 'optimizer_update') IS TRUE AS is_update,
        op_id IS NULL OR category IN ('constant', 'input', 'parameter') OR attribute_set_id IN (
            SELECT attribute_set_id FROM _internal._attribute_sets
            WHERE _chosen(program_id, program_ids) AND contains(value, 'Infinity')
        ) AS is_stated
    FROM facts
    CROSS JOIN (VALUES (1), (2), (3)) AS gravities (gravity)
    LEFT JOIN (FROM main.ops WHERE _chosen(program_id, program_ids)) USING (op_id)
    WHERE step IS NOT NULL
),

-- Where each value's numbers come from.
sources AS MATERIALIZED (
    FROM _number_sources(program_ids)
),

-- Each value that shows the numbers of a tensor which is not finite: that tensor, and what passes it on unobserved.
shown (run, value_id, spoiled_id) AS (
    SELECT run, value_id, value_id FROM states
    UNION
    SELECT shown.run, sources.value_id, spoiled_id
    FROM shown
    INNER JOIN sources ON shown.value_id = sources.source_id
    LEFT JOIN facts ON shown.run = facts.run AND sources.value_id = facts.value_id
    WHERE is_passing AND facts.value_id IS NULL
),

-- Each value, with the states whose numbers it shows.
visible AS MATERIALIZED (
    SELECT shown.value_id AS visible_id, states.*
    FROM shown
    INNER JOIN states ON shown.run = states.run AND shown.spoiled_id = states.value_id
),

-- Each state, with the gravest earlier ones that can have caused it.
causes AS MATERIALIZED (
    SELECT
        effect.run, effect.value_id, effect.gravity, effect.is_masked_logarithm, cause.value_id AS cause_id,
        cause.gravity AS cause_gravity
    FROM states AS effect
    INNER JOIN sources USING (value_id)
    INNER JOIN visible AS cause ON effect.run = cause.run AND sources.source_id = cause.visible_id
    WHERE
        cause.step < effect.step AND CASE
            WHEN effect.gravity = cause.gravity THEN TRUE
            WHEN cause.gravity = 3 THEN FALSE
            -- A softmax takes a mask, and is itself to blame if a whole row is masked.
            WHEN effect.gravity = 3 THEN (cause.gravity = 1 AND effect.family IN ('softmax', 'attention')) IS NOT TRUE
            -- These make no positive infinity of a negative one, so they have overflowed by themselves.
            ELSE (effect.gravity = 2 AND effect.kind IN ('exp', 'expm1', 'softplus', 'add')) IS NOT TRUE
        END
    QUALIFY cause.gravity = max(cause.gravity) OVER (PARTITION BY effect.run, effect.value_id, effect.gravity)
),

-- The states that nobody meant. An infinity that the file or the feed states is meant, until it is computed with.
-- So is what a log-softmax gives for a masked place.
accidents (run, value_id, gravity) AS (
    SELECT run, value_id, gravity
    FROM states
    WHERE
        gravity = 3
        OR family IN ('matmul', 'convolution', 'einsum', 'recurrent', 'normalization', 'loss')
        OR kind IN ('sum', 'mean', 'mean_all')
        OR (is_trace AND elements = 1 AND value_id IN (SELECT value_id FROM main.outputs))
        OR (NOT is_stated AND (run, value_id, gravity) NOT IN (SELECT (run, value_id, gravity) FROM causes))
    UNION
    SELECT causes.run, causes.value_id, causes.gravity
    FROM accidents
    INNER JOIN causes
        ON accidents.run = causes.run AND accidents.value_id = cause_id AND accidents.gravity = cause_gravity
    WHERE NOT is_masked_logarithm
),

-- The causes that are accidents.
blamed AS MATERIALIZED (
    FROM causes WHERE (run, cause_id, cause_gravity) IN (SELECT (run, value_id, gravity) FROM accidents)
),

-- The ops whose backward spoils a gradient.
spoilers AS MATERIALIZED (
    FROM _gradient_spoilers(program_ids)
),

-- Each state that an op reads, with that op.
read_states AS MATERIALIZED (
    SELECT visible.run, visible.value_id, gravity, step, uses.position, reader.op_id, reader.kind, reader.category
    FROM visible
    INNER JOIN _uses_in(program_ids) AS uses ON visible.visible_id = uses.value_id
    INNER JOIN main.ops AS reader ON uses.op_id = reader.op_id
    WHERE _chosen(reader.program_id, program_ids)
),

-- The ops whose result is the condition of a `where`, which is how a model discards NaN.
guards AS (
    SELECT test.op_id
    FROM _values_in(program_ids) AS test
    INNER JOIN _uses_in(program_ids) AS uses USING (value_id)
    INNER JOIN main.ops ON uses.op_id = ops.op_id
    WHERE _chosen(ops.program_id, program_ids) AND ops.kind = 'where' AND test.op_id IS NOT NULL
),

-- The losses that were multiplied by a loss scaler's factor. It handles their overflow.
scaled_losses AS (
    SELECT loss.value_id
    FROM _uses_in(program_ids) AS uses
    INNER JOIN _values_in(program_ids) AS loss USING (program_id, value_id)
    INNER JOIN main.ops ON loss.op_id = ops.op_id
    WHERE
        _chosen(ops.program_id, program_ids) AND uses.slot = 'losses' AND ops.kind IN ('multiply', 'scale')
        AND loss.program_id IN (
            SELECT program_id FROM _ops_with_training_roles(program_ids) WHERE training_role = 'loss-scaling'
        )
),

-- The states that do harm, each with what it harms and when that shows. Some ops make a finite but meaningless result.
harms AS (
    SELECT run, value_id, gravity, 'output' AS harms, step AS failed_at
    FROM visible
    WHERE visible_id IN (SELECT value_id FROM main.outputs WHERE _chosen(program_id, program_ids))
    UNION ALL
    SELECT run, value_id, gravity, if(kind IN ('divide', 'reciprocal', 'rsqrt'), 'quotient', 'output'), step
    FROM read_states
    WHERE
        op_id IN (SELECT op_id FROM live_ops_of(program_ids))
        AND CASE
            WHEN kind IN ('argmax', 'argmin', 'argsort', 'topk') THEN gravity > 1
            WHEN (run, op_id) IN (SELECT (run, op_id) FROM states WHERE op_id IS NOT NULL) THEN FALSE
            WHEN kind = 'backward' THEN TRUE
            WHEN regexp_matches(kind, '^(less|greater)_') THEN gravity = 3 AND op_id NOT IN (FROM guards)
            WHEN regexp_matches(kind, '^cast$|nms|^nonzero$') OR category = 'quantize'
                THEN gravity = 3
            ELSE gravity = 2 AND (kind IN ('reciprocal', 'rsqrt') OR (kind = 'divide' AND position = 1))
        END
    UNION ALL
    -- The weights that a traced step leaves are what it is run for, just as outputs are.
    SELECT run, value_id, gravity, 'output', step FROM states WHERE is_trace AND is_update
    UNION ALL
    SELECT run, touched.value_id, gravity, 'gradient', failed_at
    FROM spoilers
    INNER JOIN (
        SELECT run, op_id, value_id, gravity FROM read_states
        UNION ALL
        SELECT run, op_id, value_id, gravity FROM states
    ) AS touched USING (run, op_id)
    QUALIFY gravity = max(gravity) OVER (PARTITION BY run, op_id)
),

-- The accidents on the way to each harm.
harming (run, value_id, gravity, harms, failed_at) AS (
    FROM harms SEMI JOIN accidents USING (run, value_id, gravity)
    UNION
    SELECT run, cause_id, cause_gravity, harms, failed_at FROM harming INNER JOIN blamed USING (run, value_id, gravity)
),

-- The first of them. An infinite divisor gives 0, which is right for `1 / (1 + exp(x))`, and wrong for a variance that
-- has overflowed float16.
forward_births AS MATERIALIZED (
    SELECT
        run, program_id, op_id, value_id, is_trace, min(step) AS step, min(failed_at) AS failed_at,
        if(bool_and(harms = 'gradient'), 'gradient', 'output') AS harms  -- noqa: AL09
    FROM harming
    ANTI JOIN blamed USING (run, value_id, gravity)
    INNER JOIN states USING (run, value_id, gravity)
    WHERE
        (harming.harms <> 'quotient' OR (dtype = 'float16' AND kind <> 'exp'))
        AND (gravity = 3 OR value_id NOT IN (FROM scaled_losses))
    GROUP BY run, program_id, op_id, value_id, is_trace
),

-- Those, and the ops whose backward spoils a gradient where nothing forward explains it.
births AS (
    SELECT *, FALSE AS is_backward FROM forward_births
    UNION ALL BY NAME
    SELECT *, TRUE AS is_trace, failed_at AS step, 'gradient' AS harms, TRUE AS is_backward
    FROM spoilers
    ANTI JOIN forward_births ON spoilers.run = forward_births.run AND forward_births.step < spoilers.failed_at
)

-- In a trace, all that comes after the first harm follows from it, by way of the weights.
SELECT run, program_id, op_id, value_id, harms, is_backward, step
FROM births
QUALIFY NOT is_trace OR step <= min(failed_at) OVER (PARTITION BY run);

-- The range of a tensor's finite numbers, for a message.
CREATE MACRO _range_text(minimum, maximum) AS
if(minimum = maximum, format('{:.4g}', minimum), format('{:.4g} to {:.4g}', minimum, maximum));

-- Where an op is, for a message: ` in /encoder/ at model.py:12`, as far as that is known.
CREATE MACRO _in_layer(layer, source) AS
coalesce(' in ' || nullif(layer, '/'), '') || _at(source);

-- Where each NaN or infinity that harms an output, a loss or a gradient is born, in all runs of some programs.
--
-- program_ids: a list of ids, or 'all'.
-- Returns run, program_id, op_id (NULL for an input or a weight), value_id, name, op_type, layer, source, harms
-- (`output` or `gradient`), step (which orders those of a run) and message.
--
-- Example:
--   SELECT op_type, message FROM nan_origins_of([1]) ORDER BY run, step;
CREATE MACRO nan_origins_of(program_ids) AS TABLE
-- The births, each with the op that computes the value and not one that takes it out of a list.
WITH births AS MATERIALIZED (
    SELECT born.* REPLACE (coalesce(lists.op_id, born.op_id) AS op_id)
    FROM _births(program_ids) AS born
    LEFT JOIN (
        SELECT ops.op_id AS unpacking_id, list_value.op_id
        FROM main.ops
        INNER JOIN _uses_in(program_ids) AS uses USING (op_id)
        INNER JOIN _values_in(program_ids) AS list_value USING (value_id)
        WHERE _chosen(ops.program_id, program_ids) AND category = 'unpack'
    ) AS lists ON born.op_id = lists.unpacking_id
),

-- The facts on the tensors of their runs, under the names that users know.
facts AS MATERIALIZED (
    SELECT
        seen.* REPLACE (coalesce(inputs.name, parameters.name, seen.name) AS name),
        inputs.name IS NOT NULL AS is_input
    FROM _observed(program_ids) AS seen
    LEFT JOIN main.inputs USING (value_id)
    LEFT JOIN main.parameters USING (value_id)
    WHERE event IS NULL AND run IN (SELECT run FROM births)
),

-- The operands of each birth, in words. What a later round of a loop put into them is left out.
operand_texts AS (
    SELECT
        births.run,
        births.value_id,
        list(
            facts.name || ' (' || concat_ws(
                ', ',
                _range_text(minimum, maximum),
                if(zero_count > 0 AND minimum <> maximum, _counted(zero_count, 'zero'), NULL),
                if(first_inf_step < step, format('{:,} infinite', inf_count), NULL)
            ) || ')'
            ORDER BY uses.position
        ) AS texts
    FROM births
    INNER JOIN _uses_in(program_ids) AS uses USING (op_id)
    INNER JOIN facts ON births.run = facts.run AND uses.value_id = facts.value_id
    WHERE facts.elements > 0
    GROUP BY ALL
),

-- Each birth, with the phrases of its message.
worded AS (
    SELECT
        births.*,
        facts.name,
        ops.op_type,
        ops.layer,
        ops.source,
        ops.op_type || _in_layer(ops.layer, ops.source) AS place,
        births.op_id IS NULL OR ops.category IN ('input', 'parameter') AS is_given,
        if(is_input, 'input', 'weight') AS role,
        (first_nan_step = step) IS TRUE AS is_nan,
        format(
            '{} in {:,} of the {} of {}',
            if(is_nan, 'NaN', 'an infinity'), if(is_nan, nan_count, inf_count), _counted(elements, 'number'), facts.name
        ) AS damage,
        array_to_string(texts[:4], ' and ') AS operand_text,
        CASE
            WHEN facts.dtype = 'float16' AND (ops.category = 'optimizer' OR ops.kind = 'optimizer_update')
                THEN 'An epsilon of 1e-8 is 0 in float16. Keep the weights in float32, and use mixed precision.'
            WHEN ops.family IN ('softmax', 'attention') AND is_nan
                THEN 'If a whole row is masked, leave one place in it open, or mask with a large finite number.'
            WHEN facts.dtype = 'float16' AND NOT is_nan AND ops.kind NOT IN ('log', 'divide', 'reciprocal', 'rsqrt')
                THEN 'float16 ends at 65,504. Keep this op in float32, or scale its operands down.'
            WHEN ops.kind = 'exp' THEN 'Subtract the largest number first, or clip the operand.'
            ELSE steep.cure
        END AS advice
    FROM births
    LEFT JOIN facts USING (run, value_id)
    LEFT JOIN operand_texts USING (run, value_id)
    LEFT JOIN (FROM main.ops WHERE _chosen(program_id, program_ids)) AS ops ON births.op_id = ops.op_id
    LEFT JOIN _internal._steep_kinds AS steep ON ops.kind = steep.kind
)

SELECT
    run, program_id, op_id, value_id, name, op_type, layer, source, harms, step,
    concat_ws(
        ' ',
        CASE
            WHEN value_id IS NULL THEN format('{} leaves a gradient that is not finite, and no op shows why.', place)
            WHEN is_backward
                THEN format('The gradient of {} is not finite{}.', place, coalesce(', for ' || operand_text, ''))
            WHEN is_given THEN format('The {} has {}.', role, damage)
            ELSE format('{} makes {}{}.', place, damage, coalesce(', from ' || operand_text, ''))
        END,
        if(harms = 'gradient' AND NOT is_backward, 'The loss stays finite, but a gradient does not.', NULL),
        advice
    ) AS message
FROM worded;

-- Where each NaN or infinity that harms an output, a loss or a gradient is born, in the current runs.
--
-- Example:
--   SELECT model, op_type, layer FROM nan_origins WHERE is_fed;
CREATE VIEW nan_origins AS
SELECT model, path, is_fed, origins.*
FROM nan_origins_of('all') AS origins
INNER JOIN main.runs USING (run)
WHERE is_current;
