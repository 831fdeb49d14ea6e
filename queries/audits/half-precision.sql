-- id: half-precision
-- severity: warning
-- precision: high
-- tags: reads weights
-- only for: float16 or infinities
-- title: A number does not survive half precision
-- remedy: Keep these ops in float32, or use constants that float16 holds: -1e4 for a mask, 1e-6 or more for an epsilon.
--
-- Reports an infinite constant that is multiplied, as a mask of -1e9 is after conversion: 0 times it is NaN. Also an
-- epsilon that is 0 in float16 and, as a term or a floor, guards a division, a root or a logarithm; a constant that
-- overflows a cast; and a float32 value that is cast to float16 and straight back.
--
-- Silent on an infinity that is added, selected, compared, or used as a bound or a padding.
WITH RECURSIVE constants AS MATERIALIZED (
    -- The float weights and constants that are infinite, or too large or too small for float16. size is the magnitude.
    SELECT
        program_id, path, value_id, name, dtype, greatest(-minimum, maximum) AS size, infinity_count > 0 AS is_infinite
    FROM _live_weights
    WHERE dtype LIKE 'float%' AND (infinity_count > 0 OR size >= 65520 OR (size < 3e-8 AND element_count(shape) = 1))
    UNION ALL
    SELECT
        program_id,
        NULL,
        value_id,
        made.name,
        made.dtype,
        abs(_number(value)) AS size,
        isinf(size) OR (made.dtype = 'float16' AND size >= 65520)
    FROM _constants
    INNER JOIN main.ssa_values AS made USING (program_id, value_id)
    WHERE
        made.dtype LIKE 'float%' AND (size >= 65520 OR size < 3e-8)
        AND value_id NOT IN (SELECT value_id FROM _live_weights)
),

-- The live casts from or to float16, each with its operand and its result.
casts AS MATERIALIZED (
    SELECT
        ops.program_id, op_id, given.value_id, given.name, given.dtype AS source, made.value_id AS result_id, made.dtype
    FROM main.ops
    INNER JOIN main.uses USING (op_id)
    INNER JOIN main.ssa_values AS made USING (op_id)
    ANTI JOIN _dead USING (op_id)
    INNER JOIN (SELECT value_id, name, dtype FROM main.ssa_values) AS given ON uses.value_id = given.value_id
    WHERE ops.kind = 'cast' AND uses.position = 0 AND 'float16' IN (made.dtype, given.dtype)
),

-- The casts to float16 from another type.
narrowing AS MATERIALIZED (
    FROM casts WHERE dtype = 'float16' AND source IS DISTINCT FROM 'float16'
),

-- From each operand to each result that is not float16, in the programs with such a cast. `copies` says that the op
-- only rearranges or casts it.
steps AS MATERIALIZED (
    SELECT
        operands.value_id,
        made.value_id AS result_id,
        ops.kind,
        coalesce((family = 'layout' OR ops.kind = 'cast') AND operands.role IN ('x', 'input'), FALSE) AS copies
    FROM main.operands
    INNER JOIN main.ops USING (program_id, op_id)
    INNER JOIN main.ssa_values AS made USING (program_id, op_id)
    WHERE program_id IN (SELECT program_id FROM narrowing) AND made.dtype IS DISTINCT FROM 'float16'
),

-- The values that hold a constant's numbers: its copies, and the masks that are made of a large one.
holders (origin_id, value_id, is_large, is_copy) AS (
    SELECT value_id, value_id, size >= 65520, TRUE FROM constants WHERE size > 0 AND isfinite(size)
    UNION
    SELECT origin_id, result_id, is_large, is_copy AND copies
    FROM holders
    INNER JOIN steps USING (value_id)
    WHERE copies OR (is_large AND (kind IN ('where', 'add') OR (is_copy AND kind IN ('multiply', 'scale'))))
),

-- The constants whose numbers reach a cast to float16, each with the first such cast.
narrowed AS MATERIALIZED (
    SELECT origin_id AS value_id, min(op_id) AS op_id, bool_or(is_copy) AS is_copy
    FROM holders
    INNER JOIN narrowing USING (value_id)
    GROUP BY origin_id
),

-- The constants whose readers matter: those that are infinite or float16, or that are cast to it unchanged.
telling AS MATERIALIZED (
    FROM constants WHERE is_infinite OR dtype = 'float16' OR value_id IN (SELECT value_id FROM narrowed WHERE is_copy)
),

-- Each of those, with each op that computes with it.
reads AS MATERIALIZED (
    FROM telling INNER JOIN _computed_with('telling') AS reads ON telling.value_id = reads.origin_id
),

-- The results of adding an epsilon that vanishes, or of taking it as a floor. A floor that was 0 all along is no fault
-- before a root.
sums AS MATERIALIZED (
    SELECT reads.program_id, path, reads.name, op_id, made.value_id, reads.kind = 'add' OR size > 0 AS guards_root
    FROM reads
    INNER JOIN main.ssa_values AS made USING (op_id)
    WHERE
        size < 3e-8 AND NOT is_infinite
        AND (reads.kind IN ('add', 'maximum', 'fmax') OR (reads.kind = 'clip' AND role = 'min'))
),

-- Each fault, with its op, the name of the value and the harm in words.
broken AS (
    SELECT
        program_id, path, op_id, name, op_type || ' multiplies by an infinite constant, and 0 times that is NaN' AS harm
    FROM reads
    WHERE (is_infinite OR size >= 65520) AND (kind = 'multiply' OR (kind = 'scale' AND role = 'scale'))
    UNION ALL
    SELECT program_id, path, sums.op_id, name, 'An epsilon is 0 in float16, and no longer guards ' || op_type
    FROM sums
    INNER JOIN _computed_with('sums') AS guarded ON sums.value_id = guarded.origin_id
    WHERE kind IN ('rsqrt', 'log', 'reciprocal') OR (kind = 'divide' AND role = 'y') OR (kind = 'sqrt' AND guards_root)
    UNION ALL
    SELECT program_id, path, op_id, name, 'A constant is too large for its cast to float16, and becomes infinite'
    FROM constants
    INNER JOIN narrowed USING (value_id)
    WHERE
        isfinite(size) AND size >= 65520
        AND value_id NOT IN (SELECT value_id FROM reads WHERE kind = 'multiply' OR _only_selects(kind))
    UNION ALL
    SELECT
        narrowing.program_id,
        NULL,
        narrowing.op_id,
        narrowing.name,
        'A float32 value is cast to float16 and straight back, which loses its range and precision'
    FROM narrowing
    INNER JOIN casts AS widening ON narrowing.result_id = widening.value_id
    WHERE
        narrowing.source = 'float32' AND widening.dtype = 'float32'
        AND narrowing.value_id NOT IN (SELECT value_id FROM _constants UNION ALL SELECT value_id FROM main.parameters)
)

SELECT
    program_id,
    path,
    min(op_id) AS op_id,
    format('{}: {}.', harm, _first_few(list(DISTINCT name ORDER BY name))) AS message,
    harm AS subject
FROM broken
GROUP BY program_id, path, harm;
