-- What each reader of a value does with its gradient. predict_edges.sql joins these links, and lists their kinds.
-- All give program_id, node_id, op_id, block_id, position, value_id and link. `asking` names a relation of programs
-- with the traits of their dialect, and `uncomputed` one like _uncomputed_values.
--
-- Here and in the other files, `(x IN (...)) IS TRUE` makes DuckDB hash the short list and not the large table.

-- What an op does with a gradient on its way to an operand, from the catalog alone.
CREATE MACRO _gradient_link(op, slot, takes_gradient) AS
CASE
    WHEN op.has_gradient IS NULL THEN if(takes_gradient IS FALSE, 'input', 'unknown')
    WHEN op.kind IN ('detach', 'share_data') AND NOT op.has_gradient THEN 'detach'
    WHEN NOT op.has_gradient THEN if(op.forward_only, 'input', 'no rule')
    WHEN NOT takes_gradient THEN 'input'
    -- The variadic operands of a structural op have no slot name.
    WHEN takes_gradient IS NULL AND (slot IS NOT NULL OR op.category = 'compute') THEN 'unknown'
    WHEN op.kind IN ('floor', 'ceil', 'round', 'rint', 'trunc', 'sign') THEN 'flat'
    ELSE 'open'
END;

-- All ops of the programs in `asking`, each with what the catalog says of its gradient rule.
CREATE MACRO _ops_with_rules(program_ids, asking) AS TABLE
SELECT
    ops.program_id, ops.op_id, ops.block_id, ops.dialect, ops.op_type, ops.kind, ops.category,
    known.has_gradient, known.forward_only
FROM main.ops
LEFT JOIN main.op_catalog AS known USING (dialect, op_type)
WHERE _chosen(ops.program_id, program_ids) AND ops.program_id IN (SELECT program_id FROM query_table(asking));

-- Merges, aliases and arguments. They are few, and so is all that is derived from them.
CREATE MACRO _uncomputed_values(program_ids, asking) AS TABLE
SELECT
    own_values.program_id, value_id, op_id, own_values.block_id, name, origin,
    steps.kind AS op_kind, steps.category, steps.has_gradient, asked.by_id,
    own_values.kind = 'tensor_array' OR steps.kind = 'assign_out' OR steps.category IN ('branch', 'loop')
        AS is_followed
FROM _values_in(program_ids) AS own_values
INNER JOIN query_table(asking) AS asked USING (program_id)
LEFT JOIN _ops_with_rules(program_ids, asking) AS steps USING (op_id)
WHERE origin IN ('merge', 'alias', 'argument');

-- From an op to what it reads. The catalog is consulted once for each op type and slot, which keeps text out of the
-- large joins.
CREATE MACRO _operand_links(program_ids, asking) AS TABLE
-- Each op type of the catalog, numbered.
WITH rules AS MATERIALIZED (
    SELECT
        dialect, op_type, kind, category, has_gradient, forward_only,
        row_number() OVER (ORDER BY dialect, op_type)::INTEGER AS rule_id
    FROM main.op_catalog
),

-- Each input slot of each op type, with its link.
slot_links AS (
    SELECT rule_id, name AS slot, _gradient_link(rules, name, takes_gradient) AS link
    FROM rules
    INNER JOIN main.op_slots USING (dialect, op_type)
    WHERE direction = 'input'
),

-- Each op type, with the link of an operand that has no slot name, and of one whose slot the catalog lacks.
other_links AS (
    SELECT rule_id, _gradient_link(rules, NULL, NULL) AS unnamed, _gradient_link(rules, '', NULL) AS unlisted FROM rules
),

-- Each op that is no parameter, with the number of its type. That is NULL if the catalog lacks the type.
readers AS (
    SELECT op_id, block_id, rule_id
    FROM main.ops
    LEFT JOIN rules USING (dialect, op_type)
    WHERE
        _chosen(program_id, program_ids) AND program_id IN (SELECT program_id FROM query_table(asking))
        AND ops.category <> 'parameter'
)

SELECT
    program_id, op_id, op_id, block_id, position, value_id,
    coalesce(link, if(slot IS NULL, unnamed, unlisted), 'unknown')
FROM _uses_in(program_ids) AS operands
INNER JOIN readers USING (op_id)
LEFT JOIN slot_links USING (rule_id, slot)
LEFT JOIN other_links USING (rule_id)
WHERE NOT is_forwarded
UNION ALL
SELECT
    program_id, op_id, op_id, steps.block_id, NULL, value_id,
    CASE
        WHEN implicit_uses.kind IN ('attribute', 'condition', 'annotation') THEN 'input'
        WHEN steps.has_gradient IS NULL THEN 'unknown'
        WHEN implicit_uses.kind = 'previous' AND steps.has_gradient THEN 'open'
        ELSE 'input'
    END
FROM main.implicit_uses
INNER JOIN _ops_with_rules(program_ids, asking) AS steps USING (program_id, op_id)
WHERE _chosen(program_id, program_ids) AND implicit_uses.kind <> 'element';

