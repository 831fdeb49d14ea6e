-- Across formats an op is known by its kind, the roles of its operands and its canonical arguments. What each format
-- writes in its own way is left out: ops that make constants and shapes, and ops that only hand a value on.

-- The programs that are compared by kinds, with one in another format.
CREATE VIEW _internal._diff_foreign_programs AS
FROM _declared_columns(NULL::STRUCT(own_program_id INTEGER));

-- The ops of those programs that compute from inputs or weights.
CREATE VIEW _internal._diff_foreign_ops AS
FROM _declared_columns(NULL::STRUCT(
    program_id INTEGER, op_id BIGINT, block_id BIGINT, position INTEGER, dialect VARCHAR, op_type VARCHAR, kind VARCHAR,
    category VARCHAR, effect VARCHAR, role VARCHAR, attribute_set_id BIGINT, layer VARCHAR, source VARCHAR,
    own_effect VARCHAR, family VARCHAR
));

CREATE MACRO _make_diff_foreign_ops(program_ids) AS TABLE
-- All ops of those programs.
WITH RECURSIVE own AS MATERIALIZED (
    FROM main.ops WHERE _chosen(program_id, program_ids) AND program_id IN (FROM _diff_foreign_programs)
),

-- Their dependency edges, without those of nesting and those of ops that read only a shape.
onward AS MATERIALIZED (
    SELECT node_id, source_node_id
    FROM _dependencies(program_ids)
    WHERE
        program_id IN (FROM _diff_foreign_programs) AND reason NOT IN ('inside', 'ends with')
        AND node_id NOT IN (SELECT op_id FROM own WHERE kind IN ('shape', 'shape64', 'numel', 'full_batch_size_like'))
),

-- The nodes of the inputs and weights, and all that depend on them over those edges.
reached (node_id) AS (
    SELECT _node(origin, op_id, value_id)
    FROM main.ssa_values
    WHERE
        _chosen(program_id, program_ids) AND program_id IN (FROM _diff_foreign_programs)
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
CREATE VIEW _internal._diff_scaffolding AS
FROM _declared_columns(NULL::STRUCT(op_id BIGINT, value_id BIGINT, source_id BIGINT, list_index INTEGER));

CREATE MACRO _make_diff_scaffolding(program_ids) AS TABLE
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
SEMI JOIN _diff_foreign_ops USING (op_id)
UNION ALL
SELECT chosen.op_id, made.value_id, source.value_id, if(category = 'unpack', made.position, NULL)
FROM _diff_foreign_ops AS chosen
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

-- The edges between the chosen ops, in the form of _structure_edges but with roles as slots.
CREATE VIEW _internal._diff_foreign_edges AS
FROM _declared_columns(NULL::STRUCT(
    program_id INTEGER, node_id BIGINT, slot VARCHAR, source_id BIGINT, source_slot VARCHAR, literal VARCHAR
));

CREATE MACRO _make_diff_foreign_edges(program_ids) AS TABLE
-- Each value that is only another one again, with that source: handed on by an op, or an alias.
WITH RECURSIVE steps AS MATERIALIZED (
    SELECT value_id, source_id, list_index FROM _diff_scaffolding
    UNION ALL
    SELECT value_id, source_id, NULL FROM main.flows WHERE _chosen(program_id, program_ids) AND kind = 'alias'
),

-- The chosen ops that do more than hand a value on.
computing AS MATERIALIZED (
    SELECT program_id, op_id FROM _diff_foreign_ops ANTI JOIN _diff_scaffolding USING (op_id)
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
        WHERE program_id IN (SELECT program_id FROM _diff_foreign_ops)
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
CREATE VIEW _internal._diff_foreign_settings AS
FROM _declared_columns(NULL::STRUCT(
    program_id INTEGER, attribute_set_id BIGINT, op_type VARCHAR, name VARCHAR, value VARCHAR, is_default BOOLEAN
));

CREATE MACRO _make_diff_foreign_settings() AS TABLE
SELECT
    program_id,
    -op_id AS attribute_set_id,
    kind AS op_type,
    name,
    regexp_replace(if(value SIMILAR TO '\[[^,]+\]', trim(value, '[]'), value), '\.0\b', '', 'g') AS value,
    is_default
FROM _arguments_of('_diff_foreign_ops')
INNER JOIN _diff_foreign_ops USING (program_id, op_id)
WHERE
    is_known
    AND NOT _is_bookkeeping(name, '')
    AND name NOT IN ('dtype', 'place', 'infer_flags', 'seed', 'fix_seed', 'reduce_all', 'use_global_stats')
    AND NOT (name = 'axis' AND family = 'elementwise')
    AND NOT (name = 'shape' AND kind = 'reshape');
