-- The ops that break a condition of the target, each with the condition and its manner in words.
CREATE VIEW _internal._refused_forms AS
-- The adaptive pools that are not global and do not pool to one element.
WITH pools AS (
    SELECT op_id
    FROM _arguments
    WHERE name IN ('adaptive', 'global_pooling', 'kernel_size')
    GROUP BY op_id
    HAVING
        bool_or(name = 'adaptive' AND _number(value) = 1)
        AND NOT bool_or(name = 'global_pooling' AND _number(value) IS NOT DISTINCT FROM 1)
        AND NOT bool_or(name = 'kernel_size' AND coalesce(value, '') SIMILAR TO '\[1(,1)*\]')
),

-- Each op that has a form which some target refuses, with that form in words.
forms AS (
    SELECT op_id, 'adaptive-dynamic' AS form, format('adaptively on an input of {}', _dimensions_text(shape)) AS manner
    FROM main.operands
    SEMI JOIN pools USING (op_id)
    INNER JOIN main.ops USING (program_id, op_id)
    WHERE ops.kind IN ('pool2d', 'pool3d') AND operands.role = 'x' AND list_contains(shape[3:], -1)
    UNION ALL
    SELECT op_id, 'channels-last', 'in the layout ' || trim(value, '"')
    FROM main.attributes
    WHERE name = 'data_format' AND value IN ('"NHWC"', '"NDHWC"')
    UNION ALL
    SELECT op_id, name, format('with {} {:g}', name, _number(value))
    FROM _arguments
    WHERE (name = 'beta' AND _number(value) <> 1) OR (name = 'threshold' AND _number(value) <> 20)
)

SELECT program_id, op_id, dialect, op_type, form, manner
FROM forms
INNER JOIN main.ops USING (op_id)
SEMI JOIN _target_forms USING (form, kind)
UNION ALL
SELECT program_id, op_id, dialect, op_type, 'opset', format('below opset {}', min_opset)
FROM main.ops
INNER JOIN _target_opsets USING (kind)
WHERE min_opset > (SELECT opset FROM _target)
UNION ALL
SELECT program_id, op_id, dialect, op_type, 'in-place', 'with one variable as its input and its output'
FROM main.ops
WHERE
    op_type IN (SELECT kind FROM _target_forms WHERE form = 'in-place')
    AND op_id IN (
        SELECT made.op_id
        FROM main.ssa_values AS made
        INNER JOIN main.operands ON made.op_id = operands.op_id AND made.name = operands.value_name
        WHERE made.version > 0 AND made.origin = 'result'
    )
UNION ALL
SELECT
    ops.program_id, op_id, dialect, op_type, needs.name,
    if(need = 'stated', 'without the attribute ' || needs.name, format('with {} {}', needs.name, sets.value))
FROM main.ops
INNER JOIN _target_attribute_needs AS needs USING (op_type)
LEFT JOIN _internal._attribute_sets AS sets
    ON ops.attribute_set_id = sets.attribute_set_id AND needs.name = sets.name
WHERE if(need = 'stated', sets.name IS NULL, sets.value NOT IN ('[]', 'false'));

-- The ops for whose types the target has no kernel, each with the types that it has one for.
CREATE VIEW _internal._without_kernel AS
-- The ops whose kernels the target lists, each with the opset of its domain. Programs with a fatal defect and opsets
-- that are too new are left out.
WITH placed AS MATERIALIZED (
    SELECT program_id, op_id, op_type, try_cast(imported.value AS INTEGER) AS opset
    FROM main.ops
    INNER JOIN main.program_properties AS imported USING (program_id)
    WHERE
        op_type IN (SELECT op_type FROM _target_kernels)
        AND program_id NOT IN (SELECT program_id FROM main.defects WHERE is_fatal)
        AND imported.name = 'opset:' || coalesce(nullif(regexp_extract(op_type, '(.*)\.', 1), ''), 'ai.onnx')
        AND NOT EXISTS (FROM _target_domains WHERE imported.name = 'opset:' || domain AND opset > newest_opset)
),

-- The dtype of each tensor that those ops read or write, by its place, such as `input 0`.
types AS MATERIALIZED (
    SELECT uses.op_id, 'input ' || uses.position AS place, dtype
    FROM main.uses
    INNER JOIN main.ssa_values USING (value_id)
    WHERE kind = 'tensor' AND uses.op_id IN (SELECT op_id FROM placed)
    UNION ALL
    SELECT op_id, 'output ' || position, dtype
    FROM main.ssa_values
    SEMI JOIN placed USING (op_id)
    WHERE kind = 'tensor'
),

-- Each op with each kernel for its opset: whether the dtypes fit, and which it takes instead as its first input.
tried AS MATERIALIZED (
    SELECT
        placed.op_id,
        kernel,
        bool_and(dtype IS NULL OR list_contains(dtypes, dtype))
        OR bool_and(dtype IS NULL OR list_contains(dtypes, if(dtype = 'float16', 'float32', dtype))) AS fits,
        string_agg(DISTINCT dtype, ' and ' ORDER BY dtype) AS given,
        flatten(
            list(dtypes) FILTER (kernels.place = 'input 0' AND dtype IS NOT NULL AND NOT list_contains(dtypes, dtype))
        ) AS others
    FROM placed
    INNER JOIN _target_kernels AS kernels ON placed.op_type = kernels.op_type AND opset BETWEEN opsets[1] AND opsets[2]
    LEFT JOIN types ON placed.op_id = types.op_id AND kernels.place = types.place
    GROUP BY placed.op_id, kernel
)

SELECT
    program_id,
    op_id,
    op_type,
    concat(' of ' || min(given), ' at opset ', opset) AS manner,
    nullif(array_to_string(list_sort(list_distinct(flatten(list(others)))), ', '), '') AS offered
FROM placed
LEFT JOIN tried USING (op_id)
GROUP BY program_id, op_id, op_type, opset
HAVING bool_or(fits) IS NOT TRUE;
