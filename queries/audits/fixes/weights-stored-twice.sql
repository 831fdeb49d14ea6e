-- The fix for weights-stored-twice: the readers of each later copy of a weight read the first copy instead.

-- The large weights whose readers can be given another, each with the first that has its numbers.
WITH shareable AS (
    SELECT
        audited.program_id,
        path,
        weights.name,
        value_id,
        min(value_id) OVER (PARTITION BY path, digest, weights.dtype, weights.shape) AS source_id
    FROM main.weights
    INNER JOIN _audited AS audited USING (path)
    INNER JOIN main.parameters ON audited.program_id = parameters.program_id AND weights.name = parameters.name
    INNER JOIN main.ssa_values AS loaded USING (value_id)
    INNER JOIN main.blocks USING (block_id)
    WHERE
        bytes >= 1e6 AND (minimum = maximum) IS NOT TRUE AND blocks.position = 0
        AND (audited.program_id, loaded.name) NOT IN (SELECT (program_id, name) FROM main.ssa_values WHERE version > 0)
        -- Callers may replace or fetch these, and a name that two blocks have does not say whose numbers these are.
        AND (audited.program_id, weights.name) NOT IN (
            SELECT (program_id, value) FROM main.program_properties WHERE name = 'overridable'
            UNION ALL
            SELECT (program_id, name) FROM main.parameters GROUP BY program_id, name HAVING count(*) > 1
        )
        AND value_id NOT IN (SELECT value_id FROM main.outputs)
),

-- An edit for each later copy, which has its readers read the first.
actions AS MATERIALIZED (
    SELECT program_id, path, 'read instead' AS action, value_id, source_id FROM shareable WHERE value_id <> source_id
)

FROM actions
UNION ALL
-- `leave` tells the user that findings stay, where a file has copies that got no edit, such as transposed ones.
SELECT program_id, path, 'leave', NULL, NULL
FROM _weight_copies AS copies
GROUP BY program_id, path
HAVING count(*) > (SELECT count(*) FROM actions WHERE actions.path = copies.path);
