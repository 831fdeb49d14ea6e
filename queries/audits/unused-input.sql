-- id: unused-input
-- severity: warning
-- precision: very-high
-- title: An input affects no output, or an output depends on no input
-- remedy: Remove it from the export, or find where the model lost it: a Python branch that was decided while
--   exporting, or a tensor that went through NumPy and became a constant.
-- fix: Drops the input, and all dead ops. It is refused where that of `dead-code` is, so the last input always stays.
-- fix changes: interface
--
-- Reports each input that reaches no output and no side effect, and each output of an inference program that is
-- computed from parameters alone.
--
-- Silent on inputs that serve only as a shape, as a condition or inside a body, and on outputs that are random,
-- constant or a parameter as it is. A program that declares no outputs is not checked.
WITH RECURSIVE candidates AS MATERIALIZED (
    -- The inference programs whose outputs are checked: those with a used input, and several outputs or an effect.
    -- A lone output that no input reaches leaves every input unused, which is reported already.
    SELECT program_id
    FROM main.outputs
    INNER JOIN _purposes USING (program_id)
    WHERE is_inference AND program_id IN (SELECT program_id FROM main.inputs ANTI JOIN _unused USING (value_id))
    GROUP BY program_id
    HAVING count(*) > 1 OR bool_or(has_effects)
),

-- The dependencies in those programs.
needs AS MATERIALIZED (
    SELECT node_id, source_node_id FROM _dependencies('all') WHERE program_id IN (SELECT program_id FROM candidates)
),

-- All that depends on an input or on a side effect.
varying (node_id) AS (
    (
        SELECT _node(origin, op_id, value_id)
        FROM main.inputs
        INNER JOIN main.ssa_values USING (program_id, value_id)
        WHERE program_id IN (SELECT program_id FROM candidates)
        UNION ALL
        SELECT op_id FROM main.ops WHERE effect IS NOT NULL AND program_id IN (SELECT program_id FROM candidates)
    )
    UNION
    SELECT needs.node_id FROM varying INNER JOIN needs ON varying.node_id = needs.source_node_id
),

-- The outputs that depend on no input and no side effect.
fixed_outputs AS MATERIALIZED (
    SELECT program_id, outputs.name, value_id, _node(fetched.origin, fetched.op_id, value_id) AS node_id
    FROM main.outputs
    INNER JOIN main.ssa_values AS fetched USING (program_id, value_id)
    WHERE program_id IN (SELECT program_id FROM candidates) AND node_id NOT IN (SELECT node_id FROM varying)
),

-- The nodes that follow from parameters and do not vary. A parameter that is only copied or described on its way out is
-- metadata, so is_computed starts at another op.
weighted (node_id, is_computed) AS (
    SELECT _node(origin, op_id, value_id), FALSE
    FROM main.parameters
    INNER JOIN main.ssa_values USING (program_id, value_id)
    WHERE program_id IN (SELECT program_id FROM fixed_outputs)
    UNION
    SELECT needs.node_id, is_computed OR coalesce(ops.kind NOT IN ('scale', 'assign', 'cast', 'reshape'), FALSE)
    FROM weighted
    INNER JOIN needs ON weighted.node_id = needs.source_node_id
    LEFT JOIN main.ops ON needs.node_id = ops.op_id AND ops.program_id IN (SELECT program_id FROM fixed_outputs)
    WHERE needs.node_id NOT IN (SELECT node_id FROM varying) AND coalesce(ops.kind NOT IN ('shape', 'shape64'), TRUE)
)

SELECT
    program_id,
    value_id,
    'warning' AS severity,
    format(
        if(
            value_id IN (SELECT value_id FROM main.uses WHERE program_id IN (SELECT program_id FROM _unused)),
            'The input {} is read only by ops that reach no output.',
            'Nothing reads the input {}, yet callers must feed it.'
        ),
        name
    ) AS message,
    'input ' || name AS subject
FROM _unused
-- In a traced step, whatever is read counts as an input, such as the gradients that are clipped.
WHERE is_input AND NOT (
    program_id IN (SELECT program_id FROM _purposes WHERE is_trace AND has_gradients)
    AND value_id IN (SELECT value_id FROM main.uses)
)
UNION ALL
SELECT
    program_id,
    value_id,
    'warning',
    format('No input reaches the output {}, so it is the same on every run.', name),
    'output ' || name
FROM fixed_outputs
WHERE node_id IN (SELECT node_id FROM weighted WHERE is_computed)
UNION ALL
SELECT program_id, NULL, 'not-checked', 'The program declares no outputs, so any value may be wanted.', ''
FROM _purposes
WHERE NOT has_outputs AND program_id IN (SELECT program_id FROM main.inputs);
