-- id: half-precision
-- severity: warning
-- precision: high
-- title: A constant does not survive half precision
-- remedy: Keep these ops in float32, or use constants that float16 holds: -1e4 for a mask, 1e-6 or more for an epsilon.
--
-- Reports an infinite constant that is multiplied, as a mask of -1e9 is after conversion: 0 times it is NaN. Also an
-- epsilon that is 0 in float16 and guards a division, a root or a logarithm, and a constant that overflows its cast.
--
-- Silent on an infinity that is added, selected, compared, or used as a bound or a padding.
WITH constants AS MATERIALIZED (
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

narrowed AS MATERIALIZED (
    SELECT uses.value_id, min(op_id) AS op_id
    FROM main.uses
    INNER JOIN main.ops USING (op_id)
    INNER JOIN main.ssa_values AS made USING (op_id)
    ANTI JOIN _dead USING (op_id)
    WHERE ops.kind = 'cast' AND made.dtype = 'float16' AND uses.value_id IN (SELECT value_id FROM constants)
    GROUP BY uses.value_id
),

telling AS MATERIALIZED (
    FROM constants WHERE is_infinite OR dtype = 'float16' OR (size > 0 AND value_id IN (SELECT value_id FROM narrowed))
),

reads AS MATERIALIZED (
    FROM telling INNER JOIN _computed_with('telling') AS reads ON telling.value_id = reads.origin_id
),

sums AS MATERIALIZED (
    SELECT reads.program_id, path, reads.name, op_id, made.value_id
    FROM reads
    INNER JOIN main.ssa_values AS made USING (op_id)
    WHERE size < 3e-8 AND NOT is_infinite AND reads.kind = 'add'
),

broken AS (
    SELECT
        program_id, path, op_id, name, op_type || ' multiplies by an infinite constant, and 0 times that is NaN' AS harm
    FROM reads
    WHERE (is_infinite OR size >= 65520) AND (kind = 'multiply' OR (kind = 'scale' AND role = 'scale'))
    UNION ALL
    SELECT program_id, path, sums.op_id, name, 'An epsilon is 0 in float16, and no longer guards ' || op_type
    FROM sums
    INNER JOIN _computed_with('sums') AS guarded ON sums.value_id = guarded.origin_id
    WHERE kind IN ('sqrt', 'rsqrt', 'log', 'reciprocal') OR (kind = 'divide' AND role = 'y')
    UNION ALL
    SELECT program_id, path, op_id, name, 'A constant is too large for its cast to float16, and becomes infinite'
    FROM constants
    INNER JOIN narrowed USING (value_id)
    WHERE
        isfinite(size) AND size >= 65520
        AND value_id NOT IN (SELECT value_id FROM reads WHERE kind = 'multiply' OR _only_selects(kind))
)

SELECT
    program_id,
    path,
    min(op_id) AS op_id,
    format('{}: {}.', harm, _first_few(list(DISTINCT name ORDER BY name))) AS message,
    harm AS subject
FROM broken
GROUP BY program_id, path, harm;
