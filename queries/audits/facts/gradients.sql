-- The gradient rules look only at programs that have a loss: nothing is trained on the outputs of an export.
CREATE VIEW _internal._losses AS
SELECT program_id, value_id FROM main.gradient_targets WHERE is_loss;

-- Narrows a walk. NULL is all programs; an audit puts the list of those in _losses in its place, as a constant.
CREATE MACRO _programs_with_losses() AS
NULL::INTEGER[];

CREATE MACRO _loss_ids() AS
(SELECT coalesce(list(value_id), []) FROM _losses);

-- The parameters that are not frozen. is_copy: it is meant to follow another one, by its name or because something
-- other than a gradient updates it; or it is the spare that Paddle's recurrent layers keep to pack their weights in.
CREATE VIEW _internal._trainable AS
WITH updates AS (
    SELECT loaded.value_id
    FROM main.parameters
    INNER JOIN main.ssa_values AS loaded USING (program_id, value_id)
    SEMI JOIN main.ssa_values AS later
        ON loaded.program_id = later.program_id AND loaded.name = later.name AND later.version > 0
    WHERE parameters.program_id IN (SELECT program_id FROM _losses)
)

SELECT
    verdicts.*,
    updates.value_id IS NOT NULL AS is_updated,
    (is_updated AND NOT gets_gradient)
    OR (reason IS NOT DISTINCT FROM 'unused' AND regexp_full_match(parameter, '(lstm|gru|simple_rnn)_\d+\.w_0'))
    OR regexp_matches(lower(coalesce(structured_name, parameter)), '(^|[._])(ema|teacher)([._]|$)') AS is_copy
FROM parameter_gradients_of(_programs_with_losses(), targets := _loss_ids()) AS verdicts
LEFT JOIN updates USING (value_id)
WHERE reason IS DISTINCT FROM 'frozen';
