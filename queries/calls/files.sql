-- Statements about stored files. Python runs them by name, with `library.query`.

-- name: with_programs
-- Each file, with its program or its error.
SELECT path, program_id, name, error, other_format
FROM main.files
LEFT JOIN main.programs USING (program_id)
ORDER BY path;

-- name: shard_entries
-- What a shard holds. A file that an older reader read has no stamp, so it is read again.
SELECT
    path, if(reader_version >= $version, stamp, NULL), content_sha256, sha256, program_id, name, error, other_format
FROM main.files
LEFT JOIN main.programs USING (program_id);

-- name: holding
-- The files that hold a program, or the one at `path` if it does.
SELECT path, content_sha256, reader_version
FROM main.files
INNER JOIN main.programs USING (program_id)
WHERE program_id = $program AND path = coalesce($path, path)
ORDER BY path;

-- name: of_programs
-- Some programs, each with the paths that it still has.
SELECT program_id, name, list(path ORDER BY path) FILTER (path IS NOT NULL)
FROM main.programs
LEFT JOIN main.files USING (program_id)
WHERE list_contains($ids, program_id)
GROUP BY ALL;

-- name: shared_by_versions
-- The programs with several files that are named after a version's folder, as `ranker@9` is after `ranker/9`.
SELECT program_id, name, list(path ORDER BY path)
FROM main.programs
INNER JOIN main.files USING (program_id)
WHERE contains(name, '@')
GROUP BY program_id, name
HAVING count(*) > 1;

-- name: dispensable
-- The unreadable files, and those whose program another has too, in some folders or equal to a new file.
SELECT path, program_id
FROM main.files
QUALIFY (error IS NOT NULL OR count(*) OVER (PARTITION BY program_id) > 1) AND (
    list_bool_or([starts_with(path, folder) FOR folder IN $folders::VARCHAR[]])
    OR bool_or(path IN (SELECT unnest($new::VARCHAR[]))) OVER (PARTITION BY content_sha256)
);

-- name: with_external_data
-- Each file, with the files of weights that it names.
SELECT path, list(value) FILTER (name = 'external_data')
FROM main.files LEFT JOIN main.program_properties USING (program_id)
GROUP BY path;

-- name: of_name
-- The files of the programs that have a name.
SELECT path
FROM main.files
INNER JOIN main.programs USING (program_id)
WHERE name = $name;

-- name: as_stored
-- What is stored of one file and its sidecars.
SELECT sha256, files.error, sidecar, found.name, found.error
FROM main.files
LEFT JOIN main.programs USING (program_id)
LEFT JOIN main.sidecar_globals AS found USING (path)
WHERE path = $path;

-- name: stamps
-- The stamps of some files that hold models. One that too old a reader read has none.
SELECT path, if(reader_version < $version, NULL, stamp)
FROM main.files
LEFT JOIN main.programs USING (program_id)
WHERE path IN (SELECT unnest($paths::VARCHAR[])) AND (program_id IS NOT NULL OR other_format IS NOT NULL);

-- name: read_by_older
-- Those of some paths whose programs an older version of the reader stored.
SELECT path
FROM main.files
INNER JOIN main.programs USING (program_id)
WHERE reader_version < $version AND path IN (SELECT unnest($paths::VARCHAR[]))
ORDER BY path;

-- name: of_archive
-- The members of an archive, each with its stamp unless it must be read again.
SELECT path, if(reader_version >= $version OR other_format IS NOT NULL, stamp, NULL)
FROM main.files
LEFT JOIN main.programs USING (program_id)
WHERE starts_with(path, $prefix);

-- name: like
-- The stored programs' files that have this path, or whose stamp starts with this inode, size and time.
SELECT path FROM main.files WHERE program_id IS NOT NULL AND (path = $path OR starts_with(stamp, $stamp || ':'));

-- name: forget_written
-- Drops some paths from the files that opgraph wrote.
DELETE FROM _internal._written_files WHERE list_contains($paths, path);

-- name: record_written
-- Notes some files, with their stamps, as written by opgraph.
INSERT INTO _internal._written_files SELECT unnest($paths::VARCHAR[]), unnest($stamps::VARCHAR[]);

-- name: with_checkers
-- Some stored files, each with its hash, its program, and the tool that looked for that program's defects.
SELECT path, content_sha256, program_id, format, checker
FROM main.files
INNER JOIN main.programs USING (program_id)
LEFT JOIN _internal._defect_checks USING (program_id)
WHERE path IN (SELECT unnest($paths::VARCHAR[]));

-- name: delete_paths
DELETE FROM main.files WHERE list_contains($paths, path) RETURNING path, program_id;

-- name: rename_program
UPDATE main.programs SET name = $name WHERE program_id = $id;

-- name: paths_of_programs
SELECT program_id, path FROM main.files WHERE list_contains($ids, program_id);

-- name: paths_of_program
SELECT path FROM main.files WHERE program_id = $id AND path = coalesce($path, path);

-- name: all_parameter_names
SELECT DISTINCT name FROM main.parameters;

-- name: readable_paths
SELECT path FROM main.files WHERE program_id IS NOT NULL;

-- name: program_hash
SELECT sha256 FROM main.programs WHERE program_id = $id;

-- name: programs_at_paths
SELECT program_id, error FROM main.files WHERE list_contains($paths, path);

-- name: programs_named
SELECT program_id FROM main.programs WHERE name = $name AND (size_bytes IS NULL OR NOT $made_here);

-- name: programs_with_hash_prefix
SELECT program_id FROM _internal._all_programs WHERE starts_with(sha256, $prefix);

-- name: program_names
SELECT DISTINCT name FROM main.programs;

-- name: all_paths
SELECT path FROM main.files;

-- name: database_folder
SELECT name FROM _internal._library WHERE type = 'FOLDER';

-- name: forget_database_folder
DELETE FROM _internal._library WHERE type = 'FOLDER';

-- name: note_database_folder
INSERT INTO _internal._library VALUES ('FOLDER', $folder);

-- name: last_program_id
SELECT coalesce(max(program_id), 0) FROM main.programs;

-- name: written_stamps
SELECT stamp FROM _internal._written_files;

-- name: all_stamps
SELECT path, stamp FROM main.files;
