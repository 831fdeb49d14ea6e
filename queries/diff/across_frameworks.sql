-- Across frameworks the ops differ too much to be matched, so only the layers that have a weight are compared.

-- The programs that are compared by layers.
CREATE VIEW _internal._diff_layered_programs AS
FROM _declared_columns(NULL::STRUCT(own_program_id INTEGER));

-- The layers with a weight, each with its weight's dimensions in a form that transposing does not change. The weight
-- may pass through ops that change only its layout or its type.
CREATE MACRO _weighted_layers(program_ids, members) AS TABLE
-- Each operand in those programs, with what sort of op reads it.
WITH RECURSIVE reads AS MATERIALIZED (
    SELECT op_id, value_id, kind, family, category
    FROM main.operands
    INNER JOIN main.ops USING (program_id, op_id)
    WHERE _chosen(program_id, program_ids) AND program_id IN (FROM query_table(members))
),

-- Each operand and result of an op that a weight may pass through.
passing AS MATERIALIZED (
    SELECT reads.value_id AS source_id, made.value_id
    FROM reads
    INNER JOIN main.ssa_values AS made USING (op_id)
    WHERE family = 'layout' OR category IN ('quantize', 'fake_quantize') OR reads.kind IN ('cast', 'assign', 'slice')
),

-- Each weight and each value that it becomes through those ops, with the dimensions of the weight.
carried (program_id, value_id, dims) AS (
    SELECT program_id, value_id, dims FROM _weight_shapes(program_ids) WHERE program_id IN (FROM query_table(members))
    UNION
    SELECT program_id, passing.value_id, dims FROM carried INNER JOIN passing ON carried.value_id = source_id
)

SELECT
    program_id,
    op_id,
    if(family = 'indexing', 'embedding', family) AS family,
    array_to_string(list_sort(list(DISTINCT dims::VARCHAR)), ' ') AS dims,
    row_number() OVER (PARTITION BY program_id ORDER BY op_id) AS place
FROM carried
INNER JOIN reads USING (value_id)
WHERE family IN ('convolution', 'matmul') OR kind IN ('embedding', 'gather')
GROUP BY program_id, op_id, family;

-- Rows like those of `differences`, for the programs of which only the weighted layers can be compared.
CREATE VIEW _internal._diff_layer_changes AS
FROM _declared_columns(NULL::STRUCT(
    program_id INTEGER, old_id BIGINT, new_id BIGINT, change VARCHAR, property VARCHAR, old VARCHAR, new VARCHAR
));

CREATE MACRO _make_diff_layer_changes(program_ids) AS TABLE
-- The weighted layers of both sides of each comparison.
WITH _layers AS MATERIALIZED (
    SELECT side.program_id, is_old, op_id AS node_id, family, dims, place
    FROM _diff_sides AS side
    INNER JOIN _weighted_layers(program_ids, '_diff_layered_programs') AS layer
        ON side.own_program_id = layer.program_id
    WHERE depth = 'layers'
),

-- No pairs: the empty relation to start from.
_none AS (
    SELECT program_id, node_id AS old_id, node_id AS new_id FROM _layers WHERE FALSE
),

-- The layers as candidates for pairing by family and weight dimensions.
_by_dims AS (
    SELECT *, family || dims AS signature FROM _layers
),

-- The layers as candidates by family alone.
_by_family AS (
    SELECT *, family AS signature FROM _layers
),

-- The pairs with the same family and dimensions.
_alike AS MATERIALIZED (
    FROM _pair_alike('_none', '_by_dims', FALSE)
),

-- Those pairs, and the remaining layers paired in order within each family.
_all_pairs AS MATERIALIZED (
    FROM _pair_alike('_alike', '_by_family', FALSE)
),

-- Each pair, with its dimensions and its rank among the paired layers on each side.
_couples AS MATERIALIZED (
    SELECT
        _all_pairs.*,
        was.dims AS old_dims,
        now.dims AS new_dims,
        rank() OVER (PARTITION BY _all_pairs.program_id ORDER BY was.place) AS old_place,
        rank() OVER (PARTITION BY _all_pairs.program_id ORDER BY now.place) AS new_place
    FROM _all_pairs
    INNER JOIN _layers AS was ON _all_pairs.program_id = was.program_id AND old_id = was.node_id
    INNER JOIN _layers AS now ON _all_pairs.program_id = now.program_id AND new_id = now.node_id
),

-- The ops of the layers that are convolutions.
_convolutions AS MATERIALIZED (
    FROM main.ops WHERE op_id IN (SELECT node_id FROM _layers WHERE family = 'convolution')
),

-- The strides, dilations and groups of each convolution.
_windows AS MATERIALIZED (
    SELECT op_id, name, value FROM _arguments_of('_convolutions') WHERE name IN ('strides', 'dilations', 'groups')
)

SELECT program_id, old_id, new_id, 'changed' AS change, 'weight' AS property, old_dims AS old, new_dims AS new
FROM _couples
WHERE old_dims <> new_dims
UNION ALL
SELECT program_id, old_id, new_id, 'changed', 'position', old_place::VARCHAR, new_place::VARCHAR
FROM _couples
WHERE old_place <> new_place AND old_dims = new_dims
UNION ALL
SELECT program_id, old_id, new_id, 'changed', was.name, was.value, now.value
FROM _couples
INNER JOIN _windows AS was ON old_id = was.op_id
INNER JOIN _windows AS now ON new_id = now.op_id AND was.name = now.name
WHERE was.value <> now.value
UNION ALL
SELECT
    program_id, if(is_old, node_id, NULL), if(is_old, NULL, node_id), if(is_old, 'removed', 'added'), NULL, NULL, NULL
FROM _layers
ANTI JOIN _paired('_all_pairs') USING (program_id, node_id);
