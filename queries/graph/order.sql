-- Among members (op_id, block_id, list_id), op_id has to run after earlier_id. position is the last of op_id's real
-- inputs that asks for it, and -1 if only a shared variable does.
CREATE MACRO _precedences(program_ids, members) AS TABLE
-- Each value, with the op that writes it and the variable that it belongs to.
WITH named AS MATERIALIZED (
    SELECT ssa_values.program_id, value_id, op_id, block_id, ssa_values.name, origin, variables.variable
    FROM main.ssa_values
    INNER JOIN _variables(program_ids) AS variables USING (value_id)
    WHERE _chosen(ssa_values.program_id, program_ids)
),

-- Each real input of an op, with its writer and its variable.
reads AS MATERIALIZED (
    SELECT inputs.op_id, inputs.position, value_id, named.op_id AS writer_id, named.variable
    FROM real_inputs_of(program_ids) AS inputs
    INNER JOIN named USING (value_id)
),

-- Each undefined value whose name has just one write, with the writer. A file that is out of order has these.
early AS (
    SELECT missing.value_id, min(later.op_id) AS writer_id
    FROM named AS missing
    INNER JOIN named AS later USING (program_id, name)
    WHERE missing.origin = 'undefined' AND later.origin NOT IN ('undefined', 'alias')
    GROUP BY missing.value_id
    HAVING count(*) = 1
),

-- The reads of those values, each with the op that it has to wait for.
early_reads AS MATERIALIZED (
    SELECT reads.op_id, reads.position, value_id, early.writer_id
    FROM reads
    INNER JOIN early USING (value_id)
    -- An op with a body may list what only that body fills.
    WHERE NOT EXISTS (SELECT 1 FROM main.blocks WHERE parent_op_id = reads.op_id AND parent_op_id = early.writer_id)
),

-- Each member, with each variable that it touches and whether it writes it.
accesses AS (
    SELECT member.block_id, variable, op_id, bool_or(is_write) AS is_write
    FROM (
        -- A read that is listed before the write that it sees is ordered by that edge alone.
        SELECT op_id, variable, FALSE AS is_write
        FROM reads
        ANTI JOIN early_reads USING (op_id, value_id)
        WHERE writer_id IS NULL OR writer_id <= op_id
        UNION ALL
        SELECT op_id, variable, TRUE FROM named
    ) AS touched
    INNER JOIN query_table(members) AS member USING (op_id)
    GROUP BY member.block_id, variable, op_id
),

-- Each such access, with the previous and the next op in its block that write the variable.
neighbours AS MATERIALIZED (
    SELECT
        op_id,
        max(if(is_write, op_id, NULL)) OVER (by_variable ROWS UNBOUNDED PRECEDING EXCLUDE CURRENT ROW) AS last_write,
        min(if(is_write, op_id, NULL)) OVER (by_variable ROWS BETWEEN 1 FOLLOWING AND UNBOUNDED FOLLOWING) AS next_write
    FROM accesses
    WINDOW by_variable AS (PARTITION BY block_id, variable ORDER BY op_id)
),

-- Each op with one that must run before it: the writer of an input, or an access to a variable that either writes.
pairs AS (
    SELECT op_id, writer_id AS earlier_id, position FROM reads WHERE op_id <> writer_id
    UNION ALL
    SELECT op_id, writer_id, position FROM early_reads
    UNION ALL
    SELECT op_id, last_write, -1 FROM neighbours
    UNION ALL
    SELECT next_write, op_id, -1 FROM neighbours
)

SELECT pairs.op_id, pairs.earlier_id, max(pairs.position) AS position
FROM pairs
INNER JOIN query_table(members) AS later USING (op_id)
INNER JOIN query_table(members) AS earlier ON pairs.earlier_id = earlier.op_id AND later.list_id = earlier.list_id
GROUP BY pairs.op_id, pairs.earlier_id;

-- Kahn's sort from the last ops backward, first in first out, with a whole wave of the queue in each round. An op
-- on a cycle, or before one, keeps a NULL turn. Each op's row holds its own edges, so that a round costs only
-- lookups by key, however long the program.
CREATE MACRO _waves(members, precedences) AS TABLE -- noqa: CP02
-- Each op, with the ops that must precede it and the number of later ops that it still waits for. At 0 it gets a turn.
WITH RECURSIVE queue (op_id, earlier, waiting, wave, turn) USING KEY (op_id) AS ( -- noqa: PRS
    SELECT
        member.op_id,
        needs.earlier,
        coalesce(needed.total, 0),
        0,
        CASE WHEN needed.total IS NULL THEN member.turn::BIGINT END
    FROM query_table(members) AS member
    LEFT JOIN (
        SELECT op_id, list(struct_pack(earlier_id, position)) AS earlier FROM query_table(precedences) GROUP BY op_id
    ) AS needs USING (op_id)
    LEFT JOIN (
        SELECT earlier_id AS op_id, count(*) AS total FROM query_table(precedences) GROUP BY earlier_id
    ) AS needed USING (op_id)
    UNION ALL
    SELECT
        known.op_id,
        known.earlier,
        known.waiting - released.total,
        released.wave,
        if(known.waiting = released.total, row_number() OVER (ORDER BY released.last_by, known.op_id DESC), NULL)
    FROM (
        SELECT
            edge.earlier_id,
            count(*) AS total,
            max(wave) + 1 AS wave,
            max((turn << 32) + edge.position) AS last_by
        FROM (SELECT unnest(earlier) AS edge, wave, turn FROM queue WHERE turn IS NOT NULL) AS leaving
        GROUP BY edge.earlier_id
    ) AS released
    INNER JOIN recurring.queue AS known ON released.earlier_id = known.op_id
)

