-- The attributes of every op. Call stacks and layer paths are not among them: see ops.source and ops.layer.
--
-- Returns program_id, op_id, name, type (as the file stores it) and value (JSON text; one of over 4,096
-- characters is replaced by {"sha256": ...}).
--
-- Example:
--   SELECT op_id, value::INTEGER[] AS strides FROM attributes WHERE name = 'strides';
CREATE VIEW attributes AS
SELECT ops.program_id, ops.op_id, sets.name, sets.type, sets.value
FROM main.ops
INNER JOIN main._attribute_sets AS sets USING (program_id, attribute_set_id);

-- The values that are known whole, a scalar or a short list: made by a constant op, or stated by the file.
CREATE VIEW _constants AS
SELECT made.program_id, made.value_id, sets.value
FROM main.ops
INNER JOIN main._attribute_sets AS sets USING (program_id, attribute_set_id)
INNER JOIN main.ssa_values AS made USING (program_id, op_id)
WHERE
    ops.category = 'constant'
    AND made.origin = 'result'
    AND sets.name SIMILAR TO 'value(_.*)?|(.*_)?values'
    AND sets.value <> '[]'
    AND sets.value NOT LIKE '{%'
    AND (sets.value LIKE '[%' OR list_product(made.shape) = 1 OR made.shape = [])
    AND NOT EXISTS (SELECT 1 FROM main.uses WHERE uses.op_id = ops.op_id AND uses.slot = 'ValueTensor')
UNION ALL
SELECT program_id, value_id, value FROM main.parameters WHERE value IS NOT NULL;

-- The arguments of every op that are known before it runs, whether the format keeps them as attributes or as
-- operands that a constant op makes. An operand wins over an attribute of the same name.
--
-- Returns program_id, op_id, name (one across formats, where the catalog has one), value (JSON text) and
-- is_operand.
--
-- Example:
--   SELECT op_id, value FROM constant_arguments JOIN ops USING (op_id) WHERE kind = 'reshape' AND name = 'shape';
CREATE VIEW constant_arguments AS
WITH names AS (
    SELECT dialect, op_type, direction, name, canonical FROM main.op_slots
),

operands AS (
    SELECT
        ops.program_id,
        ops.op_id,
        coalesce(names.canonical, uses.slot) AS name,
        constants.value,
        uses.slot_index
    FROM main.uses
    INNER JOIN main.ops USING (program_id, op_id)
    LEFT JOIN main._constants AS constants USING (program_id, value_id)
    LEFT JOIN names
        ON
            ops.dialect = names.dialect
            AND ops.op_type = names.op_type
            AND names.direction = 'input'
            AND uses.slot = names.name
),

stated AS (
    SELECT ops.program_id, ops.op_id, coalesce(names.canonical, sets.name) AS name, sets.value
    FROM main.ops
    INNER JOIN main._attribute_sets AS sets USING (program_id, attribute_set_id)
    LEFT JOIN names
        ON
            ops.dialect = names.dialect
            AND ops.op_type = names.op_type
            AND names.direction = 'attribute'
            AND sets.name = names.name
)

SELECT program_id, op_id, name, value, FALSE AS is_operand
FROM stated
ANTI JOIN operands USING (program_id, op_id, name)
UNION ALL
SELECT
    program_id,
    op_id,
    name,
    CASE
        WHEN count(*) = 1 THEN any_value(value)
        ELSE '[' || string_agg(trim(value, '[]'), ',' ORDER BY slot_index) || ']'
    END AS value,
    TRUE AS is_operand
FROM operands
WHERE name IS NOT NULL
GROUP BY program_id, op_id, name
HAVING count(value) = count(*);
