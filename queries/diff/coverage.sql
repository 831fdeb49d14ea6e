-- What a comparison at that depth passes over.
CREATE MACRO _left_out(depth) AS
CASE depth
    WHEN 'kinds' THEN 'control flow, constants, targets of reshapes, and arguments that only one format has'
    WHEN 'layers' THEN 'the wiring, and all ops but convolutions, matrix products and lookups with a weight'
    ELSE 'ops'
END || ', as the formats differ';

-- What `differences` leaves out of two programs, each as words for a person.
CREATE MACRO _not_compared(old_id, new_id, reader) AS TABLE
-- The old and the new program.
WITH _both AS (
    SELECT * FROM main.programs WHERE program_id IN (old_id, new_id)
),

-- The two as one pair, in the form that _sides takes.
_pair AS (
    SELECT new_id AS program_id, old_id AS old_program_id
)

SELECT 1 AS position, _left_out(depth) AS what, FALSE AS is_about_weights
FROM _sides('_pair')
WHERE is_old AND depth <> 'all'
UNION ALL
SELECT 2, 'the numbers of the weights', TRUE
FROM main.parameters
WHERE program_id IN (old_id, new_id) AND value IS NULL
HAVING count(*) > 0
UNION ALL
SELECT 3, 'tensors of over 64 numbers in external data, and any that could not be read from it', TRUE
FROM main.program_properties
WHERE program_id IN (old_id, new_id) AND name = 'external_data'
HAVING count(*) > 0
UNION ALL
SELECT 4, 'settings that an older opgraph did not store for ' || name || '. Ingest its file again', FALSE
FROM _both
WHERE reader_version < reader AND size_bytes IS NOT NULL;
