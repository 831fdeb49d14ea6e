-- Questions about the pairs and the segments of a comparison. They read the TEMP tables that pairing.sql makes.

-- name: pairs
SELECT old_id, new_id, is_transposed FROM _pairs ORDER BY new_id;

-- name: varying
-- The values on the way from one model's inputs to its outputs, and those themselves.
-- The edges of that model.
WITH RECURSIVE own_edges AS MATERIALIZED (
    SELECT source_id, value_id FROM _edges WHERE is_old = $is_old
),

-- Its inputs, and all that follows from them.
varying (value_id) AS (
    SELECT value_id FROM _values WHERE is_old = $is_old AND is_input
    UNION
    SELECT own_edges.value_id FROM varying INNER JOIN own_edges ON varying.value_id = own_edges.source_id
),

-- Its outputs, and all that they need.
needed (value_id) AS (
    SELECT value_id FROM _values WHERE is_old = $is_old AND is_output
    UNION
    SELECT source_id FROM needed INNER JOIN own_edges USING (value_id)
)

(FROM varying INTERSECT FROM needed)
UNION
SELECT value_id FROM _values WHERE is_old = $is_old AND (is_input OR is_output);

-- name: codings
-- The tensors that an op of the QLinear family reads, each with the two operands after it: its scale and zero point.
SELECT DISTINCT ON (codes.value_id) codes.value_id, scale.value_id AS scale_id, zero.value_id AS zero_point_id
FROM (SELECT DISTINCT op_id FROM _values WHERE is_old = $is_old AND kind SIMILAR TO 'qlinear.*|qgemm')
INNER JOIN main.uses AS codes USING (op_id)
INNER JOIN main.uses AS scale ON codes.op_id = scale.op_id AND codes.position + 1 = scale.position
INNER JOIN main.uses AS zero ON codes.op_id = zero.op_id AND codes.position + 2 = zero.position
SEMI JOIN (FROM _values WHERE is_old = $is_old AND is_work) AS made ON codes.value_id = made.value_id;

-- name: segments
-- Each segment, with its sources. It is alike if both models have the same kinds of op in it, and start at one pair.
-- Each segment, with its sources and what it holds in both models.
WITH gathered AS (
    SELECT
        end_id,
        list(value_id) FILTER (is_source AND NOT is_old) AS sources,
        list(DISTINCT value_id ORDER BY value_id) FILTER (is_source AND is_old) AS old_sources,
        list(DISTINCT old_id ORDER BY old_id) FILTER (is_source AND NOT is_old) AS partners_of_sources,
        list(kind ORDER BY kind) FILTER (is_work AND NOT is_source AND is_old) AS old_kinds,
        list(kind ORDER BY kind) FILTER (is_work AND NOT is_source AND NOT is_old) AS new_kinds,
        any_value(op_id) FILTER (value_id = end_id AND NOT is_old) AS op_id
    FROM _members
    INNER JOIN _values USING (is_old, value_id)
    LEFT JOIN _pairs ON NOT is_old AND value_id = new_id
    GROUP BY end_id
)

SELECT
    end_id,
    sources,
    [old_kinds] = [new_kinds] AND [old_sources] = [partners_of_sources] AS is_alike,
    coalesce(len(old_kinds), 0) - coalesce(len(new_kinds), 0) AS old_surplus,
    op_id
FROM gathered;

-- name: has_inner_tensors
-- A row if these segments have an unpaired tensor of floats in both models.
SELECT 1
FROM _members
SEMI JOIN (
    SELECT TRUE AS is_old, value_id FROM _old_tensors WHERE is_float AND value_id NOT IN (SELECT old_id FROM _pairs)
    UNION ALL
    SELECT FALSE, value_id FROM _new_tensors WHERE is_float AND value_id NOT IN (SELECT new_id FROM _pairs)
) USING (is_old, value_id)
WHERE end_id IN (SELECT unnest($ends::BIGINT[]))
HAVING count(DISTINCT is_old) = 2;

-- name: doubtful
-- The pairs that are guesses, or whose tensors are read in no like way. One `is_odd` if its ops differ too, or if its
-- old tensor has an earlier partner.
-- The pairs whose tensors are read alike.
WITH corroborated AS (
    SELECT new_id
    FROM _pairs
    INNER JOIN _reads AS was ON was.is_old AND old_id = was.value_id
    INNER JOIN _reads AS now ON NOT now.is_old AND new_id = now.value_id AND was.sort = now.sort
)

