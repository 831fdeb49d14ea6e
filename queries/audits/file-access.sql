-- id: file-access
-- severity: error
-- precision: high
-- tags: unsafe to run
-- title: Running or loading the model reaches outside its folder
-- remedy: Do not run the model until you know why it does this. Export it again without the op, or with its data
--   beside it.
--
-- Reports file and network ops in an inference program, live or not, and external data whose path is absolute or
-- climbs out of the model's folder. No path is ever opened, so a symbolic link goes unseen.
--
-- Silent on startup, checkpoint and training programs, on the network ops of a program with collectives, and on data in
-- a subfolder.
WITH reaching AS (
    -- Each type of file or network op in an inference program, with its first op and its count.
    SELECT program_id, op_type, category, min(op_id) AS op_id, count(*) AS total
    FROM main.ops
    WHERE
        category IN ('file', 'network')
        AND program_id IN (SELECT program_id FROM _purposes WHERE is_inference)
        AND (category = 'file' OR program_id NOT IN (SELECT program_id FROM main.ops WHERE category = 'collective'))
    GROUP BY program_id, op_type, category
),

-- Each path of external data, split into its parts.
locations AS MATERIALIZED (
    SELECT DISTINCT program_id, value AS location, regexp_split_to_array(value, '[/\\]') AS parts
    FROM main.program_properties
    WHERE name = 'external_data'
),

-- Each part of each path, with its place.
steps AS (
    SELECT program_id, location, unnest(parts) AS part, generate_subscripts(parts, 1) AS place FROM locations
),

-- How far below the model's folder each path is after each part. A negative depth is outside it.
depths AS (
    SELECT
        program_id,
        location,
        sum(CASE WHEN part = '..' THEN -1 WHEN part IN ('', '.') THEN 0 ELSE 1 END)
            OVER (PARTITION BY program_id, location ORDER BY place) AS depth
    FROM steps
)

SELECT
    program_id,
    op_id,
    concat(
        op_type,
        ' (' || _counted(nullif(total, 1), 'op') || ')',
        if(category = 'file', ' reads or writes a file', ' uses the network'),
        ' when the program runs.'
    ) AS message,
    op_type AS subject
FROM reaching
UNION ALL
SELECT
    program_id,
    NULL,
    format('Weights are loaded from outside the model''s folder: {}.', _first_few(list_sort(list(DISTINCT location)))),
    'external data'
FROM depths
WHERE depth < 0 OR regexp_matches(location, '^([/\\]|[A-Za-z]:)')
GROUP BY program_id;
