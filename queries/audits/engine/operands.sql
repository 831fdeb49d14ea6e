-- Operands by the name that their slot has across formats. Filter it on kind.
CREATE VIEW _named_uses AS
SELECT ops.program_id, ops.op_id, ops.kind, uses.value_id, coalesce(slots.canonical, uses.slot) AS slot
FROM main.ops
INNER JOIN main.uses USING (program_id, op_id)
LEFT JOIN main.op_slots AS slots
    ON
        ops.dialect = slots.dialect
        AND ops.op_type = slots.op_type
        AND slots.direction = 'input'
        AND uses.slot = slots.name;

-- The first number or flag in JSON text, as a number. Old files store flags as 0 and 1.
CREATE MACRO _number(json_text) AS
CASE trim(json_text, '[]') WHEN 'true' THEN 1 WHEN 'false' THEN 0 ELSE try_cast(trim(json_text, '[]') AS DOUBLE) END;

-- A dotted version as a list that compares rightly.
CREATE MACRO _version_key(version) AS
try_cast(string_split(version, '.') AS INTEGER[]);
