-- id: gradients-not-cleared
-- severity: warning
-- precision: very-high
-- only for: training
-- title: An optimizer applies gradients that it has applied before
-- remedy: Clear the gradients between one optimizer step and the next backward pass.
-- remedy for paddle: Call `optimizer.clear_grad()` between one `step()` and the next `backward()`.
-- remedy for pytorch: Call `optimizer.zero_grad()` between one `step()` and the next `backward()`.
--
-- Reports an optimizer step whose gradients still hold those of the step before. It takes a trace of two steps.
--
-- Silent on gradients that are accumulated over several backward passes before one step, however they are cleared.
WITH steps AS (
    -- Each parameter with each optimizer step that finds its gradient, and the step before that did.
    SELECT program_id, value_id, op_id, lag(op_id) OVER (PARTITION BY value_id ORDER BY op_id) AS previous_id
    FROM main.observed_gradients
    WHERE is_changed IS NOT NULL AND has_gradient
),

-- Those for which backward passes ran between the two steps, and none of them found the gradient cleared.
stale AS (
    SELECT steps.program_id, value_id, steps.op_id, previous_id
    FROM steps
    INNER JOIN main.observed_gradients AS passes USING (value_id)
    WHERE passes.is_changed IS NULL AND passes.op_id BETWEEN previous_id AND steps.op_id
    GROUP BY ALL
    HAVING NOT bool_or(passes.was_clear)
)

SELECT
    stale.program_id,
    min(stale.op_id) AS op_id,
    format(
        'The gradients of {} were not cleared after the optimizer step{}, so the next one applies them again.',
        _counted(count(DISTINCT value_id), 'parameter'), _at(arg_min(earlier.source, earlier.op_id))
    ) AS message,
    'stale' AS subject
FROM stale
INNER JOIN main.ops AS earlier ON stale.program_id = earlier.program_id AND stale.previous_id = earlier.op_id
GROUP BY stale.program_id, earlier.source;
