-- Every way by which a gradient could go from a node (see _node) to a value, in the programs that have a root.
-- Node 0 stands for the caller, who hands a gradient to the roots.
--
-- link is what the reading side does with the gradient:
--   open                              passes it on
--   flat, unknown                     passes on zeros; may pass it on
--   decides                           a merge's gradient makes Paddle differentiate its whole branch or loop
--   filler, stale                     no dependency, yet Paddle gives zeros; or gives a later write's gradient
--   input, detach, no rule, in place  passes nothing
-- stop is why the value takes none: flag or excluded. caveat_bit is NULL if nothing passes; see _with_caveat.
CREATE MACRO _gradient_edges(program_ids, roots, no_gradient) AS TABLE
-- The programs that have a root, with the traits of their dialect.
WITH _asked AS MATERIALIZED (
    SELECT program_id, zero_filling AS fills, sums_gradients_by_name AS by_name, sends_gradients_by_id AS by_id
    FROM main.programs
    LEFT JOIN main.dialects ON programs.format = dialects.dialect
    WHERE program_id IN (SELECT program_id FROM query_table(roots))
),

-- Their merges, aliases and arguments.
_joined AS MATERIALIZED (
    FROM _uncomputed_values(program_ids, '_asked')
),

-- The links over which Paddle hands out zeros.
fillers (program_id, node_id, op_id, block_id, position, value_id, link, target_id) AS MATERIALIZED (
    FROM _filler_links(program_ids, '_asked')
),

-- Every link to a value: from the caller to the roots, and over operands, flows, rewrites and fillers.
stated_links AS (
    SELECT program_id, 0 AS node_id, NULL AS op_id, NULL AS block_id, NULL AS position, value_id, 'open' AS link
    FROM query_table(roots)
    UNION ALL
    SELECT * FROM _operand_links(program_ids, '_asked')
    UNION ALL
    SELECT * FROM _flow_links(program_ids, '_joined')
    UNION ALL
    SELECT * FROM _rewrite_links(program_ids, '_asked', '_joined')
    UNION ALL
    SELECT * EXCLUDE (target_id) FROM fillers WHERE target_id IS NULL
),

-- The same links, with each stand-in replaced by its original.
links AS (
    SELECT stated_links.* REPLACE (coalesce(stand_in.original_id, value_id) AS value_id)
    FROM stated_links
    LEFT JOIN _stand_ins(program_ids) AS stand_in USING (value_id)
),

-- Each argument of a loop, with the flag of its first value. It was built with that, and has none in the file.
argument_flags AS (
    SELECT joined.value_id, bool_and(own_values.stop_gradient) AS stop_gradient
    FROM _joined AS joined
    INNER JOIN main.flows USING (program_id, value_id)
    INNER JOIN _values_in(program_ids) AS own_values ON flows.source_id = own_values.value_id
    WHERE _chosen(flows.program_id, program_ids) AND joined.origin = 'argument' AND flows.kind = 'enter'
    GROUP BY joined.value_id
),

-- What matters of the value at the far end of a link.
ends AS (
    SELECT
        value_id,
        block_id AS home_id,
        _node(origin, op_id, value_id) AS source_node_id,
        stop_gradient AND optimized.value_id IS NULL AS stop_gradient,
        origin = 'argument' AS is_argument,
        kind = 'tensor_array' AS is_array,
        dtype = 'bool' OR contains(dtype, 'int') AS is_integer
    FROM _values_in(program_ids) AS own_values
    LEFT JOIN _optimized_parameters(program_ids) AS optimized USING (program_id, value_id)
    WHERE program_id IN (SELECT program_id FROM _asked)
),

-- Each link, with what stops the gradient at its value.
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
    INNER JOIN _asked AS asked USING (program_id)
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
    END::TINYINT AS caveat_bit
FROM value_edges
UNION ALL
SELECT
    program_id, -value_id, op_id, block_id, NULL, NULL, op_id,
    if(category = 'call', 'open', 'decides'), NULL, if(category = 'call', 0, 16)::TINYINT
FROM _joined AS joined
WHERE origin = 'merge' AND op_id IS NOT NULL
UNION ALL
SELECT program_id, node_id, NULL, NULL, NULL, NULL, target_id, link, NULL, 8 FROM fillers WHERE target_id IS NOT NULL;
