-- id: invalid-onnx
-- severity: error
-- precision: very-high
-- title: The file breaks the rules of ONNX
-- remedy: Export it again, or mend what the message names. If a tool edited or converted the model, suspect that tool.
--
-- Reports a name that is defined twice, a required input or attribute that is left out, operands of types or shapes
-- that the op forbids, a declared type or shape that contradicts the op, and an op or attribute that does not exist at
-- the model's opset. It is an error if onnxruntime refuses it, and a warning if only strict tools do. One finding for
-- each op type and kind of fault; the table `defects` has them all.
--
-- Silent on ops of other domains, and on what follows from a fault. A version that is newer than the installed onnx is
-- not checked.
SELECT
    program_id,
    min(op_id) AS op_id,
    CASE WHEN is_fatal THEN 'error' WHEN NOT is_fatal THEN 'warning' ELSE 'not-checked' END AS severity,
    first(problem ORDER BY op_id, problem) || if(count(*) > 1, format(' ({:,} such faults)', count(*)), '') AS message,
    concat_ws(' ', op_type, defects.kind) AS subject
FROM main.defects
LEFT JOIN main.ops USING (program_id, op_id)
GROUP BY program_id, op_type, defects.kind, is_fatal;
