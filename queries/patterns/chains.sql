-- The pattern in which each of these kinds reads the one before. An empty list gives one that matches nothing.
CREATE MACRO _chain_pattern(kinds) AS
coalesce(
    array_to_string(nullif([
        concat('op', entry[2], ' = ', entry[1], if(entry[2] = 1, '()', concat('(op', entry[2] - 1, ')')))
        FOR entry IN list_zip(kinds, range(1, len(kinds) + 1))
    ], []), '; '),
    '""()'
);

-- Every place where ops of these kinds feed each other in a row. It is `matches` for a pattern without forks.
--
-- kinds: a list of values of ops.kind, which are the same in every format. Each is a regular expression for the
-- whole name, so 'relu|hardswish' is either.
-- program_ids: a list of ids. Optional; all programs by default.
-- Returns program_id, op_ids (one for each kind), is_exclusive (nothing else reads what passes between them), and
-- the layer and source of the first op.
--
-- Example:
--   FROM chains(['conv2d', 'batch_norm', 'relu']);
CREATE MACRO chains(kinds, program_ids := 'all') AS TABLE
SELECT program_id, op_ids, is_exclusive, layer, source
FROM matches(_chain_pattern(kinds::VARCHAR[]), program_ids)
WHERE len(kinds) > 0;

-- How often each program has a chain, 0 included.
--
-- kinds, program_ids: as for `chains`.
-- Returns program_id, name, chains.
--
-- Example:
--   FROM chain_counts(['matmul', 'add']) ORDER BY chains DESC;
CREATE MACRO chain_counts(kinds, program_ids := 'all') AS TABLE
SELECT program_id, programs.name, count(found.op_ids) AS chains
FROM main.programs
LEFT JOIN chains(kinds, program_ids) AS found USING (program_id)
WHERE _chosen(program_id, program_ids)
GROUP BY ALL
ORDER BY program_id;
