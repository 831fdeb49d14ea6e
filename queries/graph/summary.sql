-- One row for each program, with its size. Optimizer state, buffers and constants are no parameters.
--
-- Example:
--   FROM program_summary ORDER BY parameter_bytes DESC LIMIT 5;
CREATE VIEW program_summary AS
-- The input names of each program, in order.
WITH fed AS (
    SELECT program_id, list(name ORDER BY position) AS names FROM main.inputs GROUP BY program_id
),

-- The output names of each program, in order.
fetched AS (
    SELECT program_id, list(name ORDER BY position) AS names FROM main.outputs GROUP BY program_id
),

block_counts AS (
    SELECT program_id, count(*) AS total FROM main.blocks GROUP BY program_id
),

op_counts AS (
    SELECT program_id, count(*) AS total FROM main.ops GROUP BY program_id
),

-- The totals of the tensors that each program loads: one row for its parameters, and one for the rest.
sizes AS (
    SELECT
        program_id,
        is_parameter,
        count(*) AS total,
        _whole_sum(elements) AS elements,
        _whole_sum(bytes) AS bytes,
        count(*) - count(bytes) AS unsized
    FROM (
        SELECT program_id, is_parameter, elements, bytes FROM main.loaded_tensors
        UNION ALL
        SELECT program_id, TRUE, elements, bytes FROM _attribute_parameters('all')
    ) AS parts
    GROUP BY program_id, is_parameter
),

-- The paths of the files that hold each program.
locations AS (
    SELECT program_id, list(path ORDER BY path) AS paths FROM main.files GROUP BY program_id
)

SELECT
    programs.program_id,
    programs.name,
    programs.sha256,
    programs.format,
    programs.version,
    coalesce(fed.names, []) AS inputs,
    coalesce(fetched.names, []) AS outputs,
    block_counts.total AS blocks,
    coalesce(op_counts.total, 0) AS ops,
    coalesce(own.total, 0) AS parameters,
    CASE WHEN own.total IS NULL THEN 0 ELSE own.elements END AS parameter_elements,
    CASE WHEN own.total IS NULL THEN 0 ELSE own.bytes END AS parameter_bytes,
    coalesce(locations.paths, []) AS paths,
    coalesce(own.unsized, 0) AS unsized_parameters,
    CASE WHEN other.total IS NULL THEN 0 ELSE other.bytes END AS other_bytes,
    coalesce(other.unsized, 0) AS unsized_others
FROM main.programs
LEFT JOIN fed USING (program_id)
LEFT JOIN fetched USING (program_id)
LEFT JOIN block_counts USING (program_id)
LEFT JOIN op_counts USING (program_id)
LEFT JOIN locations USING (program_id)
LEFT JOIN sizes AS own ON programs.program_id = own.program_id AND own.is_parameter
LEFT JOIN sizes AS other ON programs.program_id = other.program_id AND NOT other.is_parameter;
