-- One row for each program.
--
-- Returns program_id, name, sha256, format, version, inputs and outputs (lists of names), blocks, ops, parameters
-- (how many tensors), parameter_elements, parameter_bytes (both without tensors of unknown size) and paths.
--
-- Example:
--   FROM program_summary ORDER BY parameter_bytes DESC LIMIT 5;
CREATE VIEW program_summary AS
WITH fed AS (
    SELECT program_id, list(name ORDER BY position) AS names FROM main.inputs GROUP BY program_id
),

fetched AS (
    SELECT program_id, list(name ORDER BY position) AS names FROM main.outputs GROUP BY program_id
),

block_counts AS (
    SELECT program_id, count(*) AS total FROM main.blocks GROUP BY program_id
),

op_counts AS (
    SELECT program_id, count(*) AS total FROM main.ops GROUP BY program_id
),

weights AS (
    SELECT
        program_id,
        count(*) AS total,
        try_cast(sum(element_count(shape)) AS BIGINT) AS elements,
        try_cast(sum(tensor_bytes(dtype, shape)) AS BIGINT) AS bytes
    FROM main.parameters
    INNER JOIN main.ssa_values USING (program_id, value_id)
    GROUP BY program_id
),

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
    coalesce(weights.total, 0) AS parameters,
    coalesce(weights.elements, 0) AS parameter_elements,
    coalesce(weights.bytes, 0) AS parameter_bytes,
    coalesce(locations.paths, []) AS paths
FROM main.programs
LEFT JOIN fed USING (program_id)
LEFT JOIN fetched USING (program_id)
LEFT JOIN block_counts USING (program_id)
LEFT JOIN op_counts USING (program_id)
LEFT JOIN weights USING (program_id)
LEFT JOIN locations USING (program_id);
