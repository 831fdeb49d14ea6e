-- Paddings for each axis where both sides are equal, and else before and after each axis in turn.
CREATE MACRO _padding_list(fronts, backs) AS
replace(
    if(fronts = backs, fronts, flatten([[fronts[k], backs[k]] FOR k IN range(1, len(fronts) + 1)]))::VARCHAR, ' ', ''
);

-- An argument's JSON text in the form that op_slots names. axes is the number of the op's spatial axes.
CREATE MACRO _in_form(json_text, form, slot, axes) AS
CASE
    WHEN form = 'flag' AND trim(json_text, '[]') IN ('0', '0.0', 'false') THEN 'false'
    WHEN form = 'flag' AND trim(json_text, '[]') IN ('1', '1.0', 'true') THEN 'true'
    WHEN form = 'single' AND NOT contains(json_text, ',') AND json_text <> '[]' THEN _narrowed(trim(json_text, '[]'))
    WHEN form = 'paddings' AND slot = 'pads' AND len(try_cast(json_text AS BIGINT[])) = 2 * axes
        THEN _padding_list((json_text::BIGINT[])[:axes], (json_text::BIGINT[])[axes + 1:])
    WHEN form = 'paddings' AND len(try_cast(json_text AS BIGINT[])) = 2 * axes
        THEN _padding_list((json_text::BIGINT[])[1:-1:2], (json_text::BIGINT[])[2:-1:2])
    ELSE _narrowed_json(json_text)
END;

-- The attributes of some ops and the defaults of those that they leave out, once for each op type and attribute set.
-- used names a relation of program_id, attribute_set_id, dialect, op_type and axes.
CREATE MACRO _stated_arguments(used) AS TABLE
WITH stated AS MATERIALIZED (
    SELECT own.*, sets.name AS slot, sets.value
    FROM query_table(used) AS own
    INNER JOIN _internal._attribute_sets AS sets USING (program_id, attribute_set_id)
),

-- Where an op has changed between opsets, or is the model's own function, its file has the defaults.
implied AS MATERIALIZED (
    SELECT own.*, split_part(facts.value, '=', 1) AS slot, facts.value[instr(facts.value, '=') + 1:] AS value
    FROM query_table(used) AS own
    INNER JOIN main.program_properties AS facts
        ON own.program_id = facts.program_id AND facts.name = 'implied:' || own.op_type
),

defaults AS (
    SELECT * FROM implied WHERE slot <> 'opset' AND NOT contains(value, ' or ')
    UNION ALL
    SELECT
        own.*,
        slots.name,
        CASE
            WHEN slots.form IN ('ones by axis', 'paddings') AND own.axes IS NOT NULL
                THEN '[' || rtrim(repeat(if(slots.form = 'paddings', '0,', '1,'), own.axes), ',') || ']'
            WHEN (own.program_id, own.op_type) NOT IN (SELECT (program_id, op_type) FROM implied) THEN slots.default_value
        END AS value
    FROM query_table(used) AS own
    INNER JOIN main.op_slots AS slots USING (dialect, op_type)
    WHERE slots.direction = 'attribute' AND value IS NOT NULL
),

effective AS (
    SELECT *, FALSE AS is_default FROM stated
    UNION ALL
    SELECT *, TRUE FROM defaults ANTI JOIN stated USING (program_id, attribute_set_id, op_type, slot)
)

SELECT
    program_id,
    attribute_set_id,
    effective.op_type,
    axes,
    coalesce(slots.role, effective.slot) AS name,
    _in_form(effective.value, slots.form, effective.slot, axes) AS value,
    is_default
FROM effective
LEFT JOIN (FROM main.op_slots WHERE direction = 'attribute') AS slots
    ON effective.dialect = slots.dialect AND effective.op_type = slots.op_type AND effective.slot = slots.name;

-- The arguments of the ops in a relation like `ops`. One that an operand gives only at run time has a NULL value.
CREATE MACRO _arguments_of(chosen_ops) AS TABLE
WITH _asked AS NOT MATERIALIZED (
    SELECT
        program_id, op_id, attribute_set_id, dialect, op_type,
        CASE WHEN contains(kind, '1d') THEN 1 WHEN contains(kind, '2d') THEN 2 WHEN contains(kind, '3d') THEN 3 END AS axes
    FROM query_table(chosen_ops)
),

_used AS MATERIALIZED (
    SELECT DISTINCT program_id, attribute_set_id, dialect, op_type, axes FROM _asked
),

-- Each operand slot, as one argument. A constant op keeps even a whole number as a float.
given AS NOT MATERIALIZED (
    SELECT
        roles.program_id,
        roles.op_id,
        coalesce(roles.role, roles.slot) AS name,
        any_value(roles.form) AS form,
        count(*) AS parts,
        list(
            if(contains(constants.dtype, 'int'), replace(constants.value, '.0', ''), constants.value)
            ORDER BY roles.slot_index, packed.position
        ) AS texts,
        count(constants.value) = parts AS is_known
    FROM _internal._roles AS roles
    SEMI JOIN _asked USING (op_id)
    LEFT JOIN _internal._packed AS packed ON roles.value_id = packed.vector_id
    LEFT JOIN _internal._constants AS constants ON coalesce(packed.value_id, roles.value_id) = constants.value_id
    GROUP BY roles.program_id, roles.op_id, coalesce(roles.role, roles.slot)
)

SELECT _asked.program_id, op_id, name, value, FALSE AS is_operand, is_default
FROM _asked
INNER JOIN _stated_arguments('_used') AS stated
    ON
        _asked.attribute_set_id = stated.attribute_set_id
        AND _asked.op_type = stated.op_type
        AND _asked.axes IS NOT DISTINCT FROM stated.axes
ANTI JOIN (SELECT op_id, role AS name FROM _internal._roles) AS overridden USING (op_id, name)
UNION ALL
SELECT
    program_id,
    op_id,
    name,
    CASE
        WHEN NOT is_known THEN NULL
        WHEN parts = 1 THEN _in_form(texts[1], form, name, 0)
        ELSE '[' || array_to_string([trim(part, '[]') FOR part IN texts], ',') || ']'
    END,
    TRUE,
    FALSE
FROM given
WHERE name IS NOT NULL;

-- The arguments of every op that are known before it runs, under one name and in one form in every format, whether the
-- file keeps them as attributes, as constant operands, or leaves them at the default of the op's own opset.
--
-- Example:
--   SELECT op_id, value FROM constant_arguments JOIN ops USING (op_id) WHERE kind = 'reshape' AND name = 'shape';
CREATE VIEW constant_arguments AS
WITH _all_ops AS NOT MATERIALIZED (
    FROM main.ops
)

SELECT program_id, op_id, name, value, is_operand, is_default FROM _arguments_of('_all_ops') WHERE value IS NOT NULL;
