-- The inputs and outputs of every program, with their types.
--
-- Example:
--   SELECT program_id, name, shape FROM interfaces WHERE side = 'input';
CREATE VIEW interfaces AS
-- Every input and output.
WITH ends AS (
    SELECT program_id, 'input' AS side, position, name, value_id FROM main.inputs
    UNION ALL
    SELECT program_id, 'output' AS side, position, name, value_id FROM main.outputs
)

SELECT
    program_id,
    ends.side,
    ends.position,
    ends.name,
    value_id,
    typed.name AS value,
    typed.dtype,
    typed.shape,
    typed.kind,
    named.dims
FROM ends
INNER JOIN main.ssa_values AS typed USING (program_id, value_id)
LEFT JOIN _internal._named_dims AS named USING (program_id, value_id);

-- One program's ops in program order, with the names that they read and write.
--
-- program: a program_id.
-- Returns op_id, block (its index in the file), position, op_type, operands, results, layer, source.
--
-- Example:
--   FROM listing(1);
CREATE MACRO listing(program) AS TABLE
-- Each value with its label: its name, and its version after the first write.
WITH named AS (
    SELECT value_id, op_id, position, name || if(version > 0, '#' || version, '') AS label
    FROM main.ssa_values
    WHERE program_id = program
),

-- Each op, with the labels of its operands in order.
reading AS (
    SELECT uses.op_id, list(named.label ORDER BY uses.position) AS labels
    FROM main.uses
    INNER JOIN named USING (value_id)
    WHERE uses.program_id = program
    GROUP BY uses.op_id
),

-- Each op, with the labels of its results in order.
written AS (
    SELECT op_id, list(label ORDER BY position) AS labels FROM named WHERE position IS NOT NULL GROUP BY op_id
)

SELECT
    op_id,
    blocks.position AS block,
    ops.position,
    ops.op_type,
    coalesce(reading.labels, []) AS operands,
    coalesce(written.labels, []) AS results,
    ops.layer,
    ops.source
FROM main.ops
INNER JOIN main.blocks USING (program_id, block_id)
LEFT JOIN reading USING (op_id)
LEFT JOIN written USING (op_id)
WHERE ops.program_id = program
ORDER BY op_id;
