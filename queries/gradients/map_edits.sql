-- What the edits of a gradient map need to know of one program. removed_ids lists the ops that the map has lost.

-- The ops that go with some removed ones: themselves, those in their bodies, and those that unpack their results.
CREATE MACRO _going_with(program, op_ids) AS TABLE
WITH given AS (SELECT unnest(op_ids::BIGINT[]) AS op_id)

SELECT op_id
FROM main.ops
WHERE
    program_id = program
    AND (
        op_id IN (FROM given)
        OR block_id IN (SELECT block_id FROM _enclosing([program]) SEMI JOIN given USING (op_id))
        OR (
            category = 'unpack'
            AND op_id IN (
                SELECT uses.op_id
                FROM main.uses
                INNER JOIN main.ssa_values AS packed USING (program_id, value_id)
                WHERE program_id = program AND packed.op_id IN (FROM given)
            )
        )
    );

-- Who still reads each value. reader_id is NULL where the value flows on or is an output.
CREATE MACRO _remaining_reads(program, removed_ids) AS TABLE
WITH removed AS (SELECT unnest(removed_ids::BIGINT[]) AS op_id),

-- Each read of a value by an op, listed or implicit.
reads AS (
    SELECT op_id, value_id FROM main.uses WHERE program_id = program
    UNION ALL
    SELECT op_id, value_id FROM main.implicit_uses WHERE program_id = program
)

SELECT op_id AS reader_id, value_id FROM reads ANTI JOIN removed USING (op_id)
UNION ALL
SELECT NULL, source_id FROM main.flows WHERE program_id = program AND kind IN ('yield', 'repeat', 'bypass')
UNION ALL
SELECT NULL, value_id FROM main.outputs WHERE program_id = program;

-- The unread `full_like` ops in a block and its bodies, with the constants that only they read.
CREATE MACRO _unused_fills(program, block, removed_ids) AS TABLE
-- The reads that remain.
WITH reads AS MATERIALIZED (FROM _remaining_reads(program, removed_ids)),

-- The results of the remaining ops that have no effect.
results AS MATERIALIZED (
    SELECT op_id, ops.block_id, ops.kind, ops.category, ssa_values.value_id
    FROM main.ops
    INNER JOIN main.ssa_values USING (program_id, op_id)
    WHERE program_id = program AND ops.effect IS NULL AND op_id NOT IN (SELECT unnest(removed_ids::BIGINT[]))
),

-- The `full_like` ops in the block or its bodies whose results nothing reads.
fills AS MATERIALIZED (
    SELECT results.op_id
    FROM results
    LEFT JOIN reads USING (value_id)
    WHERE
        results.kind = 'full_like'
        AND (
            results.block_id = block
            OR results.block_id IN (SELECT block_id FROM _enclosing([program]) WHERE outer_block_id = block)
        )
    GROUP BY results.op_id
    HAVING count(reads.value_id) = 0
),

-- The values that those ops fill with.
amounts AS (
    SELECT value_id FROM main.uses SEMI JOIN fills USING (op_id) WHERE program_id = program AND position = 1
)

SELECT op_id FROM fills
UNION ALL
SELECT results.op_id
FROM results
SEMI JOIN amounts USING (value_id)
INNER JOIN reads USING (value_id)
LEFT JOIN fills ON reads.reader_id = fills.op_id
WHERE results.category = 'constant'
GROUP BY results.op_id
HAVING count(fills.op_id) = count(*);

-- The values that a loop keeps from each round and its backward loop still reads: those that it pops, or, where
-- rounds are kept as scopes, the variables that the forward body writes.
CREATE MACRO _kept_values_read(program, loop_id, backward_loop_id, removed_ids) AS TABLE
-- Each value, with the kind of the op that writes it and the parent op of its block.
WITH own AS MATERIALIZED (
    SELECT ssa_values.value_id, ssa_values.name, ssa_values.position, ops.kind, blocks.parent_op_id
    FROM main.ssa_values
    INNER JOIN main.blocks USING (program_id, block_id)
    LEFT JOIN main.ops USING (program_id, op_id)
    WHERE program_id = program
),

-- The values that the body of the backward loop pops.
popped AS MATERIALIZED (
    SELECT value_id FROM own WHERE parent_op_id = backward_loop_id AND kind = 'tuple_pop' AND position IS NOT NULL
),

-- Those, or if there are none, every write of a variable of the forward body.
kept AS (
    SELECT value_id FROM popped
    UNION ALL
    SELECT value_id
    FROM own
    WHERE name IN (SELECT name FROM own WHERE parent_op_id = loop_id) AND NOT EXISTS (FROM popped)
)

SELECT DISTINCT value_id
FROM _remaining_reads(program, removed_ids)
SEMI JOIN kept USING (value_id)
WHERE reader_id <> backward_loop_id AND reader_id IN (FROM _going_with(program, [backward_loop_id]));
