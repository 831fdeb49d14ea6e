-- Reads the text of a pattern, which docs/guides/patterns.md describes. A line of it is a step, and stands for one op:
--
--   weights = softmax(x: scores through scale|add, axis = -1)
--   name      kinds   an operand: role, source, kinds passed    a condition

-- The lines of a pattern, without comments. A semicolon ends a line too, unless it is in quotes.
CREATE MACRO _pattern_lines(pattern) AS
[
    trim(regexp_replace(line, '[\t\r]', ' ', 'g'))
    FOR line IN regexp_extract_all(pattern::VARCHAR, '#[^\n]*|(?:"[^"\n]*"|[^\n;#])+')
    IF NOT regexp_full_match(line, '#.*|\s*')
];

-- The name, kinds and items of a line. All are empty if the line has another form.
CREATE MACRO _line_parts(line) AS
regexp_extract(
    line, '^(?:([A-Za-z_]\w*)\s*=\s*)?([^=]*?[^=\s])\s*\(((?:"[^"]*"|[^()"])*)\)$', ['name', 'kinds', 'items']
);

-- The role, source and passed kinds of an operand. All are empty if the item is no operand.
CREATE MACRO _operand_parts(item) AS
regexp_extract(item, '^(?:(\w+)\s*:\s*)?([A-Za-z_]\w*)(?:\s+through\s+(\S.*))?$', ['role', 'source', 'passed']);

-- The argument, comparison and value of a condition. All are empty if the item is no condition.
CREATE MACRO _condition_parts(item) AS
regexp_extract(item, '^(\w+)\s*(<=|>=|!=|=|<|>)\s*(\S.*)$', ['argument', 'comparison', 'wanted']);

-- The arguments that a pattern may have conditions on. DuckDB works this out while it plans, and so skips all others.
CREATE MACRO _pattern_arguments(pattern) AS
regexp_extract_all(pattern::VARCHAR, '[(,]\s*(\w+)\s*[=<>!]', 1);

-- JSON text as a list of numbers, or NULL if it is something else. A number alone is a list of one, and a flag is 0
-- or 1. Fractions are rounded to float32, in which most files keep them.
CREATE MACRO _as_numbers(json_text) AS
CASE WHEN regexp_full_match(json_text, '\[?\s*((-?\d+\.?\d*([eE][-+]?\d+)?|true|false)\s*(,\s*|\]?$))*\]?') THEN [
    if(number = round(number), number, try_cast(number AS FLOAT)::DOUBLE)
    FOR number IN try_cast(
        '[' || replace(replace(trim(json_text, '[]'), 'true', '1'), 'false', '0') || ']' AS DOUBLE[]
    )
] END;

-- Whether an argument meets a condition. Both values are JSON text. An order must hold for each number of a list.
CREATE MACRO _meets(actual, comparison, wanted) AS
CASE comparison
    WHEN '=' THEN coalesce(_as_numbers(actual) = _as_numbers(wanted), actual = wanted)
    WHEN '!=' THEN coalesce(_as_numbers(actual) <> _as_numbers(wanted), actual <> wanted)
    WHEN '<' THEN list_max(_as_numbers(actual)) < _as_numbers(wanted)[1]
    WHEN '<=' THEN list_max(_as_numbers(actual)) <= _as_numbers(wanted)[1]
    WHEN '>' THEN list_min(_as_numbers(actual)) > _as_numbers(wanted)[1]
    WHEN '>=' THEN list_min(_as_numbers(actual)) >= _as_numbers(wanted)[1]
END;

-- The steps of a pattern, from 1: step, line, name (NULL if it has none), kinds and items.
CREATE MACRO _pattern_steps(pattern) AS TABLE
-- The lines. A pattern without any has an empty one, to be refused.
WITH _lines AS (
    SELECT unnest(lines) AS line, generate_subscripts(lines, 1) AS step
    FROM (SELECT coalesce(nullif(_pattern_lines(pattern), []), ['']) AS lines)
),

-- Each line in its parts.
_split AS (
    SELECT step, line, unnest(_line_parts(line)) FROM _lines
)

SELECT
    step,
    line,
    nullif(nullif(name, ''), '_') AS name,
    kinds,
    [trim(item) FOR item IN regexp_extract_all(items, '(?:"[^"]*"|\[[^\]]*\]|[^,])+') IF trim(item) <> ''] AS items
FROM _split
QUALIFY CASE
    WHEN line = '' THEN error('The pattern is empty. Give a line for each op, such as: h = matmul(x); relu(h)')
    WHEN kinds = '' OR regexp_matches(kinds, '\w\(\w*[,:]|^\w+\(\w*\)\s')
        THEN error(format('Cannot read `{}` in the pattern. A line is one op: NAME = KIND(OPERAND, ...).', line))
    WHEN count(*) OVER (PARTITION BY name) > 1 AND name NOT IN ('', '_')
        THEN error(format('The pattern gives the name `{}` to two ops.', name))
    ELSE TRUE
