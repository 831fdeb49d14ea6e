-- id: unsupported-op
-- severity: error
-- precision: very-high
-- needs: target
-- yields to: invalid-onnx
-- title: The target lacks an op
-- remedy: Write the layer with ops that the target has, or prune the op away if no output needs it. If a plugin
--   supplies it, name it in a list of your own and add that with a second `--target`.
--
-- Reports each op type, in any block, that the target does not have. Dead ops count, since converters check every op
-- before they prune; the message says when none is live.
--
-- Silent on inputs, outputs, parameters, control flow that the target handles outside its table, ops that its own
-- passes remove, and on the training ops that `training-program-deployed` reports. An op that has no counterpart in
-- the formats that the target reads is not checked.
WITH missing AS MATERIALIZED (
    -- Each op type that the target lacks or may lack, with its ops counted and the first one, live if there is one.
    SELECT
        program_id,
        op_type,
        is_supported,
        count(*) AS total,
        count(dead.op_id) AS dead,
        coalesce(min(ops.op_id) FILTER (dead.op_id IS NULL), min(ops.op_id)) AS op_id
    FROM main.ops
    INNER JOIN _target_ops USING (dialect, op_type)
    ANTI JOIN _training_ops USING (op_id)
    LEFT JOIN _dead AS dead USING (program_id, op_id)
    WHERE is_supported IS NOT TRUE
    GROUP BY program_id, op_type, is_supported
)

SELECT
    program_id,
    op_id,
    'error' AS severity,
    format(
        '{} lacks {} ({}, {}).',
        target.name,
        op_type,
        _counted(total, 'op'),
        CASE dead WHEN 0 THEN 'live' WHEN total THEN 'dead' ELSE format('{:,} live', total - dead) END
    ) AS message,
    op_type AS subject
FROM missing
CROSS JOIN _target AS target
WHERE NOT is_supported
UNION ALL
SELECT
    program_id,
    NULL,
    'not-checked',
    format('The lists of {} say nothing of {}.', target.name, _first_few(list(op_type ORDER BY op_type))),
    ''
FROM missing
CROSS JOIN _target AS target
WHERE
    is_supported IS NULL
    -- Where it does not read the format at all, that is the finding.
    AND program_id IN (
        SELECT program_id
        FROM main.programs
        WHERE format IN (SELECT format FROM _target_formats) OR NOT EXISTS (FROM _target_formats)
    )
GROUP BY program_id, target.name;
