-- Statements that compare programs. Python runs them by name, with `library.query`.

-- name: sides
-- A row for the old program and one for the new, with how deep they can be compared.
CREATE TEMP TABLE _compared AS
WITH _pair AS (
    SELECT $new AS program_id, $old AS old_program_id
)

FROM _sides('_pair');

-- name: not_compared
SELECT * FROM _not_compared($old, $new, $reader) ORDER BY position;

-- name: summary
-- Like changes in one line each, the most frequent first. _incoming has the rows of `differences`.
-- Each change, with the family and layer of its op, numbered among the changes that share those.
WITH described AS MATERIALIZED (
    SELECT
        found.*,
        ops.family,
        ops.layer,
        row_number() OVER (PARTITION BY change, ops.family, ops.layer ORDER BY ops.op_id) AS turn
    FROM _incoming AS found
    LEFT JOIN (FROM main.ops WHERE program_id IN ($old, $new)) AS ops
        ON coalesce(found.op_id, found.old_op_id) = ops.op_id
),

-- An op that gave way to another of its family, in the same layer.
replaced AS MATERIALIZED (
    SELECT was.name AS old, now.name AS new, was.old_op_id, now.op_id
    FROM described AS was
    INNER JOIN
        described AS now
    ON was.family = now.family AND was.layer IS NOT DISTINCT FROM now.layer AND was.turn = now.turn
    WHERE was.change = 'removed' AND now.change = 'added' AND was.name <> now.name
),

-- A line for each kind of replacement and each kind of other change, with its count.
lines AS (
    SELECT count(*) AS total, format('{:,} {} became {}', count(*), old, new) AS line FROM replaced GROUP BY old, new
    UNION ALL
    SELECT
        count(*),
        concat_ws(
            ' ',
            if(subject = 'op', format('{:,} {}', count(*), sort), _counted(count(*), subject)),
            change,
            'in ' || property
        )
    FROM (SELECT *, if(subject = 'op', name, '') AS sort FROM described)
    WHERE
        coalesce(old_op_id, -1) NOT IN (SELECT old_op_id FROM replaced)
        AND coalesce(op_id, -1) NOT IN (SELECT op_id FROM replaced)
    GROUP BY subject, sort, change, property
)

SELECT line FROM lines ORDER BY contains(line, ' became ') DESC, total DESC, line;

-- name: weight_layers
-- The layer of the first op that reads each weight.
SELECT name, arg_min(layer, op_id), any_value(value_id)
FROM main.parameters
LEFT JOIN main.operands USING (program_id, value_id)
LEFT JOIN main.ops USING (program_id, op_id)
WHERE program_id = $program
GROUP BY name;

-- name: pairs
-- The pairs of similar programs, by name, the most similar first. With `program`, only its own pairs.
SELECT program_id, other_program_id, similarity, contained, one.name AS program, other.name AS other_program
FROM similar_programs_of($ids)
INNER JOIN _told_apart() AS one USING (program_id)
INNER JOIN _told_apart() AS other ON other_program_id = other.program_id
WHERE program_id = coalesce($program, program_id)
ORDER BY program_id, similarity DESC, other_program_id;

-- name: neighbours
-- A program, and those that share enough with it to be alike.
-- The features of every program.
WITH all_features AS MATERIALIZED (
    FROM _features('all')
),

-- Those of this program.
own AS MATERIALIZED (
    SELECT feature FROM all_features WHERE program_id = $program
)

SELECT program_id
FROM all_features
GROUP BY program_id
HAVING 10 * count(*) FILTER (feature IN (FROM own)) >= 7 * least(count(*), (SELECT count(*) FROM own));

-- name: families
-- The families of programs, largest first, each with those that its first program has inside it as a backbone.
-- Each program, with its family and its name.
WITH members AS MATERIALIZED (
    FROM families_of('all') INNER JOIN _told_apart() USING (program_id)
),

-- The features of the first program of each family.
_firsts AS MATERIALIZED (
    FROM _features('all') WHERE program_id IN (SELECT family_id FROM members)
),

-- Each family, with the names of the first programs that its own contains to 90% or more.
backbones AS (
    SELECT other_program_id AS family_id, list(name ORDER BY similarity DESC, name) AS backbones
    FROM _alike('_firsts')
    INNER JOIN members USING (program_id)
    WHERE contained >= 0.9
    GROUP BY ALL
)

SELECT
    arg_min(name, program_id) AS family,
    count(*) AS programs,
    list_sort(list(DISTINCT format)) AS formats,
    list(name ORDER BY program_id) AS names,
    coalesce(any_value(backbones), []) AS backbones,
    list(program_id ORDER BY program_id) AS program_ids
