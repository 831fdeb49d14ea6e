-- The values that set what an op does: those in a slot that no gradient can enter, and the scalars and lists that
-- they are computed from. Statistics and quantized weights sit in such slots too, and are left out.
CREATE MACRO _setting_values(program_ids) AS TABLE
-- The operands in the programs that store digests, except those of ops that read only a shape.
WITH RECURSIVE _operands AS MATERIALIZED (
    SELECT uses.program_id, op_id, ops.dialect, ops.op_type, uses.slot, uses.position, uses.value_id
    FROM main.uses
    INNER JOIN main.ops USING (op_id)
    WHERE
        _chosen(uses.program_id, program_ids)
        AND uses.program_id IN (SELECT program_id FROM main.program_properties WHERE name LIKE 'digest:%')
        AND ops.kind NOT IN ('shape', 'numel')
),

-- The steps back: from a scalar or a list to the operands of its op, and from a value to what flows into it.
_steps AS MATERIALIZED (
    SELECT made.value_id, _operands.value_id AS source_id
    FROM main.ssa_values AS made
    INNER JOIN _operands USING (op_id)
    WHERE _chosen(made.program_id, program_ids) AND coalesce(len(made.shape), 0) <= 1
    UNION ALL
    SELECT value_id, source_id FROM main.flows WHERE _chosen(program_id, program_ids)
    UNION ALL
    -- From a function's argument to what each call passes for it.
    SELECT argument.value_id, _operands.value_id
    FROM _operands
    INNER JOIN main.program_properties AS defined
        ON _operands.program_id = defined.program_id AND defined.name = 'function:' || _operands.op_type
    INNER JOIN main.blocks ON defined.program_id = blocks.program_id AND defined.value = blocks.position::VARCHAR
    INNER JOIN main.ssa_values AS argument
        ON blocks.block_id = argument.block_id AND _operands.position = argument.position
    WHERE argument.origin = 'argument'
),

-- The values in slots that take no gradient, and all that the steps lead back to from them.
_reached (value_id) AS (
    SELECT _operands.value_id
    FROM _operands
    INNER JOIN main.op_slots AS slots ON _operands.op_type = slots.op_type AND _operands.slot = slots.name
    WHERE
        slots.dialect = _operands.dialect
        AND slots.direction = 'input'
        AND NOT slots.takes_gradient
        AND slots.op_type NOT SIMILAR TO 'BatchNormalization|QLinear.*|.*Integer'
    UNION
    SELECT _steps.source_id FROM _reached INNER JOIN _steps USING (value_id)
)

SELECT value_id FROM _reached;

-- Each constant that is a setting and not a weight, as text, with its type where the text does not show it.
CREATE MACRO _literals(program_ids) AS TABLE
-- The values of the chosen programs.
WITH _values AS MATERIALIZED (
    SELECT * FROM main.ssa_values WHERE _chosen(program_id, program_ids)
),

-- Each constant that the file states, with its JSON text or its digest.
_stated AS (
    SELECT value_id, _narrowed_json(value) AS value
    FROM _internal._constants
    WHERE
        _chosen(program_id, program_ids)
        AND value_id NOT IN (
            SELECT value_id FROM main.parameters WHERE _chosen(program_id, program_ids) AND value IS NULL
        )
    UNION ALL
    -- A setting that is too long to store, or that a caller may override, is known by its digest.
    SELECT value_id, 'sha256:' || digests.value[:16]
    FROM main.parameters
    INNER JOIN _values USING (program_id, value_id)
    INNER JOIN main.program_properties AS digests
        ON parameters.program_id = digests.program_id AND digests.name = concat('digest:', _values.name, '#', version)
    WHERE NOT is_parameter OR shape = [] OR value_id IN (SELECT value_id FROM _setting_values(program_ids))
),

-- Each op with a `str_value` attribute, and its text.
-- Paddle's `fill_constant` takes its number from this text, where it has one.
_exact AS (
    SELECT op_id, trim(sets.value, '"') AS value
    FROM main.ops
    INNER JOIN _internal._attribute_sets AS sets USING (program_id, attribute_set_id)
    WHERE _chosen(program_id, program_ids) AND sets.name = 'str_value' AND sets.value <> '""'
),

-- One text for each constant, unless its op has operands or writes a persistent tensor.
_known AS (
    SELECT
        value_id,
        dtype,
        shape,
        min(
            CASE
                WHEN try_cast(_exact.value AS DOUBLE) <> try_cast(_stated.value AS DOUBLE) THEN _narrowed(_exact.value)
                ELSE _stated.value
            END
        ) AS text
    FROM _stated
    INNER JOIN _values USING (value_id)
    LEFT JOIN _exact USING (op_id)
    WHERE
        (op_id IS NULL OR persistable IS NOT TRUE)
        AND coalesce(op_id, 0) NOT IN (SELECT op_id FROM main.uses WHERE _chosen(program_id, program_ids))
    GROUP BY ALL
)

SELECT
    value_id,
    concat_ws(
        ' ',
        text,
        CASE WHEN dtype <> if(regexp_matches(text, '[.eIN]'), 'float32', 'int64') THEN dtype END,
        CASE WHEN len(shape) > 1 THEN 'shaped ' || shape::VARCHAR END
    ) AS literal
FROM _known;
