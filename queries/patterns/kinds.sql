-- Which kinds of op the words of a pattern stand for, and errors for the words that stand for nothing.

-- The kinds that a pattern also knows by another name, since some format writes that op in this way.
CREATE VIEW _internal._kind_synonyms AS
SELECT name, unnest(kinds) AS kind
FROM (
    VALUES
    ('matmul', ['gemm', 'fc', 'bmm', 'addmm', 'baddbmm', 'linear_v2']),
    ('conv2d', ['depthwise_conv2d']),
    ('conv2d_transpose', ['depthwise_conv2d_transpose']),
    ('pow', ['elementwise_pow']),
    ('split', ['split_with_num']),
    ('shape', ['shape64'])
) AS synonyms (name, kinds);

-- Each name that a pattern may use, with each kind that it stands for: a kind, a synonym, or `@` and a family.
CREATE VIEW _internal._kind_names AS
-- The kinds of the catalog and of stored ops. A reader may put an op's own rank in the place of `2d`.
WITH known AS MATERIALIZED (
    SELECT kind, family FROM main.op_catalog
    UNION
    SELECT replace(kind, '2d', unnest(['1d', '3d'])), family FROM main.op_catalog WHERE contains(kind, '2d')
    UNION
    SELECT DISTINCT kind, family FROM main.ops
)

SELECT kind AS name, kind FROM known
UNION ALL
SELECT '@' || family, kind FROM known WHERE family IS NOT NULL
UNION ALL
SELECT name, kind FROM _internal._kind_synonyms;

-- The alternatives of a regular expression, so that a misspelt one is noticed beside a good one.
CREATE MACRO _alternatives(expression) AS
if(
    regexp_matches(expression, '\([^)]*\(|\\\||\[[^\]]*\|'),
    [expression],
    [trim(word) FOR word IN regexp_extract_all(expression, '(?:\([^)]*\)|[^|])+')]
);

-- How alike two names are, from 0 to 1, whatever their case and underscores.
CREATE MACRO _likeness(word, name) AS
jaro_winkler_similarity(replace(lower(word), '_', ''), replace(lower(name), '_', ''));

-- The kinds that each step may have, with a NULL item, and those that each operand may pass. Returns step, item, kind.
CREATE MACRO _pattern_kinds(steps, items) AS TABLE
-- Each alternative that the pattern gives for a kind.
WITH _words AS MATERIALIZED (
    SELECT step, item, unnest(coalesce(nullif(_alternatives(kinds), []), [kinds])) AS word
    FROM (
        SELECT step, NULL AS item, kinds FROM query_table(steps)
        UNION ALL
        SELECT step, item, passed FROM query_table(items) WHERE passed IS NOT NULL
    )
),

-- All names, with their kinds.
_names AS MATERIALIZED (
    FROM _internal._kind_names
),

-- Each word with each of its kinds. Only what is no plain name is compiled as a regular expression, which is slow.
_meanings AS MATERIALIZED (
    SELECT step, item, word, kind FROM _words INNER JOIN _names ON word = name
    UNION ALL
    SELECT step, item, word, word[2:-2] FROM _words WHERE word LIKE '"%"'
    UNION ALL
    SELECT step, item, word, kind
    FROM (FROM _words WHERE NOT regexp_full_match(word, '@?\w+|".*"')) AS expressions
    INNER JOIN _names ON name NOT LIKE '@%' AND regexp_full_match(name, word)
),

-- What to suggest for each spelling: a name for itself, and its kind for a format's own name of an op.
_spellings AS (
    SELECT name AS spelling, name FROM _names
    UNION ALL
    SELECT op_type, kind FROM main.op_catalog
),

-- Each word without a meaning, with each name and how close that is.
_guesses AS (
    SELECT word, name, max(_likeness(word, spelling) + (word = spelling)::INTEGER) AS closeness
    FROM (FROM _words ANTI JOIN _meanings USING (word)) AS unknown
    CROSS JOIN _spellings
    GROUP BY word, name
)

SELECT DISTINCT step, item, kind FROM _meanings
UNION ALL
SELECT NULL, NULL, word
FROM _guesses
GROUP BY word
HAVING error(concat(
    format('No catalog has a kind of op `{}`.', word),
    ' Close matches: '
    || array_to_string((list(name ORDER BY closeness DESC, name) FILTER (closeness > 0.85))[:3], ', ') || '.',
    ' A custom op that no stored program has goes in double quotes.'
));

-- No rows, or an error for a role or an argument that no kind of its step has. A custom op may have any.
CREATE MACRO _unknown_slots(items, kinds) AS TABLE
-- Each role and argument that the pattern names, with each type of op that it may be asked of.
WITH _asked AS MATERIALIZED (
    SELECT named.item, coalesce(named.role, named.argument) AS word, named.role IS NOT NULL AS is_role, dialect, op_type
    FROM query_table(items) AS named
    INNER JOIN query_table(kinds) AS fitting ON named.step = fitting.step AND fitting.item IS NULL
    LEFT JOIN main.op_catalog
        ON regexp_replace(fitting.kind, '[13]d', '2d') = regexp_replace(op_catalog.kind, '[13]d', '2d')
    WHERE coalesce(named.role, named.argument) IS NOT NULL
),

-- Each of those with the names that it could have been.
_choices AS (
    SELECT item, word, is_role, slots.role AS name, bool_or(_asked.op_type IS NULL) AS is_custom
    FROM _asked
    LEFT JOIN main.op_slots AS slots
        ON
            _asked.dialect = slots.dialect AND _asked.op_type = slots.op_type
            AND (direction = 'input' OR (direction = 'attribute' AND NOT is_role))
    GROUP BY item, word, is_role, slots.role
)

SELECT item
FROM _choices
GROUP BY item, word, is_role
HAVING if(
    bool_or(is_custom OR name IS NOT DISTINCT FROM word),
    FALSE,
    error(concat(
        format('The pattern names {} `{}` that its op does not have.', if(is_role, 'a role', 'an argument'), word),
        ' Close matches: ' || array_to_string(list(name ORDER BY _likeness(word, name) DESC, name)[:5], ', ') || '.'
    ))
);
