-- Lays out the steps that sharding's sweep may take. shard_sweep.sql runs them.

-- The unowned variables, and the state of the optimizer ops that update only those.
CREATE MACRO _unowned_variables(program_ids, unowned_names, variables, names, accesses) AS TABLE
-- The variables that the given names mean.
WITH given AS MATERIALIZED (
    SELECT program_id, variable FROM query_table(names) WHERE name IN (SELECT unnest(unowned_names::VARCHAR[]))
),

-- Each variable that an optimizer op reads, with its slot.
operands AS MATERIALIZED (
    SELECT named.program_id, op_id, slot, named.variable
    FROM _optimizer_operands(program_ids)
    INNER JOIN query_table(variables) AS named USING (value_id)
),

-- Each optimizer op, and whether all the parameters that it updates are unowned.
optimizers AS (
    SELECT op_id, bool_and(given.variable IS NOT NULL) AS is_unowned
    FROM operands
    LEFT JOIN given USING (program_id, variable)
    WHERE operands.slot = 'param'
    GROUP BY op_id
),

-- The variables that may be the state of an op: what it writes, and the loaded tensors that it reads as an optimizer.
state AS (
    SELECT program_id, op_id, variable FROM query_table(accesses) WHERE is_write
    UNION ALL
    SELECT operands.program_id, operands.op_id, operands.variable
    FROM operands
    SEMI JOIN main.parameters ON operands.program_id = parameters.program_id AND operands.variable = parameters.name
    WHERE operands.slot NOT IN ('grad', 'learning_rate', 'skip_update')
)

SELECT program_id, variable FROM given
UNION
SELECT program_id, variable
FROM state
INNER JOIN optimizers USING (op_id)
GROUP BY program_id, variable
HAVING bool_and(optimizers.is_unowned);

-- Each variable of each block as the sweep finds it, numbered.
CREATE MACRO _sweep_variables(accesses, unowned, reserved) AS TABLE
-- Each variable of each block, with a summary of its accesses.
WITH own AS (
    SELECT
        program_id,
        block_id,
        variable,
        bool_or(op_id IS NULL) AS is_start,
        bool_or(is_tracked) AS is_tracked,
        bool_or(NOT is_write) AS is_read,
        bool_or(is_write AND op_id IS NOT NULL) AS is_written
    FROM query_table(accesses)
    GROUP BY program_id, block_id, variable
)

SELECT
    own.*,
    row_number() OVER () AS variable_id,
    blocks.parent_op_id,
    blocks.position = 0 AND disowned.variable IS NOT NULL AS is_marked,
    own.is_tracked AND kept.variable IS NULL AS is_croppable
FROM own
INNER JOIN main.blocks USING (program_id, block_id)
LEFT JOIN query_table(unowned) AS disowned USING (program_id, variable)
LEFT JOIN query_table(reserved) AS kept USING (program_id, variable);

-- Each access with the step that can drop it, if any. A step is (op_id, action, subject). An ordinary op is one
-- step, 'remove'. A branch stays, and has a step for each variable that it passes: 'crop output' or 'crop input'.
CREATE MACRO _sweep_accesses(program_ids, accesses, variables) AS TABLE
-- Each access by an op, with the number of its variable. may_go: the sweep could mark that variable.
WITH numbered AS MATERIALIZED (
    SELECT access.*, known.variable_id, known.is_marked OR known.is_tracked OR known.parent_op_id IS NOT NULL AS may_go
    FROM query_table(accesses) AS access
    INNER JOIN query_table(variables) AS known USING (block_id, variable)
    WHERE access.op_id IS NOT NULL
),

-- The ops that the sweep may remove: all that they write may go, and they are of no sort that always stays.
candidates AS (
    SELECT op_id
    FROM numbered
    INNER JOIN main.ops USING (op_id)
    WHERE
        _chosen(ops.program_id, program_ids)
        AND numbered.is_write
        AND ops.category NOT IN ('branch', 'input', 'parameter')
        AND NOT _is_skipped_communication(ops.kind)
        AND ops.kind NOT IN ('c_gen_nccl_id', 'c_gen_bkcl_id', 'c_gen_xccl_id', 'c_comm_init', 'send_v2', 'recv_v2')
    GROUP BY op_id
    HAVING bool_and(numbered.may_go)
),