FROM members
LEFT JOIN backbones USING (family_id)
GROUP BY family_id
ORDER BY programs DESC, family, family_id;

-- name: repeated_bytes
-- What storing each tensor once would save.
SELECT coalesce(sum(repeated), 0)::BIGINT
FROM (SELECT sum(bytes) - max(bytes) AS repeated FROM weights GROUP BY digest);

-- name: shared_weights
SELECT * FROM shared_weights ORDER BY bytes DESC, path, other_path;

-- name: unread_weights
SELECT path FROM weight_scans WHERE fault IS NOT NULL ORDER BY path;

-- name: quantized_weights
-- Each weight of a program that holds codes for numbers: its name, those of its scale and its zero point, and the kind
-- of op that says how to apply them, with the role of the weight in it and its attributes.
-- What each op reads, by role.
WITH RECURSIVE reads AS MATERIALIZED (
    SELECT op_id, ops.kind, operands.role, value_id, value_name AS name
    FROM main.operands
    INNER JOIN main.ops USING (program_id, op_id)
    WHERE program_id = $program
),

-- Each value, with the op that makes it. Those of the file have none, or one that only loads them.
made AS MATERIALIZED (
    SELECT value_id, op_id, ops.kind, coalesce(category IN ('parameter', 'constant'), origin <> 'input') AS is_loaded
    FROM main.ssa_values
    LEFT JOIN main.ops USING (program_id, op_id)
    WHERE program_id = $program
),

-- Each read of a loaded tensor. The rows that are looked up in a table count as the table.
codes AS (
    SELECT op_id, reads.kind, role, name FROM reads SEMI JOIN (FROM made WHERE is_loaded) USING (value_id)
    UNION ALL
    SELECT reader.op_id, reader.kind, reader.role, lookup.name
    FROM reads AS lookup
    SEMI JOIN (FROM made WHERE is_loaded) USING (value_id)
    INNER JOIN made USING (op_id)
    INNER JOIN reads AS reader ON made.value_id = reader.value_id
    WHERE lookup.kind = 'gather' AND lookup.role = 'x'
),

-- Each product of integers, with the values that carry its sums on to where they are scaled.
sums (op_id, value_id) AS (
    SELECT op_id, value_id FROM made WHERE kind IN ('mat_mul_integer', 'conv_integer')
    UNION
    SELECT sums.op_id, made.value_id
    FROM sums
    INNER JOIN reads USING (value_id)
    INNER JOIN made ON reads.op_id = made.op_id
    WHERE reads.kind IN ('cast', 'add')
),

-- The scale of the weight of each such product. The sums are multiplied by it times the scale of the other factor.
later_scales AS (
    SELECT sums.op_id, any_value(factor.name) AS name
    FROM sums
    INNER JOIN reads AS scaling USING (value_id)
    INNER JOIN reads AS both_scales ON scaling.op_id = both_scales.op_id
    INNER JOIN made ON both_scales.value_id = made.value_id
    INNER JOIN reads AS factor ON made.op_id = factor.op_id
    SEMI JOIN (FROM made WHERE is_loaded) AS loaded ON factor.value_id = loaded.value_id
    WHERE scaling.kind = 'multiply' AND made.kind = 'multiply'
    GROUP BY sums.op_id
    HAVING count(DISTINCT factor.name) = 1
),

-- The attributes of each op, as JSON texts by name.
settings AS (
    SELECT op_id, map(list(name), list(value)) AS attributes
    FROM main.ops
    INNER JOIN _internal._attribute_sets USING (program_id, attribute_set_id)
    WHERE program_id = $program AND op_id IN (SELECT op_id FROM codes)
    GROUP BY op_id
)

SELECT DISTINCT ON (codes.name)
    codes.name, coalesce(scale.name, later_scales.name) AS scale_name, zero.name, codes.kind, codes.role, attributes
FROM codes
LEFT JOIN reads AS scale
    ON
        codes.op_id = scale.op_id AND (
            scale.role = replace(codes.role, '_quant', '') || '_scale'
            OR (codes.kind, codes.role, scale.role) IN (
                ('dequantize_linear', 'x', 'scale'),
                ('mat_mul_nbits', 'y', 'scales'),
                ('gather_block_quantized', 'data', 'scales')
            )
        )
LEFT JOIN reads AS zero
    ON codes.op_id = zero.op_id AND zero.role IN (replace(codes.role, '_quant', '') || '_zero_point', 'zero_points')
LEFT JOIN later_scales ON codes.op_id = later_scales.op_id AND codes.role IN ('y', 'filter')
LEFT JOIN settings ON codes.op_id = settings.op_id
WHERE scale_name IS NOT NULL AND codes.kind <> 'quantize_linear'
ORDER BY codes.name, codes.op_id;
