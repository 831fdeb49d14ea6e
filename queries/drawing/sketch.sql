-- A sketch is the graph as it is drawn. Its nodes are numbered as in a structure, but it has every op except the
-- terminators, and a write that shows through an alias is drawn at the op that made it.
CREATE MACRO _drawn_node(origin, op_id, value_id) AS
CASE WHEN origin IN ('result', 'alias') AND op_id IS NOT NULL THEN op_id ELSE -value_id END;

-- A value's name as commands take it.
CREATE MACRO _versioned_name(name, version) AS
name || if(version > 0, '#' || version, '');

-- Each time that node_id reads a value of source_id. `way` is `operand`, `flow` (into or out of a body) or `back` (to a
-- loop's next round).
CREATE MACRO _sketch_reads(program_ids) AS TABLE
-- Each value, with the node that it is drawn at and the shape to show.
WITH own_values AS MATERIALIZED (
    SELECT
        program_id, value_id, op_id, origin, _versioned_name(name, version) AS value, dtype,
        coalesce(dims, shape::VARCHAR[]) AS shape,
        _drawn_node(origin, op_id, value_id) AS node_id
    FROM main.ssa_values
    LEFT JOIN _internal._shown_dims USING (program_id, value_id)
    WHERE _chosen(program_id, program_ids) AND kind IS DISTINCT FROM 'holder'
),

-- Each value that is read by an op other than a terminator, or by an output without an op.
reads AS MATERIALIZED (
    SELECT op_id AS node_id, value_id, 'operand' AS way, position
    FROM main.uses
    WHERE
        _chosen(program_id, program_ids)
        AND NOT is_forwarded
        AND op_id NOT IN (SELECT op_id FROM main.ops WHERE _chosen(program_id, program_ids) AND category = 'terminator')
    UNION ALL
    SELECT op_id, value_id, if(kind IN ('condition', 'body'), 'back', 'operand'), NULL
    FROM main.implicit_uses
    WHERE _chosen(program_id, program_ids)
    UNION ALL
    SELECT _output_node(program_id, position), value_id, 'operand', 0
    FROM main.outputs
    WHERE _chosen(program_id, program_ids) AND op_id IS NULL
),

-- The flows of the chosen programs.
own_flows AS MATERIALIZED (
    SELECT value_id, source_id, kind FROM main.flows WHERE _chosen(program_id, program_ids)
),

-- The values that something reads: an op, an output or a flow.
read_values AS MATERIALIZED (
    SELECT value_id FROM reads
    UNION ALL
    SELECT source_id FROM own_flows
),

-- The reads, and the flows into values that are read.
all_reads AS (
    SELECT node_id, value_id, way, position FROM reads
    UNION ALL
    SELECT own_values.node_id, own_flows.source_id, if(own_flows.kind = 'repeat', 'back', 'flow'), NULL
    FROM own_flows
    INNER JOIN own_values USING (value_id)
    SEMI JOIN read_values USING (value_id)
    WHERE own_values.origin <> 'alias'
)

SELECT source.program_id, all_reads.node_id, source.node_id AS source_id, way, position, value_id, value, dtype, shape
FROM all_reads
INNER JOIN own_values AS source USING (value_id)
WHERE all_reads.node_id <> source.node_id
UNION ALL BY NAME
SELECT program_id, node_id, op_id AS source_id, 'flow' AS way
FROM own_values
SEMI JOIN read_values USING (value_id)
ANTI JOIN own_flows USING (value_id)
WHERE origin = 'merge' AND op_id IS NOT NULL;

-- `role` is `input`, `output`, `parameter`, `constant`, `op`, `join` (where control flow meets), or the origin of
-- another value that comes from nowhere. value_id, value, dtype and shape are those of an op's main result. `place`
-- orders the nodes of a block. edges names a relation like _sketch_reads.
CREATE MACRO _sketch_nodes(program_ids, edges) AS TABLE
-- The inputs and parameters, each with the name to show.
WITH _declared AS MATERIALIZED (
    SELECT value_id, 'input' AS role, name FROM main.inputs WHERE _chosen(program_id, program_ids)
    UNION ALL
    SELECT value_id, 'parameter', coalesce(structured_name, name)
    FROM main.parameters
    WHERE _chosen(program_id, program_ids) AND value_id NOT IN (SELECT value_id FROM main.inputs)
),

-- Each value, with the node that it is drawn at.
_values AS MATERIALIZED (
    SELECT *, _drawn_node(origin, op_id, value_id) AS node_id
    FROM main.ssa_values
    WHERE _chosen(program_id, program_ids) AND kind IS DISTINCT FROM 'holder'
),

-- Each node, with its main result: the first that is read, since by-products can come before it.
_main_values AS (
    SELECT node_id, arg_min(value_id, (origin = 'alias', used.value_id IS NULL, value_id)) AS value_id
    FROM _values
    LEFT JOIN main.uses AS used USING (program_id, value_id)
    GROUP BY node_id
),

-- Every node: the ops, the values that are nodes of their own, and the outputs without an op.
_found AS (
    SELECT
        ops.program_id,
        ops.op_id AS node_id,
        ops.op_id,
        ops.block_id,
        CASE WHEN outputs.op_id IS NOT NULL THEN 'output' WHEN ops.category = 'constant' THEN 'constant' ELSE 'op' END
            AS role,
        coalesce(outputs.name, regexp_replace(ops.op_type, '^(pd_op|builtin|cf)\.', '')) AS title,
        coalesce(outputs.value_id, _main_values.value_id) AS value_id
    FROM main.ops
    LEFT JOIN main.outputs USING (program_id, op_id)
    LEFT JOIN _main_values ON ops.op_id = _main_values.node_id
    WHERE _chosen(ops.program_id, program_ids) AND ops.category <> 'terminator'
    UNION ALL
    SELECT
        program_id,
        node_id,
        op_id,
        block_id,
        if(node_id IN (SELECT node_id FROM query_table(edges)), 'join', origin),
        name,
        value_id
    FROM _values
    WHERE
        node_id < 0
        AND (
            value_id IN (SELECT value_id FROM _declared)
            OR node_id IN (SELECT unnest([source_id, node_id]) FROM query_table(edges))
        )
    UNION ALL
    SELECT program_id, _output_node(program_id, outputs.position), NULL, block_id, 'output', outputs.name, value_id
    FROM main.outputs
    INNER JOIN _values USING (program_id, value_id)
    WHERE outputs.op_id IS NULL
)

SELECT
    _found.program_id,
    _found.node_id,
    coalesce(if(_found.role = 'output', NULL, _declared.role), _found.role) AS role,
    coalesce(if(_found.role = 'output', NULL, _declared.name), _found.title) AS title,
    _found.op_id,
    _found.value_id,
    _versioned_name(_values.name, _values.version) AS value,
    _values.dtype,
    coalesce(shown.dims, _values.shape::VARCHAR[]) AS shape,
    _found.block_id,
    ops.layer,
    ops.source,
    coalesce(_found.op_id, blocks.parent_op_id, greatest(_found.node_id, 0)) AS place
FROM _found
INNER JOIN main.blocks ON _found.block_id = blocks.block_id
LEFT JOIN _values ON _found.value_id = _values.value_id
LEFT JOIN _internal._shown_dims AS shown ON _found.value_id = shown.value_id
LEFT JOIN _declared ON _found.value_id = _declared.value_id
LEFT JOIN main.ops ON _found.op_id = ops.op_id AND _chosen(ops.program_id, program_ids)
QUALIFY row_number() OVER (PARTITION BY _found.node_id ORDER BY _declared.name, _found.title) = 1;

-- A whole program's sketch: a row for each node, with its edges.
CREATE MACRO _sketch(program) AS TABLE
-- The edges of the sketch.
WITH _wires AS MATERIALIZED (
    SELECT node_id, source_id, max(way) AS way, min(position) AS position, arg_min_null(shape, value_id) AS shape
    FROM _sketch_reads([program])
    GROUP BY ALL
),

-- Each node, with the sorted list of the edges that lead into it.
_reads AS (
    SELECT node_id, list_sort(list((position, source_id, way, _shape_text(shape)))) AS reads
    FROM _wires
    GROUP BY node_id
)

SELECT
    node_id,
    node.role,
    node.title,
    node.op_id,
    node.value_id,
    node.value,
    node.dtype,
    _shape_text(node.shape) AS shape,
    node.block_id,
    node.layer,
    node.source,
    dead.op_id IS NOT NULL AS is_dead,
    coalesce(_reads.reads, []) AS reads
FROM _sketch_nodes([program], '_wires') AS node
LEFT JOIN _reads USING (node_id)
LEFT JOIN dead_ops_of([program]) AS dead ON node.op_id = dead.op_id
ORDER BY node.place, node_id < 0, abs(node_id);

-- A shape as it is drawn, such as ?×3×224, or `scalar`.
CREATE MACRO _shape_text(shape) AS
CASE
    WHEN shape = [] THEN 'scalar'
    ELSE array_to_string([if(dim::VARCHAR = '-1', '?', dim::VARCHAR) FOR dim IN shape], '×') -- noqa: PRS
END;

-- What a viewer says of each op of some programs, as pairs of a name and a text.
CREATE MACRO _op_facts(program_ids) AS TABLE
-- Each attribute set as a list of names and shortened values, without bookkeeping.
WITH stated AS (
    SELECT
        attribute_set_id,
        list(
            [name, if(len(text) > 200, format('{}… ({:,} characters in all)', left(text, 200), len(text)), text)]
            ORDER BY name
        ) AS attributes
    FROM (SELECT *, _narrowed_json(value)::VARCHAR AS text FROM _internal._attribute_sets) AS sets
    WHERE _chosen(program_id, program_ids) AND NOT _is_bookkeeping(name, type)
    GROUP BY attribute_set_id
)

SELECT
    op_id,
    [
        fact FOR fact IN [
            ['Op', concat(op_type, ', op ', ops.position, ' of block ' || nullif(blocks.position, 0))],
            ['Layer', layer],
            ['Source', source],
            ['MACs', if(op_costs.op_id IS NULL, NULL, coalesce(formula, 'unknown'))]
        ] IF fact[2] IS NOT NULL
    ] || coalesce(attributes, []) AS facts
FROM main.ops
INNER JOIN main.blocks USING (program_id, block_id)
LEFT JOIN main.op_costs USING (program_id, op_id)
LEFT JOIN stated USING (attribute_set_id)
WHERE _chosen(program_id, program_ids);
