-- id: float64-source
-- severity: warning
-- precision: high
-- only for: float64
-- title: float64 enters a narrower program
-- remedy: Give the constant, the input or the cast the program's own type. NumPy arrays and Python floats are float64
--   unless told otherwise.
--
-- Reports where float64 starts: a live op that makes it from no float64 operand, or a float64 input or parameter in a
-- program that is mostly narrower. What follows from it is not reported. A constant that is cast down at once is a
-- note. For a target without float64 kernels, such as Paddle-Lite, each is an error.
--
-- Silent on programs that are float64 throughout, on float64 attributes of narrower ops, on metrics and on what no
-- output needs.
WITH doubles AS MATERIALIZED (
    -- The float64 values.
    SELECT program_id, value_id, op_id, name, origin FROM main.ssa_values WHERE dtype = 'float64'
),

-- The constant ops of the programs that have any.
constants AS (
    SELECT op_id FROM main.ops SEMI JOIN doubles USING (program_id) WHERE category = 'constant'
),

-- The programs that have float64 and, constants aside, a narrower float too, and whether most floats are narrower.
mixed AS MATERIALIZED (
    SELECT program_id, count(*) FILTER (dtype = 'float64') < count(*) / 2 AS is_mostly_narrower
    FROM main.ssa_values
    SEMI JOIN doubles USING (program_id)
    ANTI JOIN constants USING (op_id)
    WHERE dtype LIKE '%float%'
    GROUP BY program_id
    HAVING bool_or(dtype <> 'float64')
),

-- Each read of a float64 value by an op.
reads AS MATERIALIZED (
    SELECT op_id, value_id FROM main.uses SEMI JOIN doubles USING (value_id) SEMI JOIN mixed USING (program_id)
    UNION
    SELECT op_id, value_id FROM main.implicit_uses SEMI JOIN doubles USING (value_id)
),

-- The inputs and parameters, each with the words that a message names it by.
ends AS (
    SELECT value_id, 'the input ' || name AS label FROM main.inputs
    UNION ALL
    SELECT value_id, 'the parameter ' || name FROM main.parameters
),

-- Where float64 starts: results of live ops that read none, and used inputs and parameters of mostly narrower programs.
sources AS MATERIALIZED (
    SELECT program_id, value_id, op_id, op_type AS label, kind, category = 'constant' AS is_constant
    FROM doubles
    SEMI JOIN mixed USING (program_id)
    INNER JOIN main.ops USING (program_id, op_id)
    ANTI JOIN _dead USING (op_id)
    ANTI JOIN reads USING (op_id)
    ANTI JOIN ends USING (value_id)
    WHERE origin = 'result' AND category NOT IN ('input', 'parameter', 'unpack', 'stack', 'metric', 'gradient')
    UNION ALL
    SELECT program_id, value_id, op_id, ends.label, NULL, FALSE
    FROM ends
    INNER JOIN doubles USING (value_id)
    INNER JOIN mixed USING (program_id)
    ANTI JOIN _unused USING (value_id)
    WHERE is_mostly_narrower
),

-- Each float64 value that live ops read, with the first of them and what they do with it.
readers AS (
    SELECT
        reads.value_id,
        min(op_id) AS first_reader_id,
        bool_and(kind = 'cast') AS are_casts,
        bool_or(op_id IN (SELECT op_id FROM doubles WHERE op_id IS NOT NULL) OR category IN ('output', 'terminator'))
            AS pass_it_on,
        bool_and(op_id IN (SELECT op_id FROM reads ANTI JOIN sources USING (value_id))) AS are_double_already
    FROM reads
    INNER JOIN main.ops USING (op_id)
    ANTI JOIN _dead USING (op_id)
    GROUP BY reads.value_id
),

-- The sources to report. A constant that no float64 comes of is an attribute in the shape of an operand, and is left
-- out.
causes AS (
    SELECT program_id, op_id, value_id, label, is_constant AND are_casts AND NOT pass_it_on AS is_cast_down
    FROM sources
    LEFT JOIN readers USING (value_id)
    WHERE
        if(
            is_constant,
            coalesce((pass_it_on OR are_casts) AND NOT are_double_already, FALSE),
            first_reader_id IS NOT NULL
        )
        OR value_id IN (SELECT value_id FROM main.outputs)
    -- Where two sources meet in one op, type promotion has added the cast.
    QUALIFY row_number() OVER (
        PARTITION BY coalesce(first_reader_id, -value_id) ORDER BY kind IS NOT DISTINCT FROM 'cast', value_id
    ) = 1
)

SELECT
    program_id,
    op_id,
    value_id,
    CASE WHEN NOT target.has_float64 THEN 'error' WHEN is_cast_down THEN 'note' ELSE 'warning' END AS severity,
    concat(
        if(
            is_cast_down,
            format('{} makes a float64 constant that is cast down at once.', label),
            format('float64 starts at {}, in a program that is narrower elsewhere.', label)
        ),
        if(NOT target.has_float64, format(' {} has no float64 kernels.', target.name), '')
    ) AS message
FROM causes
LEFT JOIN _target AS target ON TRUE;
