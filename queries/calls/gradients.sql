-- Statements of gradient maps. Python runs them by name, with `library.query`.

-- name: yielded_values
-- What each value becomes outside its block.
SELECT block_id, value_id, list(outer_value_id ORDER BY outer_value_id)
FROM main.yielded_values
WHERE program_id = $program
GROUP BY ALL
ORDER BY ALL;
