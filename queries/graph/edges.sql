-- Every operand, with the op that writes it and the op that reads it, by name.
--
-- Returns program_id, producer_id, producer_type, value_id, name, version, dtype, shape, user_id, user_type,
-- slot, position.
--
-- Example:
--   SELECT producer_type, user_type, count(*) FROM edges GROUP BY ALL ORDER BY 3 DESC LIMIT 5;
CREATE VIEW edges AS
SELECT
    uses.program_id,
    producer.op_id AS producer_id,
    producer.op_type AS producer_type,
    uses.value_id,
    used.name,
    used.version,
    used.dtype,
    used.shape,
    reader.op_id AS user_id,
    reader.op_type AS user_type,
    uses.slot,
    uses.position
FROM main.uses
INNER JOIN main.ssa_values AS used ON uses.program_id = used.program_id AND uses.value_id = used.value_id
INNER JOIN main.ops AS reader ON uses.program_id = reader.program_id AND uses.op_id = reader.op_id
LEFT JOIN main.ops AS producer ON used.program_id = producer.program_id AND used.op_id = producer.op_id;