SELECT
    new_id,
    how = 'structure' AS is_guess,
    how = 'numbers' AND (
        new_id > min(new_id) OVER (PARTITION BY old_id)
        OR (was.kind <> now.kind AND new_id NOT IN (FROM corroborated))
    ) AS is_odd
FROM _pairs
INNER JOIN _values AS was ON was.is_old AND old_id = was.value_id
INNER JOIN _values AS now ON NOT now.is_old AND new_id = now.value_id
QUALIFY is_odd OR is_guess OR new_id NOT IN (FROM corroborated);

-- name: onward
-- Each of some pairs (first_id), with itself and those that follow within $most_steps. The walk passes no $barriers.
-- It `dies_out` if it meets no output, and ends before it has used up its steps.
-- Each pair, with each whose segment starts at it.
WITH RECURSIVE steps AS MATERIALIZED (
    SELECT value_id AS source_id, end_id
    FROM _members
    WHERE is_source AND NOT is_old AND end_id NOT IN (SELECT unnest($barriers::BIGINT[]))
),

-- Each first pair, with those that it reaches and the steps that this takes.
reached (first_id, new_id, step_count) AS (
    SELECT first_id, first_id, 0 FROM unnest($firsts::BIGINT[]) AS given (first_id)
    UNION
    SELECT first_id, end_id, step_count + 1
    FROM reached
    INNER JOIN steps ON new_id = source_id
    WHERE step_count < $most_steps
)

SELECT first_id, list(new_id) AS new_ids, bool_and(how <> 'end' AND fewest_steps < $most_steps) AS dies_out
FROM (SELECT first_id, new_id, min(step_count) AS fewest_steps FROM reached GROUP BY ALL)
INNER JOIN _pairs USING (new_id)
GROUP BY first_id;

-- name: listing
-- The pairs in the old model's order.
SELECT
    was.name AS old, now.name AS new, was.op_type, was.layer, coalesce(was.source, now.source) AS source,
    CASE WHEN how <> 'end' THEN how WHEN was.is_input OR now.is_input THEN 'input' ELSE 'output' END AS paired_by,
    old_id AS old_value_id, new_id AS new_value_id
FROM _pairs
INNER JOIN _values AS was ON was.is_old AND old_id = was.value_id
INNER JOIN _values AS now ON NOT now.is_old AND new_id = now.value_id
ORDER BY NOT was.is_input, old_id, new_id;

-- name: paired_shares
-- The share of each model's tensors that has a counterpart.
SELECT
    (SELECT avg((value_id IN (SELECT old_id FROM _pairs))::INTEGER) FROM _old_tensors) AS old,
    (SELECT avg((value_id IN (SELECT new_id FROM _pairs))::INTEGER) FROM _new_tensors) AS new;

-- name: ops_of_segment
-- The ops of one segment in both models. Where the new one only quantizes a tensor, the old one has none.
SELECT is_old, op_type, kind, family, arg_min(name, value_id) AS name, layer, source, op_id
FROM _members
INNER JOIN _values USING (is_old, value_id)
WHERE
    end_id = $end_id AND is_work AND NOT is_source
    AND NOT (is_old AND end_id IN (SELECT new_id FROM _pairs WHERE how = 'quantizer'))
GROUP BY is_old, op_type, kind, family, layer, source, op_id
ORDER BY is_old, op_id;

-- name: arguments_of_segment
-- The attributes and small constant operands of those ops, under the names that all formats share.
-- The ops of the segment.
WITH _segment AS MATERIALIZED (
    SELECT DISTINCT is_old, op_id, coalesce(nullif(nullif(family, 'elementwise'), 'activation'), kind) AS kind
    FROM _members
    INNER JOIN _values USING (is_old, value_id)
    WHERE end_id = $end_id AND is_work AND NOT is_source AND family IS DISTINCT FROM 'layout'
),

-- Their rows of `ops`.
_segment_ops AS MATERIALIZED (
    FROM main.ops SEMI JOIN _segment USING (op_id)
)

