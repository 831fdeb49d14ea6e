-- Where Paddle's two backward builders depart from the mathematics. Other dialects have none of these habits.
--   fills: every value that such an op's bodies capture gets a gradient, if only of zeros.
--   by_name: all writes of a name share one gradient.
--   by_id: a gradient goes to the op that made an id, past later writes to it.
CREATE VIEW _gradient_habits AS
SELECT 'pir' AS dialect, ['branch', 'loop'] AS fills, FALSE AS by_name, TRUE AS by_id
UNION ALL
SELECT 'program_desc', ['branch'], TRUE, FALSE;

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

-- Every way by which a gradient could go from a node (see _node) to a value, in the programs that have a root.
-- Node 0 stands for the caller, who hands a gradient to the roots.
--
-- link is what the reading side does with the gradient:
--   open                              passes it on
--   flat, unknown                     passes on zeros; may pass it on
--   decides                           a merge's gradient makes Paddle differentiate its whole branch or loop
--   filler, stale                     no dependency, yet Paddle gives zeros; or gives a later write's gradient
--   input, detach, no rule, in place  passes nothing
-- stop is why the value takes none: flag or excluded. doubt is NULL if nothing passes; see _gradient_doubts.
--
-- Here and in the other files, `(x IN (...)) IS TRUE` makes DuckDB hash the short list and not the large table.
CREATE MACRO _gradient_edges(program_ids, roots, no_gradient) AS TABLE
WITH asked AS MATERIALIZED (
    SELECT program_id, habits.fills, habits.by_name, habits.by_id
    FROM main.programs
    LEFT JOIN main._gradient_habits AS habits ON programs.format = habits.dialect
    WHERE program_id IN (SELECT program_id FROM query_table(roots))
),

steps AS NOT MATERIALIZED (
    SELECT
        ops.program_id, ops.op_id, ops.block_id, ops.dialect, ops.op_type, ops.kind, ops.category,
        known.has_gradient, known.forward_only
    FROM main.ops
    LEFT JOIN main.op_catalog AS known USING (dialect, op_type)
    WHERE _chosen(ops.program_id, program_ids) AND ops.program_id IN (SELECT program_id FROM asked)
),

own_values AS NOT MATERIALIZED (
    FROM main.ssa_values WHERE _chosen(program_id, program_ids)
),

-- Values that no op computes are few, and so is all that is derived from them below.
joined AS MATERIALIZED (
    SELECT
        own_values.program_id, value_id, op_id, own_values.block_id, name, origin,
        steps.kind AS op_kind, steps.category, steps.has_gradient, asked.by_id,
        own_values.kind = 'tensor_array' OR steps.kind = 'assign_out' OR steps.category IN ('branch', 'loop')
            AS is_followed
    FROM own_values
    INNER JOIN asked USING (program_id)
    LEFT JOIN steps USING (op_id)
    WHERE origin IN ('merge', 'alias', 'argument')
),

operands AS NOT MATERIALIZED (
    SELECT program_id, op_id, value_id, position, slot, is_forwarded
    FROM main.uses
    WHERE _chosen(program_id, program_ids)
),

parents AS MATERIALIZED (
    SELECT op_id, category
    FROM main.ops
    WHERE _chosen(program_id, program_ids) AND op_id IN (SELECT parent_op_id FROM main.blocks)
),

around AS MATERIALIZED (
    SELECT enclosing.*, parents.category, asked.fills
    FROM _enclosing(program_ids) AS enclosing
    INNER JOIN asked USING (program_id)
    INNER JOIN parents USING (op_id)
),

inner_operands AS MATERIALIZED (
    SELECT ops.block_id, operands.value_id
    FROM main.ops
    INNER JOIN operands USING (op_id)
    WHERE _chosen(ops.program_id, program_ids) AND (ops.block_id IN (SELECT block_id FROM around)) IS TRUE
),

captured AS (
    SELECT around.program_id, around.op_id, outer_block_id, category, fills, value_id
    FROM around
    INNER JOIN inner_operands USING (block_id)
    INNER JOIN own_values USING (value_id)
    WHERE own_values.block_id < around.body_id
    UNION
    SELECT program_id, op_id, outer_block_id, category, fills, value_id
    FROM around
    INNER JOIN operands USING (program_id, op_id)
    WHERE is_forwarded
),

backward_starts AS MATERIALIZED (
    SELECT program_id, min(op_id) AS backward_id
    FROM main.ops
    WHERE _chosen(program_id, program_ids) AND category = 'gradient'
    GROUP BY program_id
),

-- A program with these ops is not pruned before it is differentiated. A backward pass that it has came later.
unpruned AS MATERIALIZED (
    SELECT program_id, op_id
    FROM steps
    INNER JOIN asked USING (program_id)
    LEFT JOIN backward_starts USING (program_id)
    WHERE by_id AND kind IN ('assign_out', 'array_write', 'array_read') AND (op_id > backward_id) IS NOT TRUE
),

-- The catalog is consulted once for each op type and slot, which keeps text out of the large joins.
rules AS MATERIALIZED (
    SELECT
        dialect, op_type, kind, category, has_gradient, forward_only,
        row_number() OVER (ORDER BY dialect, op_type)::INTEGER AS rule_id
    FROM main.op_catalog
),

slot_links AS (
    SELECT rule_id, name AS slot, _gradient_link(rules, name, takes_gradient) AS link
    FROM rules
    INNER JOIN main.op_slots USING (dialect, op_type)
    WHERE direction = 'input'
),

