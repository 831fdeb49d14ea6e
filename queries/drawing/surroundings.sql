-- The few nodes around each of some places, for a small picture. places names a relation with place_id, and op_id
-- or value_id. The walk goes three steps up and two down, and follows only the first few edges of a node, so that
-- its cost does not depend on the program. source_ids are the nodes in the picture that a node reads.
CREATE MACRO _surroundings(places, program_ids) AS TABLE
WITH RECURSIVE _wires AS MATERIALIZED (
    SELECT * FROM _sketch_edges(program_ids)
),

_drawn AS MATERIALIZED (
    SELECT * FROM _sketch_nodes(program_ids, '_wires')
),

_ranked AS MATERIALIZED (
    SELECT
        _wires.node_id,
        _wires.source_id,
        _wires.way,
        source.role IN ('parameter', 'constant') AS is_minor,
        row_number() OVER (PARTITION BY _wires.node_id ORDER BY is_minor, _wires.position, _wires.source_id)
            AS source_rank,
        row_number() OVER (PARTITION BY _wires.source_id ORDER BY _wires.node_id) AS reader_rank
    FROM _wires
    INNER JOIN _drawn AS source ON _wires.source_id = source.node_id
),

_moves AS MATERIALIZED (
    SELECT node_id, source_id AS next_id, -1 AS direction, is_minor FROM _ranked WHERE source_rank <= 3
    UNION ALL
    SELECT source_id, node_id, 1, FALSE FROM _ranked WHERE reader_rank <= 3
),

_centres AS (
    SELECT place.place_id, coalesce(place.op_id, _drawn_node(named.origin, named.op_id, named.value_id)) AS node_id
    FROM query_table(places) AS place
    LEFT JOIN main.ssa_values AS named ON place.value_id = named.value_id AND _chosen(named.program_id, program_ids)
),

-- From each centre, a few levels up and down, never turning back.
_walk (place_id, node_id, level) AS (
    SELECT place_id, node_id, 0 FROM _centres
    UNION
    SELECT _walk.place_id, _moves.next_id, _walk.level + _moves.direction
    FROM _walk
    INNER JOIN _moves USING (node_id)
    WHERE
        _walk.level = 0
        OR (sign(_walk.level) = _moves.direction AND _walk.level BETWEEN -2 AND 1 AND NOT _moves.is_minor)
),

-- Where there is room: what else reads the nodes above, and what else the nodes below read.
_candidates AS (
    SELECT place_id, node_id, abs(level) AS distance FROM _walk
    UNION ALL
    SELECT _walk.place_id, _moves.next_id, 3 + abs(_walk.level)
    FROM _walk
    INNER JOIN _moves USING (node_id)
    INNER JOIN _drawn USING (node_id)
    WHERE sign(_walk.level) = -_moves.direction AND _drawn.role NOT IN ('parameter', 'constant')
),

_shown AS MATERIALIZED (
    SELECT place_id, node_id, min(distance) AS distance
    FROM _candidates
    GROUP BY place_id, node_id
    QUALIFY row_number() OVER (PARTITION BY place_id ORDER BY min(distance), node_id) <= 10
),

_lines AS MATERIALIZED (
    SELECT reader.place_id, reader.node_id, source.node_id AS source_id, _ranked.source_rank, _ranked.is_minor
    FROM _shown AS reader
    INNER JOIN _shown AS source USING (place_id)
    INNER JOIN _ranked ON reader.node_id = _ranked.node_id AND source.node_id = _ranked.source_id
),

_ends AS (
    SELECT place_id, node_id, source_id, source_rank, (NOT is_minor)::INTEGER AS sources, 0 AS readers FROM _lines
    UNION ALL
    SELECT place_id, source_id, NULL, NULL, 0, 1 FROM _lines
),

_seen AS (
    SELECT
        place_id,
        node_id,
        list(source_id ORDER BY source_rank) FILTER (source_id IS NOT NULL) AS source_ids,
        sum(sources) AS sources,
        sum(readers) AS readers
    FROM _ends
    GROUP BY ALL
),

_degrees AS (
    SELECT node_id, sum(sources) AS sources, sum(readers) AS readers
    FROM (
        SELECT node_id, (NOT is_minor)::INTEGER AS sources, 0 AS readers FROM _ranked
        UNION ALL
        SELECT source_id, 0, 1 FROM _ranked
    ) AS counted
    GROUP BY node_id
)

SELECT
    _shown.place_id,
    node_id,
    _shown.distance = 0 AS is_centre,
    _drawn.role,
    _drawn.title,
    concat_ws(' ', _drawn.dtype, _shape_text(_drawn.shape)) AS type,
    dead.op_id IS NOT NULL AS is_dead,
    coalesce(_degrees.sources, 0) > coalesce(_seen.sources, 0) AS has_more_sources,
    coalesce(_degrees.readers, 0) > coalesce(_seen.readers, 0) AS has_more_readers,
    coalesce(_seen.source_ids, []) AS source_ids
FROM _shown
INNER JOIN _drawn USING (node_id)
LEFT JOIN _seen USING (place_id, node_id)
LEFT JOIN _degrees USING (node_id)
LEFT JOIN dead_ops_of(program_ids) AS dead ON _drawn.op_id = dead.op_id
ORDER BY _shown.place_id, _drawn.place, node_id < 0, abs(node_id);
