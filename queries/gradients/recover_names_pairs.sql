-- Only for ProgramDesc, in which a gradient is named after its variable, with `@GRAD`.

-- Each gradient op with its forward op. Branches and loops share a scope variable; other ops share names.
CREATE VIEW _internal._named_op_pairs AS
FROM _declared_columns(NULL::STRUCT(op_id BIGINT, gradient_op_id BIGINT));

CREATE MACRO _make_named_op_pairs() AS TABLE
-- Each gradient op that reads a scope, with the op that wrote it: a branch, a loop or a Python layer.
WITH control AS MATERIALIZED (
    SELECT scope.producer_id AS op_id, scope.op_id AS gradient_op_id, reader.op_type = 'pylayer_grad' AS is_users_own
    FROM _named_reads AS scope
    INNER JOIN _named_ops AS reader USING (op_id)
    WHERE scope.kind = 'scope' AND reader.category = 'gradient' AND scope.producer_id < scope.op_id
),

-- Each backward body, with the forward body that it mirrors (its home).
mirrors AS (
    SELECT back.block_id, min(forth.block_id) AS home, bool_or(control.is_users_own) AS is_users_own
    FROM control
    INNER JOIN main.blocks AS forth ON control.op_id = forth.parent_op_id
    INNER JOIN main.blocks AS back ON control.gradient_op_id = back.parent_op_id
    GROUP BY back.block_id
),

-- Each op that is not a recomputation, once for each type that its gradient op may have.
forward AS MATERIALIZED (
    SELECT
        program_id,
        op_id,
        op_type,
        block_id AS home,
        unnest(list_distinct([gradient_op, op_type || '_grad'])) AS type
    FROM _named_ops
    WHERE job IS DISTINCT FROM 'recompute'
),

-- The slots that take no gradient.
idle AS (
    SELECT op_type, name FROM main.op_slots WHERE dialect = 'program_desc' AND NOT takes_gradient
),

-- The backward ops that are left to pair by names, each with the block in which to look for its forward op.
backward AS MATERIALIZED (
    SELECT program_id, op_id, op_type AS type, coalesce(mirrors.home, block_id) AS home, pass
    FROM _named_ops
    LEFT JOIN mirrors USING (block_id)
    WHERE
        is_backward AND mirrors.is_users_own IS NOT TRUE AND op_id NOT IN (SELECT gradient_op_id FROM control)
        AND coalesce(job, '') NOT IN ('recompute', 'accumulate')
),

-- Each forward op, with its clues: lists of names that its gradient op would show too. The best is the block with a
-- result and an operand. The others serve an op that has no gradient to name on one side, or whose forward op is in
-- another block.
forward_clues AS (
    SELECT forward.program_id, forward.type, op_id, [forward.home::TEXT, result.name, operand.name] AS clue
    FROM forward
    INNER JOIN _named_writes AS result USING (op_id)
    INNER JOIN _named_reads AS operand USING (op_id)
    ANTI JOIN idle ON forward.op_type = idle.op_type AND operand.slot = idle.name AND forward.type <> 'increment'
    WHERE result.kind IS DISTINCT FROM 'scope'
    UNION ALL
    SELECT forward.program_id, forward.type, op_id, unnest([['result', result.name], [result.slot, result.name]])
    FROM forward
    INNER JOIN _named_writes AS result USING (op_id)
    UNION ALL
    SELECT forward.program_id, forward.type, op_id, ['operand', operand.name]
    FROM forward
    INNER JOIN _named_reads AS operand USING (op_id)
),

-- Each backward op, with its clues. Priority 1 is the best. `increment` is undone on the variable itself.
backward_clues AS MATERIALIZED (
    SELECT
        backward.*,
        1 AS priority,
        [backward.home::TEXT, coalesce(operand.stem, operand.name), coalesce(result.stem, result.name)] AS clue
    FROM backward
    INNER JOIN _named_reads AS operand USING (op_id)
    INNER JOIN _named_writes AS result USING (op_id)
    WHERE backward.type = 'increment' OR (operand.stem IS NOT NULL AND result.stem IS NOT NULL)
    UNION ALL
    SELECT
        backward.*,
        if(operand.stem IS NULL, 3, 2),
        if(operand.stem IS NULL, [operand.slot, operand.name], ['result', operand.stem])
    FROM backward
    INNER JOIN _named_reads AS operand USING (op_id)
    ANTI JOIN _named_writes AS result ON operand.op_id = result.op_id AND operand.stem = result.stem
    WHERE operand.stem IS NULL OR ends_with(operand.slot, '@GRAD') OR NOT ends_with(backward.type, '_grad')
    UNION ALL
    SELECT backward.*, 4, ['operand', result.stem]
    FROM backward
    INNER JOIN _named_writes AS result USING (op_id)
    WHERE result.stem IS NOT NULL AND ends_with(backward.type, '_grad')
),

-- The forward clues that a backward op has too, numbered in program order. Among ops with the same names, Paddle leaves
-- out only late ones, so the first has the last gradient op.
forward_turns AS (
    SELECT
        *,
        row_number() OVER (alike ORDER BY op_id) AS turn,
        max(op_id) OVER alike = min(op_id) OVER alike AS is_alone
    FROM forward_clues
    SEMI JOIN backward_clues USING (program_id, type, clue)
    WINDOW alike AS (PARTITION BY program_id, type, clue)
),

-- The backward clues, numbered from the last op of each pass.
backward_turns AS (
    SELECT *, row_number() OVER (PARTITION BY program_id, type, clue, pass ORDER BY op_id DESC) AS turn
    FROM backward_clues
),

-- The pairs of ops with a common clue: one that only this forward op has, or the best clue at the same turn.
matches AS (
    SELECT forth.op_id, back.op_id AS gradient_op_id, back.priority * 2 AS weakness
    FROM backward_turns AS back
    INNER JOIN forward_turns AS forth USING (program_id, type, clue)
    WHERE forth.is_alone AND forth.turn = 1
    UNION ALL
    SELECT forth.op_id, back.op_id, 3
    FROM backward_turns AS back
    INNER JOIN forward_turns AS forth USING (program_id, type, clue, turn)
    WHERE back.priority = 1 AND NOT forth.is_alone
),

-- Each backward op, with the earlier ops that match it most strongly.
best_matches AS (
    SELECT op_id, gradient_op_id
    FROM matches
    WHERE op_id < gradient_op_id
    QUALIFY weakness = min(weakness) OVER (PARTITION BY gradient_op_id)
)

SELECT op_id, gradient_op_id FROM control
UNION ALL
SELECT any_value(op_id), gradient_op_id
FROM best_matches
GROUP BY gradient_op_id
HAVING min(op_id) = max(op_id);
