-- A program's structure is its graph without the scaffolding of an export. Inputs, outputs and parameters are
-- nodes in place of the ops that declare them, a small constant is a label on the edge that reads it, and a scale
-- by one is no node at all. Nodes are numbered as by _node; outputs, which may have no op, come after all ops.
CREATE MACRO _output_node(program_id, place) AS
(4000000000000000000 + program_id::BIGINT * 10000000 + place);

-- Each scale that changes nothing: value_id is its result and source_id its operand. literals names a relation
-- like _literals.
CREATE MACRO _identity_scales(program_ids, literals) AS TABLE
-- The scale ops without an effect whose attributes neither multiply nor add.
WITH _scales AS (
    SELECT ops.op_id
    FROM main.ops
    LEFT JOIN _internal._attribute_sets AS sets USING (program_id, attribute_set_id)
    WHERE _chosen(program_id, program_ids) AND ops.kind = 'scale' AND ops.effect IS NULL
    GROUP BY ops.op_id
    HAVING count(*) FILTER (sets.name = 'scale' AND sets.value NOT IN ('1', '1.0')) = 0
    AND count(*) FILTER (sets.name = 'bias' AND sets.value NOT IN ('0', '0.0', '-0.0')) = 0
),

-- Those whose scale operand, if they have one, is a constant 1, each with the value that it scales.
_operands AS (
    SELECT uses.op_id, any_value(uses.value_id) FILTER (lower(uses.slot) = 'x') AS source_id
    FROM main.uses
    INNER JOIN _scales USING (op_id)
    LEFT JOIN query_table(literals) AS known USING (value_id)
    WHERE _chosen(uses.program_id, program_ids)
    GROUP BY uses.op_id
    HAVING bool_and(lower(uses.slot) = 'x' OR try_cast(known.literal AS DOUBLE) IS NOT DISTINCT FROM 1)
)

SELECT op_id, made.value_id, _operands.source_id
FROM _operands
INNER JOIN main.ssa_values AS made USING (op_id)
WHERE
    _chosen(made.program_id, program_ids)
    AND made.origin = 'result'
    AND _operands.source_id IS NOT NULL
    AND op_id NOT IN (SELECT op_id FROM main.implicit_uses WHERE _chosen(program_id, program_ids));

-- In `slot`, node_id reads the result `source_slot` of source_id, or else the constant `literal`, which
-- source_id then makes. The rows whose slot is NULL are no edges: they name the scales that are left out.
CREATE MACRO _structure_edges(program_ids) AS TABLE
-- Each small constant, with its text.
WITH RECURSIVE _known AS MATERIALIZED (
    SELECT value_id, literal FROM _literals(program_ids)
),

-- The scales that change nothing.
_skipped AS MATERIALIZED (
    SELECT op_id, value_id, source_id FROM _identity_scales(program_ids, '_known')
),

-- The result of each such scale, with the value at the start of its chain of them.
_unscaled (value_id, source_id) AS (
    SELECT value_id, source_id FROM _skipped WHERE source_id NOT IN (SELECT value_id FROM _skipped)
    UNION
    SELECT _skipped.value_id, _unscaled.source_id
    FROM _unscaled
    INNER JOIN _skipped ON _unscaled.value_id = _skipped.source_id
),

-- The other ops, without those that declare inputs, outputs and parameters.
_kept_ops AS MATERIALIZED (
    SELECT program_id, op_id, block_id, category
    FROM main.ops
    ANTI JOIN _skipped USING (op_id)
    WHERE _chosen(program_id, program_ids) AND category NOT IN ('input', 'output', 'parameter')
),

-- The values that are inputs or parameters.
_loaded AS (
    SELECT value_id FROM main.inputs
    UNION
    SELECT value_id FROM main.parameters WHERE _chosen(program_id, program_ids)
),

-- Each value, with the node that gives it and the result slot that it comes from.
_sources AS MATERIALIZED (
    SELECT
        program_id,
        value_id,
        op_id,
        origin,
        CASE WHEN declared.value_id IS NULL THEN _node(origin, op_id, value_id) ELSE -value_id END AS source_id,
        CASE
            WHEN declared.value_id IS NOT NULL OR origin <> 'result' THEN ''
            ELSE coalesce(slot || '.' || slot_index, position::VARCHAR, '')
        END AS source_slot
    FROM main.ssa_values
    LEFT JOIN _loaded AS declared USING (value_id)
    WHERE _chosen(program_id, program_ids)
),

