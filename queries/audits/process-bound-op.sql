-- id: process-bound-op
-- severity: error
-- precision: high
-- tags: unsafe to run
-- title: An op needs code that is not in the file
-- remedy: Replace a Python callback with framework ops. Ship a custom op's library with the model, and name the op in a
--   list given with `--target` to say so.
-- remedy for onnx: Export with standard ops, or register the custom op's library with the runtime and name the op in a
--   list given with `--target`.
--
-- Reports each type of op, in any block, that calls back into the Python process that built the program. An op that
-- the catalog does not know is a warning: it is a custom op, or one that only some builds have.
--
-- Silent on a model's own functions, and on unknown ops that the target has. Unknown ops in a file that is newer than
-- the catalog are not checked.
WITH newest_known (format, version) AS (
    -- Each format, with the newest version that the catalog knows.
    SELECT dialect, newest_version FROM main.dialects
),

-- Each type of callback, and of unknown op in a program with a file, with its first op and its count.
bound AS (
    SELECT program_id, dialect, op_type, category, min(op_id) AS op_id, count(*) AS total
    FROM main.ops
    WHERE category = 'callback' OR (category = 'unknown' AND program_id IN (SELECT program_id FROM main.files))
    GROUP BY program_id, dialect, op_type, category
)

SELECT
    program_id,
    op_id,
    CASE
        WHEN category = 'callback' THEN 'error'
        WHEN _version_key(programs.version) > _version_key(newest_known.version) THEN 'not-checked'
        ELSE 'warning'
    END AS severity,
    concat(
        op_type,
        ' (' || _counted(nullif(total, 1), 'op') || ')',
        CASE severity
            WHEN 'error' THEN ' calls a Python function that only the exporting process had.'
            WHEN 'warning' THEN ' is unknown to the op catalog. A custom op runs only where its library is loaded.'
            ELSE ' is unknown, and the file is newer than the op catalog.'
        END
    ) AS message,
    op_type AS subject
FROM bound
INNER JOIN main.programs USING (program_id)
LEFT JOIN newest_known USING (format)
LEFT JOIN _target_ops USING (dialect, op_type)
WHERE category = 'callback' OR is_supported IS NOT TRUE;
