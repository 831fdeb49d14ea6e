-- id: parameter-not-optimized
-- severity: warning
-- precision: high
-- only for: training
-- title: A parameter gets a gradient that no optimizer applies
-- remedy: Build the optimizer after all layers exist, from all parameters of the model. If the parameter is not meant
--   to learn, freeze it.
-- remedy for paddle: Build the optimizer after all layers exist, from `model.parameters()`. Keep layers in an
--   `nn.LayerList`, not in a plain list. If the parameter is not meant to learn, freeze it, which also saves its
--   gradient's cost.
-- remedy for pytorch: Build the optimizer after all modules exist, from `model.parameters()`. Keep modules in an
--   `nn.ModuleList`, not in a plain list. If the parameter is not meant to learn, call `requires_grad_(False)` on it.
--
-- Reports trainable parameters with a gradient that no optimizer holds, in a step that runs one. In a trace it also
-- reports those that the model reads but does not own, since `parameters()` and `state_dict()` leave them out.
--
-- Silent where an optimizer that did not step in the trace holds them, and on a teacher in evaluation mode.
WITH loose AS (
    -- The trainable parameters whose gradient no optimizer applies, and whether the model fails to own them.
    SELECT program_id, parameter, value_id, is_owned IS FALSE AS is_disowned
    FROM _trainable
    INNER JOIN _purposes USING (program_id)
    WHERE
        is_copy IS NOT TRUE AND NOT is_broken_off AND CASE
            WHEN observed IS NOT NULL THEN observed <> 'none' AND is_held IS FALSE AND NOT in_eval
            WHEN is_trace THEN gets_gradient AND is_disowned
            ELSE
                (gets_gradient OR reason = 'not in the backward pass') AND NOT is_assumed AND has_optimizer
                AND NOT is_updated AND caveat IS DISTINCT FROM 'zero'
        END
),

-- Each of those, with the first op that reads it.
first_readers AS (
    SELECT value_id, min(op_id) AS op_id FROM _training_reads SEMI JOIN loose USING (value_id) GROUP BY value_id
)

SELECT
    program_id,
    min(op_id) AS op_id,
    format(
        if(
            is_disowned,
            'The model does not own {}, so no optimizer gets them. Is their layer kept in a plain list or dict?',
            'No optimizer applies the gradient of {}.'
        ),
        _some_parameters(parameter)
    ) AS message,
    if(is_disowned, 'not owned', 'no update') AS subject
FROM loose
LEFT JOIN first_readers USING (value_id)
GROUP BY program_id, is_disowned;
