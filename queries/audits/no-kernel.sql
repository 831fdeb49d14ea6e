-- id: no-kernel
-- severity: error
-- precision: very-high
-- needs: target
-- title: The target has an op, but not for these types or at this opset
-- remedy: Cast the operands to a type that the message lists, or export with another opset.
--
-- Reports each op type for which the runtime has no kernel with the op's types at the model's opset, and which it does
-- not expand as a function either. Dead ops count.
--
-- Silent on float16 where there is a kernel for float32, since the runtime casts around it, on unknown types, and
-- until `invalid-onnx` has no error.
SELECT
    program_id,
    min(op_id) AS op_id,
    concat(
        format('{} has no kernel for {}{} ({}).', target.name, op_type, manner, _counted(count(*), 'op')),
        ' It has one for ' || min(offered) || '.'
    ) AS message,
    op_type || manner AS subject
FROM _without_kernel
CROSS JOIN _target AS target
GROUP BY program_id, op_type, manner, target.name;
