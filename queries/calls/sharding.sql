-- Statements of a written shard. Python runs them by name, with `library.query`.

-- name: updates
-- Each parameter that is trained, with its optimizer op and the ops that write it.
-- Each variable, with the ops that write it, other than those that feed or load it.
WITH writers AS (
    SELECT variable AS parameter, list(DISTINCT op_id) AS writer_ids
    FROM _variables([$program])
    INNER JOIN _values_in([$program]) AS written USING (value_id)
    INNER JOIN main.ops USING (op_id)
    WHERE written.origin = 'result' AND ops.category NOT IN ('input', 'parameter') AND ops.effect IS DISTINCT FROM 'io'
    GROUP BY variable
)

SELECT parameter, op_id, writer_ids
FROM _parameter_updates([$program])
INNER JOIN writers USING (parameter)
ORDER BY op_id;

-- name: communication
-- The ops that send, receive or reduce. `weight` is the one whose gradient an op reduces to the rank `root`.
SELECT
    op_id,
    training_role,
    ring,
    root,
    if(training_role = 'reduce' AND contains(name, '@GRAD'), _weight_name(name), NULL) AS weight,
    is_model_parallel
FROM _messages([$program])
ORDER BY op_id;

-- name: gradients_after_reduce
-- Follows the gradients of some weights from the ops that reduce them to one rank, to where they are combined. Each row
-- is a read of one, or of something computed from it alone: value_id, its weight, the reader op_id, the operand's
-- position, and the reader's job. That is a `sum` over all weights, `loss-scaling`, a `final` use such as an update or
-- a fetch, `passing` it to other ranks, or `plain` work.
-- The values of the program.
WITH RECURSIVE own_values AS MATERIALIZED (
    SELECT value_id, op_id, name FROM main.ssa_values WHERE program_id = $program
),

-- Each of the weights, with the first op that reduces its gradient to one rank.
reduced AS (
    SELECT _weight_name(name) AS weight, min(op_id) AS reduce_id
    FROM _messages([$program])
    WHERE training_role = 'reduce' AND list_contains($weights, weight)
    GROUP BY weight
),

-- The ops that write in place, or write a gradient. Weight decay and accumulation are sums too, but add to a gradient
-- where it is.
adding_in_place AS (
    SELECT op_id FROM in_place_writes_of([$program])
    UNION
    SELECT op_id FROM own_values WHERE contains(name, '@GRAD') AND op_id IS NOT NULL
),

-- Each operand of the ops that run, with the job of its reader.
reads AS MATERIALIZED (
    SELECT
        uses.value_id,
        op_id,
        uses.position,
        CASE
            WHEN known.training_role = 'loss-scaling' THEN 'loss-scaling'
            WHEN ops.kind = 'add_n' AND op_id NOT IN (FROM adding_in_place) THEN 'sum'
            WHEN known.training_role IS NOT NULL THEN 'passing'
            WHEN ops.category IN ('compute', 'pack', 'unpack') THEN 'plain'
            ELSE 'final'
        END AS job
    FROM main.uses
    INNER JOIN main.ops USING (program_id, op_id)
    LEFT JOIN main.op_catalog AS known USING (dialect, op_type)
    ANTI JOIN _abandoned_blocks([$program]) USING (block_id)
    WHERE program_id = $program AND NOT uses.is_forwarded AND known.training_role IS DISTINCT FROM 'order'
),

-- Each reduced or accumulated gradient and what `plain` and `passing` ops make of it, with its weight.
private (value_id, weight) AS (
    SELECT value_id, weight
    FROM own_values
    INNER JOIN reduced ON _weight_name(own_values.name) = reduced.weight
    WHERE contains(name, '@GRAD') AND (op_id >= reduce_id OR _is_accumulator(name))
    UNION
    SELECT own_values.value_id, private.weight
    FROM private
    INNER JOIN reads USING (value_id)
    INNER JOIN own_values USING (op_id)
    WHERE reads.job IN ('plain', 'passing')
)

SELECT value_id, weight, op_id, position, job FROM private INNER JOIN reads USING (value_id) ORDER BY op_id, position;

-- name: stray_decay
-- The ops of weight decay for other weights than these. A stage of a pipeline can be left with those of other stages.
SELECT op_id
FROM main.ops
INNER JOIN main.attributes USING (program_id, op_id)
WHERE
    program_id = $program AND starts_with(layer, '/regularization') AND name = 'op_role_var'
    AND NOT list_contains($weights, trim(split_part(trim(value, '[]'), ',', 1), '"'));

-- name: variables
-- The variable that each value of a program is a write of.
SELECT value_id, variable FROM _variables([$program]);

-- name: optimizer_concats
SELECT op_id FROM main.ops WHERE program_id = $program AND block_id = $block AND kind = 'concat' AND role = 'optimize';

-- name: blocks
SELECT block_id, parent_op_id, position FROM main.blocks WHERE program_id = $program ORDER BY block_id;

-- name: drops
SELECT * EXCLUDE (program_id) FROM shard_drops_of([$program], $unowned, $start, $reserved);

-- name: variables_of_values
SELECT value_id, variable FROM _variables([$program]);

-- name: in_place_targets
SELECT value_id, target_id FROM in_place_writes_of([$program]);

-- name: enclosing_ops
SELECT block_id, op_id FROM _enclosing([$program]);

-- name: parameter_names
SELECT name FROM main.parameters WHERE program_id = $program;

-- name: variables_by_name
WITH _named AS MATERIALIZED (FROM _variables([$program])),

_names AS MATERIALIZED (FROM _variable_names([$program], '_named'))

SELECT name, variable FROM _names;

-- name: sweep_steps
WITH _named AS MATERIALIZED (FROM _variables([$program]))

SELECT op_id, action, subject FROM _swept_steps([$program], $unowned, $start, $reserved, '_named') ORDER BY step;

-- name: accesses
WITH _named AS MATERIALIZED (FROM _variables([$program])),

_names AS MATERIALIZED (FROM _variable_names([$program], '_named'))

SELECT block_id, op_id, variable, is_write, is_forwarded, is_tracked
FROM _shard_accesses([$program], $start, '_named', '_names')
ORDER BY op_id, variable;
