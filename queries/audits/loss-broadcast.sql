-- id: loss-broadcast
-- severity: warning
-- precision: high
-- title: A loss compares every prediction with every label
-- remedy: Give both the same shape, with `squeeze(-1)` on the one or `unsqueeze(-1)` on the other.
--
-- Reports an op that broadcasts `[N, 1]` against `[N]`, where one side needs a gradient, the other does not, and only
-- arithmetic and reductions lead from the `[N, N]` result to the loss. The model then learns the mean of the labels.
--
-- Silent where both sides need a gradient, and where the column was made on the spot, by `unsqueeze`, `[:, None]` or a
-- `reshape` in the same line: that is how pairwise losses are written.
WITH RECURSIVE tail (op_id) AS (
    -- The ops from which only arithmetic and reductions lead to a loss.
    SELECT op_id FROM _losses INNER JOIN main.ssa_values USING (program_id, value_id)
    UNION
    SELECT maker_id
    FROM tail
    INNER JOIN _training_reads USING (op_id)
    WHERE family IN ('elementwise', 'reduction', 'activation', 'loss') AND stop_gradient IS NOT TRUE
)

SELECT
    upright.program_id,
    min(op_id) AS op_id,
    format(
        'The loss broadcasts {} against {}{}, and so pairs each sample with all others.',
        _dimensions_text(arg_min(upright.shape, op_id)), _dimensions_text(arg_min(flat.shape, op_id)),
        _at(upright.source)
    ) AS message,
    'broadcast' AS subject
FROM _training_reads AS upright
INNER JOIN _training_reads AS flat USING (op_id)
SEMI JOIN tail USING (op_id)
WHERE
    (upright.kind IN ('subtract', 'add', 'multiply', 'divide') OR upright.family = 'loss')
    AND upright.kind NOT IN ('cross_entropy_with_softmax', 'nll_loss')
    AND len(flat.shape) = 1 AND flat.shape[1] <> 1 AND upright.shape = [flat.shape[1], 1]
    AND upright.stop_gradient <> flat.stop_gradient
    AND (
        upright.maker_kind = 'unsqueeze' OR (upright.maker_kind = 'reshape' AND upright.maker_source = upright.source)
    ) IS NOT TRUE
GROUP BY upright.program_id, upright.source;
