-- id: frozen-norm-moves
-- severity: warning
-- precision: high
-- only for: training
-- title: A frozen batch norm still updates its statistics
-- remedy: Call `eval()` on those layers after `model.train()`.
-- remedy for paddle: Call `eval()` on those layers after `model.train()`, or build them with `use_global_stats=True`.
--
-- Reports batch norms in a training step whose scale is frozen but which run in training mode. Freezing stops only the
-- gradient: the running mean and variance go on following the new data, and the frozen part changes its answers.
--
-- Silent on norms that learn, on those in evaluation mode, at a momentum that stops them, and without a scale.
WITH frozen AS (
    -- The parameters that a flag freezes.
    SELECT value_id
    FROM _gradient_candidates(_programs_with_losses())
    WHERE is_flagged AND (program_id, name) NOT IN (SELECT (program_id, parameter) FROM _trainable)
)

SELECT
    program_id,
    min(op_id) AS op_id,
    format(
        'The running statistics of {} still move, though {} frozen.',
        _counted(count(DISTINCT value_id), 'batch norm'), if(count(DISTINCT value_id) = 1, 'it is', 'they are')
    ) AS message,
    'frozen' AS subject
FROM _training_reads
SEMI JOIN frozen USING (value_id)
WHERE
    role = 'scale' AND op_id IN (SELECT op_id FROM _in_training_mode WHERE is_norm)
    AND op_id IN (SELECT op_id FROM _training_reads WHERE role = 'mean')
    AND op_id NOT IN (
        SELECT op_id FROM _arguments WHERE (name, _number(value)) IN (('momentum', 1), ('update_rate', 0))
    )
GROUP BY program_id;
