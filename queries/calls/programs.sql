-- Statements about whole programs. Python runs them by name, with `library.query`.

-- name: with_files
-- Each stored file, and each program that has none.
SELECT program_id, path
FROM main.programs
LEFT JOIN main.files USING (program_id)
ORDER BY ALL;

-- name: replaced_namesakes
-- The earlier exports under the name of a program that no file holds any more, newest first.
SELECT sha256[:12]
FROM _internal._all_programs
ANTI JOIN main.files USING (program_id)
WHERE size_bytes IS NOT NULL AND name = (SELECT name FROM main.programs WHERE program_id = $id)
ORDER BY program_id DESC;

-- name: one_under
-- The hash of a program that was stored from this file, or from one in this folder.
SELECT sha256[:12]
FROM main.files
INNER JOIN main.programs USING (program_id)
WHERE path = $path OR starts_with(path, $folder)
ORDER BY path LIMIT 1;

-- name: name_newest_trace
-- The newest trace takes the name. One that had it gets the start of its hash added.
UPDATE main.programs SET name = if(program_id = $newest, $name, name || '@' || sha256[:8])
WHERE format = 'trace' AND (name = $name) != (program_id = $newest);

-- name: replaced_traces
-- The traces that have passed their name on to a newer one.
SELECT program_id FROM main.programs WHERE format = 'trace' AND ends_with(name, '@' || sha256[:8]);

-- name: free_symbols
-- The symbols that some statements, given as JSON, read before they write them.
-- The statements, each with its position and the symbols that it reads and writes.
WITH given AS (
    SELECT 0 AS program_id, unnest(
        from_json($rows, '[{"position": "INTEGER", "reads": ["TEXT"], "writes": ["TEXT"]}]'), recursive := TRUE
    )
)

SELECT name FROM _free_symbols('given') ORDER BY position;

-- name: first_ids
-- The first op_id and value_id of a program. Its ids are its reader's plus these.
SELECT
    (SELECT min(op_id) FROM main.ops WHERE program_id = $program),
    (SELECT min(value_id) FROM main.ssa_values WHERE program_id = $program);

-- name: find_values
-- The values whose name, layer and op match some patterns.
SELECT
    v.name || if(max(v.version) OVER (PARTITION BY v.name) > 0, '#' || v.version, '') AS value,
    v.dtype, v.shape, ops.op_type, v.slot, ops.layer, ops.source,
    blocks.position AS block, v.value_id, v.op_id
FROM main.ssa_values AS v
INNER JOIN main.blocks USING (program_id, block_id)
LEFT JOIN (FROM main.ops WHERE program_id = $program) AS ops USING (op_id)
WHERE v.program_id = $program
QUALIFY v.name GLOB $name
    AND (coalesce(ops.layer, '') GLOB $layer OR contains(ops.layer, $layer))
    AND (coalesce(ops.op_type, '') GLOB $op_type OR ops.kind GLOB $op_type)
ORDER BY v.value_id;

-- name: candidates
-- Some programs, each with a file to tell it by.
SELECT sha256, min(path)
FROM _internal._all_programs
LEFT JOIN main.files USING (program_id)
WHERE list_contains($ids, program_id)
GROUP BY program_id, sha256
ORDER BY program_id;

-- name: to_remove
-- What removing some programs and files takes away.
SELECT program_id, name, sha256, path
FROM main.programs
FULL JOIN main.files USING (program_id)
WHERE list_contains($ids, program_id) OR list_contains($paths, path)
ORDER BY ALL;

-- name: set_origin
-- Notes which program those in some files were made from, unless they have an origin already.
UPDATE main.programs
SET origin_sha256 = $origin
WHERE
    origin_sha256 IS NULL AND sha256 != $origin
    AND program_id IN (SELECT program_id FROM main.files WHERE list_contains($paths, path));

-- name: replaced
-- The programs that were read from files, and that no file holds any more.
SELECT program_id FROM main.programs ANTI JOIN main.files USING (program_id) WHERE size_bytes IS NOT NULL;

-- name: by_hashes
SELECT sha256, program_id, reader_version FROM main.programs WHERE list_contains($digests, sha256);

-- name: id_by_hash
SELECT program_id FROM _internal._all_programs WHERE sha256 = $hash;

-- name: op_counts
SELECT program_id, count(*) FROM main.ops WHERE program_id BETWEEN $first AND $last GROUP BY ALL;

-- name: all_ids
SELECT program_id FROM main.programs ORDER BY program_id;

-- name: all_paths
SELECT path FROM main.files;

-- name: ids_read_from_files
SELECT program_id FROM main.programs WHERE size_bytes IS NOT NULL;

-- name: unreadable_files
SELECT path, error, other_format FROM main.files WHERE error IS NOT NULL ORDER BY path;