-- From a merge, an alias or an argument to what flows into it.
CREATE MACRO _flow_links(program_ids, uncomputed) AS TABLE
SELECT
    program_id, -value_id, joined.op_id, joined.block_id, NULL, flows.source_id,
    CASE
        WHEN flows.kind = 'view' THEN 'in place'
        WHEN flows.kind = 'alias' AND by_id AND is_followed IS NOT TRUE THEN 'in place'
        WHEN origin = 'alias' OR joined.op_id IS NULL THEN 'open'
        WHEN has_gradient IS NULL THEN 'unknown'
        -- A Python layer brings its own backward function, so what its body computes does not count.
        WHEN NOT has_gradient OR category = 'call' THEN 'input'
        ELSE 'open'
    END
FROM main.flows
INNER JOIN query_table(uncomputed) AS joined USING (program_id, value_id)
WHERE _chosen(program_id, program_ids);

-- Between the writes of one variable, which Paddle's backward builders do not keep apart.
CREATE MACRO _rewrite_links(program_ids, asking, uncomputed) AS TABLE
SELECT
    program_id, -joined.value_id, joined.op_id, joined.block_id, NULL, own_values.value_id,
    if(op_kind = 'assign_out', 'stale', 'open')
FROM query_table(uncomputed) AS joined
INNER JOIN _values_in(program_ids) AS own_values USING (program_id, name)
WHERE by_id AND joined.origin = 'alias' AND own_values.version = 0
UNION ALL
SELECT program_id, later.op_id, later.op_id, later.block_id, NULL, earlier.value_id, 'stale'
FROM _values_in(program_ids) AS later
INNER JOIN query_table(asking) AS asked USING (program_id)
INNER JOIN _values_in(program_ids) AS earlier USING (program_id, name)
WHERE
    by_name AND later.version > 0 AND later.origin = 'result' AND later.persistable IS NOT TRUE
    AND earlier.version = later.version - 1;

-- The zeros that Paddle hands out where no gradient is due. A link without a value_id leads to the op target_id.
CREATE MACRO _filler_links(program_ids, asking) AS TABLE
-- The ops that have a body.
WITH parents AS MATERIALIZED (
    SELECT op_id, category
    FROM main.ops
    WHERE _chosen(program_id, program_ids) AND op_id IN (SELECT parent_op_id FROM main.blocks)
),

-- Each block with the branches and loops around it.
around AS MATERIALIZED (
    SELECT enclosing.*, parents.category, asked.fills
    FROM _enclosing(program_ids) AS enclosing
    INNER JOIN query_table(asking) AS asked USING (program_id)
    INNER JOIN parents USING (op_id)
),

-- The ops in those bodies.
inner_ops AS MATERIALIZED (
    SELECT op_id, block_id FROM main.ops SEMI JOIN around USING (block_id) WHERE _chosen(program_id, program_ids)
),

-- Each body, with the operands of its ops.
inner_operands AS MATERIALIZED (
    SELECT inner_ops.block_id, operands.value_id
    FROM inner_ops
    INNER JOIN _uses_in(program_ids) AS operands USING (op_id)
),

-- What each branch or loop reads from outside itself.
captured AS (
    SELECT around.program_id, around.op_id, outer_block_id, category, fills, value_id
    FROM around
    INNER JOIN inner_operands USING (block_id)
    INNER JOIN _values_in(program_ids) AS own_values USING (value_id)
    WHERE own_values.block_id < around.body_id
    UNION
    SELECT program_id, op_id, outer_block_id, category, fills, value_id
    FROM around
    INNER JOIN _uses_in(program_ids) AS operands USING (program_id, op_id)
    WHERE is_forwarded
),

-- Each program that holds a backward pass, with its first gradient op.
backward_starts AS MATERIALIZED (
    SELECT program_id, min(op_id) AS backward_id
    FROM main.ops
    WHERE _chosen(program_id, program_ids) AND category = 'gradient'
    GROUP BY program_id
),

-- The forward ops that assign to a tensor or use a tensor array, in dialects that send gradients by id. A program with
-- these is not pruned before it is differentiated. A backward pass that it has came later.
unpruned AS MATERIALIZED (
    SELECT program_id, op_id
    FROM _ops_with_rules(program_ids, asking) AS steps
    INNER JOIN query_table(asking) AS asked USING (program_id)
    LEFT JOIN backward_starts USING (program_id)
    WHERE by_id AND kind IN ('assign_out', 'array_write', 'array_read') AND (op_id > backward_id) IS NOT TRUE
)

SELECT program_id, op_id, op_id, outer_block_id, NULL, value_id, if(category = 'unknown', 'unknown', 'filler'), NULL
FROM captured
WHERE category = 'unknown' OR list_contains(fills, category)
UNION ALL
-- Paddle gives zeros to the target of such a write, whether or not the loss reads it.
SELECT program_id, 0, NULL, NULL, NULL, value_id, 'filler', NULL::BIGINT
FROM unpruned
INNER JOIN _uses_in(program_ids) AS operands USING (program_id, op_id)
WHERE slot IN ('array', 'output')
UNION ALL
SELECT DISTINCT program_id, 0, NULL::BIGINT, NULL::BIGINT, NULL::INTEGER, NULL::BIGINT, 'filler', op_id
FROM around
LEFT JOIN backward_starts USING (program_id)
WHERE program_id IN (SELECT program_id FROM unpruned) AND (op_id > backward_id) IS NOT TRUE;
