-- The attributes of every op. Call stacks and layer paths are not among them: see ops.source and ops.layer.
--
-- Example:
--   SELECT op_id, value::INTEGER[] AS strides FROM attributes WHERE name = 'strides';
CREATE VIEW attributes AS
SELECT ops.program_id, ops.op_id, sets.name, sets.type, sets.value
FROM main.ops
INNER JOIN _internal._attribute_sets AS sets USING (program_id, attribute_set_id);

-- The values that are known whole, a scalar or a short list: made by a constant op, or stated by the file.
CREATE VIEW _internal._constants AS
SELECT made.program_id, made.value_id, sets.value, made.dtype
FROM main.ops
INNER JOIN _internal._attribute_sets AS sets USING (program_id, attribute_set_id)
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
SELECT program_id, value_id, value, NULL FROM main.parameters WHERE value IS NOT NULL;

-- A float32 that was widened, as Paddle's version patches do, in the short spelling that it had.
CREATE MACRO _narrowed(number) AS
CASE
    WHEN
        try_cast(number AS DOUBLE) = try_cast(try_cast(number AS DOUBLE) AS FLOAT)::DOUBLE
        AND regexp_matches(number, '\.\d{9}')
        THEN number::DOUBLE::FLOAT::VARCHAR
    ELSE number
END;

-- JSON text of a number, or of a list of them, with each narrowed.
CREATE MACRO _narrowed_json(json_text) AS
CASE
    WHEN NOT regexp_matches(json_text, '\.\d{9}') THEN json_text
    WHEN json_text LIKE '[%'
        THEN '[' || array_to_string([_narrowed(n) FOR n IN string_split(json_text[2:-2], ',')], ',') || ']'
    ELSE _narrowed(json_text)
END;
