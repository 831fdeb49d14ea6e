-- id: training-mode-op
-- severity: error
-- precision: high
-- only for: training modes
-- title: An inference program has ops in training mode
-- remedy: Put the model in evaluation mode before exporting.
-- remedy for paddle: Call `model.eval()` or `program.clone(for_test=True)` before exporting, and pass
--   `training=self.training` to functional dropout.
-- remedy for onnx: Put the model in evaluation mode before exporting, or set `training_mode` to false on these nodes.
-- fix: Puts the ops into evaluation mode.
-- fix changes: answers
--
-- Reports live dropout that is active at a rate above 0, also between the layers of an RNN or built from a random mask,
-- and batch norm that uses the statistics of the batch. One finding for each op type.
--
-- Silent on training programs, on `use_global_stats=false` alone, on frozen norms, and on Monte Carlo dropout that
-- shows as several draws from one value. A single deliberate draw looks like the mistake: keep it in a baseline.
WITH draws AS MATERIALIZED (
    -- The results of `uniform` ops.
    SELECT program_id, op_id AS draw_id, op_type AS draw_type, value_id
    FROM main.ops
    INNER JOIN main.ssa_values USING (program_id, op_id)
    WHERE ops.kind = 'uniform'
),

-- The constants of the programs that have one. Any may be a dropout rate.
rates AS (
    SELECT value_id, value FROM _constants SEMI JOIN draws USING (program_id)
    UNION
    SELECT made.value_id, attributes.value
    FROM main.ops
    SEMI JOIN draws USING (program_id)
    INNER JOIN main.attributes USING (op_id)
    INNER JOIN main.ssa_values AS made USING (op_id)
    WHERE ops.kind = 'full' AND attributes.name = 'value'
),

-- Each mask `uniform >= rate`. Paddle builds dropout2d, dropout3d and alpha_dropout as a product with one.
masks AS MATERIALIZED (
    SELECT draws.program_id, draw_id, draw_type, mask.value_id, _number(rate.value) AS rate
    FROM draws
    INNER JOIN main.uses AS drawn USING (value_id)
    INNER JOIN main.ops AS comparison ON drawn.op_id = comparison.op_id AND comparison.kind = 'greater_equal'
    INNER JOIN main.uses AS other ON comparison.op_id = other.op_id
    INNER JOIN rates AS rate ON other.value_id = rate.value_id
    INNER JOIN main.ssa_values AS mask ON comparison.op_id = mask.op_id
    WHERE _number(rate.value) > 0 AND _number(rate.value) < 1
),

-- The live ops of inference programs that are in training mode, and the draws whose mask is multiplied with.
active AS MATERIALIZED (
    SELECT program_id, op_id, op_type, is_norm, rate
    FROM (
        SELECT program_id, op_id, op_type, is_norm, rate FROM _in_training_mode
        UNION ALL
        SELECT program_id, draw_id, 'A dropout built from ' || draw_type, FALSE, rate
        FROM masks
        WHERE value_id IN (SELECT origin_id FROM _computed_with('masks') WHERE kind = 'multiply')
    ) AS switched_on
    ANTI JOIN _dead USING (op_id)
    WHERE program_id IN (SELECT program_id FROM _purposes WHERE is_inference)
),

-- The programs in which several active dropouts read one value, as in Monte Carlo dropout.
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
