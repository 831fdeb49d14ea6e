-- id: export-drift
-- severity: error
-- precision: very-high
-- needs: against
-- title: The program differs from an earlier export
-- remedy: Restore the interface, or change the code that calls the model. A `diff` of the two lists every
--   difference.
--
-- Compares each audited program with the one named by `--against`, or with the one at the same path in that folder. An
-- input or output that was added, removed, renamed, moved or retyped, or whose shape or dynamic dimensions changed, is
-- an error. Other names for its dimensions, and a model that is gone, are warnings. A new model, changes to parameters
-- and live ops, a new cost and new numbers in the weights are notes.
--
-- Silent on renumbered temporaries and layers, the order of ops, call stacks, attributes at their default, a scale by
-- one, and dead code. What two formats leave uncompared is not checked, and so are the ops of two large programs that
-- are not alike.
WITH _pairs AS MATERIALIZED (
    -- Each audited program with its earlier export, if that is another program.
    SELECT DISTINCT program_id, old_program_id FROM _against WHERE program_id <> old_program_id
),

-- The features by which programs are told to be alike.
_own_features AS MATERIALIZED (
    FROM _features('all')
),

-- The programs of more than 200 ops that are not like their earlier export.
unlike AS MATERIALIZED (
    SELECT program_id
    FROM _pairs
    ANTI JOIN _alike('_own_features') AS alike
        ON _pairs.program_id = alike.program_id AND old_program_id = other_program_id
    WHERE program_id IN (SELECT program_id FROM main.ops GROUP BY ALL HAVING count(*) > 200)
),

-- Both sides of each pair, with how deep to compare them. Unlike programs are compared only at their ends.
_compared AS MATERIALIZED (
    SELECT * REPLACE (if(program_id IN (FROM unlike), 'ends', depth) AS depth) FROM _sides('_pairs')
),

-- Each difference, and whether it is one of an input or an output.
changes AS MATERIALIZED (
    SELECT *, subject IN ('input', 'output') AS is_interface
    FROM _differences_within('_compared', 'all', FALSE)
    INNER JOIN _pairs USING (program_id)
    -- No caller has to feed a new input that has a default.
    WHERE NOT (subject = 'input' AND change = 'added' AND coalesce(new, '') LIKE '% optional')
),

-- The names of the parameters that reach no output.
unused_names AS (
    SELECT program_id, name FROM _unused WHERE NOT is_input
),

-- The changes to live ops and used parameters, counted for each program and kind of change.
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
            AND unused.program_id = if(change = 'removed', old_program_id, changes.program_id)
    WHERE
        NOT is_interface
        AND (coalesce(op_id, old_op_id) IS NULL OR coalesce(op_id, old_op_id) NOT IN (SELECT op_id FROM _dead))
    GROUP BY program_id, noun, change
),

-- The findings that are the same for all files of a program: interface, inner changes, what is not compared, and cost.
by_program AS (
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
        string_agg(format('{} {} ({})', _counted(total, noun), change, _first_few(names)), '; ' ORDER BY noun, change)
        || '.',
        ''
    FROM inner_changes
    GROUP BY program_id
    UNION ALL
    SELECT
        program_id, NULL, NULL, 'not-checked',
        CASE
            WHEN program_id IN (FROM unlike) THEN 'It is not like the earlier model, so its ops were not compared.'
            ELSE format('Not compared: {}.', _left_out(depth))
        END,
        'ops'
    FROM _compared
    WHERE depth <> 'all' AND NOT is_old
    UNION ALL
    SELECT
        _pairs.program_id, NULL, NULL, 'note',
        format('Its MACs went from {} to {}.', was.macs_formula, now.macs_formula), 'cost'
    FROM _pairs
    INNER JOIN main.inferences AS now USING (program_id)
    INNER JOIN main.inferences AS was ON old_program_id = was.program_id
    -- An open dimension may only have another name.
    WHERE
        regexp_replace(was.macs_formula, '[^\W\d]\w*', 'n', 'g')
        <> regexp_replace(now.macs_formula, '[^\W\d]\w*', 'n', 'g')
)

SELECT by_program.*, path FROM by_program INNER JOIN _against USING (program_id) WHERE NOT is_removed
UNION ALL
SELECT
    program_id, NULL, NULL, if(is_removed, 'warning', 'note'),
    if(is_removed, 'This earlier model has no new export.', 'This model is new.'), 'model', path
FROM _against
WHERE is_removed OR old_program_id IS NULL
UNION ALL
SELECT
    program_id, NULL, NULL, 'note',
    format(
        '{:,} of its {} {} new numbers.',
        count(*) - count(was.digest), _counted(count(*), 'weight'), if(count(*) - count(was.digest) = 1, 'has', 'have')
    ),
    'weights', _against.path
FROM _against
INNER JOIN main.weights AS now USING (path)
LEFT JOIN (SELECT DISTINCT path, digest FROM main.weights) AS was ON old_path = was.path AND now.digest = was.digest
WHERE old_path IN (SELECT path FROM main.weights)
GROUP BY program_id, _against.path
HAVING bool_or(was.digest IS NULL);
