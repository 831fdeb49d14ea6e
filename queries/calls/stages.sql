-- Statements that divide one program into stages. Python runs them by name, with `library.query`, on a connection
-- that has the TEMP tables _nodes, _reads, _all_units, _weights and _assigned.

-- name: narrowest_first
-- Each place where a program can be cut in two, the one that passes the fewest bytes first.
SELECT
    tensors, bytes, macs_before, weight_bytes_before, macs_after, weight_bytes_after, op_type, layer, op_id, value_ids
FROM cuts_of([$program])
INNER JOIN (FROM main.ops WHERE program_id = $program) USING (op_id)
ORDER BY bytes, len(tensors), op_id;

-- name: at_places
-- Each place that is listed ends a stage.
SELECT unit_id, coalesce(ends.stage, 0) AS stage
FROM _all_units
ASOF LEFT JOIN unnest($places::BIGINT[]) WITH ORDINALITY AS ends (place, stage) ON _all_units.place > ends.place
WHERE sort = 'work';

-- name: up_to_values
-- Work goes into the first stage whose tensors need it.
-- Each unit, with each stage whose last tensors need it.
WITH RECURSIVE needed (unit_id, stage) AS (
    SELECT source_id, stage
    FROM (SELECT unnest($ids::BIGINT[]) AS value_id, unnest($stages::INTEGER[]) AS stage)
    INNER JOIN _reads USING (value_id)
    UNION
    SELECT source_id, stage FROM needed INNER JOIN _reads USING (unit_id)
)

SELECT unit_id, coalesce(min(stage), list_max($stages) + 1) AS stage
FROM _all_units
LEFT JOIN needed USING (unit_id)
WHERE sort = 'work'
GROUP BY unit_id;

-- name: by_support
-- Stages take turns, and each unit goes into the first that it can. `opening` is whether stage 0 is of refused ops.
-- Each unit, with each unit of work that must be in the same stage.
WITH RECURSIVE ties AS MATERIALIZED (
    SELECT unit_id, source_id
    FROM _reads
    WHERE is_tied AND source_id IN (SELECT unit_id FROM _all_units WHERE sort = 'work')
),

-- Those ties, in both directions.
both_ways AS MATERIALIZED (
    FROM ties UNION ALL SELECT source_id, unit_id FROM ties
),

-- The units with a refused op, and all that are tied to them.
refused (unit_id) AS (
    SELECT unit_id FROM _nodes WHERE node_id IN (SELECT op_id FROM _refused)
    UNION
    SELECT source_id FROM refused INNER JOIN both_ways USING (unit_id)
),

-- Each unit, with whether it belongs in an even (0) or an odd (1) stage. NULL unless it is work.
parities AS MATERIALIZED (
    SELECT unit_id, if(sort = 'work', ((unit_id IN (FROM refused)) <> $opening)::INTEGER, NULL) AS parity
    FROM _all_units
),

-- Each unit, with each unit that reads it or is tied to it, and the parity of that one.
onward AS MATERIALIZED (
    SELECT source_id, unit_id, parity
    FROM (SELECT unit_id, source_id FROM _reads UNION FROM both_ways)
    INNER JOIN parities USING (unit_id)
),

-- Each unit, with the stages that it cannot come before. The greatest of them is its own.
earliest (unit_id, stage) AS (
    SELECT unit_id, parity FROM parities WHERE parity IS NOT NULL
    UNION
    SELECT onward.unit_id, stage + (stage % 2 <> coalesce(parity, stage % 2))::INTEGER
    FROM earliest
    INNER JOIN onward ON earliest.unit_id = onward.source_id
    WHERE stage < $most
)

SELECT unit_id, max(stage) AS stage
FROM earliest
SEMI JOIN (FROM _all_units WHERE sort = 'work') USING (unit_id)
GROUP BY unit_id;

