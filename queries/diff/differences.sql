-- How a person would find a node: an op by its layer and the name of its first result, anything else by its name.
CREATE MACRO _whereabouts(program_ids) AS TABLE
-- The values that may lend their name to an op: all but aliases.
WITH made AS (
    SELECT op_id, value_id, name FROM main.ssa_values WHERE _chosen(program_id, program_ids) AND origin <> 'alias'
)

SELECT op_id, concat_ws(' ', arg_min(made.name, made.value_id), coalesce(ops.layer, ops.source)) AS location
FROM main.ops
LEFT JOIN made USING (op_id)
WHERE _chosen(ops.program_id, program_ids)
GROUP BY op_id, ops.layer, ops.source;

-- The properties in which paired nodes differ. couples has the columns of two nodes, as structs `was` and `now`.
CREATE MACRO _changed_properties(couples, settings) AS TABLE
-- The paired inputs, outputs and parameters. has_same_names: both sides use the same names for that subject.
WITH _named AS (
    SELECT *, sum(hash(was.name)) OVER alike = sum(hash(now.name)) OVER alike AS has_same_names
    FROM query_table(couples)
    WHERE now.subject IN ('input', 'output', 'parameter')
    WINDOW alike AS (PARTITION BY program_id, now.subject)
),

-- Each property of each such pair, as a fact: its name, its old and new value, and whether it counts as changed.
_declared AS (
    SELECT
        program_id,
        old_id,
        new_id,
        unnest([
            ('dtype', was.dtype, now.dtype, was.dtype <> now.dtype),
            ('shape', was.shape::VARCHAR, now.shape::VARCHAR, was.shape <> now.shape),
            ('dims', was.dims::VARCHAR, now.dims::VARCHAR, was.shape = now.shape AND was.dims <> now.dims),
            ('position', was.position::VARCHAR, now.position::VARCHAR, was.position <> now.position),
            ('trainable', was.trainable::VARCHAR, now.trainable::VARCHAR, was.trainable <> now.trainable),
            (
                'name', was.name, now.name,
                CASE now.subject
                    -- An export renumbers its parameters. With the same names on both sides, they were swapped.
                    WHEN 'parameter'
                        THEN
                            now.depth = 'all'
                            AND was.name <> now.name
                            AND (has_same_names OR _without_numbers(was.name) <> _without_numbers(now.name))
                    ELSE _interface_name(was.name) <> _interface_name(now.name)
                END
            )
        ]) AS fact
    FROM _named
),

-- The paired ops and values that may differ: those with unequal details, and all that are compared by kinds.
_altered AS MATERIALIZED (
    SELECT *
    FROM query_table(couples)
    WHERE now.subject IN ('op', 'value') AND (was.detail <> now.detail OR now.depth = 'kinds')
),

-- Each attribute of those pairs with its old and new value, unless it is at its default wherever it occurs.
_stated AS (
    SELECT
        sides.program_id,
        sides.old_id,
        sides.new_id,
        stated.name,
        any_value(stated.value) FILTER (sides.node.is_old) AS old,
        any_value(stated.value) FILTER (NOT sides.node.is_old) AS new,
        -- An argument that only one format has says nothing.
        any_value(sides.node.depth) = 'all' OR count(*) = 2 AS is_telling
    FROM (SELECT program_id, old_id, new_id, unnest([was, now]) AS node FROM _altered) AS sides
    INNER JOIN query_table(settings) AS stated
        ON
            sides.node.own_program_id = stated.program_id
            AND sides.node.attribute_set_id = stated.attribute_set_id
            AND sides.node.name = stated.op_type
    GROUP BY sides.program_id, sides.old_id, sides.new_id, stated.name
    HAVING NOT bool_and(stated.is_default)
)

SELECT program_id, old_id, new_id, fact[1] AS property, fact[2] AS old, fact[3] AS new FROM _declared WHERE fact[4]
UNION ALL
SELECT program_id, old_id, new_id, 'op_type', was.name, now.name
FROM _altered
WHERE now.subject = 'op' AND was.name <> now.name
UNION ALL
SELECT program_id, old_id, new_id, name, old, new FROM _stated WHERE old IS DISTINCT FROM new AND is_telling;

