-- id: weights-mismatch
-- severity: error
-- precision: very-high
-- tags: files of weights, reads weights
-- title: The weights are those of another model
-- remedy: Copy the graph and its weights from one export, or export both again.
--
-- Reports a Paddle file of weights with a tensor of another shape or float type than the graph's, with tensors left
-- over, or with too few. Paddle 3's predictor can run with such a file and say nothing.
--
-- Silent on a checkpoint that has more than the program needs, or lacks an optimizer's state. A combined file has no
-- names, so the weights of another model with just the same shapes cannot be told.
SELECT program_id, path, problem AS message, '' AS subject
FROM _weight_faults
WHERE fault = 'mismatch';
