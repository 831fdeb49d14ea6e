-- Works out stored formulas, such as `64*batch*((h+1)//2)`, at given sizes. analyzer/_analyses/shapes/algebra.py writes
-- them. On the way a formula stays text, in which `~` is the sign of a negative number and `?` an unknown one.

-- A size that a caller gives, as a number.
CREATE MACRO _checked_size(name, size) AS
CASE
    WHEN size IS NULL THEN NULL
    WHEN regexp_full_match(size::VARCHAR, '0*[1-9]\d{0,12}(\.0*)?') THEN size::VARCHAR::DOUBLE::BIGINT
    ELSE error(format('a size is a whole number from 1 to below 10^13, and {} is given as {}', name, size::VARCHAR))
END;

-- Each open dimension of the inputs of some programs, with the size that the caller gives it, or NULL.
CREATE MACRO _given_sizes(program_ids, dims, others) AS TABLE
-- The names that the inputs have for dimensions.
WITH open_dims AS (
    SELECT DISTINCT program_id, name
    FROM (
        SELECT program_id, unnest(shapes.dims) AS name
        FROM main.shapes
        SEMI JOIN main.inputs USING (program_id, value_id)
        WHERE _chosen(program_id, program_ids)
    )
    WHERE NOT regexp_full_match(name, '\d+')
    UNION
    -- Those of the sizes that only a run can tell count if they are given.
    SELECT program_id, given.name
    FROM main.programs
    CROSS JOIN unnest(map_keys(dims::MAP (VARCHAR, VARCHAR))) AS given (name)
    WHERE _chosen(program_id, program_ids) AND contains(given.name, '__')
)

SELECT
    program_id,
    name,
    coalesce(_checked_size(name, (dims::MAP (VARCHAR, VARCHAR))[name]), _checked_size('others', others)) AS size
FROM open_dims;

-- A number as text, and back.
CREATE MACRO _spelled_number(number) AS
coalesce(replace(number::VARCHAR, '-', '~'), '?');

CREATE MACRO _read_number(spelled) AS
try_cast(replace(spelled, '~', '-') AS HUGEINT);

-- A quotient, rounded down as in Python. DuckDB's own is rounded towards zero.
CREATE MACRO _floor_quotient(dividend, divisor) AS
divide(dividend - (dividend % divisor + divisor) % divisor, divisor);

-- The value of `2*3*4` or `7//2`. A formula never mixes the two without brackets.
CREATE MACRO _term_value(term) AS
list_reduce(  -- noqa: PRS
    [_read_number(factor) FOR factor IN regexp_split_to_array(term, '\*|//')],
    lambda a, b: if(contains(term, '//'), _floor_quotient(a, nullif(b, 0)), a * b)
);

-- The value of a sum of such terms.
CREATE MACRO _sum_value(terms) AS
list_reduce(
    [if(term[1] = '-', -1, 1) * _term_value(ltrim(term, '+-')) FOR term IN regexp_extract_all(terms, '[+-]?[^+-]+')],
    lambda a, b: a + b
);

-- The value of `(SUM)`, `min(SUM,SUM)` or `max(SUM,SUM)`. NULL if a part is unknown, or too large.
CREATE MACRO _bracket_value(bracket) AS
try(
    list_reduce(
        [_sum_value(part) FOR part IN string_split(trim(bracket, 'minax()'), ',')],
        lambda a, b: CASE WHEN (a < b) = starts_with(bracket, 'min') THEN a WHEN a + b IS NOT NULL THEN b END
    )
);

-- A formula with a size in place of a name that is no plain word, such as `batch size` or `n+1`. Such a name always
-- stands between brackets or commas.
CREATE MACRO _with_odd_name_replaced(formula, name, size) AS
replace(
    replace(
        replace(replace(formula, '(' || name || ')', '(' || size || ')'), '(' || name || ',', '(' || size || ','),
        ',' || name || ',', ',' || size || ','
    ),
    ',' || name || ')', ',' || size || ')'
);

-- The number that each formula gives; NULL if it has a name without a size.
--
-- formulas: the name of a relation with program_id and formula.
-- sizes: the name of one like _given_sizes.
CREATE MACRO _formula_numbers(formulas, sizes) AS TABLE
-- For each program, its sizes by name, and the names that are no plain words, the longest first.
WITH RECURSIVE _names AS (
    SELECT
        program_id,
        map(list(name), list(_spelled_number(size))) AS size_of,
        list(name ORDER BY len(name) DESC) FILTER (NOT regexp_full_match(name, '[\pL_][\pL\pN_.]*')) AS odd_names
    FROM query_table(sizes)
    GROUP BY program_id
),

-- Each formula in brackets, with sizes in place of those names.
_plain AS (
    SELECT
        program_id,
        formula,
        size_of,
        list_reduce(
            ['(' || formula || ')'] || coalesce(odd_names, []),
            lambda so_far, odd: _with_odd_name_replaced(so_far, odd, size_of[odd])
        ) AS text
    FROM (SELECT DISTINCT program_id, formula FROM query_table(formulas))
    LEFT JOIN _names USING (program_id)
),

-- Each formula with sizes in place of all names, and then again and again with its innermost brackets worked out.
_steps (program_id, formula, text) AS (
    SELECT
        program_id,
        formula,
        array_to_string(
            [
                if(regexp_full_match(token, 'min\(|max\(|[-+*/(),\d]'), token, coalesce(size_of[token], '?'))
                FOR token IN regexp_extract_all(text, '(?s)min\(|max\(|[\pL_][\pL\pN_.]*|.')
            ],
            ''
        )
    FROM _plain
    UNION
    SELECT
        program_id,
        formula,
        array_to_string(
            [
                if(token LIKE '%(%)', _spelled_number(_bracket_value(token)), token)
                FOR token IN regexp_extract_all(text, '(?:min|max)?\([^()]*\)|\d+|.')
            ],
            ''
        )
    FROM _steps
    WHERE contains(text, '(') AND NOT contains(text, '?')
)

SELECT program_id, formula, max(try_cast(_read_number(text) AS BIGINT)) AS number
FROM _steps
GROUP BY program_id, formula;