-- The slots in which paired nodes read different things. A slot that reads something added or removed is left
-- out, since that has a row of its own.
CREATE MACRO _changed_operands(pairs, nodes, edges, whereabouts) AS TABLE
-- Each paired node, with its pair.
WITH _members AS MATERIALIZED (
    SELECT * FROM _paired(pairs)
),

-- The reads that one node of a pair has and its partner lacks. is_explained: the source was added or removed.
_odd AS MATERIALIZED (
    SELECT
        edge.program_id,
        reader.old_id,
        reader.new_id,
        edge.slot,
        edge.source_slot,
        edge.literal,
        sum(if(edge.node_id = reader.old_id, 1, -1)) > 0 AS is_old,
        arg_max(edge.source_id, edge.node_id = reader.old_id) AS source_id,
        edge.literal IS NULL AND source.new_id IS NULL AS is_explained
    FROM (SELECT * REPLACE (if(literal IS NULL, source_slot, '') AS source_slot) FROM query_table(edges)) AS edge
    INNER JOIN _members AS reader USING (program_id, node_id)
    LEFT JOIN _members AS source ON edge.program_id = source.program_id AND edge.source_id = source.node_id
    GROUP BY
        edge.program_id, reader.old_id, reader.new_id, edge.slot, edge.source_slot, edge.literal, source.new_id,
        CASE WHEN edge.literal IS NULL THEN coalesce(source.new_id, edge.source_id) END
    HAVING sum(if(edge.node_id = reader.old_id, 1, -1)) <> 0
),

-- Those reads, each with a text that names the constant or the source.
_described AS (
    SELECT
        _odd.*,
        coalesce(
            _odd.literal,
            concat_ws(' ', source.name, place.location, '(result ' || nullif(_odd.source_slot, '') || ')')
        ) AS text
    FROM _odd
    LEFT JOIN query_table(nodes) AS source ON _odd.program_id = source.program_id AND _odd.source_id = source.node_id
    LEFT JOIN query_table(whereabouts) AS place ON source.op_id = place.op_id
)

SELECT
    program_id,
    old_id,
    new_id,
    slot AS property,
    string_agg(text, ', ' ORDER BY text) FILTER (is_old) AS old,
    string_agg(text, ', ' ORDER BY text) FILTER (NOT is_old) AS new
FROM _described
GROUP BY ALL
HAVING NOT bool_or(is_explained) OR bool_or(literal IS NOT NULL);

-- Two rows for each pair of a program_id and an old_program_id: one for the nodes of each. depth says what can be
-- compared: `all`, ops by their `kinds`, the weighted `layers`, or only the `ends` and parameters. The formats of one
-- framework have the same kinds.
CREATE MACRO _sides(pairs) AS TABLE
SELECT
    later.program_id,
    unnest([earlier.program_id, later.program_id]) AS own_program_id,
    unnest([TRUE, FALSE]) AS is_old,
    CASE
        WHEN earlier.format = later.format THEN 'all'
        WHEN earlier_traits.framework = later_traits.framework THEN 'kinds'
        WHEN earlier_traits.is_compared_by_layers OR later_traits.is_compared_by_layers THEN 'layers'
        ELSE 'ends'
    END AS depth
FROM query_table(pairs) AS pair
INNER JOIN main.programs AS later USING (program_id)
INNER JOIN main.programs AS earlier ON pair.old_program_id = earlier.program_id
LEFT JOIN main.dialects AS earlier_traits ON earlier.format = earlier_traits.dialect
LEFT JOIN main.dialects AS later_traits ON later.format = later_traits.dialect
WHERE earlier.program_id <> later.program_id;

