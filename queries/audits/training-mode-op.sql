-- id: training-mode-op
-- severity: error
-- precision: high
-- title: An inference program has ops in training mode
-- remedy: Call `model.eval()` or `program.clone(for_test=True)` before exporting, and pass `training=self.training` to
--   functional dropout.
-- remedy for onnx: Put the model in evaluation mode before exporting, or set `training_mode` to false on these nodes.
-- fix: Puts the ops into evaluation mode.
-- fix changes: answers
--
-- Reports live dropout that is active at a rate above 0, also between the layers of an RNN, and batch norm that uses
-- the statistics of the batch. One finding for each op type.
--
-- Silent on training programs, on `use_global_stats=false` alone, on frozen norms, and on Monte Carlo dropout that
-- shows as several draws from one value. A single deliberate draw looks like the mistake: keep it in a baseline.
WITH active AS MATERIALIZED (
    SELECT program_id, op_id, op_type, is_norm, rate
    FROM _in_training_mode
    ANTI JOIN _dead USING (op_id)
    WHERE program_id IN (SELECT program_id FROM _purposes WHERE is_inference)
),

sampling AS (
    SELECT program_id
    FROM main.operands
    INNER JOIN main.ops USING (program_id, op_id)
    SEMI JOIN active USING (op_id)
    WHERE kind = 'dropout' AND operands.role = 'x'
    GROUP BY program_id, value_id
    HAVING count(*) > 1
)

SELECT
    program_id,
    min(op_id) AS op_id,
    if(is_norm OR max(rate) > 0, 'error', 'not-checked') AS severity,
    concat(
        op_type,
        ' is in training mode',
        ' (' || _counted(nullif(count(*), 1), 'op') || ')',
        CASE
            WHEN is_norm THEN ', so an answer depends on the rest of its batch.'
            WHEN max(rate) > 0 THEN format(' at rate {:g}, so answers are random.', max(rate))
            ELSE ', at a rate that is computed while it runs.'
        END
    ) AS message,
    op_type AS subject
FROM active
WHERE is_norm OR program_id NOT IN (SELECT program_id FROM sampling)
GROUP BY program_id, op_type, is_norm;