-- Each op with bodies, and each variable that those read or write.
inside AS (
    SELECT parent_op_id AS op_id, variable, bool_or(is_read) AS is_read, bool_or(is_written) AS is_written
    FROM query_table(variables)
    GROUP BY parent_op_id, variable
)

SELECT
    numbered.*,
    CASE
        WHEN candidates.op_id IS NOT NULL THEN 'remove'
        WHEN numbered.is_write AND inside.is_written THEN 'crop output'
        WHEN numbered.is_forwarded AND NOT numbered.is_write AND inside.is_read THEN 'crop input'
    END AS action,
    if(action = 'remove', '', variable) AS subject
FROM numbered
LEFT JOIN candidates USING (op_id)
LEFT JOIN inside USING (op_id, variable);

-- The steps in the order that they run, each with what it asks of variables and does to them. Before the bodies of
-- a branch are swept, its removable outputs are marked in them; afterward it loses what they no longer touch.
CREATE MACRO _sweep_steps(program_ids, accesses, variables) AS TABLE
-- Each step, with each variable that it touches in the block of its op, and how.
WITH direct AS MATERIALIZED (
    SELECT
        program_id,
        op_id,
        action,
        subject,
        variable_id,
        bool_or(NOT is_write) AS reads,
        bool_or(is_write) AS writes,
        bool_or(NOT is_write AND is_tracked) AS uses,
        bool_or(is_write AND is_tracked) AS generates
    FROM query_table(accesses)
    WHERE action IS NOT NULL
    GROUP BY program_id, op_id, action, subject, variable_id
),

-- The steps that crop, each with the number that its variable has in each body.
crops AS MATERIALIZED (
    SELECT direct.*, inside.variable_id AS inner_id
    FROM direct
    INNER JOIN query_table(variables) AS inside
        ON direct.op_id = inside.parent_op_id AND direct.subject = inside.variable
    WHERE direct.action <> 'remove'
),

-- Each variable that a step touches, with what it must be for the step to be taken (asks). Adds the `mark` steps.
touches AS (
    SELECT *, CASE WHEN writes AND action = 'remove' THEN 'marked' END AS asks FROM direct
    UNION ALL BY NAME
    SELECT program_id, op_id, action, subject, inner_id AS variable_id, if(writes, 'unwritten', 'unread') AS asks
    FROM crops
    UNION ALL BY NAME
    SELECT DISTINCT program_id, op_id, 'mark' AS action, subject, variable_id, 'marked' AS asks FROM crops WHERE writes
    UNION ALL BY NAME
    SELECT program_id, op_id, 'mark' AS action, subject, inner_id AS variable_id, TRUE AS marks FROM crops WHERE writes
),

-- Each op with bodies, and the last op inside them at any depth.
last_inside AS (
    SELECT around.op_id, max(ops.op_id) AS last_id
    FROM _enclosing(program_ids) AS around
    INNER JOIN main.ops USING (block_id)
    WHERE _chosen(ops.program_id, program_ids)
    GROUP BY around.op_id
),

-- The touches, with their steps numbered from the end of the program backward.
ordered AS (
    SELECT
        touches.*,
        dense_rank() OVER (
            ORDER BY if(action = 'mark', last_inside.last_id, op_id) DESC, action <> 'mark', op_id, action DESC, subject
        ) AS step
    FROM touches
    LEFT JOIN last_inside USING (op_id)
),

-- Each touch, with the last op that uses and the last that generates its variable among the steps to come.
-- Inputs are cropped while their op still counts as a generator.
pending AS (
    SELECT
        ordered.*,
        max(if(uses, op_id, NULL)) OVER (later ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS pending_use,
        max(if(generates, op_id, NULL)) OVER (later ROWS UNBOUNDED PRECEDING) AS pending_generator
    FROM ordered
    WINDOW later AS (PARTITION BY variable_id ORDER BY step DESC)
)

SELECT
    program_id,
    step,
    op_id,
    action,
    subject,
    list(
        struct_pack(
            variable_id, asks, reads, writes, uses, generates, marks, pending_use, pending_generator,
            crops := reads AND known.is_croppable,
            is_start := known.is_start
        )
    ) AS touches
FROM pending
INNER JOIN query_table(variables) AS known USING (program_id, variable_id)
GROUP BY program_id, step, op_id, action, subject;
