-- The formula for the number of elements of a tensor with these dimensions. NULL if one is unknown.
CREATE MACRO _elements_formula(dims) AS
if(list_count(dims) = len(dims), '(' || array_to_string(dims, ')*(') || ')', NULL);

-- The limits on the sizes of some programs, taken apart: `formula` must be as `demand` says, which may compare it with
-- other_formula. analyzer/_analyses/shapes/limits.py words them.
CREATE MACRO _size_demands(program_ids) AS TABLE
-- Each limit, with the parts of a statement such as `h equals w` or `..., so batch can only be 1.`
WITH limits AS (
    SELECT
        *,
        regexp_extract(
            if(verdict = 'frozen', regexp_extract(statement, '(?s).*, so (.*)\.$', 1), statement),
            '(?s)^(.*) (equals|broadcasts with|is at most|can only be) (.*)$',
            ['formula', 'demand', 'other']
        ) AS parts
    FROM main.size_limits
    WHERE _chosen(program_id, program_ids) AND verdict IN ('limit', 'frozen')
)

SELECT program_id, statement, subject AS formula, statement[len(subject) + 5:] AS demand, NULL AS other_formula
FROM limits
WHERE verdict = 'limit' AND subject <> ''
UNION ALL
SELECT program_id, statement, parts.formula, parts.demand, parts.other
FROM limits
WHERE verdict = 'frozen' OR subject = '';

-- The number that follows some words in a text, or NULL.
CREATE MACRO _number_after(text, words) AS
try_cast(regexp_extract(text, words || ' (\d+)', 1) AS BIGINT);

-- Whether a size is as a demand says, such as `a multiple of 32, or up to 3 less and at least 61`. NULL if unknown.
CREATE MACRO _meets_demand(size, demand, other) AS
CASE
    WHEN size IS NULL THEN NULL
    WHEN demand IN ('equals', 'can only be') THEN size = other
    WHEN demand = 'broadcasts with' THEN size = other OR size = 1 OR other = 1
    WHEN demand = 'is at most' THEN size <= other
    WHEN regexp_full_match(demand, '\d+') THEN size::VARCHAR = demand
    WHEN starts_with(demand, 'one of') THEN list_contains(regexp_extract_all(demand, '\d+'), size::VARCHAR)
    WHEN size < _number_after(demand, 'at least') OR size > _number_after(demand, 'at most') THEN FALSE
    WHEN contains(demand, 'more than')
        THEN list_contains(
            regexp_extract_all(split_part(demand, 'more than', 1), '\d+'),
            (size % _number_after(demand, 'multiple of'))::VARCHAR
        )
    WHEN contains(demand, 'multiple of')
        THEN (size + coalesce(_number_after(demand, 'up to'), 0)) % _number_after(demand, 'multiple of')
            <= coalesce(_number_after(demand, 'up to'), 0)
    ELSE TRUE
END;

-- Each live op of some programs at given sizes, with its macs and peak_bytes. Its program's open_dims and unmet_limits
-- are in one more row, which has no op.
CREATE MACRO _sized_costs(program_ids, dims, others) AS TABLE
-- The open dimensions, with their sizes.
WITH _sizes AS MATERIALIZED (
    FROM _given_sizes(program_ids, dims, others)
),

-- The limits on them.
_demands AS MATERIALIZED (
    FROM _size_demands(program_ids)
),

-- The tensors, each with a formula if its number of elements is open.
_tensors AS MATERIALIZED (
    SELECT *, if(elements IS NULL, _elements_formula(shapes.dims), NULL) AS formula
    FROM main.shapes
    WHERE _chosen(program_id, program_ids)
),

-- All formulas that the answer needs.
_formulas AS (
    SELECT program_id, formula FROM main.op_costs WHERE _chosen(program_id, program_ids)
    UNION ALL
    SELECT program_id, formula FROM _tensors
    UNION ALL
    SELECT program_id, unnest([formula, other_formula]) FROM _demands
),

-- Their numbers.
_numbers AS MATERIALIZED (
    FROM _formula_numbers('_formulas', '_sizes')
),

