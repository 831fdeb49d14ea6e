-- id: weights-missing
-- severity: error
-- precision: very-high
-- tags: files of weights, reads weights
-- title: The weights are not with the model
-- remedy: Put the weights where the model expects them.
-- remedy for paddle: Put the `.pdiparams` beside the graph, under the same name.
-- remedy for onnx: Put the external data beside the model, under the name that the model states.
--
-- Reports external data that is not there or lies outside the model's folder, and a folder of one file a tensor that
-- lacks one. A Paddle graph with no weights at all is not checked, since graphs are often kept alone. With a target it
-- is a warning.
--
-- Silent on a program that loads nothing.
SELECT
    program_id,
    path,
    CASE WHEN fault = 'missing' THEN 'error' WHEN EXISTS (FROM _target) THEN 'warning' ELSE 'not-checked' END
        AS severity,
    problem AS message,
    '' AS subject
FROM _weight_faults
WHERE fault IN ('missing', 'absent');
