-- Only for ProgramDesc, in which a gradient is named after its variable, with `@GRAD`.

-- Turns the pairs of ops into links between values, and lists the backward ops that have no pair.

-- Each gradient with its forward value and the op that writes it. Accumulators are left out.
CREATE VIEW _internal._named_links AS
FROM _declared_columns(NULL::STRUCT(
    value_id BIGINT, gradient_value_id BIGINT, program_id INTEGER, block_id BIGINT, name VARCHAR, maker_id BIGINT
));

CREATE MACRO _make_named_links() AS TABLE
-- Each operand and result of a paired forward op, with the gradient that its gradient op writes or reads for it.
WITH _by_op AS MATERIALIZED (
    SELECT operand.value_id, result.value_id AS gradient_value_id
    FROM _named_op_pairs
    INNER JOIN _named_writes AS result ON _named_op_pairs.gradient_op_id = result.op_id
    INNER JOIN _named_reads AS operand
        ON _keyed(_named_op_pairs.op_id, result.stem) = _keyed(operand.op_id, operand.name)
    UNION
    SELECT result.value_id, operand.value_id
    FROM _named_op_pairs
    INNER JOIN _named_reads AS operand ON _named_op_pairs.gradient_op_id = operand.op_id
    INNER JOIN _named_writes AS result
        ON _keyed(_named_op_pairs.op_id, operand.stem) = _keyed(result.op_id, result.name)
    UNION
    -- A seed that the user gave has a name of its own.
    SELECT result.value_id, operand.value_id
    FROM _named_op_pairs
    INNER JOIN _named_reads AS operand ON _named_op_pairs.gradient_op_id = operand.op_id
    INNER JOIN _named_writes AS result
        ON
            _keyed(_named_op_pairs.op_id, operand.slot || operand.slot_index)
            = _keyed(result.op_id, result.slot || '@GRAD' || result.slot_index)
    WHERE operand.stem IS NULL
),

-- Each variable, with its first and its second write.
_first_writes AS (
    SELECT program_id, name AS stem, min(value_id) AS value_id, min(value_id, 2)[2] AS second_id
    FROM _named_values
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
    FROM _named_writes AS made
    INNER JOIN _named_ops AS maker USING (op_id)
    INNER JOIN _first_writes AS first ON made.program_id = first.program_id AND made.stem = first.stem
    LEFT JOIN _by_op ON made.value_id = _by_op.gradient_value_id
    LEFT JOIN _named_reads AS own ON made.op_id = own.op_id AND made.stem = own.stem
    WHERE maker.is_backward AND maker.training_role IS DISTINCT FROM 'buffer'
    GROUP BY made.program_id, made.stem, made.value_id
    WINDOW earlier AS (PARTITION BY made.program_id, made.stem ORDER BY made.value_id)
)

SELECT link.value_id, link.gradient_value_id, made.program_id, made.block_id, made.name, made.op_id AS maker_id
FROM (
    FROM _by_op
    UNION ALL
    SELECT coalesce(continued_id, only_id), gradient_value_id FROM _by_name WHERE known_id IS NULL
) AS link
INNER JOIN _named_values AS made ON link.gradient_value_id = made.value_id
WHERE link.value_id IS NOT NULL AND NOT made.is_accumulator;

-- The backward ops that have a job, each with the op whose result's gradient it works on, or the op that it repeats.
CREATE VIEW _internal._named_helpers AS
FROM _declared_columns(NULL::STRUCT(program_id INTEGER, op_id BIGINT, gradient_op_id BIGINT, role VARCHAR));

CREATE MACRO _make_named_helpers() AS TABLE
SELECT
    maker.program_id,
    CASE maker.job WHEN 'recompute' THEN maker.repeated_id WHEN 'order' THEN NULL ELSE min(held.op_id) END AS op_id,
    maker.op_id AS gradient_op_id,
    maker.job AS role
FROM _named_ops AS maker
LEFT JOIN _named_links ON maker.op_id = _named_links.maker_id
LEFT JOIN _named_values AS held ON _named_links.value_id = held.value_id
ANTI JOIN _named_op_pairs ON maker.op_id = _named_op_pairs.gradient_op_id
WHERE maker.is_backward AND maker.job IS NOT NULL
GROUP BY maker.program_id, maker.op_id, maker.job, maker.repeated_id
HAVING count(held.value_id) > 0 OR maker.job IN ('order', 'exchange', 'recompute', 'accumulate');

-- The links and the unknown ops, in the columns of `_recovered`.
CREATE MACRO _named_findings() AS TABLE
-- Each gradient that an op turns into another gradient of the same value, with the sums among those ops.
WITH _continued AS (
    SELECT
        term.value_id,
        term.gradient_value_id,
        list(DISTINCT adder.op_id ORDER BY adder.op_id) FILTER (adder.job = 'sum') AS summed_by
    FROM _named_links AS term
    INNER JOIN _named_reads ON term.gradient_value_id = _named_reads.value_id
    INNER JOIN _named_links AS total
        ON _keyed(_named_reads.op_id, term.value_id) = _keyed(total.maker_id, total.value_id)
    INNER JOIN _named_ops AS adder ON _named_reads.op_id = adder.op_id
    GROUP BY term.value_id, term.gradient_value_id
),

-- Each backward body, with the forward body that it mirrors, and whether it is that of a Python layer.
_mirrored_blocks AS (
    SELECT back.block_id, min(forth.block_id) AS home, bool_or(_named_ops.category = 'call') AS is_users_own
    FROM _named_op_pairs
    INNER JOIN _named_ops USING (op_id)
    INNER JOIN main.blocks AS forth ON _named_op_pairs.op_id = forth.parent_op_id
    INNER JOIN main.blocks AS back ON _named_op_pairs.gradient_op_id = back.parent_op_id
    GROUP BY back.block_id
)

SELECT
    _named_links.program_id,
    value_id,
    gradient_value_id,
    _continued.summed_by IS NOT NULL AS is_partial,
    _continued.value_id IS NULL AND coalesce(held.block_id >= _mirrored_blocks.home, TRUE) AS is_final,
    coalesce(_continued.summed_by, []) AS summed_by
FROM _named_links
INNER JOIN _named_values AS held USING (value_id)
LEFT JOIN _continued USING (value_id, gradient_value_id)
LEFT JOIN _mirrored_blocks ON _named_links.block_id = _mirrored_blocks.block_id
UNION ALL BY NAME
SELECT _named_ops.program_id, op_id, _named_op_pairs.gradient_op_id, 'gradient' AS role
FROM _named_op_pairs
INNER JOIN _named_ops USING (op_id)
UNION ALL BY NAME
FROM _named_helpers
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
FROM _named_all_ops
WHERE
    is_backward
    AND block_id NOT IN (SELECT block_id FROM _mirrored_blocks WHERE is_users_own)
    AND op_id NOT IN (SELECT gradient_op_id FROM _named_op_pairs)
    AND op_id NOT IN (SELECT gradient_op_id FROM _named_helpers);
