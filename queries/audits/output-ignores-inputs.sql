-- id: output-ignores-inputs
-- severity: warning
-- precision: medium
-- only for: runs
-- title: An output is the same whatever the inputs are
-- remedy: Look in `run_tensors` for the first tensor on its way that is all one number, as after a weight of zeros, a
--   dead ReLU or a softmax over an axis of size 1.
--
-- Reports an output of floats that was the same, to the last bit, on your own inputs and on at least two other draws.
--
-- Silent on an output that the graph does not compute from the inputs' numbers, such as a shape or a grid of anchors,
-- unless all are so, on one that moved in any run, and on a model that selects its results as a detector does.
SELECT DISTINCT ON (path, value_id) unmoved.program_id, path, value_id, message, name AS subject
FROM _unmoved_outputs('all') AS unmoved
INNER JOIN _audited_runs USING (run)
WHERE
    (path, value_id) NOT IN (
        SELECT (path, value_id) FROM _observed('all') INNER JOIN _audited_runs USING (run) WHERE depends_on_inputs
    )
ORDER BY path, value_id, ran_at DESC;
