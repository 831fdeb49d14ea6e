-- Finds the cuts at which a program can be split in two, with the tensors that cross each and the cost of each half.
--
-- The terms are those of units.sql, which also makes the relations that the arguments nodes, reads, units and weights
-- name. A unit is a top-level op with all that is in its bodies, or a value that is there before the run. It is work
-- unless it is an input, or so cheap that each half can repeat it. A place numbers the units of work in the order of
-- the run. Units that are tied must stay in one half.

-- The multiply-accumulates of the ops that have any, NULL where they are unknown. nodes names a relation like
-- _unit_nodes.
CREATE MACRO _node_costs(nodes) AS TABLE
-- The ops with a cost in the programs of those nodes.
WITH counted AS MATERIALIZED (
    SELECT program_id, op_id, macs
    FROM _internal._summed_costs
    WHERE program_id IN (SELECT program_id FROM query_table(nodes))
)

SELECT op_id, macs FROM counted
UNION ALL
-- The ops of a function are counted for all its calls together, so the share of one call is unknown.
SELECT op_id, NULL
FROM main.ops
WHERE
    category = 'call'
    AND program_id IN (SELECT program_id FROM counted WHERE op_id NOT IN (SELECT node_id FROM query_table(nodes)));

-- The multiply-accumulates of the work at each place that has any. NULL while they are unknown.
CREATE MACRO _place_costs(nodes, units) AS TABLE
SELECT place, _whole_sum(macs) AS macs
FROM _node_costs(nodes)
INNER JOIN query_table(nodes) ON op_id = node_id
INNER JOIN query_table(units) USING (unit_id)
WHERE place IS NOT NULL
GROUP BY place;

-- The values whose name is written again later, so that the name alone means another.
CREATE MACRO _rewritten(program_ids) AS TABLE
SELECT value_id
FROM main.ssa_values
WHERE _chosen(program_id, program_ids)
QUALIFY version < max(version) OVER (PARTITION BY program_id, name);

-- The cuts after each place. Each tensor is in transit over a span of places, so one sweep gives all widths.
CREATE MACRO _cuts(program_ids, nodes, reads, units, weights) AS TABLE
-- Each tensor that work reads from other work or from an input, with the places between which it is in transit.
-- A row without a value is a tie between units.
WITH spans AS MATERIALIZED (
    SELECT
        value_id,
        -- An input is handed to its first reader, and crosses from there on.
        coalesce(any_value(maker.place), min(reader.place)) AS first_place,
        max(reader.place) AS last_place,
        max(reader.place) FILTER (is_tied) AS last_tied
    FROM query_table(reads) AS edge
    INNER JOIN query_table(units) AS reader ON edge.unit_id = reader.unit_id
    INNER JOIN query_table(units) AS maker ON edge.source_id = maker.unit_id
    WHERE reader.sort = 'work' AND maker.sort IN ('work', 'input')
    GROUP BY value_id, edge.source_id
),

-- Those spans with a size and a label. No cut may fall in a span before last_barred: it is tied, or has no known type.
typed AS MATERIALIZED (
    SELECT
        spans.*,
        if(inferred_dtype IS NULL, last_place, last_tied) AS last_barred,
        tensor_bytes(inferred_dtype, [elements]) AS bytes,
        name || if(value_id IN (FROM _rewritten(program_ids)), '#' || version, '') AS label
    FROM spans
    LEFT JOIN (FROM main.ssa_values WHERE _chosen(program_id, program_ids)) USING (value_id)
    LEFT JOIN (FROM main.shapes WHERE _chosen(program_id, program_ids)) USING (value_id)
),

-- At each place, the change in the number of tensors in transit (width) and of spans that forbid a cut (bars).
changes AS (
    SELECT place, sum(width) AS width, sum(bars) AS bars
    FROM (
        SELECT
            first_place AS place, (value_id IS NOT NULL)::INTEGER AS width, (last_barred IS NOT NULL)::INTEGER AS bars
        FROM typed
        UNION ALL
        SELECT last_place, -(value_id IS NOT NULL)::INTEGER, 0 FROM typed
        UNION ALL
        SELECT last_barred, 0, -1 FROM typed WHERE last_barred IS NOT NULL
    )
    GROUP BY place
),

-- Each parameter, with its bytes and the first and the last place that need it.
loads AS (
    SELECT min(place) AS first_place, max(place) AS last_place, any_value(bytes) AS bytes
    FROM query_table(weights)
    WHERE is_parameter
    GROUP BY value_id
),

