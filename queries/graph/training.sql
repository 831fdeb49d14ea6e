-- The ops of some programs that have a `training_role` in the catalog, and that are run.
CREATE MACRO _ops_with_training_roles(program_ids) AS TABLE
SELECT ops.*, known.training_role
FROM main.ops
INNER JOIN main.op_catalog AS known USING (dialect, op_type)
ANTI JOIN _abandoned_blocks(program_ids) USING (block_id)
WHERE _chosen(program_id, program_ids) AND known.training_role IS NOT NULL;

-- The programs that hold a backward pass, with the span of its gradient ops.
CREATE MACRO _backward_spans(program_ids) AS TABLE
SELECT program_id, min(op_id) AS first_gradient_id, max(op_id) AS last_gradient_id
FROM main.ops
ANTI JOIN _abandoned_blocks(program_ids) USING (block_id)
WHERE _chosen(program_id, program_ids) AND category = 'gradient'
GROUP BY program_id;
