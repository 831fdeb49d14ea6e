-- id: gradient-scale
-- severity: warning
-- precision: medium
-- only for: runs
-- title: Gradients vanish or explode on their way to the first layers
-- remedy: Look at the initial weights and the activations from that layer on. Norms and residual connections keep
--   gradients in scale.
--
-- Reports the op of a traced step before which all gradients are over 100,000 times smaller, or larger, than at the
-- last layer.
--
-- Silent on a branch with a small gain beside a residual connection, on gradients that are exactly zero, and on a loss
-- that is scaled as a whole.
SELECT
    drifts.program_id,
    drifts.op_id,
    format(
        'Going backward, gradients {} after {}{}. At {}{}, they are {:.0e} times those at the last layer.',
        if(vanishes, 'vanish', 'explode'), culprit.op_type, _in_layer(culprit.layer, culprit.source),
        earliest.op_type, _in_layer(earliest.layer, NULL), ratio
    ) AS message,
    vanishes::VARCHAR AS subject
FROM _gradient_drifts('all', 1e5) AS drifts
SEMI JOIN _audited_runs USING (run)
INNER JOIN main.ops AS culprit USING (op_id)
INNER JOIN main.ops AS earliest ON drifts.first_id = earliest.op_id
QUALIFY row_number() OVER (PARTITION BY drifts.program_id, vanishes ORDER BY drifts.op_id) = 1;
