-- For each body, every op around it at any depth, with the body of that op that it lies in.
CREATE MACRO _enclosing(program_ids) AS TABLE
WITH RECURSIVE steps AS MATERIALIZED (
    SELECT blocks.program_id, blocks.block_id, blocks.parent_op_id, ops.block_id AS outer_block_id
    FROM main.blocks
    INNER JOIN main.ops ON blocks.parent_op_id = ops.op_id
    WHERE _chosen(blocks.program_id, program_ids) AND _chosen(ops.program_id, program_ids)
),

around (program_id, block_id, op_id, body_id, outer_block_id) AS (
    SELECT program_id, block_id, parent_op_id, block_id, outer_block_id FROM steps
    UNION
    SELECT around.program_id, around.block_id, steps.parent_op_id, steps.block_id, steps.outer_block_id
    FROM around
    INNER JOIN steps ON around.outer_block_id = steps.block_id
)

SELECT program_id, block_id, op_id, body_id, outer_block_id FROM around;

-- The outer values that the bodies of an op read, at any depth, in some programs.
--
-- program_ids: a list of ids, or NULL for all.
-- Returns program_id, op_id, value_id, and position in order of first use.
--
-- Example:
--   FROM captures_of([1]);
CREATE MACRO captures_of(program_ids) AS TABLE
WITH around AS MATERIALIZED (
    SELECT program_id, block_id, op_id FROM _enclosing(program_ids)
),

reads AS (
    SELECT op_id, value_id, position FROM main.uses WHERE _chosen(program_id, program_ids)
    UNION ALL
    SELECT op_id, value_id, NULL FROM main.implicit_uses WHERE _chosen(program_id, program_ids) AND kind <> 'body'
),

inner_reads AS (
    SELECT ops.block_id, ops.op_id AS reader_id, reads.position, reads.value_id
    FROM reads
    INNER JOIN main.ops USING (op_id)
    WHERE _chosen(ops.program_id, program_ids) AND ops.block_id IN (SELECT block_id FROM around)
),

-- A loop's head and an alias are in the body, but stand for the outer value that flows into them.
stand_ins AS (
    SELECT flows.value_id, flows.source_id, ssa_values.block_id
    FROM main.flows
    INNER JOIN main.ssa_values USING (value_id)
    WHERE
        _chosen(flows.program_id, program_ids)
        AND _chosen(ssa_values.program_id, program_ids)
        AND ssa_values.origin IN ('merge', 'alias')
        AND ssa_values.block_id IN (SELECT block_id FROM around)
        AND ssa_values.value_id IN (SELECT value_id FROM inner_reads)
),

candidates AS (
    SELECT block_id, reader_id, position, value_id FROM inner_reads
    UNION ALL
    SELECT stand_ins.block_id, inner_reads.reader_id, inner_reads.position, stand_ins.source_id
    FROM stand_ins
    INNER JOIN inner_reads USING (value_id)
)

SELECT
    around.program_id,
    around.op_id,
    candidates.value_id,
    row_number() OVER (
        PARTITION BY around.op_id
        ORDER BY min((candidates.reader_id, candidates.position)), candidates.value_id
    ) - 1 AS position
FROM candidates
INNER JOIN around USING (block_id)
INNER JOIN main.ssa_values AS captured USING (value_id)
ANTI JOIN around AS inside ON captured.block_id = inside.block_id AND around.op_id = inside.op_id
WHERE _chosen(captured.program_id, program_ids)
GROUP BY around.program_id, around.op_id, candidates.value_id;

-- captures_of for all programs.
--
-- Returns program_id, op_id, value_id, position.
--
-- Example:
--   SELECT op_id, count(*) FROM captures GROUP BY ALL;
CREATE VIEW captures AS
SELECT program_id, op_id, value_id, position FROM captures_of(NULL);