SELECT op_id, wave, turn FROM queue;

-- A sentence that names one cycle among the ops that _waves left over; no row if there is none.
CREATE MACRO _cycle_message(waves, precedences) AS TABLE
-- Each op that must run before a leftover op, with the first such successor.
WITH RECURSIVE onward AS MATERIALIZED (
    SELECT earlier_id AS op_id, min(op_id) AS next_id
    FROM query_table(precedences)
    WHERE op_id IN (SELECT op_id FROM query_table(waves) WHERE turn IS NULL)
    GROUP BY earlier_id
),

-- The ops on a walk along those successors.
-- Every leftover op has a leftover successor, so a walk as long as their number ends on a cycle.
walk (op_id, steps_left) AS (
    SELECT min(op_id), count(*) FROM onward
    UNION ALL
    SELECT onward.next_id, walk.steps_left - 1 FROM walk INNER JOIN onward USING (op_id) WHERE walk.steps_left > 0
),

-- The ops of the cycle on which that walk ended.
members (op_id) AS (
    SELECT op_id FROM walk WHERE steps_left = 0
    UNION
    SELECT onward.next_id FROM members INNER JOIN onward USING (op_id)
),

-- The ops of that cycle in order, from its first op and for at most 12 steps.
tour (op_id, step) AS (
    SELECT min(op_id), 0 FROM members
    UNION ALL
    SELECT onward.next_id, tour.step + 1
    FROM tour
    INNER JOIN onward USING (op_id)
    WHERE tour.step < least((SELECT count(*) FROM members), 12)
)

SELECT
    format(
        '{} has a cycle, so its ops have no order: in block {}, {}{}. Each must run before the next. Export it again.',
        any_value(programs.name),
        any_value(blocks.position),
        string_agg(format('op {} ({})', ops.position, ops.op_type), ' -> ' ORDER BY tour.step),
        (SELECT if(count(*) > 12, format(' -> ... ({} ops in all)', count(*)), '') FROM members)
    ) AS message
FROM tour
INNER JOIN main.ops USING (op_id)
INNER JOIN main.blocks USING (program_id, block_id)
INNER JOIN main.programs USING (program_id)
HAVING count(*) > 0;

-- The ops of each block of some programs, in an order that respects every read and every in-place write. Fails
-- with an error that names a cycle, if there is one.
--
-- program_ids: a list of ids, or 'all'.
-- op_ids: sort only these ops, together whatever their blocks. The list's order breaks ties.
-- Returns program_id, block_id, op_id, rank (from 0; producers first) and reverse_rank (from 0; consumers first).
--
-- Example:
--   SELECT op_type FROM topological_order_of([1]) JOIN ops USING (op_id) ORDER BY reverse_rank;
CREATE MACRO topological_order_of(program_ids, op_ids := NULL) AS TABLE
-- Each op in op_ids, with its first place in that list.
WITH _listed AS (
    SELECT op_id, min(turn) AS turn
    FROM unnest(op_ids::BIGINT[]) WITH ORDINALITY AS given (op_id, turn)
    GROUP BY op_id
),

-- The ops to sort. Those with the same list_id are ranked together, and turn breaks ties.
_members AS MATERIALIZED (
    SELECT
        program_id,
        block_id,
        op_id,
        if(_is_omitted(op_ids), block_id, program_id) AS list_id,
        coalesce(_listed.turn, position) AS turn
    FROM main.ops
    LEFT JOIN _listed USING (op_id)
    WHERE _chosen(program_id, program_ids) AND (_is_omitted(op_ids) OR _listed.turn IS NOT NULL)
),

-- Each op, with each op that must run before it.
_pairs AS MATERIALIZED (
    SELECT op_id, earlier_id, position FROM _precedences(program_ids, '_members')
),

-- Each op, with its wave and its turn in the backward sort.
_sorted AS MATERIALIZED (
    SELECT op_id, wave, turn FROM _waves('_members', '_pairs')
)

SELECT
    program_id,
    block_id,
    op_id,
    row_number() OVER (PARTITION BY list_id ORDER BY wave DESC, _sorted.turn DESC) - 1 AS rank,
    row_number() OVER (PARTITION BY list_id ORDER BY wave, _sorted.turn) - 1 AS reverse_rank
FROM _members
INNER JOIN _sorted USING (op_id)
WHERE NOT EXISTS (SELECT 1 FROM _cycle_message('_sorted', '_pairs') WHERE error(message));
