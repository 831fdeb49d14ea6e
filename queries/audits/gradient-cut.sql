-- id: gradient-cut
-- severity: warning
-- precision: high
-- tags: gradient path
-- only for: training
-- title: The gradient is cut off from trainable parameters
-- remedy: Remove what stops the gradient, or use a differentiable op. If the cut is meant, freeze the parameters behind
--   it.
-- remedy for paddle: Remove the `detach`, `no_grad` or `stop_gradient`, or use a differentiable op. For a loop, start
--   its variable with `stop_gradient = False`. If the cut is meant, freeze the parameters behind it.
-- remedy for pytorch: Remove the `detach`, `.data`, `no_grad` or `torch.tensor`, or use a differentiable op. If the cut
--   is meant, call `requires_grad_(False)` on the parameters behind it.
-- yields to: parameter-without-gradient
--
-- Reports each place that passes no gradient on while a trainable parameter before it gets none by any route: a
-- flag, a detach, a comparison or argmax, a loop variable, an in-place write. A gradient that only passes through
-- `floor` or an integer cast exists but is of no use, and makes a note.
--
-- Silent on labels, masks, shapes and indices, straight-through estimators, frozen backbones, and flags that are only
-- handed down from an earlier cut. It does not apply to an export without a loss, and says nothing of a place that
-- `parameter-without-gradient` reports. A training program without flags is not checked.
WITH cuts AS (
    -- Each op that cuts or flattens a gradient, with the trainable parameters behind it.
    SELECT
        program_id,
        op_id,
        op_type,
        gets_gradient AS is_flat,
        arg_min(detail, parameter) AS detail,
        _some_parameters(parameter) AS who
    FROM _trainable
    WHERE
        NOT is_assumed
        AND NOT is_copy
        AND is_bystander IS NOT TRUE
        AND (observed IN ('nonzero', 'not finite')) IS NOT TRUE
        AND program_id NOT IN (SELECT program_id FROM _purposes WHERE is_broken_off)
        AND (caveat = 'flat' OR (reason LIKE 'cut %' AND reason <> 'cut by an op with no gradient rule'))
    GROUP BY ALL
)

SELECT
    program_id,
    op_id,
    if(is_flat, 'note', 'warning') AS severity,
    format(if(is_flat, 'The gradient of {} may be useless. {}', 'The gradient is cut off from {}. {}'), who, detail)
        AS message,
    op_type AS subject
FROM cuts
UNION ALL
SELECT DISTINCT program_id, NULL::BIGINT, 'not-checked', 'The file has no stop_gradient flags.', 'no flags'
FROM _trainable
WHERE is_assumed AND program_id IN (SELECT program_id FROM _purposes WHERE has_gradients);
