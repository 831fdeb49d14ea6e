-- id: quantization-leftover
-- severity: warning
-- precision: high
-- title: An inference program keeps ops of quantization training
-- remedy: Finish the quantization with the converting step of the tool that trained it, so that only `quantize_linear`
--   and `dequantize_linear` remain.
-- fix: Drops the observers, which pass their operand on unchanged.
--
-- Reports observer ops, such as `moving_average_abs_max_scale`, and fake quantization that the target cannot absorb.
-- One finding for each op type. Without a target, fake quantization is not checked.
--
-- Silent on `quantize_linear` and `dequantize_linear`, on ops that the target's own passes remove, and on training
-- programs.
WITH leftovers AS (
    -- Each type of observer or fake quantization in an inference program, unless the target is known to take it.
    SELECT program_id, op_type, category, is_supported, min(op_id) AS op_id, count(*) AS total
    FROM main.ops
    LEFT JOIN _target_ops USING (dialect, op_type)
    WHERE
        category IN ('observer', 'fake_quantize')
        AND is_supported IS NOT TRUE
        AND program_id IN (SELECT program_id FROM _purposes WHERE is_inference)
    GROUP BY program_id, op_type, category, is_supported
)

SELECT
    program_id,
    op_id,
    'warning' AS severity,
    if(
        category = 'observer',
        format('{} ({}) only gathers statistics for quantization.', op_type, _counted(total, 'op')),
        format('{} cannot absorb {} ({}).', (SELECT name FROM _target), op_type, _counted(total, 'op'))
    ) AS message,
    op_type AS subject
FROM leftovers
WHERE category = 'observer' OR NOT is_supported
UNION ALL
SELECT
    program_id,
    min(op_id),
    'not-checked',
    format('Only a target can tell whether it absorbs the {}.', _counted(sum(total), 'fake quantization op')),
    ''
FROM leftovers
WHERE category = 'fake_quantize' AND is_supported IS NULL
GROUP BY program_id;
