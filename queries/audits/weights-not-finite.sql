-- id: weights-not-finite
-- severity: error
-- precision: very-high
-- tags: files of weights, reads weights
-- only for: non-finite weights
-- title: A weight holds NaN or an infinity
-- remedy: Export from a checkpoint of before the training diverged. If a conversion to float16 did it, keep those
--   layers in float32.
--
-- Reports, once for a file, the live weights that hold NaN and are computed with, and the filters and matrices that
-- hold an infinity. Both spread to the outputs.
--
-- Silent on NaN that is only a value to fill with or to compare to, on weights that no output needs, and on an infinity
-- as a mask, a bias, a bound or a padding.
WITH suspects AS MATERIALIZED (
    -- The live weights that hold NaN or an infinity.
    FROM _live_weights WHERE nan_count > 0 OR infinity_count > 0
),

-- Those whose bad numbers an op computes with, each with the first such op and its counts.
spoiled AS (
    SELECT
        program_id,
        path,
        name,
        min(op_id) AS op_id,
        any_value(nan_count) > 0 AS has_nan,
        any_value(nan_count + infinity_count) AS bad_count,
        any_value(element_count(shape)) AS total
    FROM suspects
    INNER JOIN _computed_with('suspects') AS reads ON suspects.value_id = reads.origin_id
    WHERE
        (family IN ('convolution', 'matmul', 'recurrent') AND role <> 'bias')
        OR (
            nan_count > 0 AND NOT _only_selects(kind)
            AND (element_count(shape) > 1 OR family IN ('convolution', 'matmul', 'normalization', 'elementwise'))
        )
    GROUP BY program_id, path, name
)

SELECT
    program_id,
    path,
    min(op_id) AS op_id,
    format(
        -- A baseline compares these counts.
        'There is {} in {}: {} ({:,} of {:,} numbers).',
        if(has_nan, 'NaN', 'an infinity'), _counted(count(*), 'weight'), _first_few(list(name ORDER BY op_id, name)),
        sum(bad_count)::BIGINT, sum(total)::BIGINT
    ) AS message,
    has_nan::VARCHAR AS subject
FROM spoiled
GROUP BY program_id, path, has_nan;
