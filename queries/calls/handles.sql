-- Statements behind `Program`, `Op`, `Value` and `Block`. Python runs them by name, with `library.query`.

-- name: parent_op
SELECT parent_op_id FROM main.blocks WHERE program_id = $program AND block_id = $id;

-- name: bodies
SELECT block_id FROM main.blocks WHERE parent_op_id = $id ORDER BY 1;

-- name: attributes
SELECT name, value FROM main.attributes WHERE program_id = $program AND op_id = $id ORDER BY name;

-- name: blocks
SELECT block_id FROM main.blocks WHERE program_id = $program ORDER BY position;

-- name: parameters
SELECT value_id, name FROM main.parameters WHERE program_id = $program;

-- name: block_at
SELECT block_id FROM main.blocks WHERE program_id = $program AND position = $block;

-- name: header
SELECT name, sha256, format FROM main.programs WHERE program_id = $id;

-- name: last_version
SELECT max(version) FROM _values_named($program, $name, NULL);
