-- Statements that pair the tensors of two models, and divide the models into segments between the pairs. Python runs
-- them by name on one connection. Each `make_` statement makes the TEMP table of its name.
--
-- Both models may be one program with different weights, so a row says whether it `is_old`. The table _pairs has
-- old_id, new_id, is_transposed and how: `end` for an input or an output, `numbers`, `quantizer` or `structure`. A new
-- value is in at most one pair, and so stands for it.

-- name: make_values
-- The values of both models, with their ops and the names that users know.
SELECT
    is_old, value_id, coalesce(given_names.name, made.name) AS name, is_input IS TRUE AS is_input,
    is_output IS TRUE AS is_output, op_id, op_type, ops.kind, family, category, layer, source,
    made.block_id = min(made.block_id) OVER (PARTITION BY is_old) AS is_at_top,
    made.origin = 'result' AND category NOT IN ('input', 'output', 'parameter', 'constant', 'pack', 'unpack')
    AND ops.kind <> 'assign' AS is_work
FROM (VALUES (TRUE, $old), (FALSE, $new)) AS sides (is_old, program_id)
INNER JOIN (FROM main.ssa_values WHERE program_id IN ($old, $new)) AS made USING (program_id)
LEFT JOIN _given_names([$old, $new]) AS given_names USING (value_id)
LEFT JOIN (FROM main.ops WHERE program_id IN ($old, $new)) AS ops USING (op_id);

-- name: make_edges
SELECT is_old, value_id, source_id, bool_and(reason = 'control') AS is_control
FROM (VALUES (TRUE, $old), (FALSE, $new)) AS sides (is_old, program_id)
INNER JOIN dependencies_of([$old, $new]) USING (program_id)
GROUP BY ALL;

-- name: make_reads
-- What each op reads. The `sort` of a read is alike in all formats, and for an op that others were folded into.
SELECT
    is_old, op_id, value_id, operands.role,
    (
        CASE
            WHEN family IN ('convolution', 'matmul', 'pooling', 'resize') THEN family
            WHEN kind = 'dynamic_quantize_linear' THEN 'matmul'
            ELSE replace(kind, 'qlinear_', '')
        END,
        CASE operands.role WHEN 'a' THEN 'x' WHEN 'b' THEN 'y' ELSE operands.role END,
        list_index
    ) AS sort
FROM (VALUES (TRUE, $old), (FALSE, $new)) AS sides (is_old, program_id)
INNER JOIN (FROM main.operands WHERE program_id IN ($old, $new)) AS operands USING (program_id)
INNER JOIN (SELECT op_id, family, kind FROM main.ops WHERE program_id IN ($old, $new)) USING (op_id);

-- name: make_sizes
-- The values that held sizes, or nothing.
SELECT TRUE AS is_old, unnest($old::BIGINT[]) AS value_id UNION ALL SELECT FALSE, unnest($new::BIGINT[]);

-- name: make_refuted
CREATE TEMP TABLE _refuted (old_id BIGINT, new_id BIGINT);

-- name: refute
INSERT INTO _refuted SELECT old_id, new_id FROM _pairs WHERE new_id IN (SELECT unnest($ids::BIGINT[])) AND how <> 'end';

-- name: tensors
-- The sketches of one model. `lengths` are those of a tensor's axes without their order, and `place` is its share of
-- the way through the model.
SELECT
    value_id::BIGINT AS value_id, dtype::VARCHAR AS dtype, is_float::BOOLEAN AS is_float, shape::BIGINT[] AS shape,
    norm::DOUBLE AS norm, flat::DOUBLE[] AS flat, by_axes::DOUBLE[] AS by_axes,
    coalesce(list_product(shape::BIGINT[]), 1)::BIGINT AS elements,
    list_sort([length FOR length IN shape::BIGINT[] IF length > 1]) AS lengths,
    percent_rank() OVER (ORDER BY value_id) AS place
FROM _incoming
WHERE value_id IS NOT NULL;

-- name: first_pairs
SELECT DISTINCT ON (pair[2]) pair[1] AS old_id, pair[2] AS new_id, FALSE AS is_transposed, 'end' AS how
FROM unnest($pairs::BIGINT[][]) AS given (pair);

-- name: pairs_by_numbers
-- The pairs so far, with those of the tensors that are nearest to each other. Exact copies on one side share a partner.
-- Each tensor twice: for a partner that is only reshaped, and for one that is transposed.
WITH sketches AS MATERIALIZED (
    SELECT
        * EXCLUDE (flat, by_axes),
        unnest([FALSE, TRUE]) AS is_transposed,
        unnest([[elements], lengths]) AS size,
        unnest([flat, by_axes]) AS sketch
    FROM (SELECT TRUE AS is_old, * FROM _old_tensors UNION ALL SELECT FALSE, * FROM _new_tensors)
    INNER JOIN (SELECT is_old, value_id, kind FROM _values) USING (is_old, value_id)
),

