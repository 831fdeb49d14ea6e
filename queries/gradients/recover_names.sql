-- This is about ProgramDesc's own convention: a gradient is named after its variable, with `@GRAD`.

-- ProgramDesc names a gradient after its variable. A name can be written many times, so names pair the ops first,
-- and the ops then tell which write a gradient belongs to.

-- The values of the programs that have named gradients. `stem` is the variable that a gradient's name refers to. A
-- value that a rewrite put in the place of another has that one's name, and its id as original_id.
CREATE MACRO _named_values(program_ids) AS TABLE
-- The values of those programs, under the names that the file gives them.
WITH stated AS MATERIALIZED (
    SELECT program_id, value_id, op_id, block_id, name, origin, slot, slot_index, position, kind
    FROM main.ssa_values
    WHERE
        _chosen(program_id, program_ids)
        AND program_id IN (
            SELECT program_id FROM main.ssa_values WHERE _chosen(program_id, program_ids) AND contains(name, '@GRAD')
        )
),

-- The same values under the names of their originals, with what their own names say of them.
chosen AS MATERIALIZED (
    SELECT
        stated.* REPLACE (_copied_name(coalesce(original.name, stated.name)) AS name),
        coalesce(stand_in.original_id, stated.value_id) AS original_id,
        original.op_id AS original_op_id,
        contains(stated.name, '.subprog_') AS is_recomputed,
        contains(stated.name, '@BroadCast') AS is_received,
        _is_accumulator(stated.name) AS is_accumulator
    FROM stated
    LEFT JOIN _stand_ins(program_ids) AS stand_in USING (value_id)
    LEFT JOIN stated AS original ON stand_in.original_id = original.value_id
),

-- The distinct names of each program.
names AS MATERIALIZED (
    SELECT DISTINCT program_id, name FROM chosen
),