SELECT is_old, kind, name, value
FROM _arguments_of('_segment_ops')
INNER JOIN _segment USING (op_id)
WHERE is_known AND NOT _is_bookkeeping(name, '') AND name NOT IN ('to', 'dtype', 'axis') AND length(value) <= 60
ORDER BY op_id, name;

-- name: constants_of_segment
-- The weights and other loaded tensors that those ops read.
SELECT DISTINCT
    is_old, loaded.value_id, loaded.name, _reads.role, _reads.op_id AS reader_id, made.kind AS reader_kind
FROM _members
INNER JOIN _values AS made USING (is_old, value_id)
INNER JOIN _reads USING (is_old, op_id)
INNER JOIN _values AS loaded ON _reads.is_old = loaded.is_old AND _reads.value_id = loaded.value_id
WHERE end_id = $end_id AND NOT is_source AND loaded.is_work IS NOT TRUE AND NOT loaded.is_input
ORDER BY ALL;

-- name: ends_of_slice
-- Where a slice around $target starts and ends in one model. A value inside a body gives way to the results of that
-- body's op. The slice starts at the paired tensors before those, and at inputs.
-- The edges of that model.
WITH RECURSIVE own_edges AS MATERIALIZED (
    SELECT value_id, source_id FROM _edges WHERE is_old = $is_old
),

-- Its values at the top level, with whether a slice can start there.
top AS MATERIALIZED (
    SELECT value_id, is_input OR value_id IN (SELECT if($is_old, old_id, new_id) FROM _pairs) AS is_start
    FROM _values
    WHERE is_old = $is_old AND is_at_top
),

-- The target, and what follows from it until the top level.
outward (value_id) AS (
    SELECT $target::BIGINT
    UNION
    SELECT own_edges.value_id
    FROM outward
    INNER JOIN own_edges ON outward.value_id = source_id
    WHERE outward.value_id NOT IN (SELECT value_id FROM top)
),

-- Those at the top level, and what they need back to the starts.
needed (value_id, is_target) AS (
    SELECT value_id, TRUE FROM outward SEMI JOIN top USING (value_id)
    UNION
    SELECT source_id, FALSE
    FROM needed
    INNER JOIN own_edges USING (value_id)
    WHERE is_target OR value_id NOT IN (SELECT value_id FROM top WHERE is_start)
)

SELECT value_id, bool_or(is_target) AS is_target
FROM needed
WHERE is_target OR value_id IN (SELECT value_id FROM top WHERE is_start)
GROUP BY value_id
ORDER BY value_id;

-- name: layers
-- The old model's layers, the largest own error first. An op's time goes to the first segment that has it, since the
-- new model's ops may have lost their layers. $timed has lists of is_old, block, position and seconds.
-- The time of each op.
WITH timed AS (
    SELECT is_old, op_id, op[4] AS seconds
    FROM (SELECT op, op[1] = 1 AS is_old FROM unnest($timed::DOUBLE[][]) AS given (op))
    INNER JOIN main.blocks ON blocks.program_id = if(is_old, $old, $new) AND op[2] = blocks.position
    INNER JOIN main.ops ON blocks.block_id = ops.block_id AND op[3] = ops.position
),

-- The time of each segment in both models.
spent AS (
    SELECT end_id, sum(seconds) FILTER (is_old) AS old_seconds, sum(seconds) FILTER (NOT is_old) AS new_seconds
    FROM (
        SELECT is_old, op_id, min(end_id) AS end_id
        FROM _members
        INNER JOIN _values USING (is_old, value_id)
        WHERE NOT is_source
        GROUP BY ALL
    )
    INNER JOIN timed USING (is_old, op_id)
    GROUP BY end_id
)

SELECT
    coalesce(layer, name) AS layer, max(own_error) AS own_error, sum(old_seconds) AS old_seconds,
    sum(new_seconds) AS new_seconds
FROM (SELECT unnest($ends::BIGINT[]) AS end_id, unnest($own_errors::DOUBLE[]) AS own_error)
INNER JOIN _pairs ON end_id = new_id
INNER JOIN _values ON is_old AND old_id = value_id
LEFT JOIN spent USING (end_id)
GROUP BY 1
ORDER BY own_error DESC, min(old_id);
