-- What differs between the nodes that matching has paired, and which nodes it has left single.

-- Each old node that has a partner, with that new node.
CREATE VIEW _internal._diff_pairs AS
FROM _declared_columns(NULL::STRUCT(program_id INTEGER, old_id BIGINT, new_id BIGINT));

-- The pairs whose properties may differ, with their nodes as the structs `was` and `now`.
CREATE VIEW _internal._diff_couples AS
SELECT pair.*, was, now FROM _diff_pairs AS pair CROSS JOIN _diff_nodes AS was CROSS JOIN _diff_nodes AS now;

CREATE MACRO _make_diff_couples() AS TABLE
-- Each pair with its old node. In one step, DuckDB may first compare every old node with every new one.
WITH _with_old AS MATERIALIZED (
    SELECT _diff_pairs.*, was
    FROM _diff_pairs
    INNER JOIN _diff_nodes AS was ON _diff_pairs.program_id = was.program_id AND _diff_pairs.old_id = was.node_id
)

SELECT _with_old.*, now
FROM _with_old
INNER JOIN _diff_nodes AS now ON _with_old.program_id = now.program_id AND _with_old.new_id = now.node_id
WHERE was.detail <> now.detail OR now.subject <> 'op' OR now.depth = 'kinds';

-- The properties in which paired nodes differ.
CREATE MACRO _changed_properties() AS TABLE
-- The paired inputs, outputs and parameters. has_same_names: both sides use the same names for that subject.
WITH _named AS (
    SELECT *, sum(hash(was.name)) OVER alike = sum(hash(now.name)) OVER alike AS has_same_names
    FROM _diff_couples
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
    FROM _diff_couples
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
    INNER JOIN (FROM _diff_own_settings UNION ALL FROM _diff_foreign_settings) AS stated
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
CREATE MACRO _changed_operands() AS TABLE
-- Each paired node, with its pair.
WITH _members AS MATERIALIZED (
    SELECT * FROM _paired('_diff_pairs')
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
    FROM (SELECT * REPLACE (if(literal IS NULL, source_slot, '') AS source_slot) FROM _diff_edges) AS edge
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
    LEFT JOIN _diff_nodes AS source ON _odd.program_id = source.program_id AND _odd.source_id = source.node_id
    LEFT JOIN _diff_locations AS place ON source.op_id = place.op_id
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

-- Each difference by node ids: changed properties and operands, single nodes, and layers. Also the `paired` rows.
CREATE VIEW _internal._diff_changes AS
FROM _declared_columns(NULL::STRUCT(
    program_id INTEGER, old_id BIGINT, new_id BIGINT, property VARCHAR, old VARCHAR, new VARCHAR, change VARCHAR
));

CREATE MACRO _make_diff_changes(pairs_parameters) AS TABLE
-- The nodes without a partner, which were added or removed.
-- The values that control flow makes come and go with its ops, and are named only when nothing else is.
WITH _single AS (
    SELECT program_id, node_id, is_old
    FROM _diff_nodes
    ANTI JOIN _paired('_diff_pairs') AS paired USING (program_id, node_id)
    QUALIFY subject <> 'value' OR NOT bool_or(subject = 'op') OVER (PARTITION BY program_id)
)

SELECT *, 'changed' AS change FROM _changed_properties()
UNION ALL BY NAME
SELECT *, 'changed' AS change FROM _changed_operands()
UNION ALL BY NAME
SELECT
    program_id,
    CASE WHEN is_old THEN node_id END AS old_id,
    CASE WHEN NOT is_old THEN node_id END AS new_id,
    if(is_old, 'removed', 'added') AS change
FROM _single
UNION ALL BY NAME
FROM _diff_layer_changes
UNION ALL BY NAME
SELECT program_id, old_id, new_id, 'paired' AS change, was.name AS old, now.name AS new
FROM _diff_couples
WHERE pairs_parameters AND now.subject = 'parameter';

-- The changes as the rows of `differences`, with names for people.
CREATE MACRO _listed_differences(program_ids) AS TABLE
-- The nodes that the changes can refer to, with their names. A comparison by layers refers to plain ops.
WITH _named AS (
    SELECT program_id, node_id, is_old, subject, name, detail, op_id, value_id FROM _diff_nodes
    UNION ALL
    SELECT side.program_id, op_id, is_old, 'op', op_type, '', op_id, NULL
    FROM _diff_sides AS side
    INNER JOIN main.ops ON side.own_program_id = ops.program_id
    WHERE depth = 'layers' AND _chosen(ops.program_id, program_ids)
)

SELECT
    found.program_id,
    node.subject,
    found.change,
    node.name,
    found.property,
    if(found.change = 'removed' AND node.subject <> 'op', nullif(node.detail, ''), found.old) AS old,
    if(found.change = 'added' AND node.subject <> 'op', nullif(node.detail, ''), found.new) AS new,
    nullif(_diff_locations.location, '') AS location,
    CASE WHEN node.subject = 'op' THEN found.old_id END AS old_op_id,
    CASE WHEN node.subject = 'op' THEN found.new_id END AS op_id,
    CASE WHEN NOT node.is_old THEN node.value_id END AS value_id
FROM _diff_changes AS found
INNER JOIN _named AS node
    ON found.program_id = node.program_id AND coalesce(found.new_id, found.old_id) = node.node_id
LEFT JOIN _diff_locations ON node.op_id = _diff_locations.op_id
ORDER BY
    found.program_id,
    list_position(['input', 'output', 'parameter', 'op', 'value'], node.subject),
    node.is_old DESC,
    abs(node.node_id),
    found.property;
