-- The ops that fill the first gradient of a saved backward pass with ones, in a format that does not mark them.
-- Returns program_id, seed_id (the op), fill_id (its result) and value_id (the value that is differentiated).
CREATE MACRO _unmarked_seeds(program_ids, spans) AS TABLE
-- The `full_like` ops that fill with ones before the last gradient op, each with the value whose shape it copies.
WITH fills AS MATERIALIZED (
    SELECT program_id, op_id, like_this.value_id, fill.value_id AS fill_id, fill.shape
    FROM main.ops
    INNER JOIN query_table(spans) AS span USING (program_id)
    INNER JOIN main.ssa_values AS fill USING (program_id, op_id)
    INNER JOIN main.uses AS like_this USING (program_id, op_id)
    INNER JOIN main.uses AS filling USING (program_id, op_id)
    INNER JOIN main.ssa_values AS number ON filling.value_id = number.value_id
    INNER JOIN main.attributes AS stated ON number.op_id = stated.op_id
    WHERE
        _chosen(program_id, program_ids)
        AND ops.kind = 'full_like'
        AND op_id < span.last_gradient_id
        AND like_this.slot = 'x'
        AND filling.slot = 'value'
        AND stated.name = 'value'
        AND try_cast(stated.value AS DOUBLE) = 1
)

SELECT program_id, op_id AS seed_id, fill_id, value_id
FROM fills
WHERE
    fill_id IN (SELECT value_id FROM main.uses SEMI JOIN fills USING (program_id) WHERE ends_with(slot, '_grad'))
    -- The gradient of some ops, such as a final scale, is an ordinary op, and no slot gives the seed away.
    OR op_id IN (SELECT max(op_id) FROM fills WHERE element_count(shape) = 1 GROUP BY program_id);

-- The losses that are computed from the gradients of one of the `seeds`, as in a gradient penalty. Such a seed belongs
-- to an inner `gradients()` call, and starts no training. Returns program_id, seed_id and value_id (the loss).
CREATE MACRO _losses_on_gradients(program_ids, seeds) AS TABLE
-- The programs that have a seed and an input that wants a gradient, but no optimizer.
WITH RECURSIVE untrained AS MATERIALIZED (
    -- A loss that no backward pass starts from looks like a logged norm, unless the gradient of an input is wanted.
    SELECT program_id
    FROM main.inputs
    INNER JOIN _values_in(program_ids) AS fed USING (program_id, value_id)
    WHERE NOT fed.stop_gradient AND program_id IN (SELECT program_id FROM query_table(seeds))
    EXCEPT
    SELECT program_id FROM main.ops WHERE _chosen(program_id, program_ids) AND category = 'optimizer'
),

-- The seeds that may belong to an inner call: those of such programs, and of programs with several seeds.
doubtful AS MATERIALIZED (
    FROM query_table(seeds)
    QUALIFY count(*) OVER (PARTITION BY program_id) > 1 OR program_id IN (FROM untrained)
),

-- From each value to the results of the ops that read it. An optimizer's step ends one pass, and starts the next.
steps AS MATERIALIZED (
    SELECT uses.value_id, made.value_id AS result_id, ops.category, ops.kind
    FROM _uses_in(program_ids) AS uses
    INNER JOIN main.ops USING (program_id, op_id)
    INNER JOIN _values_in(program_ids) AS made USING (program_id, op_id)
    WHERE program_id IN (SELECT program_id FROM doubtful) AND ops.category NOT IN ('optimizer', 'output')
),

-- What is computed from each seed. is_used: it is more than a gradient, or a sum or a multiple of gradients.
reached (seed_id, value_id, is_used) AS (
    SELECT seed_id, fill_id, FALSE FROM doubtful
    UNION
    SELECT
        reached.seed_id,
        steps.result_id,
        reached.is_used OR (steps.category = 'compute' AND steps.kind NOT IN ('add_n', 'scale', 'cast', 'assign'))
    FROM reached
    INNER JOIN steps USING (value_id)
)

SELECT program_id, seed_id, value_id
FROM reached
INNER JOIN _values_in(program_ids) AS computed USING (value_id)
WHERE
    value_id IN (SELECT value_id FROM doubtful)
    OR (
        program_id IN (FROM untrained) AND is_used AND NOT stop_gradient AND element_count(shape) = 1
        AND value_id NOT IN (SELECT value_id FROM steps)
    );

-- gradient_targets_of, and for a target from which the file's own backward pass starts, the op seed_id where it does.
CREATE MACRO _own_gradient_targets(program_ids) AS TABLE
-- The programs that hold a backward pass, with the span of its gradient ops.
WITH _spans AS MATERIALIZED (
    FROM _backward_spans(program_ids)
),

-- The seeds that the file does not mark.
_seeds AS MATERIALIZED (
    FROM _unmarked_seeds(program_ids, '_spans')
),

-- The losses that are computed from the gradients of those seeds.
on_gradients AS MATERIALIZED (
    FROM _losses_on_gradients(program_ids, '_seeds')
),

-- The losses that the file marks. An op that a rewrite added next to the loss, such as an observer of its scale, can
-- have the loss's role too.
marked AS MATERIALIZED (
    SELECT program_id, value_id, op_id
    FROM main.ops
    INNER JOIN main.ssa_values AS made USING (program_id, op_id)
    WHERE
        _chosen(program_id, program_ids) AND ops.role = 'loss' AND made.dtype LIKE '%float%'
        AND ops.category NOT IN ('observer', 'quantize', 'fake_quantize')
    QUALIFY rank() OVER (PARTITION BY op_id ORDER BY made.slot IN ('Out', 'Loss') DESC) = 1
),