-- Each name of a gradient, with its part before `@GRAD`, once for each number of prefixes `grad/` to strip from that.
parsed AS (
    SELECT
        program_id,
        name,
        regexp_extract(name, '^(.+)@GRAD(_\d+)?(@.*)?$', 1) AS prefixed,
        unnest(range(len(regexp_extract(name, '^(grad/)*')) // 5 + 1)) AS stripped
    FROM names
    WHERE contains(name, '@GRAD')
),

-- Each name of a gradient, with the name of its variable. Pass n > 1 avoids a clash with n prefixes `grad/`, which may
-- stand before those of an earlier pass.
stems AS (
    SELECT parsed.program_id, parsed.name, arg_min(names.name, if(stripped = 1, len(prefixed), stripped)) AS stem
    FROM parsed
    INNER JOIN names ON parsed.program_id = names.program_id AND parsed.prefixed[5 * parsed.stripped + 1:] = names.name
    GROUP BY parsed.program_id, parsed.name
)

SELECT chosen.*, stems.stem FROM chosen LEFT JOIN stems USING (program_id, name);

-- Each gradient op with its forward op. Branches and loops share a scope variable; other ops share names.
CREATE MACRO _named_op_pairs(named_ops, reads, writes) AS TABLE
-- Each gradient op that reads a scope, with the op that wrote it: a branch, a loop or a Python layer.
WITH control AS MATERIALIZED (
    SELECT scope.producer_id AS op_id, scope.op_id AS gradient_op_id, reader.op_type = 'pylayer_grad' AS is_users_own
    FROM query_table(reads) AS scope
    INNER JOIN query_table(named_ops) AS reader USING (op_id)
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
    FROM query_table(named_ops)
    WHERE job IS DISTINCT FROM 'recompute'
),

-- The slots that take no gradient.
idle AS (
    SELECT op_type, name FROM main.op_slots WHERE dialect = 'program_desc' AND NOT takes_gradient
),

-- The backward ops that are left to pair by names, each with the block in which to look for its forward op.
backward AS MATERIALIZED (
    SELECT program_id, op_id, op_type AS type, coalesce(mirrors.home, block_id) AS home, pass
    FROM query_table(named_ops)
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
    INNER JOIN query_table(writes) AS result USING (op_id)
    INNER JOIN query_table(reads) AS operand USING (op_id)
    ANTI JOIN idle ON forward.op_type = idle.op_type AND operand.slot = idle.name AND forward.type <> 'increment'
    WHERE result.kind IS DISTINCT FROM 'scope'
    UNION ALL
    SELECT forward.program_id, forward.type, op_id, unnest([['result', result.name], [result.slot, result.name]])
    FROM forward
    INNER JOIN query_table(writes) AS result USING (op_id)
    UNION ALL
    SELECT forward.program_id, forward.type, op_id, ['operand', operand.name]
    FROM forward
    INNER JOIN query_table(reads) AS operand USING (op_id)
),

-- Each backward op, with its clues. Priority 1 is the best. `increment` is undone on the variable itself.
backward_clues AS MATERIALIZED (
    SELECT
        backward.*,
        1 AS priority,
        [backward.home::TEXT, coalesce(operand.stem, operand.name), coalesce(result.stem, result.name)] AS clue
    FROM backward
    INNER JOIN query_table(reads) AS operand USING (op_id)
    INNER JOIN query_table(writes) AS result USING (op_id)
    WHERE backward.type = 'increment' OR (operand.stem IS NOT NULL AND result.stem IS NOT NULL)
    UNION ALL
    SELECT
        backward.*,
        if(operand.stem IS NULL, 3, 2),
        if(operand.stem IS NULL, [operand.slot, operand.name], ['result', operand.stem])
    FROM backward
    INNER JOIN query_table(reads) AS operand USING (op_id)
    ANTI JOIN query_table(writes) AS result ON operand.op_id = result.op_id AND operand.stem = result.stem
    WHERE operand.stem IS NULL OR ends_with(operand.slot, '@GRAD') OR NOT ends_with(backward.type, '_grad')
    UNION ALL
    SELECT backward.*, 4, ['operand', result.stem]
    FROM backward
    INNER JOIN query_table(writes) AS result USING (op_id)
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

-- The links of the programs whose gradients are named. The columns are those of `_recovered`.
CREATE MACRO _recovered_by_name(program_ids) AS TABLE
-- The values, each gradient with the name of its variable as `stem`.
WITH _variables AS MATERIALIZED (FROM _named_values(program_ids)),

-- Each operand, with the name, stem and writer of its value. A stand-in has the id of its original.
_reads AS MATERIALIZED (
    SELECT
        uses.op_id, uses.slot, uses.slot_index, held.original_id AS value_id, held.name, held.stem, held.kind,
        held.op_id AS producer_id
    FROM main.uses
    INNER JOIN _variables AS held USING (value_id)
    WHERE _chosen(uses.program_id, program_ids)
),

-- The results that the ops list.
_writes AS MATERIALIZED (FROM _variables WHERE op_id IS NOT NULL AND position IS NOT NULL),

-- What the results of each op show of it.
_writers AS (
    SELECT
        op_id,
        bool_or(stem IS NOT NULL) AS writes_gradient,
        bool_and(is_accumulator) AS accumulates,
        bool_or(is_received) AS makes_room,
        bool_or(is_recomputed) AS recomputes,
        min(original_op_id) FILTER (is_recomputed) AS repeated_id
    FROM _writes
    GROUP BY op_id
),

-- The attribute `value`, as a number: what a constant is filled with.
_amounts AS (
    SELECT attribute_set_id, try_cast(value AS DOUBLE) AS amount
    FROM _internal._attribute_sets
    WHERE _chosen(program_id, program_ids) AND name = 'value'
),

-- The ops that read and write one gradient variable.
_in_place AS (
    SELECT DISTINCT op_id FROM _reads INNER JOIN _writes USING (op_id, name) WHERE _reads.stem IS NOT NULL
),

-- Each op, with whether it belongs to the backward pass. `job` is the role of a backward op that differentiates no
-- forward op. `pass` counts the seeds so far.
_all_ops AS MATERIALIZED (
    SELECT
        ops.program_id,
        ops.op_id,
        ops.block_id,
        abandoned.block_id IS NOT NULL AS is_abandoned,
        op_type,
        ops.category,
        known.gradient_op,
        known.training_role,
        writers.repeated_id,
        ops.category = 'gradient'
        -- A quantizer has the role of the first op that reads it, which may be a recomputed one.
        OR (coalesce(ops.role IN ('backward', 'seed'), writes_gradient, FALSE) AND ops.category <> 'quantize')
        -- Mixed precision moves the cast of a weight's gradient into the update, and fleet gives `depend` no role.
        OR (writes_gradient IS TRUE AND (ops.kind = 'cast' OR training_role IS NOT DISTINCT FROM 'order'))
            AS is_backward,
        CASE
            WHEN training_role IN ('order', 'buffer') THEN 'order'
            WHEN training_role <> 'loss-scaling' OR writers.makes_room THEN 'exchange'
            WHEN writers.recomputes THEN 'recompute'
            WHEN writers.accumulates THEN 'accumulate'
            WHEN (is_backward AND writes_gradient) IS NOT TRUE THEN NULL
            WHEN op_type IN ('sum', 'grad_add') THEN 'sum'
            WHEN ops.category = 'constant' OR ops.kind = 'full_like' OR starts_with(op_type, 'fill_zeros_like')
                THEN if(ops.role = 'seed' OR _amounts.amount <> 0, 'seed', 'zero')
            WHEN ops.kind = 'scale' AND _in_place.op_id IS NOT NULL THEN 'scale'
        END AS job,
        count(*) FILTER (job = 'seed') OVER (PARTITION BY ops.program_id ORDER BY ops.op_id) AS pass
    FROM main.ops
    LEFT JOIN main.op_catalog AS known USING (dialect, op_type)
    LEFT JOIN _amounts USING (attribute_set_id)
    LEFT JOIN _abandoned_blocks(program_ids) AS abandoned ON ops.block_id = abandoned.block_id
    LEFT JOIN _writers AS writers ON ops.op_id = writers.op_id
    LEFT JOIN _in_place ON ops.op_id = _in_place.op_id
    WHERE _chosen(ops.program_id, program_ids) AND ops.program_id IN (SELECT program_id FROM _variables)
),

-- Those ops, without the ones in blocks that nothing runs.
_named_ops AS MATERIALIZED (FROM _all_ops WHERE NOT is_abandoned),

-- Each gradient op, with its forward op.
_op_pairs AS MATERIALIZED (FROM _named_op_pairs('_named_ops', '_reads', '_writes')),

-- Each operand and result of a paired forward op, with the gradient that its gradient op writes or reads for it.
_by_op AS MATERIALIZED (
    SELECT operand.value_id, result.value_id AS gradient_value_id
    FROM _op_pairs
    INNER JOIN _writes AS result ON _op_pairs.gradient_op_id = result.op_id
    INNER JOIN _reads AS operand ON _keyed(_op_pairs.op_id, result.stem) = _keyed(operand.op_id, operand.name)
    UNION
    SELECT result.value_id, operand.value_id
    FROM _op_pairs
    INNER JOIN _reads AS operand ON _op_pairs.gradient_op_id = operand.op_id
    INNER JOIN _writes AS result ON _keyed(_op_pairs.op_id, operand.stem) = _keyed(result.op_id, result.name)
    UNION
    -- A seed that the user gave has a name of its own.
    SELECT result.value_id, operand.value_id
    FROM _op_pairs
    INNER JOIN _reads AS operand ON _op_pairs.gradient_op_id = operand.op_id
    INNER JOIN _writes AS result
        ON
            _keyed(_op_pairs.op_id, operand.slot || operand.slot_index)
            = _keyed(result.op_id, result.slot || '@GRAD' || result.slot_index)
    WHERE operand.stem IS NULL
),

-- Each variable, with its first and its second write.
_first_writes AS (
    SELECT program_id, name AS stem, min(value_id) AS value_id, min(value_id, 2)[2] AS second_id
    FROM _variables
    WHERE value_id = original_id
    GROUP BY program_id, name
),

-- Each gradient that a backward op writes, with the values that it may belong to. If no pair of ops tells, one that is
-- computed from gradients of its variable continues the latest of them. Any other is clear only if the variable has
-- been written once.
_by_name AS (
    SELECT
        made.value_id AS gradient_value_id,
        min(_by_op.value_id) AS known_id,
        if(count(own.op_id) > 0, last_value(known_id IGNORE NULLS) OVER earlier, NULL) AS continued_id,
        if(any_value(first.second_id) < made.value_id, NULL, any_value(first.value_id)) AS only_id
    FROM _writes AS made
    INNER JOIN _named_ops AS maker USING (op_id)
    INNER JOIN _first_writes AS first ON made.program_id = first.program_id AND made.stem = first.stem
    LEFT JOIN _by_op ON made.value_id = _by_op.gradient_value_id
    LEFT JOIN _reads AS own ON made.op_id = own.op_id AND made.stem = own.stem
    WHERE maker.is_backward AND maker.training_role IS DISTINCT FROM 'buffer'
    GROUP BY made.program_id, made.stem, made.value_id
    WINDOW earlier AS (PARTITION BY made.program_id, made.stem ORDER BY made.value_id)
),

-- Each gradient with its forward value and the op that writes it. Accumulators are left out.
_links AS MATERIALIZED (
    SELECT link.value_id, link.gradient_value_id, made.program_id, made.block_id, made.name, made.op_id AS maker_id
    FROM (
        FROM _by_op
        UNION ALL
        SELECT coalesce(continued_id, only_id), gradient_value_id FROM _by_name WHERE known_id IS NULL
    ) AS link
    INNER JOIN _variables AS made ON link.gradient_value_id = made.value_id
    WHERE link.value_id IS NOT NULL AND NOT made.is_accumulator
),

-- Each gradient that an op turns into another gradient of the same value, with the sums among those ops.
_continued AS (
    SELECT
        term.value_id,
        term.gradient_value_id,
        list(DISTINCT adder.op_id ORDER BY adder.op_id) FILTER (adder.job = 'sum') AS summed_by
    FROM _links AS term
    INNER JOIN _reads ON term.gradient_value_id = _reads.value_id
    INNER JOIN _links AS total ON _keyed(_reads.op_id, term.value_id) = _keyed(total.maker_id, total.value_id)
    INNER JOIN _named_ops AS adder ON _reads.op_id = adder.op_id
    GROUP BY term.value_id, term.gradient_value_id
),

-- Each backward body, with the forward body that it mirrors, and whether it is that of a Python layer.
_mirrored_blocks AS (
    SELECT back.block_id, min(forth.block_id) AS home, bool_or(_named_ops.category = 'call') AS is_users_own
    FROM _op_pairs
    INNER JOIN _named_ops USING (op_id)
    INNER JOIN main.blocks AS forth ON _op_pairs.op_id = forth.parent_op_id
    INNER JOIN main.blocks AS back ON _op_pairs.gradient_op_id = back.parent_op_id
    GROUP BY back.block_id
),

-- The backward ops that have a job, each with the op whose result's gradient it works on, or the op that it repeats.
_helpers AS MATERIALIZED (
    SELECT
        maker.program_id,
        CASE maker.job WHEN 'recompute' THEN maker.repeated_id WHEN 'order' THEN NULL ELSE min(held.op_id) END AS op_id,
        maker.op_id AS gradient_op_id,
        maker.job AS role
    FROM _named_ops AS maker
    LEFT JOIN _links ON maker.op_id = _links.maker_id
    LEFT JOIN _variables AS held ON _links.value_id = held.value_id
    ANTI JOIN _op_pairs ON maker.op_id = _op_pairs.gradient_op_id
    WHERE maker.is_backward AND maker.job IS NOT NULL
    GROUP BY maker.program_id, maker.op_id, maker.job, maker.repeated_id
    HAVING count(held.value_id) > 0 OR maker.job IN ('order', 'exchange', 'recompute', 'accumulate')
)

SELECT
    _links.program_id,
    value_id,
    gradient_value_id,
    _continued.summed_by IS NOT NULL AS is_partial,
    _continued.value_id IS NULL AND coalesce(held.block_id >= _mirrored_blocks.home, TRUE) AS is_final,
    coalesce(_continued.summed_by, []) AS summed_by
FROM _links
INNER JOIN _variables AS held USING (value_id)
LEFT JOIN _continued USING (value_id, gradient_value_id)
LEFT JOIN _mirrored_blocks ON _links.block_id = _mirrored_blocks.block_id
UNION ALL BY NAME
SELECT _named_ops.program_id, op_id, _op_pairs.gradient_op_id, 'gradient' AS role
FROM _op_pairs
INNER JOIN _named_ops USING (op_id)
UNION ALL BY NAME
FROM _helpers
UNION ALL BY NAME
SELECT
    program_id,
    op_id AS gradient_op_id,
    'unknown' AS role,
    CASE
        WHEN is_abandoned THEN 'no op runs its block'
        WHEN category = 'gradient' OR ends_with(op_type, '_grad') THEN 'its variables single out no forward op'
        WHEN category IN ('collective', 'network') THEN 'it exchanges data between trainers, and has no forward op'
        ELSE 'it is an ordinary op that matches no gradient rule, as in a decomposed backward pass'
    END AS reason
FROM _all_ops
WHERE
    is_backward
    AND block_id NOT IN (SELECT block_id FROM _mirrored_blocks WHERE is_users_own)
    AND op_id NOT IN (SELECT gradient_op_id FROM _op_pairs)
    AND op_id NOT IN (SELECT gradient_op_id FROM _helpers);