-- How some programs differ from an older one, by structure. Renumbered names, the order of ops, call stacks,
-- attributes at their default and a scale by one make no difference. Paddle's two formats are compared by kinds and
-- canonical arguments, and either with ONNX by the layers that have weights.
--
-- old_id: a program_id.
-- program_ids: a list of ids, or 'all'.
-- Returns program_id, subject (input, output, parameter, op or value), change (added, removed or changed), name,
-- property (what changed: name, position, dtype, shape, trainable, op_type, an attribute or an operand slot), old,
-- new, location, old_op_id, op_id and value_id.
--
-- Example:
--   FROM differences(1, [2]);
CREATE MACRO differences(old_id, program_ids) AS TABLE
-- Each chosen program, with the old one to compare it to.
WITH _given AS (
    SELECT program_id, old_id AS old_program_id FROM main.programs WHERE _chosen(program_id, program_ids)
),

-- The two sides of each comparison. An id that no program has is an error.
_compared AS MATERIALIZED (
    FROM _sides('_given')
    UNION ALL
    -- No rows would mean no differences.
    SELECT NULL, NULL, NULL, NULL
    FROM unnest(list_concat([old_id::INTEGER], try_cast(program_ids AS INTEGER[]))) AS given (id)
    WHERE CASE WHEN id NOT IN (SELECT program_id FROM main.programs) THEN error('there is no program ' || id) END
)

SELECT *
FROM _differences_within(
    '_compared',
    -- As text, since the two forms have no other type in common.
    CASE
        WHEN old_id IS NULL THEN '[]'
        WHEN _means_all(program_ids) THEN 'all'
        ELSE list_append(try_cast(program_ids AS INTEGER[]), old_id::INTEGER)::VARCHAR
    END
);

-- The rows of `differences` for any comparisons. compared names a relation like _sides. With `pairs_parameters`,
-- there is also a `paired` row for each pair of parameters.
CREATE MACRO _differences_within(compared, program_ids, pairs_parameters := FALSE) AS TABLE
-- The edges of the structure of each program.
WITH _own_edges AS MATERIALIZED (
    SELECT * FROM _structure_edges(program_ids)
),

-- The attributes that bear on what each op computes, as its own format names them.
_format_settings AS MATERIALIZED (
    SELECT * FROM _settings(program_ids)
),

-- The programs that are compared by kinds, with one in another format.
_foreign AS MATERIALIZED (
    SELECT own_program_id FROM query_table(compared) WHERE depth = 'kinds'
),

-- The ops of those programs that compute from inputs or weights.
_foreign_ops AS MATERIALIZED (
    FROM _neutral_ops(program_ids, '_foreign')
),

-- The results of those ops that only hand an operand on.
_scaffolding AS MATERIALIZED (
    FROM _handed_on(program_ids, '_foreign_ops')
),

-- The settings for both depths: the attributes above, and the canonical arguments of the foreign ops.
_own_settings AS MATERIALIZED (
    FROM _format_settings UNION ALL FROM _neutral_settings('_foreign_ops')
),

-- Each op, with its location for a person.
_places AS MATERIALIZED (
    SELECT * FROM _whereabouts(program_ids)
),

-- The nodes of both sides of each comparison, as far as its depth allows.
_both_nodes AS MATERIALIZED (
    SELECT side.*, depth IN ('all', 'kinds') AS is_comparable, node.* EXCLUDE (program_id)
    FROM query_table(compared) AS side
    INNER JOIN _structure_nodes(program_ids, '_own_edges', '_format_settings') AS node
        ON side.own_program_id = node.program_id
    -- One format declares the bytes of a random state as a parameter.
    WHERE
        depth = 'all' OR node.kind IN ('input', 'output')
        OR (node.kind = 'parameter' AND (dtype, len(shape) < 2) IS DISTINCT FROM ('uint8', TRUE))
    UNION ALL BY NAME
    SELECT
        side.*, TRUE AS is_comparable, op_id AS node_id, 'op' AS subject, kind AS name, kind, kind AS detail, op_id,
        -op_id AS attribute_set_id
    FROM query_table(compared) AS side
    INNER JOIN _foreign_ops ON side.own_program_id = _foreign_ops.program_id
    ANTI JOIN _scaffolding USING (op_id)
    WHERE depth = 'kinds'
),

