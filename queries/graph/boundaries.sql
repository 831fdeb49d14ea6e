-- All that each op of some programs reads: its operands, then the outer values that its bodies capture, then what
-- it reads without listing it. A loop variable's first value is listed again if the body also captures it.
--
-- program_ids: a list of ids, or 'all'.
-- Returns program_id, op_id, value_id, kind (operand, capture or implicit) and position.
--
-- Example:
--   FROM real_inputs_of([1]);
CREATE MACRO real_inputs_of(program_ids) AS TABLE
-- The operands that each op lists.
WITH operands AS NOT MATERIALIZED (
    SELECT program_id, op_id, value_id, position FROM main.uses WHERE _chosen(program_id, program_ids)
),

-- The ops with a body that takes arguments.
with_arguments AS (
    SELECT blocks.parent_op_id AS op_id
    FROM main.ssa_values
    INNER JOIN main.blocks USING (block_id)
    WHERE _chosen(ssa_values.program_id, program_ids) AND ssa_values.origin = 'argument' AND ssa_values.position = 0
),

-- The operands of all other ops. A capture or an implicit read of one of these gets no second row.
listed AS (
    SELECT op_id, value_id FROM operands ANTI JOIN with_arguments USING (op_id)
),

-- What each op reads without listing it: the captures of its bodies, and its implicit uses.
unlisted AS (
    SELECT program_id, op_id, value_id, 'capture' AS kind, position FROM captures_of(program_ids)
    UNION ALL
    SELECT program_id, op_id, value_id, 'implicit', value_id
    FROM main.implicit_uses
    WHERE _chosen(program_id, program_ids) AND kind NOT IN ('condition', 'body')
),

-- Each operand, and one row for each other value that the op reads.
everything AS (
    SELECT program_id, op_id, value_id, 'operand' AS kind, position FROM operands
    UNION ALL
    SELECT program_id, op_id, value_id, min(kind), arg_min(position, kind)
    FROM unlisted
    ANTI JOIN listed USING (op_id, value_id)
    GROUP BY program_id, op_id, value_id
)

SELECT
    program_id,
    op_id,
    value_id,
    kind,
    row_number() OVER (PARTITION BY op_id ORDER BY kind <> 'operand', kind, position) - 1 AS position
FROM everything;

-- All that each op of some programs changes: its results, then the targets that it or its bodies may overwrite.
-- Whatever may share a target's memory is a target too.
--
-- program_ids: a list of ids, or 'all'.
-- Returns program_id, op_id, value_id (of a target: as it was before the op), kind (result or target) and position.
--
-- Example:
--   FROM real_outputs_of([1]);
CREATE MACRO real_outputs_of(program_ids) AS TABLE
-- Each value, with the op that writes it and the variable that it belongs to.
WITH written AS MATERIALIZED (
    SELECT ssa_values.program_id, value_id, op_id, position, kind, variables.variable
    FROM main.ssa_values
    INNER JOIN _variables(program_ids) AS variables USING (value_id)
    WHERE _chosen(ssa_values.program_id, program_ids)
),

-- The values that an op may overwrite, best first: in-place targets, captures, and what stays if a write is skipped.
earlier AS (
    SELECT op_id, target_id AS value_id, 0 AS priority FROM in_place_writes_of(program_ids)
    UNION ALL
    SELECT op_id, value_id, 1 FROM captures_of(program_ids)
    UNION ALL
    SELECT written.op_id, flows.source_id, 2
    FROM main.flows
    INNER JOIN written USING (value_id)
    WHERE _chosen(flows.program_id, program_ids) AND flows.kind = 'bypass'
),

-- The results of each op, and one target for each of those variables that it writes.
everything AS (
    SELECT program_id, op_id, value_id, 'result' AS kind, position
    FROM written
    WHERE op_id IS NOT NULL AND position IS NOT NULL
    UNION ALL
    SELECT target.program_id, earlier.op_id, arg_min(value_id, (earlier.priority, value_id)), 'target', NULL
    FROM earlier
    INNER JOIN written AS target USING (value_id)
    SEMI JOIN written ON earlier.op_id = written.op_id AND target.variable = written.variable
    WHERE target.kind IS DISTINCT FROM 'stack'
    GROUP BY target.program_id, earlier.op_id, target.variable
)

SELECT
    program_id,
    op_id,
    value_id,
    kind,
    row_number() OVER (PARTITION BY op_id ORDER BY kind, position, value_id) - 1 AS position
FROM everything;

-- What the loops of some programs carry from round to round. An outer tensor that a body overwrites is carried
-- too, and has no position; a format without block arguments has only those.
--
-- program_ids: a list of ids, or 'all'.
-- Returns program_id, op_id (the loop), position, and four value ids: input_id (before the loop), argument_id (as
-- the body sees it), next_id (at the end of a round) and result_id (after the loop).
--
-- Example:
--   FROM loop_variables_of([1]);
CREATE MACRO loop_variables_of(program_ids) AS TABLE
-- Each value that a loop carries, with its sources in the first round and in the later ones.
WITH carried AS (
    SELECT
        value_id AS argument_id,
        max(source_id) FILTER (WHERE kind = 'enter') AS input_id,
        max(source_id) FILTER (WHERE kind = 'repeat') AS next_id
    FROM main.flows
    WHERE _chosen(program_id, program_ids) AND kind IN ('enter', 'repeat')
    GROUP BY value_id
    HAVING bool_or(kind = 'repeat')
),

