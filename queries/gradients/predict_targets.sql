-- The values that a backward pass starts from when nobody names a loss: the program's own loss, or else all its
-- outputs. Its own loss is all that a trace called `backward` on, the one that the file marks, the one that a backward
-- pass is seeded with, an output named `loss`, or a lone output that is one float.
--
-- program_ids: a list of ids, or 'all'.
-- Returns program_id, value_id and is_loss.
--
-- Example:
--   FROM gradient_targets_of([1]);
CREATE MACRO gradient_targets_of(program_ids) AS TABLE
WITH training AS MATERIALIZED (
    SELECT program_id, max(op_id) AS last_gradient_id
    FROM main.ops
    WHERE _chosen(program_id, program_ids) AND category = 'gradient'
    GROUP BY program_id
),

fills AS MATERIALIZED (
    SELECT program_id, op_id, like_this.value_id, fill.value_id AS fill_id, fill.shape
    FROM main.ops
    INNER JOIN training USING (program_id)
    INNER JOIN main.ssa_values AS fill USING (program_id, op_id)
    INNER JOIN main.uses AS like_this USING (program_id, op_id)
    INNER JOIN main.uses AS filling USING (program_id, op_id)
    INNER JOIN main.ssa_values AS number ON filling.value_id = number.value_id
    INNER JOIN main.attributes AS stated ON number.op_id = stated.op_id
    WHERE
        ops.kind = 'full_like'
        AND op_id < training.last_gradient_id
        AND like_this.slot = 'x'
        AND filling.slot = 'value'
        AND stated.name = 'value'
        AND try_cast(stated.value AS DOUBLE) = 1
),

fetched AS (
    SELECT program_id, value_id, outputs.name, made.dtype, made.shape, count(*) OVER (PARTITION BY program_id) AS total
    FROM main.outputs
    INNER JOIN main.ssa_values AS made USING (program_id, value_id)
    WHERE _chosen(program_id, program_ids)
),

candidates AS (
    SELECT program_id, value_id, if(ops.kind = 'backward', 0, 3.5) AS priority
    FROM main.ops
    INNER JOIN main.uses USING (program_id, op_id)
    WHERE _chosen(program_id, program_ids) AND category = 'event' AND slot = 'losses'
    UNION ALL
    SELECT program_id, value_id, 1
    FROM main.ops
    INNER JOIN main.ssa_values AS made USING (program_id, op_id)
    WHERE _chosen(program_id, program_ids) AND ops.role = 'loss' AND made.dtype LIKE '%float%'
    QUALIFY rank() OVER (PARTITION BY op_id ORDER BY made.slot IN ('Out', 'Loss') DESC) = 1
    UNION ALL
    SELECT program_id, value_id, 2
    FROM fills
    WHERE fill_id IN (SELECT value_id FROM main.uses SEMI JOIN fills USING (program_id) WHERE ends_with(slot, '_grad'))
    UNION ALL
    -- The gradient of some ops, such as a final scale, is an ordinary op, and no slot gives the seed away.
    SELECT program_id, arg_max(value_id, op_id), 2 FROM fills WHERE element_count(shape) = 1 GROUP BY program_id
    UNION ALL
    SELECT
        program_id,
        value_id,
        if(lower(name) = 'loss' OR (total = 1 AND shape IN ([], [1]) AND dtype LIKE '%float%'), 3, 4)
    FROM fetched
)

SELECT DISTINCT program_id, value_id, priority < 4 AS is_loss
FROM candidates
QUALIFY priority = min(priority) OVER (PARTITION BY program_id);

-- gradient_targets_of for all programs.
--
-- Example:
--   SELECT program_id, name FROM gradient_targets JOIN ssa_values USING (program_id, value_id) WHERE is_loss;
CREATE VIEW gradient_targets AS
SELECT program_id, value_id, is_loss FROM gradient_targets_of('all');

-- The values in the list `targets`, or the programs' own if it is NULL.
CREATE MACRO _gradient_roots(program_ids, targets) AS TABLE
SELECT program_id, value_id FROM gradient_targets_of(program_ids) WHERE _is_omitted(targets)
UNION ALL
SELECT program_id, value_id
FROM main.ssa_values
WHERE _chosen(program_id, program_ids) AND NOT _is_omitted(targets) AND value_id IN (SELECT unnest(targets::BIGINT[]));
