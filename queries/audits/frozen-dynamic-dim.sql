-- id: frozen-dynamic-dim
-- severity: error
-- precision: high
-- title: A reshape fixes a dimension that the input leaves open
-- remedy: Write -1 or 0 for that dimension, or take it from `paddle.shape(x)`. If one size is all that is needed,
--   declare it in the input.
-- remedy for onnx: In the model's code, take that size from the tensor, as in `x.reshape(x.shape[0], -1)`, and export
--   again. If one size is all that is needed, declare it in the input.
--
-- Reports a reshape to a constant shape with neither -1 nor the copy marker 0, whose data still varies in size with a
-- dynamic dimension of an input. Any size but one then fails. A fixed first dimension with -1 elsewhere runs, but
-- mixes the samples of a batch, and is a note.
--
-- Silent on reshapes of weights, computed shapes, data that was reduced to a fixed size, and programs with static
-- inputs. Data of unknown shape is not checked.
WITH RECURSIVE dynamic_inputs AS MATERIALIZED (
    SELECT program_id, inputs.name, value_id
    FROM main.inputs
    INNER JOIN main.ssa_values USING (program_id, value_id)
    WHERE list_contains(shape, -1)
),

targets AS (
    SELECT op_id, try_cast(value AS BIGINT[]) AS target
    FROM _arguments
    SEMI JOIN dynamic_inputs USING (program_id)
    WHERE name = 'shape' AND target[1] > 0 AND NOT list_contains(target, 0)
),

reshapes AS MATERIALIZED (
    SELECT program_id, op_id, value_id, reshaped.shape, target, list_contains(target, -1) AS infers
    FROM main.operands AS reshaped
    INNER JOIN targets USING (op_id)
    INNER JOIN main.ops USING (program_id, op_id)
    WHERE
        ops.kind = 'reshape'
        AND reshaped.role = 'x'
        AND if(infers, reshaped.shape[1] = -1, coalesce(list_contains(reshaped.shape, -1), TRUE))
),

-- A size travels in tensors that are not of fixed shape, and in the integers that describe shapes.
carriers AS MATERIALIZED (
    SELECT value_id, _node(origin, op_id, value_id) AS node_id
    FROM main.ssa_values
    SEMI JOIN reshapes USING (program_id)
    WHERE coalesce(list_contains(shape, -1) OR dtype LIKE 'int%', TRUE)
),

steps AS MATERIALIZED (
    SELECT needs.value_id AS source_id, carriers.value_id
    FROM _dependencies(NULL) AS needs
    INNER JOIN carriers USING (node_id)
    WHERE needs.value_id IS NOT NULL
),

-- All that is computed from an input with a dynamic dimension.
varying (value_id) AS (
    SELECT value_id FROM dynamic_inputs SEMI JOIN reshapes USING (program_id)
    UNION
    SELECT steps.value_id FROM varying INNER JOIN steps ON varying.value_id = steps.source_id
)

SELECT
    program_id,
    op_id,
    CASE WHEN shape IS NULL THEN 'not-checked' WHEN infers THEN 'note' ELSE 'error' END AS severity,
    format(
        CASE
            WHEN shape IS NULL THEN 'Data of {} is reshaped to {}.'
            WHEN infers THEN '{} is reshaped to {}, which fixes the first dimension.'
            ELSE '{} is reshaped to {}, which fits only one size of the dynamic input.'
        END,
        _dimensions_text(shape),
        target::VARCHAR
    ) AS message,
    target::VARCHAR AS subject
FROM reshapes
SEMI JOIN varying USING (value_id);
