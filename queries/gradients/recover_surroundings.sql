-- The values that the bodies of branches and loops hand out, in all programs. Inside its body, such a value has
-- the gradient of the outer one.
--
-- Example:
--   FROM yielded_values;
CREATE VIEW yielded_values AS
-- Each operand of a body's terminator, with the parent op and the position of the result that it becomes.
WITH listed AS (
    SELECT
        blocks.parent_op_id AS op_id,
        blocks.block_id,
        uses.value_id,
        uses.position - (parent.category = 'loop')::INTEGER AS position
    FROM main.ops
    INNER JOIN main.uses USING (program_id, op_id)
    INNER JOIN main.blocks USING (program_id, block_id)
    INNER JOIN main.ops AS parent ON blocks.parent_op_id = parent.op_id
    WHERE ops.category = 'terminator'
)

-- A body can yield a value from outside it, so the terminator tells the body where there is one.
SELECT
    flows.program_id,
    coalesce(listed.block_id, yielded.block_id) AS block_id,
    flows.source_id AS value_id,
    flows.value_id AS outer_value_id
FROM main.flows
INNER JOIN main.ssa_values AS result USING (program_id, value_id)
INNER JOIN main.ssa_values AS yielded ON flows.source_id = yielded.value_id
LEFT JOIN listed
    ON result.op_id = listed.op_id AND result.position = listed.position AND flows.source_id = listed.value_id
WHERE flows.kind = 'yield'
GROUP BY ALL;

-- For each yielded value, the results that it becomes on its way out of the bodies, nearest first. Where several
-- bodies yield it, `block` counts before its own.
CREATE MACRO _yielded_outward(program, block) AS TABLE
-- Each yielded value, with the next result that it becomes.
WITH RECURSIVE steps AS MATERIALIZED (
    SELECT value_id, arg_max(yielded.outer_value_id, (yielded.block_id = block, yielded.outer_value_id)) AS next_id
    FROM main.yielded_values AS yielded
    INNER JOIN main.ssa_values USING (program_id, value_id)
    WHERE program_id = program AND yielded.block_id IN (block, ssa_values.block_id)
    GROUP BY value_id
),

-- Each value, with the results that it has become so far on its way out.
outward (value_id, last_id, outer_ids) AS (
    SELECT value_id, next_id, [next_id] FROM steps
    UNION ALL
    SELECT outward.value_id, steps.next_id, list_append(outward.outer_ids, steps.next_id)
    FROM outward
    INNER JOIN steps ON outward.last_id = steps.value_id
    WHERE NOT list_contains(outward.outer_ids, steps.next_id)
)

SELECT value_id, arg_max(outer_ids, len(outer_ids)) AS outer_ids FROM outward GROUP BY value_id;
