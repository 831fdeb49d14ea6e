-- The 8-bit quantizers in the runs of some programs whose range does not fit their tensor.
CREATE MACRO _unfit_quantizers(program_ids) AS TABLE
-- The facts on the tensors.
WITH facts AS MATERIALIZED (
    FROM _observed(program_ids) WHERE event IS NULL
),

-- Each quantizer of a tensor that is no weight, with the facts on its result and on its operands.
quantizers AS (
    SELECT
        codes.*,
        given.name AS given_name,
        given.minimum AS given_minimum,
        given.maximum AS given_maximum,
        given.minimum_count AS given_minimum_count,
        given.maximum_count AS given_maximum_count,
        given.elements - given.minimum_count - given.maximum_count - given.zero_count AS varied_count,
        -- Paddle keeps the codes in floats, and states the largest number where ONNX states the step.
        scale.maximum / if(codes.dtype = 'float32', 127, 1) AS step_size,
        coalesce(zero.minimum, 0) AS zero_code,
        if(codes.dtype = 'uint8', 255, 127) AS top_code,
        if(codes.dtype = 'uint8', 0, -127) AS bottom_code
    FROM facts AS codes
    INNER JOIN (
        SELECT
            op_id,
            any_value(value_id) FILTER (role = 'x') AS given_id,
            any_value(value_id) FILTER (role LIKE '%scale') AS scale_id,
            any_value(value_id) FILTER (role LIKE '%zero_point') AS zero_id
        FROM main.operands
        WHERE _chosen(program_id, program_ids)
        GROUP BY op_id
    ) AS slots USING (op_id)
    INNER JOIN facts AS given ON codes.run = given.run AND slots.given_id = given.value_id
    LEFT JOIN facts AS scale ON codes.run = scale.run AND slots.scale_id = scale.value_id
    LEFT JOIN facts AS zero ON codes.run = zero.run AND slots.zero_id = zero.value_id
    WHERE
        codes.level_count IS NOT NULL AND codes.dtype IN ('uint8', 'int8', 'float32') AND codes.elements >= 64
        AND given.minimum IS NOT NULL  -- which it is if no number was finite
        AND codes.elements = given.elements AND given_id NOT IN (SELECT value_id FROM main.parameters)
),

-- Each with how many numbers it has piled up at an end of its range that the tensor goes well beyond. An end at 0 or
-- at 6 is a ReLU that was folded in.
piled AS (
    SELECT
        *,
        step_size * (top_code - zero_code) AS upper_end,
        step_size * (bottom_code - zero_code) AS lower_end,
        if(given_maximum > 1.1 * upper_end AND abs(upper_end - 6) > 0.06, maximum_count - given_maximum_count, 0)
        + if(given_minimum < 1.1 * lower_end - step_size AND lower_end < 0, minimum_count - given_minimum_count, 0)
            AS piled_count
    FROM quantizers
)

SELECT
    run, program_id, op_id, (piled_count > 0.05 * elements) IS TRUE AS saturates,
    if(
        saturates,
        format(
            'The quantizer of {} saturates: {:.0f}% of the numbers ({}) fall on the ends of its range ({}).',
            given_name, 100 * piled_count / elements, _range_text(given_minimum, given_maximum),
            _range_text(lower_end, upper_end)
        ),
        format(
            'The quantizer of {} uses {} of 256 for these numbers ({}).',
            given_name, _counted(level_count, 'level'), _range_text(given_minimum, given_maximum)
        )
    ) AS message
FROM piled
WHERE saturates OR (level_count <= 8 AND varied_count >= 48);

-- The outputs of floats that stayed the same when the inputs were changed, in the runs of some programs.
CREATE MACRO _unmoved_outputs(program_ids) AS TABLE
SELECT
    run, program_id, value_id, outputs.name,
    format(
        'The output {} ({}) is the same on the feed and on other inputs.', outputs.name, _range_text(minimum, maximum)
    ) AS message
FROM _observed(program_ids)
INNER JOIN main.outputs USING (program_id, value_id)
WHERE
    NOT depends_on_inputs AND contains(dtype, 'float') AND minimum IS NOT NULL AND nan_count = 0
    -- A detector finds nothing in noise.
    AND program_id NOT IN (
        SELECT program_id FROM main.ops
        WHERE _chosen(program_id, program_ids) AND regexp_matches(kind, 'nms|nonzero')
    );

-- The first tensor of each run of some programs whose real shape is not the one that was inferred for its sizes.
CREATE MACRO _misjudged_shapes(program_ids) AS TABLE
SELECT
    run, program_id, value_id,
    format(
        '{} is {} in the run, where opgraph inferred {}. Its shapes and costs from there on may be wrong.',
        name, shape::VARCHAR, replace(inferred_shape::VARCHAR, '-1', '?')
    ) AS message
FROM _observed(program_ids)
WHERE
    inferred_shape IS NOT NULL AND (
        len(shape) <> len(inferred_shape)
        OR list_bool_or([inferred_shape[axis] NOT IN (-1, shape[axis]) FOR axis IN range(1, len(shape) + 1)])
    )
QUALIFY row_number() OVER (PARTITION BY run ORDER BY op_id, value_id) = 1;
