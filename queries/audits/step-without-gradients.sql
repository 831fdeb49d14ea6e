-- id: step-without-gradients
-- severity: warning
-- precision: very-high
-- only for: training
-- title: An optimizer steps with no gradient to apply
-- remedy: Run the backward pass, then the optimizer's step, and only then clear the gradients.
--
-- Reports an optimizer step of a trace that finds no gradient, because they were cleared right after the backward
-- pass or because none ran. Gradients that were cleared to zeros count if the step changed nothing.
--
-- Silent on a step that follows a backward pass directly, where other rules say why a parameter has no gradient.
WITH events AS (
    -- Each event, with what came before it in its trace.
    SELECT
        program_id,
        event_id,
        lag(source) OVER in_order AS previous_source,
        coalesce(lag(kind, 2) OVER in_order = 'backward' AND lag(kind) OVER in_order = 'clear_grad', FALSE)
            AS follows_clearing,
        bool_or(kind IN ('backward', 'grad')) OVER in_order AS follows_backward
    FROM step_events_of('all')
    WINDOW in_order AS (PARTITION BY program_id ORDER BY event_id)
),

-- Each optimizer step, with whether it found any gradient and whether it changed anything.
steps AS (
    SELECT op_id AS event_id, bool_or(has_gradient) AS finds_gradient, bool_or(is_changed) AS changes_weights
    FROM main.observed_gradients
    WHERE is_changed IS NOT NULL
    GROUP BY op_id
)

SELECT
    program_id,
    min(event_id) AS op_id,
    if(
        follows_clearing,
        'The gradients are cleared' || _at(arg_min(previous_source, event_id)) || ', before the optimizer steps.',
        'The optimizer steps, and no backward pass has run.'
    ) AS message,
    if(follows_clearing, 'cleared', 'no backward') AS subject
FROM events
INNER JOIN steps USING (event_id)
WHERE if(follows_clearing, NOT (finds_gradient AND changes_weights), NOT (follows_backward OR finds_gradient))
GROUP BY program_id, follows_clearing;