other_links AS (
    SELECT rule_id, _gradient_link(rules, NULL, NULL) AS unnamed, _gradient_link(rules, '', NULL) AS unlisted FROM rules
),

readers AS (
    SELECT op_id, block_id, rule_id
    FROM main.ops
    LEFT JOIN rules USING (dialect, op_type)
    WHERE
        _chosen(program_id, program_ids) AND program_id IN (SELECT program_id FROM asked)
        AND ops.category <> 'parameter'
),

links AS (
    SELECT program_id, 0 AS node_id, NULL AS op_id, NULL AS block_id, NULL AS position, value_id, 'open' AS link
    FROM query_table(roots)
    UNION ALL
    SELECT
        program_id, op_id, op_id, block_id, position, value_id,
        coalesce(link, if(slot IS NULL, unnamed, unlisted), 'unknown')
    FROM operands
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
    INNER JOIN steps USING (program_id, op_id)
    WHERE _chosen(program_id, program_ids) AND implicit_uses.kind <> 'element'
    UNION ALL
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
    INNER JOIN joined USING (program_id, value_id)
    WHERE _chosen(program_id, program_ids)
    UNION ALL
    SELECT program_id, op_id, op_id, outer_block_id, NULL, value_id, if(category = 'unknown', 'unknown', 'filler')
    FROM captured
    WHERE category = 'unknown' OR list_contains(fills, category)
    UNION ALL
    -- Paddle gives zeros to the target of such a write, whether or not the loss reads it.
    SELECT program_id, 0, NULL, NULL, NULL, value_id, 'filler'
    FROM unpruned
    INNER JOIN operands USING (program_id, op_id)
    WHERE slot IN ('array', 'output')
    UNION ALL
    SELECT
        program_id, -joined.value_id, joined.op_id, joined.block_id, NULL, own_values.value_id,
        if(op_kind = 'assign_out', 'stale', 'open')
    FROM joined
    INNER JOIN own_values USING (program_id, name)
    WHERE by_id AND joined.origin = 'alias' AND own_values.version = 0
    UNION ALL
    SELECT program_id, later.op_id, later.op_id, later.block_id, NULL, earlier.value_id, 'stale'
    FROM own_values AS later
    INNER JOIN asked USING (program_id)
    INNER JOIN own_values AS earlier USING (program_id, name)
    WHERE
        by_name AND later.version > 0 AND later.origin = 'result' AND later.persistable IS NOT TRUE
        AND earlier.version = later.version - 1
),

-- A loop's argument has no flag in the file. It was built with that of its first value.
argument_flags AS (
    SELECT joined.value_id, bool_and(own_values.stop_gradient) AS stop_gradient
    FROM joined
    INNER JOIN main.flows USING (program_id, value_id)
    INNER JOIN own_values ON flows.source_id = own_values.value_id
    WHERE _chosen(flows.program_id, program_ids) AND joined.origin = 'argument' AND flows.kind = 'enter'
    GROUP BY joined.value_id
),

ends AS (
    SELECT
        value_id,
        block_id AS home_id,
        _node(origin, op_id, value_id) AS source_node_id,
        stop_gradient,
        origin = 'argument' AS is_argument,
        kind = 'tensor_array' AS is_array,
        dtype = 'bool' OR contains(dtype, 'int') AS is_integer
    FROM own_values
    WHERE program_id IN (SELECT program_id FROM asked)
),

value_edges AS (
    SELECT
        links.*,
        source_node_id,
        is_integer,
        by_id,
        CASE
            WHEN no_gradient IS NOT NULL AND list_contains(no_gradient::BIGINT[], value_id) THEN 'excluded'
            WHEN coalesce(ends.stop_gradient, argument_flags.stop_gradient) IS NOT TRUE THEN NULL
            WHEN by_id AND (is_array OR (node_id = 0 AND link = 'filler')) THEN NULL
            -- What a body computes and yields shares the gradient of the result, whatever its own flag says.
            WHEN by_id AND node_id < 0 AND NOT is_argument AND if(op_id IS NULL, home_id = block_id, home_id > block_id)
                THEN NULL
            ELSE 'flag'
        END AS stop
    FROM links
    INNER JOIN ends USING (value_id)
    INNER JOIN asked USING (program_id)
    LEFT JOIN argument_flags USING (value_id)
)

SELECT
    program_id, node_id::BIGINT AS node_id, op_id, block_id, position, value_id, source_node_id, link, stop,
    CASE
        WHEN stop IS NOT NULL THEN NULL
        WHEN link = 'open' THEN if(is_integer, 2, 0)
        WHEN link = 'unknown' THEN 1
        WHEN link = 'flat' THEN 2
        WHEN link = 'stale' THEN 4
        WHEN link = 'filler' THEN 8
        WHEN by_id AND link <> 'in place' THEN 16
    END::TINYINT AS doubt
FROM value_edges
UNION ALL
SELECT
    program_id, -value_id, op_id, block_id, NULL, NULL, op_id,
    if(category = 'call', 'open', 'decides'), NULL, if(category = 'call', 0, 16)::TINYINT
FROM joined
WHERE origin = 'merge' AND op_id IS NOT NULL
UNION ALL
SELECT DISTINCT program_id, 0, NULL::BIGINT, NULL::BIGINT, NULL::INTEGER, NULL::BIGINT, op_id, 'filler', NULL, 8
FROM around
LEFT JOIN backward_starts USING (program_id)
WHERE program_id IN (SELECT program_id FROM unpruned) AND (op_id > backward_id) IS NOT TRUE;
