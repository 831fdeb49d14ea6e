-- id: loss-term-without-gradient
-- severity: warning
-- precision: high
-- only for: training
-- title: A term of the loss trains nothing
-- remedy: Compute the term with tensors that take gradients throughout.
-- remedy for paddle: Compute the term with tensors throughout, without `detach`, `no_grad`, `item` or `numpy`. For a
--   gradient penalty, give `paddle.grad` `create_graph=True`.
-- remedy for pytorch: Compute the term with tensors throughout, without `detach`, `no_grad`, `item` or `torch.tensor`.
--   For a gradient penalty, give `torch.autograd.grad` `create_graph=True`.
--
-- Reports a number that is added to the loss and depends on the model or on the data, but passes no gradient on. The
-- printed loss includes it, and the parameters never feel it.
--
-- Silent on constants, on what only a frozen model or a teacher computes, and on a term whose own parameters
-- `parameter-without-gradient` reports.
WITH RECURSIVE scalars AS MATERIALIZED (
    -- The operands of one element in training steps.
    FROM _training_reads WHERE element_count(shape) = 1
),

-- The ops that put each loss together from single numbers.
assembling (op_id) AS (
    SELECT op_id FROM _losses INNER JOIN main.ssa_values USING (program_id, value_id) WHERE NOT stop_gradient
    UNION
    SELECT maker_id
    FROM assembling
    INNER JOIN scalars USING (op_id)
    WHERE
        NOT stop_gradient AND (
            family = 'layout'
            OR kind IN ('add', 'add_n', 'subtract', 'scale', 'div_scale', 'multiply', 'divide', 'cast', 'sum', 'mean')
        )
),

-- The numbers that those ops add or subtract and that pass no gradient on, each with its node as term_id.
terms AS MATERIALIZED (
    SELECT program_id, op_id, source, value_id, _node(origin, maker_id, value_id) AS term_id
    FROM scalars
    SEMI JOIN assembling USING (op_id)
    INNER JOIN (SELECT value_id, origin FROM main.ssa_values) AS made USING (value_id)
    WHERE kind IN ('add', 'add_n', 'subtract') AND stop_gradient AND maker_id IS NOT NULL
    UNION ALL
    -- In `loss + term.item()` the number becomes an attribute of the sum.
    SELECT shifted.program_id, shifted.op_id, shifted.source, NULL, taken.op_id
    FROM main.ops AS shifted
    SEMI JOIN assembling USING (op_id)
    INNER JOIN main.attributes AS bias USING (program_id, op_id)
    INNER JOIN main.ops AS taken
        ON shifted.program_id = taken.program_id AND shifted.source = taken.source AND shifted.op_id = taken.op_id + 1
    WHERE
        (shifted.kind, bias.name) IN (('scale', 'bias'), ('add', 'other'), ('subtract', 'other'))
        AND taken.kind = 'item' AND try_cast(bias.value AS DOUBLE) <> 0
),

-- The dependencies in the programs with such terms. A number that went through Python comes back as a new tensor in the
-- same line, which is one more.
needs AS MATERIALIZED (
    SELECT node_id, source_node_id, value_id
    FROM _dependencies('all')
    WHERE program_id IN (SELECT program_id FROM terms)
    UNION ALL
    SELECT remade.op_id, taken.op_id, NULL
    FROM main.ops AS remade
    INNER JOIN main.ops AS taken
        ON remade.program_id = taken.program_id AND remade.source = taken.source AND remade.op_id = taken.op_id + 1
    WHERE remade.kind = 'to_tensor' AND taken.kind IN ('item', 'numpy')
),

-- All that each term is computed from.
ancestry (term_id, node_id, value_id) AS (
    SELECT term_id, term_id, value_id FROM terms
    UNION
    SELECT term_id, source_node_id, needs.value_id FROM ancestry INNER JOIN needs USING (node_id)
),

-- The terms to report, each with the op that cuts its gradient: those whose trainable parameters all get a gradient by
-- another way, and those computed from inputs without a parameter.
judged AS (
    SELECT
        term_id,
        -- The cut is the first op on the way that is given a gradient's path and passes none on.
        min(node_id) FILTER (
            made.stop_gradient IS NOT FALSE AND made.persistable IS NOT TRUE AND node_id IN (
                SELECT uses.op_id FROM main.uses INNER JOIN main.ssa_values AS given USING (program_id, value_id)
                WHERE NOT given.stop_gradient AND program_id IN (SELECT program_id FROM terms)
            )
        ) AS cut_id
    FROM ancestry
    LEFT JOIN main.ssa_values AS made USING (value_id)
    LEFT JOIN _trainable AS weight USING (value_id)
    GROUP BY term_id
    HAVING
        bool_and(weight.gets_gradient)
        OR (
            NOT bool_or(value_id IN (SELECT value_id FROM main.parameters))
            AND bool_or(value_id IN (SELECT value_id FROM main.inputs))
        )
)

SELECT
    terms.program_id,
    min(coalesce(cut.op_id, terms.op_id)) AS op_id,
    concat(
        'A term that is added to the loss', _at(terms.source), ' reaches no parameter: ',
        CASE
            WHEN cut.op_type IS NULL THEN 'it is computed from the inputs alone'
            WHEN cut.op_type = 'grad' THEN 'grad()' || _at(cut.source) || ' lacks create_graph=True'
            ELSE cut.op_type || _at(cut.source) || ' passes no gradient'
        END,
        '.'
    ) AS message,
    coalesce(cut.op_type, 'inputs') AS subject
FROM terms
INNER JOIN judged USING (term_id)
LEFT JOIN main.ops AS cut ON terms.program_id = cut.program_id AND judged.cut_id = cut.op_id
GROUP BY terms.program_id, terms.source, cut.op_type, cut.source;