-- Each value that a kept op or an output reads, with the slot.
-- What a loop or a branch only hands on is listed in the order of its names, and is in flows as well.
_reads AS MATERIALIZED (
    SELECT
        op_id AS node_id,
        coalesce(uses.slot || if(uses.slot_index > 0, '[' || uses.slot_index || ']', ''), uses.position::VARCHAR)
            AS slot,
        uses.value_id
    FROM main.uses
    INNER JOIN _kept_ops USING (op_id)
    WHERE _chosen(uses.program_id, program_ids) AND (NOT uses.is_forwarded OR _kept_ops.category = 'terminator')
    UNION ALL
    -- A call reads each value that its function returns, in a slot that tells which result that is.
    SELECT implicit.op_id, concat_ws(' ', implicit.kind, regexp_extract(returned.name, '\d+$')), value_id
    FROM main.implicit_uses AS implicit
    INNER JOIN _kept_ops USING (program_id, op_id)
    INNER JOIN main.ssa_values AS yielded USING (program_id, value_id)
    LEFT JOIN main.program_properties AS returned
        ON
            implicit.program_id = returned.program_id
            AND returned.name LIKE 'returns:%'
            AND returned.value = concat(yielded.name, '#', yielded.version)
    WHERE _chosen(implicit.program_id, program_ids) AND implicit.kind <> 'element'
    UNION ALL
    SELECT _output_node(program_id, position), 'value', value_id
    FROM main.outputs
    WHERE _chosen(program_id, program_ids)
),

-- The values that something reads: an op, an output or a flow.
_read_values AS MATERIALIZED (
    SELECT value_id FROM _reads
    UNION ALL
    SELECT source_id FROM _skipped
    UNION ALL
    SELECT source_id FROM main.flows WHERE _chosen(program_id, program_ids)
),

-- The reads, and the flows into values that are read, with the skipped scales seen through.
_all_reads AS (
    SELECT node_id, slot, coalesce(_unscaled.source_id, value_id) AS value_id
    FROM (
        SELECT node_id, slot, value_id FROM _reads
        UNION ALL
        -- Which branch yields a value counts, even if it is a constant and so no op inside that branch.
        SELECT -flows.value_id, concat_ws(' ', flows.kind, nullif(blocks.body_index, 0)), flows.source_id
        FROM main.flows
        SEMI JOIN _read_values USING (value_id)
        LEFT JOIN main.ssa_values AS yielded ON flows.kind = 'yield' AND flows.source_id = yielded.value_id
        LEFT JOIN main.blocks ON yielded.block_id = blocks.block_id
        WHERE _chosen(flows.program_id, program_ids) AND flows.kind <> 'stack'
    ) AS listed
    LEFT JOIN _unscaled USING (value_id)
)

SELECT program_id, node_id, slot, source_id, source_slot, literal
FROM _all_reads
INNER JOIN _sources USING (value_id)
LEFT JOIN _known USING (value_id)
UNION ALL
SELECT program_id, source_id, 'decided by', op_id, '', NULL
FROM _sources
SEMI JOIN _read_values USING (value_id)
WHERE origin = 'merge' AND op_id IS NOT NULL
UNION ALL
SELECT _kept_ops.program_id, op_id, 'inside', blocks.parent_op_id, blocks.body_index::VARCHAR, NULL
FROM _kept_ops
INNER JOIN main.blocks USING (block_id)
WHERE blocks.parent_op_id IS NOT NULL AND _kept_ops.category <> 'constant'
UNION ALL
SELECT _kept_ops.program_id, blocks.parent_op_id, 'body ' || blocks.body_index, op_id, '', NULL
FROM _kept_ops
INNER JOIN main.blocks USING (block_id)
WHERE blocks.parent_op_id IS NOT NULL AND _kept_ops.category = 'terminator'
UNION ALL
SELECT NULL, NULL, NULL, op_id, NULL, '' FROM _skipped
UNION ALL
SELECT NULL, NULL, NULL, _sources.source_id, NULL, ''
FROM _skipped
INNER JOIN main.uses USING (op_id)
INNER JOIN _known ON uses.value_id = _known.value_id
INNER JOIN _sources ON uses.value_id = _sources.value_id
WHERE _chosen(uses.program_id, program_ids);

-- `kind` is what a node is, and `detail` all else that makes it what it is, apart from names. edges names a
-- relation like _structure_edges, and settings one like _settings.
CREATE MACRO _structure_nodes(program_ids, edges, settings) AS TABLE
-- The attributes that are not at their default, as one text for each op type and attribute set.
WITH _stated AS (
    SELECT program_id, attribute_set_id, op_type, string_agg(name || '=' || value, ' ' ORDER BY name) AS text
    FROM query_table(settings)
    WHERE NOT is_default
    GROUP BY ALL
),