-- name: severed
-- The reads that cannot cross between the stages that they are in, each with the place of its maker.
SELECT coalesce(made.name, 'memory that is shared'), place
FROM _reads
INNER JOIN _assigned AS reader USING (unit_id)
INNER JOIN _assigned AS maker ON source_id = maker.unit_id
INNER JOIN _all_units ON maker.unit_id = _all_units.unit_id
LEFT JOIN (FROM main.ssa_values WHERE program_id = $program) AS made USING (value_id)
WHERE is_tied AND reader.stage <> maker.stage
ORDER BY place;

-- name: contents
-- Each stage's units: its work, and the cheap ones that it needs. The last also gives the outputs that are cheap.
-- Each unit, with the cheap units that it reads. Any stage can repeat those.
WITH RECURSIVE repeatable AS MATERIALIZED (
    SELECT _reads.unit_id, source_id
    FROM _reads
    INNER JOIN _all_units ON source_id = _all_units.unit_id
    WHERE sort IN ('cheap', 'shape') AND value_id IS NOT NULL
),

-- Each stage, with its own units and the cheap ones that those need at any depth.
held (stage, unit_id) AS (
    (
        SELECT stage, unit_id FROM _assigned
        UNION ALL
        SELECT (SELECT max(stage) FROM _assigned), unit_id
        FROM main.outputs
        INNER JOIN main.ssa_values AS given USING (program_id, value_id)
        INNER JOIN _nodes ON node_id = _node(given.origin, given.op_id, value_id)
        INNER JOIN _all_units USING (unit_id)
        WHERE outputs.program_id = $program AND sort IN ('cheap', 'shape')
    )
    UNION
    SELECT stage, source_id FROM held INNER JOIN repeatable USING (unit_id)
)

FROM held;

-- name: needs
-- What each stage reads and does not make: from an earlier stage, or else from the caller. With a shape_id, only that
-- op reads it, for its shape.
SELECT DISTINCT held.stage, value_id, maker.stage, if(reader.sort = 'shape', unit_id, NULL) AS shape_id
FROM _held AS held
INNER JOIN _all_units AS reader USING (unit_id)
INNER JOIN _reads USING (unit_id)
INNER JOIN _all_units AS source ON source_id = source.unit_id
LEFT JOIN _assigned AS maker ON source_id = maker.unit_id
WHERE value_id IS NOT NULL AND source.sort IN ('work', 'input') AND maker.stage IS DISTINCT FROM held.stage
ORDER BY value_id, shape_id NULLS FIRST;

-- name: totals
-- Each stage's nodes and cost.
-- Each stage, with its nodes.
WITH members AS MATERIALIZED (
    SELECT stage, node_id FROM _held INNER JOIN _nodes USING (unit_id)
),

-- Each stage, with the bytes of its parameters.
loaded AS (
    SELECT stage, sum(bytes) AS bytes
    FROM loaded_tensors_of([$program])
    INNER JOIN main.ssa_values USING (program_id, value_id)
    INNER JOIN members ON node_id = _node(origin, op_id, value_id)
    WHERE is_parameter
    GROUP BY stage
),

-- Each stage, with its multiply-accumulates.
costs AS (
    SELECT stage, _whole_sum(macs) AS macs
    FROM _node_costs('_nodes')
    INNER JOIN members ON op_id = node_id
    GROUP BY stage
)

SELECT stage, list(node_id), if(count(costs.stage) = 0, 0, any_value(macs)), coalesce(any_value(bytes), 0)::BIGINT
FROM members
LEFT JOIN loaded USING (stage)
LEFT JOIN costs USING (stage)
GROUP BY stage
ORDER BY stage;

-- name: make_refused
SELECT unnest($ids::BIGINT[]) AS op_id;

-- name: make_nodes
FROM _unit_nodes($ids);

-- name: make_reads
FROM _unit_reads($ids, '_nodes');

-- name: make_units
FROM _units($ids, '_nodes', '_reads', '_refused');

-- name: make_weights
FROM _weight_reads($ids, '_reads', '_all_units');

-- name: any_work
SELECT DISTINCT sort FROM _all_units WHERE sort = 'work';

-- name: cuts
SELECT place, value_ids, tensors, bytes FROM _cuts($ids, '_nodes', '_reads', '_all_units', '_weights');

-- name: places_of_read_values
SELECT value_id, place FROM _reads INNER JOIN _all_units ON source_id = _all_units.unit_id;

