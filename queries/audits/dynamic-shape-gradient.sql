-- id: dynamic-shape-gradient
-- severity: note
-- precision: high
-- only for: training
-- title: A dynamic dimension keeps gradients from being decomposed
-- remedy: Fix the dimension in the input spec if the compiler should fuse these gradients, or if a higher derivative
--   needs their primitive form. `opgraph grad PROGRAM --show dynamic-shapes` lists the ops.
--
-- Reports, once for a program, the ops on the gradient path for which Paddle turns the primitive backward pass off
-- because an operand has a dynamic dimension. It then uses the op's own gradient kernel, so the numbers are right. A
-- ProgramDesc of Paddle 2 is judged by the rule of 2.6, which exempts no op, and PIR by that of Paddle 3.
--
-- Silent on static shapes, ops that Paddle 3 exempts, ops off the gradient path, ONNX, and programs without a loss.
WITH skipped AS (
    -- The ops whose gradients the Paddle of their program would not decompose, without branches and loops.
    -- The version of a ProgramDesc is that of the Paddle that saved it.
    SELECT program_id, op_id, op_type, format = 'program_desc' AND coalesce(version < '3', TRUE) AS is_paddle_2
    FROM _dynamic_shape_ops(_programs_with_losses(), '_path_to_losses')
    INNER JOIN main.programs USING (program_id)
    WHERE
        op_id IN (
            SELECT op_id
            FROM main.ops
            WHERE dialect IN (SELECT dialect FROM main.op_catalog WHERE has_decomposed_gradient)
        )
        AND (skipped_in_3 OR is_paddle_2)
        AND op_id NOT IN (SELECT parent_op_id FROM main.blocks WHERE parent_op_id IS NOT NULL)
)

SELECT
    program_id,
    min(op_id) AS op_id,
    format(
        'A dynamic dimension keeps Paddle {} from decomposing the gradient of {}: {}.',
        if(is_paddle_2, '2.6', '3'),
        _counted(count(*), 'op'),
        _first_few(list(DISTINCT op_type ORDER BY op_type))
    ) AS message,
    '' AS subject
FROM skipped
GROUP BY program_id, is_paddle_2;
