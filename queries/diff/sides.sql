-- The two sides of each comparison, and their nodes and edges.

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

-- The comparisons to make, as `_sides` gives them.
CREATE VIEW _internal._diff_sides AS
FROM _declared_columns(NULL::STRUCT(program_id INTEGER, own_program_id INTEGER, is_old BOOLEAN, depth VARCHAR));

-- The edges of the structure of each program, from `_structure_edges`.
CREATE VIEW _internal._diff_own_edges AS
FROM _declared_columns(NULL::STRUCT(
    program_id INTEGER, node_id BIGINT, slot VARCHAR, source_id BIGINT, source_slot VARCHAR, literal VARCHAR
));

-- The attributes that bear on what each op computes, as its own format names them, from `_settings`.
CREATE VIEW _internal._diff_own_settings AS
FROM _declared_columns(NULL::STRUCT(
    program_id INTEGER, attribute_set_id BIGINT, op_type VARCHAR, name VARCHAR, value VARCHAR, is_default BOOLEAN
));

-- How a person would find a node: an op by its layer and the name of its first result, anything else by its name.
CREATE VIEW _internal._diff_locations AS
FROM _declared_columns(NULL::STRUCT(op_id BIGINT, location VARCHAR));

CREATE MACRO _make_diff_locations(program_ids) AS TABLE
-- The values that may lend their name to an op: all but aliases.
WITH made AS (
    SELECT op_id, value_id, name FROM main.ssa_values WHERE _chosen(program_id, program_ids) AND origin <> 'alias'
)

SELECT op_id, concat_ws(' ', arg_min(made.name, made.value_id), coalesce(ops.layer, ops.source)) AS location
FROM main.ops
LEFT JOIN made USING (op_id)
WHERE _chosen(ops.program_id, program_ids)
GROUP BY op_id, ops.layer, ops.source;

-- The nodes of both sides of each comparison, as far as its depth allows.
CREATE VIEW _internal._diff_nodes AS
FROM _declared_columns(NULL::STRUCT(
    program_id INTEGER, own_program_id INTEGER, is_old BOOLEAN, depth VARCHAR, is_comparable BOOLEAN, node_id BIGINT,
    subject VARCHAR, name VARCHAR, position INTEGER, value_id BIGINT, trainable BOOLEAN, kind VARCHAR, dtype VARCHAR,
    shape BIGINT[], dims VARCHAR[], detail VARCHAR, op_id BIGINT, attribute_set_id BIGINT
));

CREATE MACRO _make_diff_nodes(program_ids) AS TABLE
SELECT side.*, depth IN ('all', 'kinds') AS is_comparable, node.* EXCLUDE (program_id)
FROM _diff_sides AS side
INNER JOIN _structure_nodes(program_ids, '_diff_own_edges', '_diff_own_settings') AS node
    ON side.own_program_id = node.program_id
-- One format declares the bytes of a random state as a parameter.
WHERE
    depth = 'all' OR node.kind IN ('input', 'output')
    OR (node.kind = 'parameter' AND (dtype, len(shape) < 2) IS DISTINCT FROM ('uint8', TRUE))
UNION ALL BY NAME
SELECT
    side.*, TRUE AS is_comparable, op_id AS node_id, 'op' AS subject, kind AS name, kind, kind AS detail, op_id,
    -op_id AS attribute_set_id
FROM _diff_sides AS side
INNER JOIN _diff_foreign_ops ON side.own_program_id = _diff_foreign_ops.program_id
ANTI JOIN _diff_scaffolding USING (op_id)
WHERE depth = 'kinds';

-- The edges of both sides of each comparison that has the depth `all` or `kinds`.
CREATE VIEW _internal._diff_edges AS
FROM _declared_columns(NULL::STRUCT(
    program_id INTEGER, node_id BIGINT, slot VARCHAR, source_id BIGINT, source_slot VARCHAR, literal VARCHAR
));

CREATE MACRO _make_diff_edges() AS TABLE
SELECT side.program_id, edge.* EXCLUDE (program_id, depth)
FROM _diff_sides AS side
INNER JOIN (
    SELECT *, 'all' AS depth FROM _diff_own_edges
    UNION ALL
    SELECT *, 'kinds' FROM _diff_foreign_edges
) AS edge ON side.own_program_id = edge.program_id AND side.depth = edge.depth;