-- Each node that reads constants, with those as one text.
_given AS (
    SELECT node_id, list_sort(list(slot || '=' || literal))::VARCHAR AS text
    FROM query_table(edges)
    WHERE literal IS NOT NULL
    GROUP BY node_id
),

-- The nodes that are left out: constants that became labels, and skipped scales.
_absorbed AS MATERIALIZED (
    SELECT source_id AS node_id FROM query_table(edges) WHERE literal IS NOT NULL
),

-- The nodes for inputs, outputs and parameters.
_ends AS MATERIALIZED (
    SELECT program_id, -value_id AS node_id, 'input' AS subject, name, position, value_id, NULL AS trainable
    FROM main.inputs
    WHERE _chosen(program_id, program_ids)
    UNION ALL
    SELECT program_id, _output_node(program_id, position), 'output', name, position, value_id, NULL
    FROM main.outputs
    WHERE _chosen(program_id, program_ids)
    UNION ALL
    SELECT program_id, -value_id, 'parameter', name, NULL, value_id, trainable
    FROM main.parameters
    WHERE
        _chosen(program_id, program_ids)
        AND value_id NOT IN (SELECT value_id FROM main.inputs)
        AND -value_id NOT IN (SELECT node_id FROM _absorbed)
),

-- The ops that make an input or a parameter, and whose place its node takes.
_declaring AS (
    SELECT op_id
    FROM main.ssa_values
    WHERE _chosen(program_id, program_ids) AND op_id IS NOT NULL AND -value_id IN (SELECT node_id FROM _ends)
),

-- Every node: those ends with their types, optional inputs, ops, and the other values that an edge touches.
_nodes AS (
    SELECT
        _ends.*,
        _ends.subject AS kind,
        typed.dtype,
        typed.shape,
        named.dims,
        concat_ws(' ', typed.dtype, coalesce(named.dims::VARCHAR, typed.shape::VARCHAR)) AS detail
    FROM _ends
    INNER JOIN main.ssa_values AS typed USING (value_id)
    LEFT JOIN _internal._named_dims AS named USING (value_id)
    WHERE _chosen(typed.program_id, program_ids)
    UNION ALL BY NAME
    -- An initializer that a caller may override is part of the interface too. It has no position and no edges.
    SELECT
        program_id,
        _output_node(program_id, -row_number() OVER (PARTITION BY program_id ORDER BY value_id)) AS node_id,
        'input' AS subject,
        'optional input' AS kind,
        typed.name,
        value_id,
        typed.dtype,
        typed.shape,
        concat_ws(' ', typed.dtype, typed.shape::VARCHAR, 'optional') AS detail
    FROM main.program_properties AS listed
    INNER JOIN main.ssa_values AS typed USING (program_id)
    WHERE
        _chosen(program_id, program_ids)
        AND listed.name = 'overridable'
        AND listed.value = typed.name
        AND typed.version = 0
    UNION ALL BY NAME
    SELECT
        program_id,
        op_id AS node_id,
        'op' AS subject,
        op_type AS name,
        ops.kind,
        op_id,
        attribute_set_id,
        concat_ws(' ', op_type, _stated.text) AS detail
    FROM main.ops
    LEFT JOIN _stated USING (program_id, attribute_set_id, op_type)
    WHERE
        _chosen(program_id, program_ids)
        AND ops.category NOT IN ('input', 'output', 'parameter')
        AND op_id NOT IN (SELECT node_id FROM _absorbed)
        AND op_id NOT IN (SELECT op_id FROM _declaring)
    UNION ALL BY NAME
    SELECT
        program_id,
        -value_id AS node_id,
        'value' AS subject,
        name,
        origin AS kind,
        value_id,
        CASE WHEN origin = 'argument' THEN position::VARCHAR ELSE '' END AS detail
    FROM main.ssa_values
    WHERE
        _chosen(program_id, program_ids)
        AND -value_id IN (SELECT unnest([source_id, node_id]) FROM query_table(edges))
        AND -value_id NOT IN (SELECT node_id FROM _ends)
        AND -value_id NOT IN (SELECT node_id FROM _absorbed)
)

SELECT _nodes.* REPLACE (concat_ws(' ', _nodes.detail, _given.text) AS detail)
FROM _nodes
LEFT JOIN _given USING (node_id);
