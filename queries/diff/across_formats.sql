-- Across formats an op is known by its kind, the roles of its operands and its canonical arguments. What each format
-- writes in its own way is left out: ops that make constants and shapes, and ops that only hand a value on.

-- The ops that compute from inputs or weights. members names a relation with the program_id of those to look at.
CREATE MACRO _neutral_ops(program_ids, members) AS TABLE
-- All ops of those programs.
WITH RECURSIVE own AS MATERIALIZED (
    FROM main.ops WHERE _chosen(program_id, program_ids) AND program_id IN (FROM query_table(members))
),

-- Their dependency edges, without those of nesting and those of ops that read only a shape.
onward AS MATERIALIZED (
    SELECT node_id, source_node_id
    FROM _dependencies(program_ids)
    WHERE
        program_id IN (FROM query_table(members)) AND reason NOT IN ('inside', 'ends with')
        AND node_id NOT IN (SELECT op_id FROM own WHERE kind IN ('shape', 'shape64', 'numel', 'full_batch_size_like'))
),

-- The nodes of the inputs and weights, and all that depend on them over those edges.
reached (node_id) AS (
    SELECT _node(origin, op_id, value_id)
    FROM main.ssa_values
    WHERE
        _chosen(program_id, program_ids) AND program_id IN (FROM query_table(members))
        AND value_id IN (SELECT value_id FROM main.inputs UNION ALL SELECT value_id FROM main.parameters)
    UNION
    SELECT onward.node_id FROM reached INNER JOIN onward ON reached.node_id = onward.source_node_id
),

-- The casts and negations that only steer a branch.
-- ProgramDesc negates and casts a condition for its second branch and for choosing the result.
steering AS (
    SELECT source_node_id
    FROM onward
    INNER JOIN own AS source ON source_node_id = source.op_id AND source.kind IN ('logical_not', 'cast')
    LEFT JOIN own AS reader ON node_id = reader.op_id
    WHERE source.dialect IN (SELECT dialect FROM main.dialects WHERE has_named_slots)
    GROUP BY source_node_id
    HAVING bool_and(reader.category = 'branch' OR reader.kind IN ('select_input', 'select_output'))
)

-- Paddle 3 has a second op for what one did.
SELECT * REPLACE (regexp_replace(kind, '^(split|set_value)_with_(num|tensor)$', '\1') AS kind)
FROM own
WHERE
    op_id IN (FROM reached)
    AND op_id NOT IN (FROM steering)
    AND category NOT IN ('input', 'output', 'parameter', 'branch', 'loop', 'terminator', 'pack')
    AND kind <> 'select_input';

-- Each result of those ops that is only its operand again, with its place in a list that is unpacked.
CREATE MACRO _handed_on(program_ids, chosen_ops) AS TABLE
-- Each small constant, with its text.
WITH _known AS (
    SELECT value_id, literal FROM _literals(program_ids)
),

-- The values of the chosen programs.
_values AS MATERIALIZED (
    FROM main.ssa_values WHERE _chosen(program_id, program_ids)
)

SELECT op_id, value_id, source_id, NULL AS list_index
FROM _identity_scales(program_ids, '_known')
SEMI JOIN query_table(chosen_ops) USING (op_id)
UNION ALL
SELECT chosen.op_id, made.value_id, source.value_id, if(category = 'unpack', made.position, NULL)
FROM query_table(chosen_ops) AS chosen
INNER JOIN _values AS made ON chosen.op_id = made.op_id AND made.origin = 'result' AND made.position IS NOT NULL
INNER JOIN main.uses ON chosen.op_id = uses.op_id AND (uses.position = 0 OR uses.slot = 'X')
INNER JOIN _values AS source ON uses.value_id = source.value_id
WHERE
    _chosen(uses.program_id, program_ids) AND coalesce(lower(uses.slot), 'x') = 'x'
    AND (
        category = 'unpack'
        OR chosen.kind = 'assign'
        OR (chosen.kind = 'cast' AND made.dtype = source.dtype)
        -- One format reshapes a bias to add it, and the other names the axis.
        OR (
            chosen.kind = 'reshape'
            AND len(source.shape) = 1
            AND source.value_id IN (SELECT value_id FROM main.parameters)
        )
    );