-- The edges of both sides of each comparison that has the depth `all` or `kinds`.
_both_edges AS MATERIALIZED (
    SELECT side.program_id, edge.* EXCLUDE (program_id, depth)
    FROM query_table(compared) AS side
    INNER JOIN (
        SELECT *, 'all' AS depth FROM _own_edges
        UNION ALL
        SELECT *, 'kinds' FROM _neutral_edges(program_ids, '_foreign_ops', '_scaffolding')
    ) AS edge ON side.own_program_id = edge.program_id AND side.depth = edge.depth
),

-- Each old node that has a partner, with that new node.
_pairs AS MATERIALIZED (
    SELECT * FROM _pair_nodes('_both_nodes', '_both_edges', '_places')
),

-- The pairs whose properties may differ, with their nodes as the structs `was` and `now`.
_couples AS MATERIALIZED (
    SELECT _pairs.*, was, now
    FROM _pairs
    INNER JOIN _both_nodes AS was ON _pairs.program_id = was.program_id AND _pairs.old_id = was.node_id
    INNER JOIN _both_nodes AS now ON _pairs.program_id = now.program_id AND _pairs.new_id = now.node_id
    WHERE was.detail <> now.detail OR now.subject <> 'op' OR now.depth = 'kinds'
),

-- The nodes without a partner, which were added or removed.
-- The values that control flow makes come and go with its ops, and are named only when nothing else is.
_single AS (
    SELECT program_id, node_id, is_old
    FROM _both_nodes
    ANTI JOIN _paired('_pairs') AS paired USING (program_id, node_id)
    QUALIFY subject <> 'value' OR NOT bool_or(subject = 'op') OVER (PARTITION BY program_id)
),

-- Each difference by node ids: changed properties and operands, single nodes, and layers. Also the `paired` rows.
_rows AS (
    SELECT *, 'changed' AS change FROM _changed_properties('_couples', '_own_settings')
    UNION ALL BY NAME
    SELECT *, 'changed' AS change FROM _changed_operands('_pairs', '_both_nodes', '_both_edges', '_places')
    UNION ALL BY NAME
    SELECT
        program_id,
        CASE WHEN is_old THEN node_id END AS old_id,
        CASE WHEN NOT is_old THEN node_id END AS new_id,
        if(is_old, 'removed', 'added') AS change
    FROM _single
    UNION ALL BY NAME
    FROM _layer_differences(compared, program_ids)
    UNION ALL BY NAME
    SELECT program_id, old_id, new_id, 'paired' AS change, was.name AS old, now.name AS new
    FROM _couples
    WHERE pairs_parameters AND now.subject = 'parameter'
),

-- The nodes that those rows can refer to, with their names. A comparison by layers refers to plain ops.
_named AS (
    SELECT program_id, node_id, is_old, subject, name, detail, op_id, value_id FROM _both_nodes
    UNION ALL
    SELECT side.program_id, op_id, is_old, 'op', op_type, '', op_id, NULL
    FROM query_table(compared) AS side
    INNER JOIN main.ops ON side.own_program_id = ops.program_id
    WHERE depth = 'layers' AND _chosen(ops.program_id, program_ids)
)

SELECT
    _rows.program_id,
    node.subject,
    _rows.change,
    node.name,
    _rows.property,
    if(_rows.change = 'removed' AND node.subject <> 'op', nullif(node.detail, ''), _rows.old) AS old,
    if(_rows.change = 'added' AND node.subject <> 'op', nullif(node.detail, ''), _rows.new) AS new,
    nullif(_places.location, '') AS location,
    CASE WHEN node.subject = 'op' THEN _rows.old_id END AS old_op_id,
    CASE WHEN node.subject = 'op' THEN _rows.new_id END AS op_id,
    CASE WHEN NOT node.is_old THEN node.value_id END AS value_id
FROM _rows
INNER JOIN _named AS node
    ON _rows.program_id = node.program_id AND coalesce(_rows.new_id, _rows.old_id) = node.node_id
LEFT JOIN _places ON node.op_id = _places.op_id
ORDER BY
    _rows.program_id,
    list_position(['input', 'output', 'parameter', 'op', 'value'], node.subject),
    node.is_old DESC,
    abs(node.node_id),
    _rows.property;
