-- Paddings for each axis where both sides are equal, and else before and after each axis in turn.
CREATE MACRO _padding_list(fronts, backs) AS
replace(
    if(fronts = backs, fronts, flatten([[fronts[k], backs[k]] FOR k IN range(1, len(fronts) + 1)]))::VARCHAR, ' ', ''
);

-- An argument's JSON text in the form that op_slots names. axes is the number of the op's spatial axes.
CREATE MACRO _in_form(json_text, form, slot, axes) AS  -- noqa: PRS
CASE
    WHEN form = 'flag' AND trim(json_text, '[]') IN ('0', '0.0', 'false') THEN 'false'
    WHEN form = 'flag' AND trim(json_text, '[]') IN ('1', '1.0', 'true') THEN 'true'
    WHEN form = 'single' AND NOT contains(json_text, ',') AND json_text <> '[]' THEN trim(json_text, '[]')
    WHEN form = 'paddings' AND slot = 'pads' AND len(try_cast(json_text AS BIGINT[])) = 2 * axes
        THEN _padding_list((json_text::BIGINT[])[:axes], (json_text::BIGINT[])[axes + 1:])
    WHEN form = 'paddings' AND len(try_cast(json_text AS BIGINT[])) = 2 * axes
        THEN _padding_list((json_text::BIGINT[])[1:-1:2], (json_text::BIGINT[])[2:-1:2])
    ELSE json_text
END;

-- The number of spatial axes that a kind names, such as 2 for conv2d. NULL if it names none.
CREATE MACRO _spatial_axes(kind) AS
CASE WHEN contains(kind, '1d') THEN 1 WHEN contains(kind, '2d') THEN 2 WHEN contains(kind, '3d') THEN 3 END;

-- The attributes of the ops in a relation like `ops`, and the defaults of those that they leave out. In each branch,
-- here and below, `name` is a plain column, so that DuckDB filters on it before it joins.
CREATE MACRO _attribute_arguments(chosen_ops) AS TABLE
-- The attributes that the catalog lists for each op type, with their role, form and default.
WITH slots AS NOT MATERIALIZED (
    SELECT dialect, op_type, name AS slot, role, form, default_value FROM main.op_slots WHERE direction = 'attribute'
),

-- Each attribute that the file states for an op.
stated AS NOT MATERIALIZED (
    SELECT program_id, op_id, dialect, op_type, kind, sets.name AS slot, sets.value, FALSE AS is_default
    FROM query_table(chosen_ops)
    INNER JOIN _internal._attribute_sets AS sets USING (program_id, attribute_set_id)
),

-- The defaults stored with a program, by op type: for ops that differ between opsets, and for its own functions.
implied AS NOT MATERIALIZED (
    SELECT program_id, name[9:] AS op_type, split_part(value, '=', 1) AS slot, value[instr(value, '=') + 1:] AS text
    FROM main.program_properties
    WHERE name LIKE 'implied:%'
),

-- The default of each attribute of each op: from the program, from the catalog, or a 0 or 1 for each spatial axis.
defaults AS (
    SELECT program_id, op_id, attribute_set_id, kind, slot, coalesce(slots.role, slot) AS name, form, text
    FROM query_table(chosen_ops)
    INNER JOIN implied USING (program_id, op_type)
    LEFT JOIN slots USING (dialect, op_type, slot)
    WHERE slot <> 'opset' AND NOT contains(text, ' or ')
    UNION ALL
    SELECT program_id, op_id, attribute_set_id, kind, slot, slots.role, form, default_value
    FROM query_table(chosen_ops)
    INNER JOIN slots USING (dialect, op_type)
    ANTI JOIN implied USING (program_id, op_type)
    WHERE default_value IS NOT NULL
    UNION ALL
    SELECT
        program_id, op_id, attribute_set_id, kind, slot, slots.role, form,
        '[' || rtrim(repeat(if(form = 'paddings', '0,', '1,'), _spatial_axes(kind)), ',') || ']'
    FROM query_table(chosen_ops)
    INNER JOIN slots USING (dialect, op_type)
    WHERE default_value IS NULL AND form IN ('ones by axis', 'paddings') AND _spatial_axes(kind) IS NOT NULL
)

SELECT program_id, op_id, slots.role AS name, value AS text, form, slot, kind, is_default
FROM stated
INNER JOIN slots USING (dialect, op_type, slot)
UNION ALL
SELECT program_id, op_id, slot, value, NULL, slot, kind, is_default
FROM stated
ANTI JOIN slots USING (dialect, op_type, slot)
UNION ALL
SELECT program_id, op_id, defaults.name, text, form, slot, kind, TRUE
FROM defaults
ANTI JOIN _internal._attribute_sets AS sets
    ON defaults.attribute_set_id = sets.attribute_set_id AND defaults.slot = sets.name;