-- The old ones, with how far their elements are from their mean. An offset that two tensors share says little.
old_sketches AS MATERIALIZED (
    SELECT
        *,
        greatest(
            sqrt(len(sketch) * list_var_pop([number / greatest(norm, 1e-300) FOR number IN sketch])) * norm,
            1e-3 * sqrt(list_dot_product(sketch, sketch)),
            1e-300
        ) AS spread
    FROM sketches
    WHERE is_old
),

-- The tensors that are near each other. Small ones are near by chance, so they must be nearer, and integers equal.
near AS MATERIALIZED (
    SELECT
        was.value_id AS old_id,
        now.value_id AS new_id,
        is_transposed,
        -- Rounding can hide which of two tensors is nearer, such as a product and its sum with a small bias.
        if(was.kind IS DISTINCT FROM now.kind, 1.25, 1) * greatest(
            list_distance(was.sketch, now.sketch) / was.spread, abs(was.norm - now.norm) / greatest(was.norm, 1e-300)
        ) AS distance,
        (was.kind IS DISTINCT FROM now.kind, was.shape <> now.shape, abs(was.place - now.place)) AS unlikeness
    FROM old_sketches AS was
    INNER JOIN (FROM sketches WHERE NOT is_old) AS now USING (is_transposed, size, is_float)
    WHERE
        now.norm BETWEEN was.norm / 2 AND was.norm * 2
        AND distance <= if(is_float, $most_error * least(was.elements / 32, 1), 1e-9)
),

-- The old tensors that have a partner by their numbers, each with its first.
taken AS (SELECT old_id, min(new_id) AS partner_id FROM _pairs WHERE how = 'numbers' GROUP BY old_id),

-- The near ones in which each is the other's nearest. A replay copies an old tensor into its partner, so what follows
-- from that partner may be nearer to it than the partner itself. Only an exact copy may then have it too, or an
-- earlier tensor that leaves another partner for it: drift can cross the pairs of two layers with like numbers.
mutual AS (
    SELECT near.*
    FROM near
    LEFT JOIN _pairs AS known USING (old_id, new_id)
    LEFT JOIN taken USING (old_id)
    ANTI JOIN _refuted USING (old_id, new_id)
    QUALIFY
        distance <= 1.001 * min(distance) OVER (PARTITION BY new_id, near.is_transposed) + 1e-7
        AND (
            known.how IS NOT NULL
            OR distance <= 1e-6
            OR (
                distance <= 1.001 * min(distance) OVER (PARTITION BY old_id, near.is_transposed)
                AND (
                    partner_id IS NULL
                    OR (new_id < partner_id AND new_id IN (SELECT new_id FROM _pairs WHERE how = 'numbers'))
                )
            )
        )
),

-- The best of those for each new tensor. The two sketches differ by chance, so a transposition must be far nearer.
found AS (
    SELECT old_id, new_id, is_transposed, 'numbers' AS how
    FROM mutual
    QUALIFY distance * if(is_transposed, 2, 1) <= 1.001 * min(distance * if(is_transposed, 2, 1)) OVER (
        PARTITION BY new_id
    ) + 1e-7
)

SELECT DISTINCT ON (new_id) old_id, new_id, is_transposed, how
FROM (
    SELECT found.*, unlikeness FROM found INNER JOIN near USING (old_id, new_id, is_transposed)
    UNION ALL BY NAME
    FROM _pairs WHERE how <> 'quantizer'
)
ORDER BY new_id, how <> 'end', unlikeness NULLS LAST, is_transposed, old_id;

-- name: pairs_through_quantizers
-- The pairs so far. A paired tensor that is quantized and dequantized again has the same partner after that.
-- The steps from a tensor to what a quantizer makes of it.
WITH RECURSIVE steps AS MATERIALIZED (
    SELECT _reads.value_id AS source_id, made.value_id, is_float
    FROM _values AS made
    INNER JOIN _reads USING (is_old, op_id)
    INNER JOIN _new_tensors AS result ON made.value_id = result.value_id
    SEMI JOIN _new_tensors AS operand ON _reads.value_id = operand.value_id AND result.shape = operand.shape
    WHERE NOT is_old AND category IN ('quantize', 'fake_quantize') AND role = 'x'
),

-- Each pair, and each unpaired tensor after it on those steps.
reached (old_id, new_id, is_transposed, how, is_float) AS (
    SELECT *, TRUE FROM _pairs
    UNION
    SELECT old_id, steps.value_id, is_transposed, 'quantizer', steps.is_float
    FROM reached
    INNER JOIN steps ON new_id = source_id
    WHERE steps.value_id NOT IN (SELECT new_id FROM _pairs)
)