-- name: make_work
-- The units of work, numbered in an order that stays if the file lists its ops in another.
SELECT unit_id, row_number() OVER (ORDER BY min(made.name), unit_id) AS number
FROM _all_units
LEFT JOIN (FROM main.ssa_values WHERE _chosen(program_id, $ids)) AS made ON unit_id = made.op_id
WHERE sort = 'work'
GROUP BY unit_id;

-- name: make_passages
-- Each tensor that work reads from other work or from an input: the units of work that make or read it, those of them
-- that must be in one stage, and its bytes. One of unknown type cannot cross. A row without a value is only a tie.
-- Each such read, and each making of what is read.
WITH touches AS (
    SELECT
        value_id,
        source_id,
        unnest([edge.unit_id, if(maker.sort = 'work', source_id, edge.unit_id)]) AS user_id,
        is_tied OR inferred_dtype IS NULL AS cannot_cross,
        if(value_id IS NULL, 0, tensor_bytes(inferred_dtype, [elements])) AS bytes
    FROM _reads AS edge
    INNER JOIN _all_units AS reader ON edge.unit_id = reader.unit_id
    INNER JOIN _all_units AS maker ON edge.source_id = maker.unit_id
    LEFT JOIN (FROM shapes WHERE _chosen(program_id, $ids)) USING (value_id)
    WHERE reader.sort = 'work' AND maker.sort IN ('work', 'input')
)

SELECT list(user_id) AS users, list(user_id) FILTER (cannot_cross) AS tied, any_value(bytes) AS bytes
FROM touches
GROUP BY value_id, source_id;

-- name: make_needs
-- Each unit of work, with each that cannot be in an earlier stage than it: one that reads its result or only that
-- result's shape, one that overwrites what it reads, and the next with a side effect.
-- The units of work, as the members of one list.
WITH RECURSIVE _members AS MATERIALIZED (
    SELECT op_id, block_id, effect, 0 AS list_id
    FROM main.ops
    SEMI JOIN (FROM _all_units WHERE sort = 'work') ON op_id = unit_id
    WHERE _chosen(program_id, $ids)
),

-- Each read between units, with whether its reader and its maker are work.
edges AS MATERIALIZED (
    SELECT source_id, edge.unit_id, reader.sort = 'work' AS is_to_work, maker.sort = 'work' AS is_from_work
    FROM _reads AS edge
    INNER JOIN _all_units AS reader ON edge.unit_id = reader.unit_id
    INNER JOIN _all_units AS maker ON edge.source_id = maker.unit_id
),

-- Each unit of work, with the units that read from it. The walk goes on through the cheap ones.
reached (source_id, unit_id, is_to_work) AS (
    SELECT source_id, unit_id, is_to_work FROM edges WHERE is_from_work
    UNION
    SELECT reached.source_id, edges.unit_id, edges.is_to_work
    FROM reached
    INNER JOIN edges ON reached.unit_id = edges.source_id
    WHERE NOT reached.is_to_work
)

SELECT source_id AS earlier, unit_id AS later FROM reached WHERE is_to_work
UNION
SELECT earlier_id, op_id FROM _precedences($ids, '_members')
UNION
SELECT lag(op_id, 1, op_id) OVER (ORDER BY op_id), op_id FROM _members WHERE effect IN ('io', 'state');

-- name: macs_by_unit
-- Rows of a unit of work, a thing that costs something, and its cost. So are those of the next two statements.
SELECT unit_id, unit_id, macs FROM _place_costs('_nodes', '_all_units') INNER JOIN _all_units USING (place);

-- name: weights_by_unit
SELECT unit_id, value_id, bytes FROM _weights INNER JOIN _all_units USING (place);

-- name: work_by_unit
SELECT unit_id, unit_id, 1 FROM _all_units WHERE sort = 'work';

-- name: stage_count
SELECT count(DISTINCT stage) FROM _assigned;

-- name: stage_of_units
SELECT unit_id, dense_rank() OVER (ORDER BY stage) - 1 AS stage FROM _assigned;
