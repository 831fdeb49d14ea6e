-- Statements behind the commands that list things. Python runs them by name, with `library.query`.

-- name: unreadable_files
SELECT path, error FROM files WHERE error IS NOT NULL ORDER BY path;

-- name: ops
FROM listing($1);

-- name: summary
FROM program_summary WHERE program_id = $1;

-- name: block_positions
SELECT position FROM blocks WHERE program_id = $1 ORDER BY position;

-- name: documentation_by_name
SELECT * FROM _documentation() ORDER BY name;

-- name: documentation
FROM _documentation();

-- name: operands_of_op
SELECT role, value_name, value_dtype, shape FROM operands WHERE program_id = $1 AND op_id = $2 ORDER BY ALL;

-- name: arguments_of_op
SELECT 'argument', name, value FROM constant_arguments WHERE program_id = $1 AND op_id = $2 ORDER BY name;

-- name: summaries
SELECT * FROM main.program_summary WHERE coalesce(list_contains($1::INTEGER[], program_id), TRUE) ORDER BY program_id;

-- name: program_paths
SELECT program_id, path FROM main.files WHERE program_id IS NOT NULL;
