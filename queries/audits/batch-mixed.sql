-- id: batch-mixed
-- severity: warning
-- precision: high
-- title: A reshape folds a fixed batch into its features
-- remedy: The model was probably exported at a batch of 1, and only its input was changed. Export it at this batch, or
--   with an open one.
--
-- Reports a reshape to a first dimension of 1, with a -1 in which the batch ends up. It runs, and each answer then
-- depends on all samples.
--
-- Silent where the batch stays an axis of its own, at a batch of 1, and on weights.
SELECT program_id, op_id, statement AS message, subject
FROM main.size_limits
WHERE verdict = 'mixes batch';
