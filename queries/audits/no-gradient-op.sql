-- id: no-gradient-op
-- severity: error
-- precision: very-high
-- only for: training
-- title: An op on the way to the loss has no gradient rule
-- remedy: Train with the unfused or unquantized form of the op, or set `stop_gradient` on its results.
--
-- Reports each type of op that gets a gradient, has an operand that needs one, and has no rule to compute it. Paddle
-- raises an error there when it builds the backward pass.
--
-- Silent on ops that have no gradient on purpose, ops whose results all stop gradients, ops that decompose into
-- others, and programs without a loss. Ops that the catalog does not know are not checked.
SELECT
    program_id,
    min(op_id) AS op_id,
    if(path.caveat = 'unknown op', 'not-checked', 'error') AS severity,
    format(
        if(
            path.caveat = 'unknown op',
            'The catalog does not say whether {} has a gradient rule ({} on the way to the loss).',
            '{} has no gradient rule ({} on the way to the loss).'
        ),
        op_type,
        _counted(count(*), 'op')
    ) AS message,
    op_type AS subject
FROM _path_to_losses AS path
INNER JOIN main.ops USING (program_id, op_id, op_type)
LEFT JOIN main.op_catalog AS known USING (dialect, op_type)
WHERE path.caveat = 'unknown op' OR (path.caveat = 'no gradient rule' AND NOT known.decomposes)
GROUP BY program_id, op_type, path.caveat;
