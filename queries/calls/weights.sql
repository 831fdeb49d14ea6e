-- Statements about files of weights. Python runs them by name, with `library.query`.

-- name: needs
-- Some files, each with the stamp of its last scan and what its program asks of its weights. A training program makes
-- the rest of its state when it starts.
-- The files, each with its program.
WITH chosen AS MATERIALIZED (
    SELECT path, program_id FROM main.files WHERE path IN (SELECT unnest($paths::VARCHAR[]))
),

-- Each program, with the tensors that it loads and the names of those not known to be parameters.
loaded AS (
    SELECT
        program_id,
        list(row(parameters.name, kind, dtype, shape)) AS tensors,
        list(parameters.name) FILTER (is_parameter IS NOT TRUE) AS state
    FROM main.parameters
    INNER JOIN main.ssa_values USING (program_id, value_id)
    SEMI JOIN chosen USING (program_id)
    WHERE
        persistable IS NOT FALSE
        AND (
            $file_names::VARCHAR[] IS NULL
            OR program_id IN (SELECT program_id FROM main.parameters WHERE name IN (SELECT unnest($file_names)))
        )
    GROUP BY program_id
),

-- Each program, with the paths of its external data.
named AS (
    SELECT program_id, list(value ORDER BY value) AS locations
    FROM main.program_properties
    WHERE name = 'external_data'
    GROUP BY program_id
)

SELECT
    path,
    format,
    sha256,
    weight_scans.stamp,
    tensors,
    locations,
    if(
        program_id NOT IN (SELECT program_id FROM main.outputs)
        OR program_id IN (SELECT program_id FROM main.ops WHERE category IN ('optimizer', 'gradient')),
        state,
        NULL
    )
FROM chosen
INNER JOIN main.programs USING (program_id)
LEFT JOIN main.weight_scans USING (path)
LEFT JOIN loaded USING (program_id)
LEFT JOIN named USING (program_id)
ORDER BY path;

-- name: scanned_paths
SELECT path FROM main.weight_scans;
