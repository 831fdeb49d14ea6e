-- The reads of a value that a later op of the same block makes. is_cycle says that this op needs the reader in turn.
-- Only for: early reads.
CREATE VIEW _internal._early_reads AS -- noqa: PRS
-- The programs in which an op reads a value that it or a later op makes.
WITH RECURSIVE disordered AS MATERIALIZED (
    SELECT DISTINCT program_id
    FROM main.uses
    INNER JOIN main.ssa_values AS made USING (program_id, value_id)
    WHERE made.origin IN ('result', 'merge') AND made.op_id >= uses.op_id AND made.version = 0
),

-- Each op of those programs, with each op of its block whose result it reads.
needs AS MATERIALIZED (
    SELECT program_id, reads.op_id, made.op_id AS maker_id, made.name
    FROM real_inputs_of('all') AS reads
    INNER JOIN main.ssa_values AS made USING (program_id, value_id)
    INNER JOIN main.ops AS reader ON reads.op_id = reader.op_id AND made.block_id = reader.block_id
    WHERE
        reads.program_id IN (FROM disordered) AND made.origin IN ('result', 'merge')
),

-- The ops that can be given a turn, with how many of their needs still wait. Those on or after a cycle never reach 0.
turns (op_id, waiting) USING KEY (op_id) AS (
    SELECT op_id, count(maker_id)
    FROM (SELECT op_id FROM main.ops SEMI JOIN disordered USING (program_id)) AS members
    LEFT JOIN needs USING (op_id)
    GROUP BY op_id
    UNION ALL
    SELECT known.op_id, known.waiting - released.total
    FROM (
        SELECT needs.op_id, count(*) AS total
        FROM turns
        INNER JOIN needs ON turns.op_id = needs.maker_id
        WHERE waiting = 0
        GROUP BY needs.op_id
    ) AS released
    INNER JOIN recurring.turns AS known USING (op_id)
),

-- All that each early read of an op without a turn needs.
needed (reader_id, op_id) AS (
    SELECT op_id, maker_id
    FROM needs
    WHERE maker_id >= op_id AND maker_id IN (SELECT op_id FROM turns WHERE waiting > 0)
    UNION
    SELECT reader_id, maker_id
    FROM needed
    INNER JOIN needs USING (op_id)
    WHERE maker_id IN (SELECT op_id FROM turns WHERE waiting > 0)
)

SELECT *, op_id IN (SELECT op_id FROM needed WHERE op_id = reader_id) AS is_cycle
FROM needs
WHERE maker_id >= op_id;
