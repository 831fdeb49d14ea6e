WITH large AS (
    SELECT value_id, min(value_id) OVER (PARTITION BY digest, weights.dtype, weights.shape) AS source_id
    FROM main.weights
    INNER JOIN _audited USING (path)
    INNER JOIN main.parameters ON weights.name = parameters.name
    INNER JOIN main.ssa_values AS loaded USING (value_id)
    WHERE
        bytes >= 1e6 AND (minimum = maximum) IS NOT TRUE
        AND loaded.block_id = (SELECT min(block_id) FROM main.blocks)
        AND loaded.name NOT IN (SELECT name FROM main.ssa_values WHERE version > 0)
        -- Callers may replace or fetch these, and a name that two blocks have does not say whose numbers these are.
        AND weights.name NOT IN (SELECT value FROM main.program_properties WHERE name = 'overridable')
        AND value_id NOT IN (SELECT value_id FROM main.outputs)
        AND weights.name NOT IN (SELECT name FROM main.parameters GROUP BY name HAVING count(*) > 1)
)

SELECT 'read instead' AS action, value_id, source_id FROM large WHERE value_id <> source_id;