SELECT DISTINCT ON (new_id) * EXCLUDE (is_float) FROM reached ANTI JOIN _refuted USING (old_id, new_id) WHERE is_float;

-- name: make_members
-- The segment of each pair (end_id) in both models: the values from which it is computed, back to the paired ones.
-- Those are listed too, as `is_source`. The walk does not follow sizes, which lead back through all of a model.
-- The paired values of both models.
WITH RECURSIVE paired AS MATERIALIZED (
    SELECT unnest([TRUE, FALSE]) AS is_old, unnest([old_id, new_id]) AS value_id, new_id FROM _pairs
),

-- The edges to the tensors that were sketched and to constants, each with whether it ends at a pair.
steps AS MATERIALIZED (
    SELECT is_old, value_id, source_id, (is_old, source_id) IN (SELECT (is_old, value_id) FROM paired) AS is_source
    FROM _edges
    WHERE NOT is_control AND (is_old, source_id) NOT IN (FROM _sizes)
),

-- Each pair, with the values of its segment.
members (end_id, is_old, value_id, is_source) AS (
    SELECT new_id, is_old, value_id, FALSE FROM paired
    UNION
    SELECT end_id, is_old, source_id, steps.is_source
    FROM members
    INNER JOIN steps USING (is_old, value_id)
    WHERE NOT members.is_source
)

FROM members;

-- name: pairs_by_structure
-- The pairs so far, with guesses inside these segments. Tensors pair by the ops that read them, and not by those that
-- make them, since an op keeps its operand when later ops are folded into it.
-- The values of those segments.
WITH inside AS MATERIALIZED (
    SELECT DISTINCT is_old, value_id FROM _members WHERE end_id IN (SELECT unnest($ends::BIGINT[])) AND NOT is_source
),

-- The unpaired tensors of floats among them, each with each op there that reads it.
loose AS MATERIALIZED (
    SELECT DISTINCT is_old, _reads.value_id, op_id, elements, sort
    FROM (
        SELECT TRUE AS is_old, * FROM _old_tensors WHERE value_id NOT IN (SELECT old_id FROM _pairs)
        UNION ALL
        SELECT FALSE, * FROM _new_tensors WHERE value_id NOT IN (SELECT new_id FROM _pairs)
    )
    SEMI JOIN inside USING (is_old, value_id)
    INNER JOIN _reads USING (is_old, value_id)
    INNER JOIN (FROM _values SEMI JOIN inside USING (is_old, value_id)) USING (is_old, op_id)
    WHERE is_float
),

-- Each of those tensors, numbered among the ones that are read alike: with the same size (rank 1), and with any (2).
numbered AS MATERIALIZED (
    SELECT
        *,
        row_number() OVER (PARTITION BY is_old, rank, sort, size ORDER BY value_id) AS number,
        count(*) OVER (PARTITION BY is_old, rank, sort, size) AS total
    FROM (SELECT DISTINCT is_old, value_id, sort, unnest([1, 2]) AS rank, unnest([elements, 0]) AS size FROM loose)
),

-- The guesses: the operands of the ops that `diff` matches, and those with equal numbers among equally many.
guesses AS (
    SELECT was.value_id AS old_id, now.value_id AS new_id, 3 AS rank
    FROM _diff_pairs
    INNER JOIN loose AS was ON was.is_old AND _diff_pairs.old_id = was.op_id
    INNER JOIN loose AS now ON NOT now.is_old AND _diff_pairs.new_id = now.op_id AND was.sort = now.sort
    UNION ALL
    SELECT was.value_id, now.value_id, rank
    FROM numbered AS was
    INNER JOIN numbered AS now USING (rank, sort, size, number, total)
    WHERE was.is_old AND NOT now.is_old
),

-- The best guess for each new tensor. Another stride leaves it the old one's rank and its first two sizes.
best AS (
    SELECT DISTINCT ON (new_id)
        old_id, new_id, rank, was.shape <> now.shape AND was.lengths = now.lengths AS is_transposed
    FROM guesses
    ANTI JOIN _refuted USING (old_id, new_id)
    INNER JOIN _old_tensors AS was ON old_id = was.value_id
    INNER JOIN _new_tensors AS now ON new_id = now.value_id
    WHERE was.elements = now.elements OR (len(was.shape) = len(now.shape) AND was.shape[:2] = now.shape[:2])
    ORDER BY new_id, was.elements <> now.elements, rank, old_id
)

FROM _pairs
UNION ALL
SELECT old_id, new_id, is_transposed, 'structure' FROM best QUALIFY rank = min(rank) OVER (PARTITION BY old_id);

-- name: drop_refuted
DELETE FROM _pairs WHERE (old_id, new_id) IN (FROM _refuted);