-- Each program with a backward pass, with its first op that is marked as a seed.
marked_seeds AS (
    SELECT program_id, min(op_id) AS seed_id
    FROM main.ops
    SEMI JOIN _spans USING (program_id)
    WHERE _chosen(program_id, program_ids) AND role = 'seed'
    GROUP BY program_id
),

-- The ops of those programs that have a training role, such as sends and receives.
transfers AS MATERIALIZED (
    FROM _ops_with_training_roles(program_ids) SEMI JOIN _spans USING (program_id)
),

-- The values that the forward pass of a pipeline stage sends on. The stage receives their gradients, so the first
-- receive after the send is the seed.
sent AS (
    SELECT sending.program_id, uses.value_id, min(receiving.op_id) AS seed_id
    FROM transfers AS sending
    INNER JOIN _spans USING (program_id)
    INNER JOIN _uses_in(program_ids) AS uses USING (program_id, op_id)
    INNER JOIN _values_in(program_ids) AS given USING (value_id)
    INNER JOIN transfers AS receiving ON sending.program_id = receiving.program_id AND sending.op_id < receiving.op_id
    WHERE
        sending.training_role = 'send' AND receiving.training_role = 'receive' AND receiving.op_id < last_gradient_id
        AND sending.op_id < first_gradient_id AND given.dtype LIKE '%float%' AND given.stop_gradient IS NOT TRUE
    GROUP BY ALL
),

-- Each output, with how many its program has.
fetched AS (
    SELECT program_id, value_id, outputs.name, made.dtype, made.shape, count(*) OVER (PARTITION BY program_id) AS total
    FROM main.outputs
    INNER JOIN main.ssa_values AS made USING (program_id, value_id)
    WHERE _chosen(program_id, program_ids)
),

-- Every possible target, with a priority. A program's targets are those with its lowest priority.
candidates AS (
    SELECT program_id, value_id, NULL::BIGINT AS seed_id, if(ops.kind = 'backward', 0, 3.5) AS priority
    FROM main.ops
    INNER JOIN main.uses USING (program_id, op_id)
    WHERE _chosen(program_id, program_ids) AND category = 'event' AND slot = 'losses'
    UNION ALL
    SELECT program_id, value_id, seed_id, 1 FROM marked LEFT JOIN marked_seeds USING (program_id)
    UNION ALL
    SELECT program_id, value_id, seed_id, 1 FROM sent
    UNION ALL
    SELECT program_id, value_id, seed_id, 2 FROM _seeds ANTI JOIN on_gradients USING (seed_id)
    UNION ALL
    SELECT program_id, value_id, NULL, 3.2 FROM on_gradients
    UNION ALL
    SELECT
        program_id,
        value_id,
        NULL,
        if(lower(name) = 'loss' OR (total = 1 AND shape IN ([], [1]) AND dtype LIKE '%float%'), 3, 4)
    FROM fetched
)

SELECT program_id, value_id, priority < 4 AS is_loss, min(seed_id) AS seed_id
FROM candidates
GROUP BY program_id, value_id, priority
QUALIFY priority = min(priority) OVER (PARTITION BY program_id);

-- The values that a backward pass starts from when nobody names a loss: the program's own loss, or else all its
-- outputs. Its own loss is all that a trace called `backward` on, the one that the file marks, what a stage of a
-- pipeline sends on, the one that a backward pass is seeded with, an output named `loss`, or a lone output that is one
-- float. If a loss is computed from the gradients of another value, only that loss counts.
--
-- program_ids: a list of ids, or 'all'.
-- Returns program_id, value_id and is_loss.
--
-- Example:
--   FROM gradient_targets_of([1]);
CREATE MACRO gradient_targets_of(program_ids) AS TABLE
SELECT program_id, value_id, is_loss FROM _own_gradient_targets(program_ids);

-- gradient_targets_of for all programs.
--
-- Example:
--   SELECT program_id, name FROM gradient_targets JOIN ssa_values USING (program_id, value_id) WHERE is_loss;
CREATE VIEW gradient_targets AS
SELECT program_id, value_id, is_loss FROM gradient_targets_of('all');

-- The values in the list `targets`, or the programs' own if it is NULL. If they are just those that a program's saved
-- backward pass starts from, seed_id is the first op of that pass.
CREATE MACRO _gradient_roots(program_ids, targets) AS TABLE
-- Each of the programs' own targets, with how many its program has.
WITH own AS MATERIALIZED (
    SELECT program_id, value_id, seed_id, count(*) OVER (PARTITION BY program_id) AS own_count
    FROM _own_gradient_targets(program_ids)
),

-- The values to start from: the named targets, or else the own ones.
asked AS (
    SELECT program_id, value_id FROM own WHERE _is_omitted(targets)
    UNION ALL
    SELECT program_id, value_id
    FROM main.ssa_values
    WHERE
        _chosen(program_id, program_ids) AND NOT _is_omitted(targets)
        AND value_id IN (SELECT unnest(targets::BIGINT[]))
)

SELECT
    program_id,
    value_id,
    CASE
        WHEN count(seed_id) OVER roots = count(*) OVER roots AND count(*) OVER roots = own_count
            THEN min(seed_id) OVER roots
    END AS seed_id
FROM asked
LEFT JOIN own USING (program_id, value_id)
WINDOW roots AS (PARTITION BY program_id);
