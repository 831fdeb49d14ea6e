-- For each body, every op around it at any depth, with the body of that op that it lies in.
CREATE MACRO _enclosing(program_ids) AS TABLE
-- Each body, with its parent op and the block that holds that op.
WITH RECURSIVE steps AS MATERIALIZED (
    SELECT blocks.program_id, blocks.block_id, blocks.parent_op_id, ops.block_id AS outer_block_id
    FROM main.blocks
    INNER JOIN main.ops ON blocks.parent_op_id = ops.op_id
    WHERE _chosen(blocks.program_id, program_ids) AND _chosen(ops.program_id, program_ids)
),

-- Each block with an op around it, from its own parent outward.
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
-- program_ids: a list of ids, or 'all'.
-- Returns program_id, op_id, value_id, and position in order of first use.
--
-- Example:
--   FROM captures_of([1]);
CREATE MACRO captures_of(program_ids) AS TABLE
-- Each body, with every op around it.
WITH RECURSIVE around AS MATERIALIZED (
    SELECT program_id, block_id, op_id FROM _enclosing(program_ids)
),

-- Each value that an op reads, as an operand or implicitly.
reads AS (
    SELECT op_id, value_id, position FROM main.uses WHERE _chosen(program_id, program_ids)
    UNION ALL
    SELECT op_id, value_id, NULL
    FROM main.implicit_uses
    WHERE _chosen(program_id, program_ids) AND kind NOT IN ('condition', 'body')
),

-- Each value that the ops of a body read, with the op and the position of its first read there.
inner_reads AS MATERIALIZED (
    SELECT ops.block_id, reads.value_id, min((ops.op_id, reads.position)) AS first_read
    FROM reads
    INNER JOIN main.ops USING (op_id)
    WHERE _chosen(ops.program_id, program_ids) AND ops.block_id IN (SELECT block_id FROM around)
    GROUP BY ops.block_id, reads.value_id
),

-- The values of a body that stand for an earlier value, each with that value.
-- A loop's head, an alias and a write that may not happen are in the body, but stand for what came before them.
stand_ins AS MATERIALIZED (
    SELECT
        flows.value_id,
        flows.source_id,
        ssa_values.block_id,
        flows.kind = 'bypass' AND flows.source_id IN (SELECT value_id FROM inner_reads) AS is_read_earlier
    FROM main.flows
    INNER JOIN main.ssa_values USING (value_id)
    WHERE
        _chosen(flows.program_id, program_ids)
        AND _chosen(ssa_values.program_id, program_ids)
        AND flows.kind IN ('enter', 'alias', 'bypass')
        AND ssa_values.origin IN ('merge', 'alias')
        AND ssa_values.block_id IN (SELECT block_id FROM around)
),

-- The values that a body may capture: those that it reads, and the earlier ones that they stand for.
-- An earlier write that is read itself has a walk of its own, so stopping there keeps long runs of writes linear.
candidates (block_id, value_id, first_read, is_last) AS (
    SELECT block_id, value_id, first_read, FALSE FROM inner_reads
    UNION
    SELECT stand_ins.block_id, stand_ins.source_id, candidates.first_read, stand_ins.is_read_earlier
    FROM candidates
    INNER JOIN stand_ins USING (value_id)
    WHERE NOT candidates.is_last
)

SELECT
    around.program_id,
    around.op_id,
    candidates.value_id,
    row_number() OVER (PARTITION BY around.op_id ORDER BY min(candidates.first_read), candidates.value_id)
    - 1 AS position
FROM candidates
INNER JOIN around USING (block_id)
INNER JOIN main.ssa_values AS captured USING (value_id)
ANTI JOIN around AS inside ON captured.block_id = inside.block_id AND around.op_id = inside.op_id
WHERE _chosen(captured.program_id, program_ids)
GROUP BY around.program_id, around.op_id, candidates.value_id;

-- captures_of for all programs.
--
-- Example:
--   SELECT op_id, count(*) FROM captures GROUP BY ALL;
CREATE VIEW captures AS
SELECT program_id, op_id, value_id, position FROM captures_of('all');

-- The ops of a block and of all the blocks around it, outermost block first.
--
-- block: a block_id.
-- Returns program_id, block_id, op_id, position, and depth (0 for the block itself, 1 for the one around it).
--
-- Example:
--   FROM enclosing_ops((SELECT max(block_id) FROM blocks WHERE parent_op_id IS NOT NULL));
CREATE MACRO enclosing_ops(block) AS TABLE
-- The block and each block around it, with how many levels out it lies.
WITH RECURSIVE outward (block_id, depth) AS (
    SELECT block::BIGINT, 0
    UNION
    SELECT ops.block_id, outward.depth + 1
    FROM outward
    INNER JOIN main.blocks USING (block_id)
    INNER JOIN main.ops ON blocks.parent_op_id = ops.op_id
)

SELECT ops.program_id, block_id, ops.op_id, ops.position, outward.depth
FROM main.ops
INNER JOIN outward USING (block_id)
ORDER BY outward.depth DESC, ops.position;

-- Each block, with the blocks whose values it can read. A gradient block runs in the scope of its forward block,
-- which shows only in what it reads.
CREATE VIEW _internal._scopes AS
SELECT block_id, block_id AS scope_id FROM main.blocks
UNION
SELECT block_id, outer_block_id FROM _enclosing('all')
UNION
SELECT ops.block_id, ssa_values.block_id
FROM main.uses
INNER JOIN main.ops USING (op_id)
INNER JOIN main.ssa_values USING (value_id)
WHERE ops.block_id IN (SELECT block_id FROM main.blocks WHERE parent_op_id IS NOT NULL);

-- Whether a value is in scope in a block: it is made there, or in a block around it. Order plays no part.
--
-- value: a value_id.
-- block: a block_id.
--
-- Example:
--   SELECT name, is_visible(value_id, (SELECT min(block_id) FROM blocks)) FROM ssa_values WHERE program_id = 1;
CREATE MACRO is_visible(value, block) AS
EXISTS (
    SELECT 1
    -- The odd names cannot hide the caller's columns.
    FROM (
        SELECT ssa_values.value_id AS _value_id, scopes.block_id AS _block_id
        FROM main.ssa_values
        INNER JOIN _internal._scopes AS scopes ON ssa_values.block_id = scopes.scope_id
    ) AS in_scope
    WHERE _value_id = value AND _block_id = block
);

-- The blocks that nothing runs, with the blocks inside them. Only a ProgramDesc has any: its rewrites
-- cannot delete a block, so recompute and gradient merge leave theirs behind. In other formats such a block is a
-- function.
CREATE MACRO _abandoned_blocks(program_ids) AS TABLE
SELECT block_id
FROM main.blocks
WHERE
    _chosen(program_id, program_ids)
    AND program_id IN (SELECT program_id FROM main.programs WHERE format = 'program_desc')
-- They are numbered after all blocks that run.
QUALIFY block_id >= min(block_id) FILTER (parent_op_id IS NULL AND position > 0) OVER (PARTITION BY program_id);