-- The arguments of the ops in a relation like `ops`. One that an operand gives only at run time has a NULL value.
CREATE MACRO _arguments_of(chosen_ops) AS TABLE
-- The operand slots that the catalog lists for each op type, with their role and form.
WITH slots AS NOT MATERIALIZED (
    SELECT dialect, op_type, name AS slot, role, form FROM main.op_slots WHERE direction = 'input'
),

-- Each operand of the chosen ops.
listed AS NOT MATERIALIZED (
    SELECT program_id, op_id, dialect, op_type, uses.slot, uses.slot_index, uses.value_id
    FROM query_table(chosen_ops)
    INNER JOIN main.uses USING (program_id, op_id)
),

-- Those operands, each named by its role, or by its slot if the catalog lacks that slot.
named AS NOT MATERIALIZED (
    SELECT listed.*, slots.role AS name, form FROM listed INNER JOIN slots USING (dialect, op_type, slot)
    UNION ALL
    SELECT listed.*, slot, NULL FROM listed ANTI JOIN slots USING (dialect, op_type, slot) WHERE slot IS NOT NULL
),

-- The operands of each role, as one argument. A constant op keeps even a whole number as a float.
given AS (
    SELECT
        named.program_id,
        op_id,
        name,
        any_value(form) AS form,
        list(
            if(contains(constants.dtype, 'int'), replace(constants.value, '.0', ''), constants.value)
            ORDER BY slot_index, packed.position
        ) AS parts,
        count(constants.value) = count(*) AS is_known
    FROM named
    LEFT JOIN _internal._packed AS packed ON named.value_id = packed.vector_id
    LEFT JOIN _internal._constants AS constants ON coalesce(packed.value_id, named.value_id) = constants.value_id
    GROUP BY named.program_id, op_id, name
),

-- Each argument of each op. An operand wins over an attribute of the same name.
effective AS (
    SELECT *, FALSE AS is_operand, TRUE AS is_known
    FROM _attribute_arguments(chosen_ops)
    ANTI JOIN named USING (op_id, name)
    UNION ALL
    SELECT
        program_id, op_id, name,
        if(len(parts) = 1, parts[1], '[' || array_to_string([trim(part, '[]') FOR part IN parts], ',') || ']'),
        form, name, '', FALSE, TRUE, is_known
    FROM given
)

SELECT
    program_id,
    op_id,
    name,
    CASE WHEN is_known THEN _narrowed_json(formed) END AS value,
    is_operand,
    is_default,
    is_known
FROM (SELECT *, _in_form(text, form, slot, axes) AS formed FROM (SELECT *, _spatial_axes(kind) AS axes FROM effective));

-- The arguments of every op that are known before it runs, under one name and in one form in every format, whether the
-- file keeps them as attributes, as constant operands, or leaves them at the default of the op's own opset.
--
-- Example:
--   SELECT op_id, value FROM constant_arguments JOIN ops USING (op_id) WHERE kind = 'reshape' AND name = 'shape';
CREATE VIEW constant_arguments AS
SELECT program_id, op_id, name, value, is_operand, is_default FROM _arguments_of('main.ops')
WHERE is_known AND name <> 'axis'
UNION ALL
SELECT program_id, op_id, 'axis', value, is_operand, is_default FROM _axes_of('main.ops')
UNION ALL
-- Only ONNX states a convolution's window, and need not. Every format's filter has it after the two axes of channels.
SELECT program_id, op_id, 'kernel_size', replace(shape[3:]::VARCHAR, ' ', ''), TRUE, FALSE
FROM main.operands
INNER JOIN (SELECT op_id, attribute_set_id FROM main.ops WHERE family = 'convolution') AS convolutions USING (op_id)
WHERE
    role = 'filter' AND list_min(shape[3:]) > 0
    AND NOT EXISTS (
        FROM _internal._attribute_sets AS sets
        WHERE sets.attribute_set_id = convolutions.attribute_set_id AND sets.name = 'kernel_shape'
    )
UNION ALL
-- ONNX has an op for each type of pooling.
SELECT program_id, op_id, 'pooling_type', if(op_type LIKE '%MaxPool', '"max"', '"avg"'), FALSE, FALSE
FROM main.ops
WHERE family = 'pooling' AND (op_type LIKE '%MaxPool' OR op_type LIKE '%AveragePool');
