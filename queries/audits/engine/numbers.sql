-- The first number or flag in JSON text, as a number. Old files store flags as 0 and 1.
CREATE MACRO _number(json_text) AS
CASE trim(json_text, '[]') WHEN 'true' THEN 1 WHEN 'false' THEN 0 ELSE try_cast(trim(json_text, '[]') AS DOUBLE) END;

-- A dotted version as a list that compares rightly.
CREATE MACRO _version_key(version) AS
try_cast(string_split(version, '.') AS INTEGER[]);
