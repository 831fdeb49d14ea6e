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
