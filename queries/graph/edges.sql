-- For each tensor that an op takes out of a list, the op that computed it.
CREATE VIEW _internal._unpacked AS
SELECT element.value_id, coalesce(original.op_id, vector.op_id) AS op_id
FROM main.ops
INNER JOIN main.ssa_values AS element USING (program_id, op_id)
INNER JOIN main.uses USING (program_id, op_id)
INNER JOIN main.ssa_values AS vector ON uses.value_id = vector.value_id
LEFT JOIN main.attributes ON ops.op_id = attributes.op_id AND attributes.name = 'index'
LEFT JOIN _internal._packed AS packed
    ON
        vector.value_id = packed.vector_id
        AND coalesce(try_cast(attributes.value AS INTEGER), element.position) = packed.position
LEFT JOIN main.ssa_values AS original ON packed.value_id = original.value_id
WHERE ops.category = 'unpack';

-- Every operand, with the op that writes it and the op that reads it, by name. Ops that only pack and unpack lists are
-- seen through. op_edges has only the edges between ops that compute.
--
-- Example:
--   SELECT producer_type, user_type, count(*) FROM edges GROUP BY ALL ORDER BY 3 DESC LIMIT 5;
CREATE VIEW edges AS
SELECT
    roles.program_id,
    producer.op_id AS producer_id,
    producer.op_type AS producer_type,
    used.value_id,
    used.name,
    used.version,
    used.dtype,
    used.shape,
    reader.op_id AS user_id,
    reader.op_type AS user_type,
    roles.slot,
    roles.position,
    roles.role,
    producer.kind AS producer_kind,
    reader.kind AS user_kind,
    producer.family AS producer_family,
    reader.family AS user_family
FROM _internal._roles AS roles
INNER JOIN main.ops AS reader USING (program_id, op_id)
LEFT JOIN _internal._packed AS packed ON roles.value_id = packed.vector_id
INNER JOIN main.ssa_values AS used ON coalesce(packed.value_id, roles.value_id) = used.value_id
LEFT JOIN _internal._unpacked AS unpacked ON used.value_id = unpacked.value_id
LEFT JOIN main.ops AS producer ON coalesce(unpacked.op_id, used.op_id) = producer.op_id
WHERE reader.category NOT IN ('pack', 'unpack');

-- Which op feeds which, alike in every format: a row for each operand that one op computes for another. Ops that only
-- feed, fetch, load weights or make constants are left out, and those that only copy or pack are seen through. A walk
-- over it stops at a branch or a loop, where one over `dependencies` goes on.
--
-- Example:
--   SELECT producer_kind, count(*) FROM op_edges WHERE user_kind = 'relu' GROUP BY ALL;
CREATE VIEW op_edges AS
-- Each op that copies a value, with the op that computed the value.
WITH RECURSIVE copies AS MATERIALIZED (
    SELECT ops.op_id, original.op_id AS source_id
    FROM main.ops
    INNER JOIN main.uses USING (program_id, op_id)
    INNER JOIN main.ssa_values AS original USING (program_id, value_id)
    WHERE ops.kind = 'assign' AND uses.position = 0
),

-- Each copy, with the op that computed the value at the start of its chain of copies.
origins (op_id, source_id) AS (
    SELECT op_id, source_id FROM copies WHERE coalesce(source_id, 0) NOT IN (SELECT op_id FROM copies)
    UNION
    SELECT copies.op_id, origins.source_id FROM origins INNER JOIN copies ON origins.op_id = copies.source_id
)

SELECT
    edges.program_id,
    producer.op_id AS producer_id,
    producer.kind AS producer_kind,
    producer.family AS producer_family,
    user_id,
    user_kind,
    user_family,
    edges.role,
    value_id,
    shape
FROM main.edges
LEFT JOIN origins ON edges.producer_id = origins.op_id
INNER JOIN main.ops AS producer ON if(origins.op_id IS NULL, edges.producer_id, origins.source_id) = producer.op_id
WHERE
    producer.category NOT IN ('input', 'parameter', 'constant')
    AND coalesce(user_family, '') NOT IN ('output', 'terminator')
    AND user_kind <> 'assign';
