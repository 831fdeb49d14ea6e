-- id: weights-damaged
-- severity: error
-- precision: very-high
-- tags: files of weights, reads weights
-- title: A file of weights is cut short, or is something else
-- remedy: Copy or fetch it again, with `git lfs pull` for a pointer.
-- remedy for paddle: Copy or fetch it again, with `git lfs pull` for a pointer. If it is a pickle, load it into the
--   model and export that with `paddle.jit.save`.
-- remedy for onnx: Copy or fetch the model and its external data again, with `git lfs pull` for a pointer.
--
-- Reports weights that end too early, a tensor whose data does not fill its shape, and an empty file, a pickle or a Git
-- LFS pointer in their place. A file that cannot be opened, or that has other than dense tensors, is not checked.
--
-- Silent on changed numbers, since no format has a checksum.
SELECT program_id, path, if(fault = 'unknown', 'not-checked', 'error') AS severity, problem AS message, '' AS subject
FROM _weight_faults
WHERE fault IN ('damaged', 'unknown');
