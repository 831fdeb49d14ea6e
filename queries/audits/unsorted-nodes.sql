-- id: unsorted-nodes
-- severity: warning
-- precision: very-high
-- title: A node stands before the one that it reads from
-- remedy: Sort the nodes. `opgraph order PROGRAM` lists an order that works.
-- fix: Sorts the nodes.
--
-- Reports ONNX nodes that are not in topological order. onnxruntime sorts the main graph itself, but onnx's checker and
-- many converters refuse it. In the body of a branch or a loop onnxruntime refuses it too, and it is an error.
--
-- Silent where the graph has a cycle.
SELECT
    program_id,
    min(op_id) AS op_id,
    if(parent_op_id IS NULL, 'warning', 'error') AS severity,
    format(
        '{} reads {} before it is made ({} out of order).',
        arg_min(op_type, op_id), first(name ORDER BY op_id, maker_id), _counted(count(DISTINCT op_id), 'node')
    ) AS message,
    '' AS subject
FROM _early_reads
INNER JOIN main.ops USING (program_id, op_id)
INNER JOIN main.blocks USING (program_id, block_id)
WHERE program_id NOT IN (SELECT program_id FROM _early_reads WHERE is_cycle)
GROUP BY program_id, severity;