-- The values in which control flow merges. The results of loops are among them.
merged AS (
    SELECT value_id, op_id, position, name
    FROM main.ssa_values
    WHERE _chosen(program_id, program_ids) AND origin = 'merge'
),

-- Each listed result, with its sources before and after the rounds. Its position need not be its argument's, so `turn`
-- tells apart those with the same sources.
results AS (
    SELECT
        value_id,
        op_id,
        max(source_id) FILTER (WHERE kind = 'bypass') AS input_id,
        max(source_id) FILTER (WHERE kind = 'yield') AS next_id,
        row_number() OVER (PARTITION BY op_id, input_id, next_id ORDER BY position) AS turn
    FROM merged
    INNER JOIN main.flows USING (value_id)
    WHERE _chosen(program_id, program_ids) AND position IS NOT NULL
    GROUP BY value_id, op_id, position
),

-- Each carried value, with its loop, its position, and the name that it has at the end of a round.
heads AS (
    SELECT
        head.program_id,
        blocks.parent_op_id AS op_id,
        head.position,
        carried.*,
        last_write.name AS last_name,
        row_number() OVER (PARTITION BY blocks.parent_op_id, input_id, next_id ORDER BY head.position) AS turn
    FROM carried
    INNER JOIN main.ssa_values AS head ON carried.argument_id = head.value_id
    INNER JOIN main.ssa_values AS last_write ON carried.next_id = last_write.value_id
    INNER JOIN main.blocks ON head.block_id = blocks.block_id
    WHERE _chosen(head.program_id, program_ids) AND _chosen(last_write.program_id, program_ids)
)

SELECT
    heads.program_id,
    heads.op_id,
    heads.position,
    heads.input_id,
    heads.argument_id,
    heads.next_id,
    coalesce(results.value_id, by_name.value_id) AS result_id
FROM heads
LEFT JOIN results USING (op_id, input_id, next_id, turn)
LEFT JOIN merged AS by_name ON heads.op_id = by_name.op_id AND heads.last_name = by_name.name;

-- The pushed value behind each value that a backward body pops from a stack, in some programs.
--
-- program_ids: a list of ids, or 'all'.
-- Returns program_id, op_id (the pop), position, value_id (the popped copy), pushed_id, and result_id (the first
-- result of a branch that is the pushed value too, or NULL).
--
-- Example:
--   FROM popped_values_of([1]);
CREATE MACRO popped_values_of(program_ids) AS TABLE
-- Each value that a body of a branch yields, with the first result that it becomes.
WITH branch_results AS (
    SELECT flows.source_id, min(value_id) AS result_id
    FROM main.flows
    INNER JOIN main.ssa_values AS merged USING (value_id)
    INNER JOIN main.ops USING (op_id)
    WHERE
        _chosen(flows.program_id, program_ids)
        AND _chosen(merged.program_id, program_ids)
        AND _chosen(ops.program_id, program_ids)
        AND flows.kind = 'yield'
        AND merged.position IS NOT NULL
        AND ops.category = 'branch'
    GROUP BY flows.source_id
)

SELECT flows.program_id, popped.op_id, popped.position, value_id, source_id AS pushed_id, branch_results.result_id
FROM main.flows
INNER JOIN main.ssa_values AS popped USING (value_id)
LEFT JOIN branch_results USING (source_id)
WHERE _chosen(flows.program_id, program_ids) AND _chosen(popped.program_id, program_ids) AND flows.kind = 'stack';

-- real_inputs_of for all programs.
--
-- Example:
--   SELECT kind, count(*) FROM real_inputs GROUP BY ALL;
CREATE VIEW real_inputs AS
SELECT program_id, op_id, value_id, kind, position FROM real_inputs_of('all');

-- real_outputs_of for all programs.
--
-- Example:
--   SELECT op_id, value_id FROM real_outputs WHERE kind = 'target';
CREATE VIEW real_outputs AS
SELECT program_id, op_id, value_id, kind, position FROM real_outputs_of('all');

-- loop_variables_of for all programs.
--
-- Example:
--   SELECT op_id, count(*) FROM loop_variables GROUP BY ALL;
CREATE VIEW loop_variables AS
SELECT program_id, op_id, position, input_id, argument_id, next_id, result_id FROM loop_variables_of('all');

-- popped_values_of for all programs.
--
-- Example:
--   SELECT value_id, pushed_id FROM popped_values;
CREATE VIEW popped_values AS
SELECT program_id, op_id, position, value_id, pushed_id, result_id FROM popped_values_of('all');
