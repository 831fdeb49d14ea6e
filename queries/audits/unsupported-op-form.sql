-- id: unsupported-op-form
-- severity: error
-- precision: high
-- needs: target
-- title: The target has an op, but not in this form
-- remedy: Export with a fixed height and width, a channels-first layout or the default attributes, or convert with a
--   higher opset, as the message says.
--
-- Reports each op type that breaks a condition of the target: adaptive pooling of an input of unknown size, a
-- channels-last layout, `softplus` with other than its default `beta` or `threshold`, an attribute that the file
-- leaves out and the target insists on, a list that the target can read only while it is empty, and an op that needs a
-- higher ONNX opset than the one in `--target paddle2onnx:OPSET`.
--
-- Silent on global pooling, on pooling to one element, and on an input whose only dynamic dimension is the batch.
WITH pools AS (
    SELECT op_id
    FROM _arguments
    WHERE name IN ('adaptive', 'global_pooling', 'kernel_size')
    GROUP BY op_id
    HAVING
        bool_or(name = 'adaptive' AND _number(value) = 1)
        AND NOT bool_or(name = 'global_pooling' AND _number(value) IS NOT DISTINCT FROM 1)
        AND NOT bool_or(name = 'kernel_size' AND coalesce(value, '') SIMILAR TO '\[1(,1)*\]')
),

forms AS (
    SELECT op_id, 'adaptive-dynamic' AS form, format('adaptively on an input of {}', _dimensions_text(shape)) AS manner
    FROM main.operands
    SEMI JOIN pools USING (op_id)
    INNER JOIN main.ops USING (program_id, op_id)
    WHERE ops.kind IN ('pool2d', 'pool3d') AND operands.role = 'x' AND list_contains(shape[3:], -1)
    UNION ALL
    SELECT op_id, 'channels-last', 'in the layout ' || trim(value, '"')
    FROM main.attributes
    WHERE name = 'data_format' AND value IN ('"NHWC"', '"NDHWC"')
    UNION ALL
    SELECT op_id, name, format('with {} {:g}', name, _number(value))
    FROM _arguments
    WHERE (name = 'beta' AND _number(value) <> 1) OR (name = 'threshold' AND _number(value) <> 20)
),

refused AS (
    SELECT program_id, op_id, dialect, op_type, form, manner
    FROM forms
    INNER JOIN main.ops USING (op_id)
    SEMI JOIN _target_forms USING (form, kind)
    UNION ALL
    SELECT program_id, op_id, dialect, op_type, 'opset', format('below opset {}', min_opset)
    FROM main.ops
    INNER JOIN _target_opsets USING (kind)
    WHERE min_opset > (SELECT opset FROM _target)
    UNION ALL
    SELECT program_id, op_id, dialect, op_type, 'in-place', 'with one variable as its input and its output'
    FROM main.ops
    WHERE
        op_type IN (SELECT kind FROM _target_forms WHERE form = 'in-place')
        AND op_id IN (
            SELECT made.op_id
            FROM main.ssa_values AS made
            INNER JOIN main.operands ON made.op_id = operands.op_id AND made.name = operands.value_name
            WHERE made.version > 0 AND made.origin = 'result'
        )
    UNION ALL
    SELECT
        ops.program_id, op_id, dialect, op_type, needs.name,
        if(need = 'stated', 'without the attribute ' || needs.name, format('with {} {}', needs.name, sets.value))
    FROM main.ops
    INNER JOIN _target_attribute_needs AS needs USING (op_type)
    LEFT JOIN _internal._attribute_sets AS sets
        ON ops.attribute_set_id = sets.attribute_set_id AND needs.name = sets.name
    WHERE if(need = 'stated', sets.name IS NULL, sets.value NOT IN ('[]', 'false'))
)

SELECT
    program_id,
    min(op_id) AS op_id,
    format('{} cannot take {} {} ({}).', target.name, op_type, arg_min(manner, op_id), _counted(count(*), 'op'))
        AS message,
    op_type || ' ' || form AS subject
FROM refused
INNER JOIN _target_ops USING (dialect, op_type)
CROSS JOIN _target AS target
WHERE is_supported
GROUP BY program_id, op_type, form, target.name;
