-- The values of one program that a name may mean, best first: the lowest rank wins. A variable's name means its
-- last write at the top level, or the write with the given version. An output's name means the fetched write.
CREATE MACRO _values_named(program, wanted, wanted_version) AS TABLE
-- The values of the program.
WITH own AS MATERIALIZED (
    SELECT value_id, name, version, block_id FROM main.ssa_values WHERE program_id = program
),

-- The outputs, inputs and parameters with the wanted name. is_fixed: the name means this write and no other.
ends AS (
    SELECT value_id, 1 AS priority, TRUE AS is_fixed FROM main.outputs WHERE program_id = program AND name = wanted
    UNION ALL
    SELECT value_id, 2, FALSE FROM main.inputs WHERE program_id = program AND name = wanted
    UNION ALL
    SELECT value_id, 3, FALSE FROM main.parameters WHERE program_id = program AND name = wanted
    UNION ALL
    SELECT value_id, 4, FALSE FROM main.parameters WHERE program_id = program AND structured_name = wanted
),

-- The variables that the name may mean: the one called so, then those behind the rows above.
meanings AS (
    SELECT wanted AS name, 0 AS priority, NULL AS version
    UNION ALL
    SELECT own.name, ends.priority, CASE WHEN ends.is_fixed THEN own.version END
    FROM ends
    INNER JOIN own USING (value_id)
)

SELECT
    own.value_id,
    own.name,
    own.version,
    row_number() OVER (
        ORDER BY meanings.priority, own.block_id = (SELECT min(block_id) FROM own) DESC, own.version DESC
    ) AS rank
FROM meanings
INNER JOIN own USING (name)
WHERE own.version = coalesce(wanted_version, meanings.version, own.version);
