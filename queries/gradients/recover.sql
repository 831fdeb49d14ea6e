-- A join key of an id and a common trait, such as a position or a label. Given the two apart, the planner may join
-- two large relations on the trait alone.
CREATE MACRO _keyed(id, trait) AS
concat(id, ' ', trait);

-- All that can be recovered. A row links either two values or two ops, and the other columns are NULL. op_id is
-- NULL for an unknown op, and for a sum or a fill of a value that no op writes.
CREATE MACRO _recovered(program_ids, loss_ids) AS TABLE
-- The links that are found by the names of gradients, or by following their flow.
WITH links AS MATERIALIZED (
    FROM _recovered_by_name(program_ids)
    UNION ALL BY NAME
    FROM _recovered_by_flow(program_ids, loss_ids)
)

FROM links
UNION ALL BY NAME
SELECT
    program_id,
    op_id AS gradient_op_id,
    'unknown' AS role,
    format('it applies a gradient to {}, and no link leads there', string_agg(parameter, ', ' ORDER BY parameter))
        AS reason
FROM _parameter_updates(program_ids)
SEMI JOIN _backward_spans(program_ids) USING (program_id)
WHERE value_id NOT IN (SELECT value_id FROM links WHERE value_id IS NOT NULL)
GROUP BY program_id, op_id;

-- The gradients of the values of some saved training programs.
--
-- program_ids: a list of ids, or 'all'.
-- Returns program_id, value_id, gradient_value_id, is_partial (a term of a sum), is_final (the whole gradient:
-- neither a term nor what a body hands out) and summed_by (the ids of the ops that add it to other terms). Both
-- flags are NULL if an unknown op may be such a sum.
--
-- Example:
--   FROM value_gradients_of([1]);
CREATE MACRO value_gradients_of(program_ids) AS TABLE
SELECT program_id, value_id, gradient_value_id, is_partial, is_final, summed_by
FROM _recovered(program_ids, [])
WHERE gradient_value_id IS NOT NULL;

-- value_gradients_of for all programs.
--
-- Example:
--   SELECT name, gradient_value_id FROM parameters JOIN value_gradients USING (value_id) WHERE is_final;
CREATE VIEW value_gradients AS
FROM value_gradients_of('all');

-- The backward ops that were made for each op of some saved training programs.
--
-- program_ids: a list of ids, or 'all'.
-- Returns program_id, op_id, gradient_op_id and role: gradient (it differentiates the op), helper (a constant, a
-- vector or a step of that), seed or zero (it fills the gradient of a result), sum (it adds up that gradient), scale or
-- exchange (it rescales, receives or reduces it) or recompute (it repeats the op).
--
-- Example:
--   FROM op_gradients_of([1]);
CREATE MACRO op_gradients_of(program_ids) AS TABLE
SELECT program_id, op_id, gradient_op_id, role
FROM _recovered(program_ids, [])
WHERE op_id IS NOT NULL;

-- op_gradients_of for all programs.
--
-- Example:
--   SELECT op_type, op_gradients.role, count(*) FROM op_gradients JOIN ops USING (op_id) GROUP BY ALL;
CREATE VIEW op_gradients AS
FROM op_gradients_of('all');

-- The ops of a backward pass whose forward op cannot be told, and the optimizer ops of parameters whose gradient has no
-- link, in all programs.
--
-- Example:
--   SELECT reason, count(*) FROM unknown_gradient_ops GROUP BY ALL;
CREATE VIEW unknown_gradient_ops AS
SELECT program_id, gradient_op_id AS op_id, reason
FROM _recovered('all', [])
WHERE role = 'unknown';