-- The edges between the chosen ops, in the form of _structure_edges but with roles as slots. handed_on names a
-- relation like _handed_on.
CREATE MACRO _neutral_edges(program_ids, chosen_ops, handed_on) AS TABLE
-- Each value that is only another one again, with that source: handed on by an op, or an alias.
WITH RECURSIVE steps AS MATERIALIZED (
    SELECT value_id, source_id, list_index FROM query_table(handed_on)
    UNION ALL
    SELECT value_id, source_id, NULL FROM main.flows WHERE _chosen(program_id, program_ids) AND kind = 'alias'
),

-- The chosen ops that do more than hand a value on.
computing AS MATERIALIZED (
    SELECT program_id, op_id FROM query_table(chosen_ops) ANTI JOIN query_table(handed_on) USING (op_id)
),

-- Each read, and again for each step back to where its value was made.
reads (program_id, node_id, slot, value_id, list_index) AS (
    (
        SELECT
            program_id,
            op_id,
            coalesce(role, '') || if(list_index > 0, '[' || list_index || ']', ''),
            value_id,
            NULL::INTEGER
        FROM main.operands
        SEMI JOIN computing USING (program_id, op_id)
        WHERE _chosen(program_id, program_ids)
        UNION ALL
        SELECT program_id, _output_node(program_id, position), 'value', value_id, NULL
        FROM main.outputs
        WHERE program_id IN (SELECT program_id FROM query_table(chosen_ops))
    )
    UNION
    SELECT program_id, node_id, slot, source_id, coalesce(steps.list_index, reads.list_index)
    FROM reads
    INNER JOIN steps USING (value_id)
),

-- The values that are inputs or parameters.
loaded AS (
    SELECT value_id FROM main.inputs UNION SELECT value_id FROM main.parameters WHERE _chosen(program_id, program_ids)
)

SELECT
    reads.program_id,
    node_id,
    reads.slot,
    if(loaded.value_id IS NULL, made.op_id, -value_id) AS source_id,
    if(loaded.value_id IS NULL, coalesce(list_index, slot_index, 0)::VARCHAR, '') AS source_slot,
    NULL::VARCHAR AS literal
FROM reads
ANTI JOIN steps USING (value_id)
INNER JOIN main.ssa_values AS made USING (value_id)
LEFT JOIN loaded USING (value_id)
WHERE
    _chosen(made.program_id, program_ids) AND made.dtype IS DISTINCT FROM 'uint8'
    AND (loaded.value_id IS NOT NULL OR made.op_id IN (SELECT op_id FROM computing));

-- Like _settings, with a set for each op. A shape or an axis of broadcasting is spelled differently in each format.
CREATE MACRO _neutral_settings(chosen_ops) AS TABLE
SELECT
    program_id,
    -op_id AS attribute_set_id,
    kind AS op_type,
    name,
    regexp_replace(if(value SIMILAR TO '\[[^,]+\]', trim(value, '[]'), value), '\.0\b', '', 'g') AS value,
    is_default
FROM _arguments_of(chosen_ops)
INNER JOIN query_table(chosen_ops) USING (program_id, op_id)
WHERE
    is_known
    AND NOT _is_bookkeeping(name, '')
    AND name NOT IN ('dtype', 'place', 'infer_flags', 'seed', 'fix_seed', 'reduce_all', 'use_global_stats')
    AND NOT (name = 'axis' AND family = 'elementwise')
    AND NOT (name = 'shape' AND kind = 'reshape');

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
CREATE MACRO _layer_differences(compared, program_ids) AS TABLE
-- The programs that are compared by layers.
WITH _members AS MATERIALIZED (
    SELECT own_program_id FROM query_table(compared) WHERE depth = 'layers'
),

-- The weighted layers of both sides of each comparison.
_layers AS MATERIALIZED (
    SELECT side.program_id, is_old, op_id AS node_id, family, dims, place
    FROM query_table(compared) AS side
    INNER JOIN _weighted_layers(program_ids, '_members') AS layer ON side.own_program_id = layer.program_id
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
