-- Which op hands a value to which. Ops that only pack tensors into a list or unpack one are looked through, as
-- other formats have none. A NULL reader_id is a use by no op: an output, or what a body hands on.
CREATE MACRO _op_links(program_ids) AS TABLE
-- Each read of a value, with the op that reads it, if any.
WITH reads AS MATERIALIZED (
    SELECT op_id, value_id FROM main.uses WHERE _chosen(program_id, program_ids)
    UNION ALL
    SELECT op_id, value_id FROM main.implicit_uses WHERE _chosen(program_id, program_ids)
    UNION ALL
    SELECT NULL, value_id FROM main.outputs WHERE _chosen(program_id, program_ids)
    UNION ALL
    SELECT NULL, source_id FROM main.flows WHERE _chosen(program_id, program_ids) AND kind IN ('enter', 'yield')
),

-- Each value that an op writes, with that op.
made AS MATERIALIZED (
    SELECT value_id, op_id FROM main.ssa_values WHERE _chosen(program_id, program_ids) AND op_id IS NOT NULL
),

-- The ops that pack or unpack a list.
packing AS MATERIALIZED (
    SELECT op_id, category FROM main.ops WHERE _chosen(program_id, program_ids) AND category IN ('pack', 'unpack')
),

-- Each op that unpacks a list, with the op that made the list.
unpacked AS (
    SELECT reads.op_id, made.op_id AS maker_id
    FROM packing
    INNER JOIN reads USING (op_id)
    INNER JOIN made USING (value_id)
    WHERE packing.category = 'unpack'
),

-- Each op with each of its readers, looking through the ops that unpack.
direct AS MATERIALIZED (
    SELECT coalesce(unpacked.maker_id, made.op_id) AS op_id, reads.op_id AS reader_id
    FROM reads
    INNER JOIN made USING (value_id)
    LEFT JOIN unpacked ON made.op_id = unpacked.op_id
    ANTI JOIN unpacked AS unpacking ON reads.op_id = unpacking.op_id
),

-- Each op that packs a list, with the readers of that list.
packed AS (
    SELECT op_id, reader_id FROM direct SEMI JOIN packing USING (op_id)
)

SELECT DISTINCT direct.op_id, if(packed.op_id IS NULL, direct.reader_id, packed.reader_id) AS reader_id
FROM direct
LEFT JOIN packed ON direct.reader_id = packed.op_id;

-- Every place where ops of these kinds feed each other in a row.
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
-- The kinds that occur in the chosen programs.
WITH RECURSIVE _kinds AS MATERIALIZED (
    SELECT DISTINCT kind FROM main.ops WHERE _chosen(program_id, program_ids)
),

-- Each pattern, with its step in the chain, from 1.
_wanted AS (
    SELECT unnest(kinds::VARCHAR[]) AS pattern, generate_subscripts(kinds::VARCHAR[], 1) AS step
),

-- Each kind, with each step whose pattern it matches.
_steps AS MATERIALIZED (
    SELECT _kinds.kind, _wanted.step
    FROM _kinds
    INNER JOIN _wanted ON regexp_full_match(_kinds.kind, _wanted.pattern)
),

-- Each op, with each step that it can fill.
_fitting AS MATERIALIZED (
    SELECT ops.program_id, ops.op_id, ops.layer, ops.source, _steps.step
    FROM main.ops
    INNER JOIN _steps USING (kind)
    WHERE _chosen(ops.program_id, program_ids)
),

-- Each such op with each of its readers. is_only: it has no other reader.
_links AS (
    SELECT op_id, reader_id, count(*) OVER (PARTITION BY op_id) = 1 AS is_only
    FROM _op_links(program_ids) AS link
    SEMI JOIN _fitting USING (op_id)
),

-- The links that continue a chain: if op_id fills `step`, its reader can fill the next.
_onward AS MATERIALIZED (
    SELECT _links.op_id, _links.reader_id, _links.is_only, _fitting.step - 1 AS step
    FROM _links
    INNER JOIN _fitting ON _links.reader_id = _fitting.op_id
),

-- Each chain from the first step as far as `step`, with op_id as its last op.
_found AS (
    SELECT program_id, [op_id] AS op_ids, TRUE AS is_exclusive, layer, source, op_id, step FROM _fitting WHERE step = 1
    UNION ALL
    SELECT
        program_id,
        list_append(op_ids, _onward.reader_id),
        is_exclusive AND _onward.is_only,
        layer,
        source,
        _onward.reader_id,
        step + 1
    FROM _found
    INNER JOIN _onward USING (op_id, step)
)

SELECT program_id, op_ids, is_exclusive, layer, source FROM _found WHERE step = len(kinds) ORDER BY op_ids;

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
