-- id: dynamic-shape-gradient
-- severity: note
-- precision: very-high
-- title: A dynamic dimension keeps a gradient from being decomposed
-- remedy: Fix the dimension in the input spec if the compiler should fuse this gradient, or if a higher derivative
--   needs its primitive form. Otherwise nothing is wrong: Paddle uses the op's own gradient kernel.
--
-- Reports each type of op on the gradient path that has a decomposed gradient, which Paddle skips when an operand has
-- a dynamic dimension. A ProgramDesc saved by Paddle 2 is judged by the rule of 2.6, which exempts no op, and others by
-- that of Paddle 3. It matters only with the primitive backward pass turned on.
--
-- Silent on static shapes, ops that Paddle 3 exempts, ops without a decomposed gradient, ops off the gradient path,
-- and programs without a loss.
SELECT
    program_id,
    min(op_id) AS op_id,
    format(
        'Paddle {} would not decompose the gradient of {} ({}), because of an operand of shape {}.',
        if(bool_or(skipped_in_3), '3', '2.6'),
        op_type,
        _counted(count(*), 'op'),
        _shape_text(arg_min(shape, op_id))
    ) AS message,
    op_type AS subject
FROM dynamic_shape_ops_of(NULL, targets := _loss_ids())
INNER JOIN main.programs USING (program_id)
WHERE has_decomposed_gradient AND (skipped_in_3 OR (format = 'program_desc' AND version LIKE '2.%'))
GROUP BY program_id, op_type;
