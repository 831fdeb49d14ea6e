-- id: training-in-eval
-- severity: warning
-- precision: high
-- only for: training
-- title: A model is trained in evaluation mode
-- remedy: Call `model.train()` again after validating.
--
-- Reports a step that trains layers which are in evaluation mode, if that switches off a dropout or holds a batch
-- norm's statistics still on the way to the loss. In a saved training program it reports dropout that is switched off.
--
-- Silent on a teacher, on batch norms that alone were put in evaluation mode, and on gradients for the input without an
-- optimizer, as in saliency maps and adversarial examples.
WITH learning AS (
    -- The traces that train a layer in evaluation mode, other than a norm.
    SELECT program_id
    FROM _trainable
    INNER JOIN _purposes USING (program_id)
    INNER JOIN _training_reads USING (program_id, value_id)
    WHERE
        in_eval AND observed <> 'none' AND is_bystander IS NOT TRUE AND family <> 'normalization'
        AND (has_optimizer OR program_id NOT IN (
            SELECT program_id
            FROM main.ssa_values
            ANTI JOIN main.parameters USING (value_id)
            LEFT JOIN main.ops USING (program_id, op_id)
            WHERE NOT stop_gradient AND NOT persistable AND (origin = 'initial' OR ops.kind = 'set_stop_gradient')
        ))
),

-- The dropouts and batch norms that evaluation mode changes in a training step.
switched_off AS (
    SELECT program_id, op_id, op_type
    FROM _arguments
    INNER JOIN main.ops USING (program_id, op_id)
    INNER JOIN _purposes USING (program_id)
    WHERE
        (name, value) IN (('is_test', 'true'), ('training_mode', 'false'))
        AND op_id IN (SELECT op_id FROM main.ssa_values WHERE NOT stop_gradient)
        AND op_id NOT IN (SELECT op_id FROM _arguments WHERE name IN ('p', 'dropout_prob') AND _number(value) = 0)
        -- A norm that was given `use_global_stats`, true or false, is the same in either mode.
        AND op_id NOT IN (SELECT op_id FROM _arguments WHERE name = 'trainable_statistics' AND _number(value) = 1)
        AND op_id NOT IN (
            SELECT op_id
            FROM _training_reads
            INNER JOIN main.observed_parameters USING (program_id, value_id)
            WHERE role = 'mean' AND NOT in_eval
        )
        AND if(
            is_trace,
            program_id IN (FROM learning) AND (family = 'dropout' OR kind LIKE '%batch_norm'),
            has_optimizer AND family = 'dropout' AND op_id NOT IN (SELECT op_id FROM _dead)
        )
)

SELECT
    program_id,
    min(op_id) AS op_id,
    format(
        'The step trains in evaluation mode, which changes {}: {}.',
        _counted(count(*), 'op'), _first_few(list(DISTINCT op_type ORDER BY op_type))
    ) AS message,
    'eval' AS subject
FROM switched_off
GROUP BY program_id;
