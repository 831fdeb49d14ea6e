-- id: activation-before-loss
-- severity: warning
-- precision: very-high
-- title: A softmax or sigmoid feeds a loss that applies it again
-- remedy: Give the loss the logits, and apply the activation only for predictions. Or use the form of the loss that
--   takes probabilities.
-- remedy for paddle: Give the loss the logits, and apply the activation only for predictions. Or use the form of the
--   loss that takes probabilities: `use_softmax=False`, or `binary_cross_entropy`.
-- remedy for pytorch: Give the loss the logits, and apply the activation only for predictions. Or use a loss that goes
--   with it: `NLLLoss` after `log_softmax`, or `BCELoss` after a sigmoid.
--
-- Reports a softmax whose result, reshaped or not, is the logits of a cross entropy or of a `log_softmax`, and a
-- sigmoid before a binary cross entropy with logits. The model still learns, but slowly, and never grows confident.
--
-- Silent on `log_softmax` before a cross entropy, which changes nothing, and on exports.
WITH RECURSIVE losses AS (
    -- The logits that each loss or `log_softmax` reads, with the activation that it applies itself.
    SELECT *, if(kind LIKE 'sigmoid%', 'sigmoid', 'softmax') AS applies
    FROM _training_reads
    WHERE
        kind IN ('cross_entropy_with_softmax', 'sigmoid_cross_entropy_with_logits', 'log_softmax')
        AND role IN ('x', 'input')
        AND op_id NOT IN (SELECT op_id FROM _arguments WHERE name = 'use_softmax' AND value = 'false')
),

-- The op that made each loss's logits, and those before it that only move the numbers.
feeding AS (
    SELECT program_id, op_id AS loss_id, applies, source, maker_id, maker_kind, maker_source, stop_gradient FROM losses
    UNION
    SELECT
        feeding.program_id, loss_id, applies, feeding.source, step.maker_id, step.maker_kind, step.maker_source,
        step.stop_gradient
    FROM feeding
    INNER JOIN _training_reads AS step ON feeding.maker_id = step.op_id
    WHERE (step.family = 'layout' OR step.kind = 'cast') AND step.role = 'x'
)

SELECT
    program_id,
    min(maker_id) AS op_id,
    format(
        'The {0}{1} is applied twice: the loss{2} takes logits, and applies its own.',
        applies, _at(maker_source), _at(arg_min(source, loss_id))
    ) AS message,
    applies AS subject
FROM feeding
WHERE maker_kind = applies AND stop_gradient IS NOT TRUE
GROUP BY program_id, applies, maker_source;
