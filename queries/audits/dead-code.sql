-- id: dead-code
-- severity: warning
-- precision: very-high
-- only for: dead code
-- title: Ops or parameters reach no output
-- remedy: Fetch the result if it is wanted. Otherwise remove the code.
-- fix: Drops the ops and the weights that reach no output. It is refused where they may only look dead, because a name
--   is undefined or defined twice, or because an example input was baked in.
--
-- Reports each connected region of ops that reach no output and no side effect, with the bytes of the parameters
-- that only it reads. Parameters that nothing reads make one finding. Ops that compute nothing but unread constants,
-- which Paddle's own exporter leaves behind, make one note.
--
-- Silent on unread auxiliary results, in-place writes that are read later, printing, assertions, collectives,
-- updates, loop conditions and metrics. In a trace, silent on what a call computes beside the result that is used, on
-- writes to tensors that outlive it, and on what a training step computes without a gradient, such as an accuracy that
-- is logged later. A program that declares no outputs is not checked.
WITH members AS MATERIALIZED (
    -- The dead ops and the unused parameters, each as a node.
    SELECT program_id, op_id AS node_id, op_id, category, op_type, NULL AS parameter, NULL AS value_id, NULL AS bytes
    FROM _dead
    INNER JOIN main.ops USING (program_id, op_id)
    WHERE category NOT IN ('input', 'parameter')
    UNION ALL
    SELECT
        program_id, _node(origin, op_id, value_id), NULL, NULL, NULL, unused.name, value_id, tensor_bytes(dtype, shape)
    FROM _unused AS unused
    INNER JOIN main.ssa_values USING (program_id, value_id)
    WHERE NOT unused.is_input
),

-- The dependencies of dead nodes. Merges and loop variables are nodes of their own, and hold a region together.
dead_needs AS MATERIALIZED (
    SELECT node_id, source_node_id, reason
    FROM _dependencies('all')
    SEMI JOIN _dead_nodes('all') USING (node_id)
    WHERE program_id IN (SELECT program_id FROM members)
),

-- Those that stay within dead code: on a member, or on a dead value that is a node of its own.
inner_needs AS MATERIALIZED (
    SELECT node_id, source_node_id
    FROM dead_needs
    WHERE
        source_node_id IN (SELECT node_id FROM members)
        OR source_node_id IN (SELECT node_id FROM dead_needs WHERE node_id < 0)
),

-- Those both ways, and each member with itself, so that a lone one is a region too.
_links AS MATERIALIZED (
    SELECT node_id, source_node_id AS other_id FROM inner_needs
    UNION ALL
    SELECT source_node_id, node_id FROM inner_needs
    UNION ALL
    SELECT node_id, node_id FROM members
),

-- The dead nodes that need something outside the dead code, other than a constant or the op around them.
readers_of_data AS (
    SELECT node_id
    FROM dead_needs
    ANTI JOIN inner_needs USING (node_id, source_node_id)
    WHERE reason <> 'inside' AND source_node_id NOT IN (SELECT op_id FROM main.ops WHERE category = 'constant')
),

-- In a trace, the ops that the user cannot remove: a line that has a live op is needed.
beyond_the_user AS (
    SELECT op_id
    FROM main.ops
    WHERE program_id IN (SELECT program_id FROM _purposes WHERE is_trace)
    QUALIFY
        source IS NOT NULL AND bool_or(op_id NOT IN (SELECT op_id FROM _dead)) OVER (PARTITION BY program_id, source)
    UNION ALL
    SELECT op_id
    FROM main.ssa_values
    WHERE program_id IN (SELECT program_id FROM _purposes WHERE is_trace)
    QUALIFY version > 0 AND bool_or(origin = 'initial') OVER (PARTITION BY program_id, name)
    UNION ALL
    SELECT op_id
    FROM main.ssa_values
    WHERE stop_gradient AND program_id IN (SELECT program_id FROM _purposes WHERE is_trace AND has_gradients)
),

-- Each connected region that is not excused, with its ops and parameters and whether it only makes constants.
regions AS MATERIALIZED (
    SELECT
        program_id,
        count(op_id) AS ops,
        max(op_id) FILTER (category <> 'terminator') AS last_op_id,
        arg_max(op_type, op_id) FILTER (category <> 'terminator') AS last_type,
        count(parameter) AS parameters,
        list(parameter ORDER BY parameter) FILTER (parameter IS NOT NULL) AS names,
        min(value_id) AS first_value_id,
        sum(bytes) AS bytes,
        parameters = 0 AND NOT bool_or(node_id IN (SELECT node_id FROM readers_of_data)) AS is_constant,
        bool_or(category = 'metric')
        OR (ops > 0 AND last_op_id IN (SELECT op_id FROM beyond_the_user WHERE op_id IS NOT NULL))
        -- The gradient rules say what became of a step's parameters.
        OR (parameters > 0 AND program_id IN (SELECT program_id FROM _purposes WHERE is_trace AND has_gradients))
        OR program_id IN (SELECT program_id FROM _purposes WHERE is_broken_off) AS is_excused
    FROM _connected_regions('_links')
    LEFT JOIN members USING (node_id)
    GROUP BY region_id, program_id
    HAVING program_id IS NOT NULL AND is_excused IS NOT TRUE
)

SELECT
    program_id,
    last_op_id AS op_id,
    NULL AS value_id,
    'warning' AS severity,
    concat(
        if(ops = 1, last_type || ' reaches', format('{:,} ops that end in {} reach', ops, last_type)),
        ' no output',
        if(parameters > 0, ', and keep' || if(ops = 1, 's ', ' ') || _counted(parameters, 'parameter'), ''),
        if(parameters > 0, concat(' (' || _bytes_text(bytes) || ')', ' in the file'), ''),
        '.'
    ) AS message,
    last_type AS subject
FROM regions
WHERE ops > 0 AND NOT is_constant
UNION ALL
SELECT
    program_id,
    NULL,
    min(first_value_id),
    'warning',
    concat(
        'Nothing reads ', _counted(count(*), 'parameter'), ' (' || _bytes_text(sum(bytes)) || ')', ': ',
        _first_few(list(names[1] ORDER BY names[1])), '.'
    ),
    'parameters'
FROM regions
WHERE ops = 0
GROUP BY program_id
UNION ALL
SELECT
    program_id,
    min(last_op_id),
    NULL,
    'note',
    _counted(sum(ops), 'op') || if(sum(ops) = 1, ' makes a constant', ' make constants') || ' that no output needs.',
    'constants'
FROM regions
WHERE is_constant
GROUP BY program_id
UNION ALL
SELECT program_id, NULL, NULL, 'not-checked', 'The program declares no outputs, so any value may be wanted.', ''
FROM _purposes
WHERE NOT has_outputs AND NOT is_broken_off;
