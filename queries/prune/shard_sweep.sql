-- Sharding's sweep goes through a program backward, and drops each op whose outputs are all marked removable.
-- Dropping an op can mark its inputs, and can unmark them. So this is no closure: the steps must run in order.
--
-- shard_steps.sql lays out the steps. One removes an op, crops an input or an output off a branch, or marks a variable
-- in a branch's body. Its touches say, for each variable, what must hold for it to be taken and what it then changes.
-- An op is tracked if it depends on a start variable, such as a gradient. Its tracked reads are uses, and it is a
-- generator of what it writes. docs/guides/sharding.md has the rules.

-- Runs the steps, those of all programs side by side, and gives the ones that were taken. The keyed rows are the
-- variables, and below zero the steps, so that a step costs a few lookups however long the program is.
CREATE MACRO _sweep(steps, accesses, variables) AS TABLE -- noqa: CP02
-- Each variable, with a summary of the accesses that no step can drop.
WITH RECURSIVE staying AS ( -- noqa: PRS
    SELECT
        variable_id,
        max(op_id) FILTER (WHERE is_tracked AND NOT is_write) AS last_use,
        max(op_id) FILTER (WHERE is_tracked AND is_write) AS last_generator,
        bool_or(NOT is_write) AS is_read,
        bool_or(is_write) AS is_written
    FROM query_table(accesses)
    WHERE action IS NULL
    GROUP BY variable_id
),

-- Each step with its touches, and whether it is the first of its program.
linked AS (
    SELECT
        step,
        op_id,
        -- A step also touches its own row, to record the outcome, and the next one's, to wake it.
        touches || [
            {'variable_id': -step, 'marks': TRUE},
            {'variable_id': -lead(step) OVER by_program, 'marks': NULL}
        ] AS touches,
        row_number() OVER by_program = 1 AS is_first
    FROM query_table(steps)
    WINDOW by_program AS (PARTITION BY program_id ORDER BY step)
),

-- The current state of each variable and each step. A step that is marked was taken.
-- Each round takes every program's due step: it asks its variables, updates them, and wakes the next step.
state (id, is_marked, last_use, last_generator, is_read, is_written, op_id, touches, is_due) USING KEY (id) AS (
    (
        SELECT
            variable_id, is_marked, last_use, last_generator, staying.is_read, staying.is_written, NULL, NULL, FALSE
        FROM query_table(variables) AS known
        LEFT JOIN staying USING (variable_id)
        UNION ALL
        SELECT -step, FALSE, NULL, NULL, NULL, NULL, op_id, touches, is_first FROM linked
    )
    UNION ALL
    SELECT
        was.id,
        CASE
            WHEN NOT is_taken THEN was.is_marked
            WHEN touch.marks THEN TRUE
            -- A variable that loses a read is removable if no use is left after its last generator.
            WHEN touch.crops THEN NOT touch.is_start AND (
                coalesce(greatest(was.last_generator, touch.pending_generator), 0)
                >= coalesce(greatest(was.last_use, touch.pending_use), 0)
            )
            ELSE was.is_marked
        END,
        -- A step that is not taken leaves its accesses in the program, so they count from now on.
        greatest(was.last_use, if(touch.uses AND NOT is_taken, step_op_id, NULL)),
        greatest(was.last_generator, if(touch.generates AND NOT is_taken, step_op_id, NULL)),
        was.is_read IS TRUE OR (touch.reads AND NOT is_taken) IS TRUE,
        was.is_written IS TRUE OR (touch.writes AND NOT is_taken) IS TRUE,
        was.op_id,
        -- Ids fall from step to step, so of the touched rows only the next step's has a lower one than this step.
        if(was.id < step_id, was.touches, NULL),
        was.id < step_id
    FROM (
        SELECT step_id, step_op_id, is_taken, unnest(seen, max_depth := 2)
        FROM (
            SELECT
                due.step_id,
                due.step_op_id,
                bool_and(
                    CASE due.touch.asks
                        WHEN 'marked' THEN known.is_marked
                        WHEN 'unread' THEN known.is_read IS NOT TRUE
                        WHEN 'unwritten' THEN known.is_written IS NOT TRUE
                    END
                ) AS is_taken,
                list(struct_pack(touch := due.touch, was := known)) AS seen
            FROM (
                SELECT
                    id AS step_id,
                    op_id AS step_op_id,
                    unnest(touches) AS touch,
                    -- Only a join on a plain column is a lookup. One on touch.variable_id would scan all rows.
                    unnest(list_transform(touches, lambda each: each.variable_id)) AS variable_id
                FROM state
                WHERE is_due
            ) AS due
            INNER JOIN recurring.state AS known ON due.variable_id = known.id
            GROUP BY due.step_id, due.step_op_id
        ) AS decided
    ) AS outcome
)

SELECT program_id, step, taken.op_id, action, subject
FROM query_table(steps) AS taken
INNER JOIN state ON -taken.step = state.id
WHERE state.is_marked;

-- The steps that the sweep takes: program_id, step, op_id, action and subject (the variable of a mark or a crop).
-- The variables that it marks up front come first, as step 0 without an op. The updates that it left come last.
CREATE MACRO _swept_steps(program_ids, unowned_names, start_names, reserved_names, variables) AS TABLE
-- Each name that a user may give, with its variable.
WITH _names AS MATERIALIZED (
    FROM _variable_names(program_ids, variables)
),

-- Each access to a variable, and whether it is tracked.
_tracked AS MATERIALIZED (
    FROM _shard_accesses(program_ids, start_names, variables, '_names')
),

-- The variables of other shards, with their optimizer state.
_unowned AS MATERIALIZED (
    FROM _unowned_variables(program_ids, unowned_names, variables, '_names', '_tracked')
),

-- The variables that dropping an op must leave as they are.
_reserved AS MATERIALIZED (
    SELECT DISTINCT program_id, variable FROM _names WHERE name IN (SELECT unnest(reserved_names::VARCHAR[]))
),

-- Each variable of each block, numbered, as the sweep finds it.
_swept_variables AS MATERIALIZED (
    FROM _sweep_variables('_tracked', '_unowned', '_reserved')
),

-- Each access, with the step that can drop it.
_swept_accesses AS MATERIALIZED (
    FROM _sweep_accesses(program_ids, '_tracked', '_swept_variables')
),

-- The steps that the sweep may take, in order.
_steps AS MATERIALIZED (
    FROM _sweep_steps(program_ids, '_swept_accesses', '_swept_variables')
),

-- The steps that it takes.
taken AS MATERIALIZED (
    SELECT program_id, step, op_id, action, subject FROM _sweep('_steps', '_swept_accesses', '_swept_variables')
)

FROM taken
UNION ALL
SELECT program_id, (SELECT count(*) FROM _steps) + row_number() OVER (ORDER BY op_id DESC), op_id, 'remove', ''
FROM _unowned_updates(program_ids, '_unowned', variables)
WHERE op_id NOT IN (SELECT op_id FROM taken WHERE action = 'remove')
UNION ALL
SELECT program_id, 0, NULL, 'mark', variable FROM _unowned
UNION ALL
-- A name that no program has is a mistake, and not a shard that owns everything.
SELECT NULL, NULL, NULL, 'remove', NULL
FROM unnest(list_concat(unowned_names::VARCHAR[], start_names::VARCHAR[], reserved_names::VARCHAR[])) AS given (name)
WHERE CASE WHEN name IN (SELECT name FROM _names) THEN FALSE ELSE error(format('no variable named ''{}''', name)) END;
