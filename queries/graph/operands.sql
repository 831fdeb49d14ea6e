-- Each operand with its slot's role. A structural op lists its last operands without a slot.
CREATE VIEW _internal._roles AS
SELECT uses.*, slots.role
FROM main.uses
INNER JOIN main.ops USING (program_id, op_id)
LEFT JOIN (
    SELECT dialect, op_type, if(is_variadic, '', name) AS slot, role FROM main.op_slots WHERE direction = 'input'
) AS slots ON ops.dialect = slots.dialect AND ops.op_type = slots.op_type AND coalesce(uses.slot, '') = slots.slot;

-- The tensors in each list that an op packs for another. Only some formats have such ops.
CREATE VIEW _internal._packed AS
SELECT vector.value_id AS vector_id, uses.position, uses.value_id
FROM main.ops
INNER JOIN main.ssa_values AS vector USING (program_id, op_id)
INNER JOIN main.uses USING (program_id, op_id)
WHERE ops.category = 'pack';

-- What each op reads, by a role that has one name in every format. A convolution has `input`, `filter` and `bias`; a
-- matrix product `x`, `y` and `bias`; a norm `x`, `scale`, `bias`, `mean` and `variance`; most others `x` and `y`. A
-- list of tensors has a row for each. Paddle adds a layer's bias with an `add` op of its own.
--
-- Example:
--   SELECT op_id, shape FROM operands JOIN ops USING (program_id, op_id) WHERE operands.role = 'filter';
CREATE VIEW operands AS
SELECT
    roles.program_id,
    roles.op_id,
    roles.role,
    typed.value_id,
    typed.shape,
    typed.dtype AS value_dtype,
    typed.name AS value_name,
    coalesce(packed.position, roles.slot_index) AS list_index
FROM _internal._roles AS roles
LEFT JOIN _internal._packed AS packed ON roles.value_id = packed.vector_id
INNER JOIN main.ssa_values AS typed ON coalesce(packed.value_id, roles.value_id) = typed.value_id;
