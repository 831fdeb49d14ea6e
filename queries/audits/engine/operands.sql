-- The operands of known ops, by the name that their slot has across formats. Filter it on kind and slot.
CREATE VIEW _named_uses AS
WITH slots AS (
    SELECT dialect, op_type, kind, name, canonical
    FROM main.op_slots
    INNER JOIN main.op_catalog USING (dialect, op_type)
    WHERE direction = 'input'
)

SELECT ops.program_id, ops.op_id, slots.kind, uses.value_id, slots.canonical AS slot
FROM slots
INNER JOIN main.ops USING (dialect, op_type)
INNER JOIN main.uses ON ops.op_id = uses.op_id AND slots.name = uses.slot;

-- The first number or flag in JSON text, as a number. Old files store flags as 0 and 1.
CREATE MACRO _number(json_text) AS
CASE trim(json_text, '[]') WHEN 'true' THEN 1 WHEN 'false' THEN 0 ELSE try_cast(trim(json_text, '[]') AS DOUBLE) END;

-- A dotted version as a list that compares rightly.
CREATE MACRO _version_key(version) AS
try_cast(string_split(version, '.') AS INTEGER[]);
