-- What `differences` leaves out of two programs, each as words for a person.
CREATE MACRO _not_compared(old_id, new_id, reader) AS TABLE
WITH _both AS (
    SELECT * FROM main.programs WHERE program_id IN (old_id, new_id)
)

SELECT 1 AS position, 'ops, as the formats differ (' || string_agg(format, ', ' ORDER BY format) || ')' AS what
FROM _both
HAVING count(DISTINCT format) > 1
UNION ALL
SELECT 2, 'the numbers of the weights'
FROM main.parameters
WHERE program_id IN (old_id, new_id) AND value IS NULL
HAVING count(*) > 0
UNION ALL
SELECT 3, 'tensors of over 64 numbers in external data, and any that could not be read from it'
FROM main.program_properties
WHERE program_id IN (old_id, new_id) AND name = 'external_data'
HAVING count(*) > 0
UNION ALL
SELECT 4, 'settings that an older opgraph did not store for ' || name || '. Ingest its file again'
FROM _both
WHERE reader_version < reader AND size_bytes IS NOT NULL;
