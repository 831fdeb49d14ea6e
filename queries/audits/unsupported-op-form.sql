-- id: unsupported-op-form
-- severity: error
-- precision: high
-- needs: target
-- title: The target has an op, but not in this form
-- remedy: Export with a fixed height and width, a channels-first layout or the default attributes, or convert with a
--   higher opset, as the message says.
-- remedy if adaptively: Export with a fixed height and width.
-- remedy if in the layout: Build the model with a channels-first layout, and export it again.
-- remedy if with beta: Use `softplus` with its default `beta`, and scale its input and its result yourself.
-- remedy if with threshold: Use `softplus` with its default `threshold`.
-- remedy if below opset: Convert with the opset that the message names, or a higher one.
-- remedy if with one variable: Use the form of the op that is not in place, and export the model again.
-- remedy if without the attribute: State the attribute at its default, or export the model with a later Paddle.
-- remedy if cannot take: Export the model without that setting.
-- fix: States the attributes that the target insists on, at their defaults, clears `use_mkldnn`, and passes the scale
--   of an interpolation as a tensor.
--
-- Reports each op type that breaks a condition of the target: adaptive pooling of an input of unknown size, a
-- channels-last layout, `softplus` with other than its default `beta` or `threshold`, an attribute that the file
-- leaves out and the target insists on, a list that the target can read only while it is empty, and an op that needs a
-- higher ONNX opset than the one in `--target paddle2onnx:OPSET`.
--
-- Silent on global pooling, on pooling to one element, and on an input whose only dynamic dimension is the batch.
SELECT
    program_id,
    min(op_id) AS op_id,
    format('{} cannot take {} {} ({}).', target.name, op_type, arg_min(manner, op_id), _counted(count(*), 'op'))
        AS message,
    op_type || ' ' || form AS subject
FROM _refused_forms
INNER JOIN _target_ops USING (dialect, op_type)
CROSS JOIN _target AS target
WHERE is_supported
GROUP BY program_id, op_type, form, target.name;
