-- Statements of gradient maps. Python runs them by name, with `library.query`.

-- name: yielded_values
-- What each value becomes outside its block.
SELECT block_id, value_id, list(outer_value_id ORDER BY outer_value_id)
FROM main.yielded_values
WHERE program_id = $program
GROUP BY ALL
ORDER BY ALL;

-- name: unlinked_grad_ops
-- The `grad` ops of a trace that link_grad_op has given no operands yet, in order.
SELECT op_id
FROM main.ops
WHERE
    program_id = $program AND category = 'event' AND kind = 'grad'
    AND op_id NOT IN (SELECT op_id FROM main.uses WHERE program_id = $program AND slot = 'kept')
ORDER BY op_id;

-- name: link_grad_op
-- Gives a `grad` op the forward values that its results are computed from, as operands.
INSERT INTO main.uses BY NAME
SELECT
    program_id, event_id AS op_id, value_id, 'kept' AS slot, FALSE AS is_forwarded,
    row_number() OVER (ORDER BY value_id) - 1 AS slot_index,
    slot_index + (SELECT max(position) + 1 FROM main.uses WHERE program_id = $program AND op_id = $op) AS position
FROM _gradient_ingredients([$program])
WHERE event_id = $op;

-- name: not_learning
-- The trainable parameters of a trace that its step does not teach, each with a sentence. A gradient that is not
-- finite counts if the step `is_spoiled`, and not if a loss scaler has handled it.
-- Each event, with the kinds of those before and after it, and the number of optimizer steps in the trace.
WITH events AS (
    SELECT
        kind,
        source,
        lag(kind) OVER own AS before,
        lead(kind) OVER own AS after,
        count(*) FILTER (kind = 'optimizer_step') OVER () AS steps
    FROM step_events_of([$program])
    WINDOW own AS (ORDER BY event_id)
),

-- The clearing between a backward pass and the only optimizer step. With several optimizers, it may be another one's
-- gradients that are cleared.
wiped AS (
    SELECT source FROM events WHERE (before, kind, after, steps) = ('backward', 'clear_grad', 'optimizer_step', 1)
),

-- Each trainable parameter, with a sentence on why it does not learn, or NULL.
judged AS (
    SELECT
        parameter,
        value_id,
        coalesce(observed <> 'none', FALSE) AS is_reached,
        CASE
            WHEN reason = 'backward fails' THEN (SELECT min(explanation) FROM backward_failures_of([$program]))
            WHEN observed = 'not finite' THEN if($is_spoiled, 'Its gradient is not finite.', NULL)
            WHEN observed = 'zero' OR (observed IS NULL AND caveat = 'flat') THEN 'Its gradient is all zero.'
            WHEN observed = 'nonzero' AND is_held IS FALSE
                THEN 'No optimizer holds it.' || if(is_owned IS FALSE, ' The model does not own it.', '')
            WHEN observed = 'nonzero' AND EXISTS (FROM wiped)
                THEN concat('Its gradient is cleared before the optimizer steps.', ' (' || (FROM wiped) || ')')
            WHEN observed = 'nonzero' AND is_changed IS FALSE
                THEN 'The optimizer did not change it. Is its learning rate 0, or too small for its dtype?'
            WHEN observed = 'nonzero' THEN NULL
            WHEN gets_gradient IS NOT TRUE THEN concat(detail, ' (' || source || ')')
            WHEN observed = 'none' THEN 'The backward pass gave it no gradient.'
        END AS trouble
    FROM parameter_gradients_of([$program])
    LEFT JOIN main.observed_parameters USING (program_id, value_id)
    WHERE reason IS DISTINCT FROM 'frozen' AND (is_owned IS NOT NULL OR NOT EXISTS (
        FROM main.observed_parameters WHERE program_id = $program AND is_owned
    ))
)

SELECT parameter, trouble
FROM judged
WHERE trouble IS NOT NULL AND NOT ($only_unreached AND is_reached)
ORDER BY value_id;

-- name: passes_without
-- The `backward` calls of a trace that gave a value nothing, though another did.
SELECT source, loss_ids
FROM step_events_of([$program])
INNER JOIN main.observed_gradients AS seen ON event_id = seen.op_id
WHERE kind = 'backward' AND seen.value_id = $value
QUALIFY NOT has_gradient AND bool_or(has_gradient) OVER ()
ORDER BY event_id;

-- name: disowned
-- The names of the parameters of a trace that its model reads but does not own.
SELECT name
FROM main.parameters
INNER JOIN main.observed_parameters USING (program_id, value_id)
WHERE program_id = $program AND NOT is_owned
ORDER BY value_id;

-- name: ops_going_with
FROM _going_with($program, [$op]);

-- name: unused_fills
SELECT * FROM _unused_fills($program, $block, $removed) ORDER BY op_id;

-- name: loop_op
SELECT op_id FROM main.ops WHERE program_id = $program AND op_id = $op AND category = 'loop';

-- name: kept_values_read
FROM _kept_values_read($program, $loop, $backward, $removed);

-- name: results_of_ops
SELECT value_id FROM main.ssa_values WHERE program_id = $program AND op_id IN (SELECT unnest($ops));

-- name: yielded_outward
FROM main._yielded_outward($program, $block);

-- name: parameter_updates
SELECT op_id, value_id FROM main.parameter_updates WHERE program_id = $program ORDER BY op_id;

-- name: recovered_links
SELECT value_id, gradient_value_id, is_partial, is_final, summed_by, gradient_op_id, op_id, role, reason
FROM _recovered([$program], $losses);

-- name: path_to_cut
FROM path_to_cut($program, $weight, targets := $targets, no_gradient := $no_gradient);

-- name: verdict_on_value
SELECT concat(coalesce(detail, 'It gets a gradient.'), ' (' || source || ')')
FROM parameter_gradients_of([$program], targets := $targets, sources := [$value], no_gradient := $excluded)
WHERE value_id = $value;

-- name: target_kinds
SELECT is_loss FROM gradient_targets_of([$program]);

-- name: backward_failures
SELECT explanation FROM backward_failures_of([$program]);

-- name: parameter_named
SELECT value_id FROM main.parameters WHERE program_id = $program AND $name IN (name, structured_name);

-- name: trainable_parameters
SELECT 1 FROM main.parameters WHERE program_id = $program AND trainable IS NOT FALSE;

-- name: last_observed_failure
SELECT explanation FROM backward_failures_of([$id]) WHERE is_observed ORDER BY event_id DESC LIMIT 1;