-- The tensors at these sizes.
_sized_tensors AS (
    SELECT program_id, value_id, inferred_dtype, coalesce(elements, number) AS elements
    FROM _tensors
    LEFT JOIN _numbers USING (program_id, formula)
),

-- The limits that these sizes break, and what fails at any size.
_unmet AS MATERIALIZED (
    SELECT program_id, statement
    FROM _demands
    INNER JOIN _numbers AS own USING (program_id, formula)
    LEFT JOIN (SELECT program_id, formula AS other_formula, number FROM _numbers) AS other
        USING (program_id, other_formula)
    WHERE NOT _meets_demand(own.number, demand, other.number)
    UNION
    SELECT program_id, statement FROM main.size_limits WHERE _chosen(program_id, program_ids) AND verdict = 'fails'
)

SELECT
    program_id,
    op_id,
    CASE WHEN program_id NOT IN (SELECT program_id FROM _unmet) THEN if(op_costs.op_id IS NULL, 0, number) END AS macs,
    CASE WHEN program_id NOT IN (SELECT program_id FROM _unmet) THEN bytes END AS peak_bytes
FROM _live_bytes(program_ids, tensors := '_sized_tensors')
LEFT JOIN main.op_costs USING (program_id, op_id)
LEFT JOIN _numbers USING (program_id, formula)
UNION ALL BY NAME
SELECT
    program_id,
    coalesce(list(name ORDER BY name) FILTER (name IS NOT NULL), []) AS open_dims,
    coalesce(list(statement ORDER BY statement) FILTER (statement IS NOT NULL), []) AS unmet_limits
FROM (
    SELECT program_id, name FROM _sizes WHERE size IS NULL
    UNION ALL BY NAME
    FROM _unmet
)
GROUP BY program_id;

-- The cost of each of some programs whose shapes are inferred, at given sizes of their open dimensions.
--
-- program_ids: a list of ids, or 'all'.
-- dims: sizes by name, such as {'batch': 8}. Each program takes the names that it has.
-- others: the size of every open dimension of an input that dims does not name.
-- Returns program_id, macs, parameters, weight_bytes, peak_bytes, uncounted_ops, unsure_bodies, open_dims (the inputs'
-- dimensions that still lack a size) and unmet_limits (the statements of size_limits that these sizes break, in which
-- case macs and peak_bytes are NULL).
--
-- Example:
--   SELECT program_id, macs, peak_bytes, open_dims FROM costs_at('all', {'image_0': 8});
CREATE MACRO costs_at(program_ids, dims := NULL, others := NULL) AS TABLE
-- The totals of each program at these sizes.
WITH _totals AS (
    SELECT
        program_id,
        bool_or(macs IS NULL AND op_id IN (SELECT op_id FROM _internal._summed_costs)) AS lacks_a_part,
        try_cast(sum(macs) AS BIGINT) AS macs,
        max(peak_bytes) AS peak_bytes,
        any_value(open_dims) AS open_dims,
        any_value(unmet_limits) AS unmet_limits
    FROM _sized_costs(program_ids, dims, others)
    GROUP BY program_id
)

SELECT
    program_id,
    if(lacks_a_part, NULL, if(_totals.program_id IS NULL, declared.macs, _totals.macs)) AS macs,
    parameters,
    weight_bytes,
    _totals.peak_bytes,
    uncounted_ops,
    unsure_bodies,
    coalesce(open_dims, []) AS open_dims,
    coalesce(unmet_limits, []) AS unmet_limits
FROM costs_of(program_ids) AS declared
LEFT JOIN _totals USING (program_id);

-- The cost of each live op of some programs whose shapes are inferred, at given sizes of their open dimensions.
--
-- program_ids, dims, others: as for costs_at, which also tells why a number is missing.
-- Returns the columns of costs_by_op_of.
--
-- Example:
--   SELECT layer, sum(macs) FROM costs_by_op_at([1], others := 1) GROUP BY layer;
CREATE MACRO costs_by_op_at(program_ids, dims := NULL, others := NULL) AS TABLE
SELECT declared.* REPLACE (sized.macs AS macs, sized.peak_bytes AS peak_bytes)
FROM costs_by_op_of(program_ids) AS declared
INNER JOIN _sized_costs(program_ids, dims, others) AS sized USING (program_id, op_id);
