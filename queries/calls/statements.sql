-- Statements about statement programs. Python runs them by name, with `library.query`.

-- name: callers
FROM _statement_callers($names);

-- name: subgraphs_of_capture
SELECT name FROM main.subgraphs WHERE capture = $name;

-- name: names
SELECT * FROM _internal._statement_names WHERE $names IS NULL OR list_contains($names, name) ORDER BY program_id;