-- The units that make an output. After the last of these, a second half would have nothing to give.
giving AS (
    SELECT unit_id
    FROM main.outputs
    INNER JOIN main.ssa_values AS given USING (program_id, value_id)
    INNER JOIN query_table(nodes) ON node_id = _node(given.origin, given.op_id, value_id)
    WHERE _chosen(outputs.program_id, program_ids)
),

-- Each place, with the costs on both sides of a cut after it. listed is 1 if that cut is offered.
-- A place whose cost is unknown makes the sum for its side unknown too.
swept AS MATERIALIZED (
    SELECT
        program_id,
        place,
        unit_id,
        if(bool_or(is_uncounted) OVER before, NULL, coalesce(sum(macs) OVER before, 0)) AS macs_before,
        if(bool_or(is_uncounted) OVER after, NULL, coalesce(sum(macs) OVER after, 0)) AS macs_after,
        coalesce(sum(first_read.bytes) OVER before, 0) AS weight_bytes_before,
        coalesce(sum(last_read.bytes) OVER after, 0) AS weight_bytes_after,
        -- Wider cuts are of no use, and listing them would take time in the square of the program's size.
        coalesce(
            sum(width) OVER before BETWEEN 1 AND 64
            AND sum(bars) OVER before = 0
            AND bool_or(unit_id IN (FROM giving)) OVER after,
            FALSE
        )::INTEGER AS listed
    FROM query_table(units)
    LEFT JOIN changes USING (place)
    LEFT JOIN (SELECT *, macs IS NULL AS is_uncounted FROM _place_costs(nodes, units)) USING (place)
    LEFT JOIN (SELECT first_place AS place, sum(bytes) AS bytes FROM loads GROUP BY ALL) AS first_read USING (place)
    LEFT JOIN (SELECT last_place AS place, sum(bytes) AS bytes FROM loads GROUP BY ALL) AS last_read USING (place)
    WHERE sort = 'work'
    WINDOW
        before AS (PARTITION BY program_id ORDER BY place ROWS UNBOUNDED PRECEDING),
        after AS (PARTITION BY program_id ORDER BY place DESC ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
),

-- Each place, with the number of listed cuts before it.
numbered AS MATERIALIZED (
    SELECT *, (sum(listed) OVER (ORDER BY place) - listed)::BIGINT AS cuts_before FROM swept
),

-- Each tensor, once for each listed cut that it crosses.
crossing AS (
    SELECT value_id, label, bytes, unnest(range(made.cuts_before, freed.cuts_before)) AS cuts_before
    FROM typed
    INNER JOIN numbered AS made ON first_place = made.place
    INNER JOIN numbered AS freed ON last_place = freed.place
)

SELECT
    program_id,
    list(label ORDER BY value_id) AS tensors,
    _whole_sum(bytes) AS bytes,
    macs_before::BIGINT AS macs_before,
    weight_bytes_before::BIGINT AS weight_bytes_before,
    macs_after::BIGINT AS macs_after,
    weight_bytes_after::BIGINT AS weight_bytes_after,
    unit_id AS op_id,
    list(value_id ORDER BY value_id) AS value_ids,
    place
FROM numbered
INNER JOIN crossing USING (cuts_before)
WHERE listed = 1
GROUP BY program_id, place, unit_id, macs_before, weight_bytes_before, macs_after, weight_bytes_after;

-- The places at which some programs fall into two. Their shapes must be inferred: `opgraph cost` does that.
--
-- program_ids: a list of ids, or 'all'.
-- Returns program_id, tensors (the names of those that cross), bytes, macs_before, weight_bytes_before, macs_after,
-- weight_bytes_after, op_id (the last op before the cut) and value_ids.
--
-- Example:
--   SELECT program_id, min(bytes) FROM cuts_of('all') WHERE macs_before BETWEEN macs_after / 2 AND macs_after * 2
--   GROUP BY ALL;
CREATE MACRO cuts_of(program_ids) AS TABLE
-- Each live node, with its unit.
WITH _cut_nodes AS MATERIALIZED (
    FROM _unit_nodes(program_ids)
),

-- What each unit reads of another.
_cut_reads AS MATERIALIZED (
    FROM _unit_reads(program_ids, '_cut_nodes')
),

-- No ops to set apart as work: no op has the id 0.
_no_ops AS (
    SELECT 0 AS op_id
),

-- Each unit, with its sort and its place.
_cut_units AS MATERIALIZED (
    FROM _units(program_ids, '_cut_nodes', '_cut_reads', '_no_ops')
),

-- Each loaded tensor, with the places that need it.
_cut_weights AS (
    FROM _weight_reads(program_ids, '_cut_reads', '_cut_units')
)

SELECT * EXCLUDE (place) FROM _cuts(program_ids, '_cut_nodes', '_cut_reads', '_cut_units', '_cut_weights');
