-- id: export-drift
-- severity: error
-- precision: very-high
-- needs: against
-- title: The program differs from an earlier export
-- remedy: Restore the interface, or change the code that calls the model. `opgraph diff OLD NEW` lists every
--   difference.
--
-- Compares each audited program with the one named by `--against`. An input or output that was added, removed, renamed,
-- moved or retyped, or whose shape or dynamic dimensions changed, is an error, and other names for its dimensions a
-- warning. Changes to parameters and to live ops make one note.
--
-- Silent on renumbered temporaries and layers, the order of ops, call stacks, attributes at their default, a scale by
-- one, and dead code. Across formats, only the interface and the parameters are compared.
WITH changes AS MATERIALIZED (
    SELECT *, subject IN ('input', 'output') AS is_interface
    FROM differences(getvariable('against'), NULL)
    -- No caller has to feed a new input that has a default.
    WHERE NOT (subject = 'input' AND change = 'added' AND coalesce(new, '') LIKE '% optional')
),

unused_names AS (
    SELECT program_id, name FROM _unused WHERE NOT is_input
),

inner_changes AS (
    SELECT
        program_id,
        if(subject = 'parameter', 'parameter', 'op') AS noun,
        change,
        min(op_id) AS op_id,
        count(DISTINCT [name, old_op_id::VARCHAR, op_id::VARCHAR, value_id::VARCHAR]) AS total,
        list_sort(list(DISTINCT name)) AS names
    FROM changes
    ANTI JOIN unused_names AS unused
        ON
            changes.subject = 'parameter'
            AND changes.name = unused.name
            AND unused.program_id = if(change = 'removed', getvariable('against'), changes.program_id)
    WHERE
        NOT is_interface
        AND (coalesce(op_id, old_op_id) IS NULL OR coalesce(op_id, old_op_id) NOT IN (SELECT op_id FROM _dead))
    GROUP BY program_id, noun, change
)

SELECT
    program_id,
    NULL AS op_id,
    value_id,
    if(property = 'dims', 'warning', 'error') AS severity,
    CASE
        WHEN property = 'name' THEN concat('The ', subject, ' ', old, ' is now named ', new, '.')
        WHEN change = 'added' THEN format('The {} {} is new.', subject, name)
        WHEN change = 'removed' THEN format('The {} {} is gone.', subject, name)
        ELSE concat('The ', property, ' of the ', subject, ' ', name, ' changed from ', old, ' to ', new, '.')
    END AS message,
    concat_ws(' ', subject, name, change, property, new) AS subject
FROM changes
WHERE is_interface
UNION ALL
SELECT
    program_id,
    min(op_id),
    NULL,
    'note',
    string_agg(
        format('{} {} ({})', _counted(total, noun), change, _first_few(names)), '; ' ORDER BY noun, change
    ) || '.',
    ''
FROM inner_changes
GROUP BY program_id;