END;

-- The operands and conditions of those steps, a row for each, numbered by `item` from 1.
--
-- An operand has a source, which is a name, and may have a role and kinds that are passed. source_step is the step of
-- that name, and NULL for an input of the pattern. A condition has an argument, a comparison and a wanted value.
CREATE MACRO _pattern_items(steps) AS TABLE
-- The text of each item.
WITH _texts AS (
    SELECT step, line, unnest(items) AS text, generate_subscripts(items, 1) AS place FROM query_table(steps)
),

-- Each item in its parts.
_split AS (
    SELECT
        row_number() OVER (ORDER BY step, place) AS item, step, line, text,
        unnest(_operand_parts(text)), unnest(_condition_parts(text))
    FROM _texts
)

SELECT
    item,
    _split.step,
    nullif(role, '') AS role,
    if(source = '_', '_ ' || item, nullif(source, '')) AS source,  -- each `_` is an input of its own
    named.step AS source_step,
    nullif(passed, '') AS passed,
    nullif(argument, '') AS argument,
    comparison,
    wanted
FROM _split
LEFT JOIN query_table(steps) AS named ON _split.source = named.name
WHERE CASE
    WHEN source = '' AND argument = '' THEN error(format(
        'Cannot read `{}` in `{}`. Write an operand as `h`, `x: h` or `h through cast`, and a condition as `axis = 1`.',
        text, _split.line
    ))
    WHEN named.step >= _split.step
        THEN error(format('`{}` reads `{}` before the pattern has made it.', _split.line, source))
    WHEN comparison IN ('=', '!=') AND _as_numbers(wanted) IS NULL AND NOT regexp_full_match(wanted, '"[^"]*"')
        THEN error(format(
            'Cannot read `{}`. A value is a number, true, false, a list or "text". An operand is written `{}: name`.',
            text, argument
        ))
    WHEN comparison IN ('<', '<=', '>', '>=') AND len(_as_numbers(wanted)) IS DISTINCT FROM 1
        THEN error(format('Cannot read `{}`. `{}` takes one number.', text, comparison))
    ELSE TRUE
END;

-- The order in which a search follows the operands of a pattern, so that each begins at something already found.
--
-- The search keeps a list of what it has found, which starts with the op of the last step, and each move adds one
-- entry. Returns one row: `found` names those entries, a step by its number and an input by its name. A move has its
-- item, is_backward (from the reader to the source), from_place (the entry that it starts at) and same_place (the entry
-- that it must arrive at again, if any).
CREATE MACRO _pattern_plan(steps, items) AS TABLE
-- Each operand, with the names of its two ends.
WITH RECURSIVE _ends AS MATERIALIZED (
    SELECT item, step::VARCHAR AS reader, coalesce(source_step::VARCHAR, source) AS source, source_step
    FROM query_table(items)
    WHERE source IS NOT NULL
),

-- The plan, longer by a move in each round. Moves that only check come first, and then those with the fewest choices.
_plans (found, done, moves) AS (
    SELECT
        [max(step)::VARCHAR],
        []::BIGINT[],
        []::STRUCT(item BIGINT, is_backward BOOLEAN, from_place INTEGER, same_place INTEGER)[]
    FROM query_table(steps)
    UNION ALL
    (
        SELECT
            list_append(found, if(reader IN found, source, reader)),
            list_append(done, item),
            list_append(moves, {
                'item': item,
                'is_backward': reader IN found,
                'from_place': coalesce(list_position(found, reader), list_position(found, source)),
                'same_place': if(reader IN found, list_position(found, source), NULL)
            })
        FROM _plans
        INNER JOIN _ends ON item NOT IN done AND (reader IN found OR source IN found)
        ORDER BY reader IN found AND source IN found DESC, source_step IS NULL ASC, reader IN found DESC, item ASC
        LIMIT 1
    )
),

-- The whole plan.
_whole AS (
    SELECT found, moves FROM _plans ORDER BY len(moves) DESC LIMIT 1
)

SELECT found, moves
FROM _whole
CROSS JOIN query_table(steps)
GROUP BY found, moves
HAVING coalesce(
    bool_and(step::VARCHAR IN found) OR NULL,
    error(format(
        'The pattern falls apart: nothing connects `{}` with `{}`. Is a name misspelt?',
        arg_min(line, step) FILTER (step::VARCHAR NOT IN found), arg_max(line, step)
    ))
);
