-- id: frozen-dynamic-dim
-- severity: error
-- precision: high
-- title: An op fixes a dimension that the input leaves open
-- remedy: Take that size from the tensor, and export again. If one size is all that is needed, declare it in the input.
-- remedy for paddle: Write -1 or 0 for that dimension, or take it from `paddle.shape(x)`. If one size is all that is
--   needed, declare it in the input.
-- remedy for onnx: In the model's code, take that size from the tensor, as in `x.reshape(x.shape[0], -1)`, and export
--   again. If one size is all that is needed, declare it in the input.
-- fix: Rewrites the literals so that they follow the dimension.
--
-- Reports an open dimension, or a product of such, that can take only one value: by a literal in a reshape's target, a
-- constant state of a recurrent cell, or a position table or class token of fixed size. The finding stands at the op
-- that fixes it, which may come before the one that fails. A reshape that runs, but folds an open batch into the
-- features, is a note.
--
-- Silent where many sizes work, such as the multiples of a stride; `opgraph show` states those. Also on dead ops, and
-- inside a branch or a loop that may not run.
SELECT program_id, op_id, if(verdict = 'frozen', 'error', 'note') AS severity, statement AS message, subject
FROM main.size_limits
WHERE verdict IN ('frozen', 'mixes open batch');
