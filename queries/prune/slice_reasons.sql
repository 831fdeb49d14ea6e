-- A shortest path from a kept op to what a slice keeps it for; no rows if the op is not kept. Each row is one
-- step: from node_id, through value_id, to the node of the next row.
CREATE MACRO _slice_path(start, targets, sources, effects, program_ids) AS TABLE
-- The edges that the slice walks, without those that end at a source.
WITH RECURSIVE _edges AS MATERIALIZED ( -- noqa: PRS
    SELECT node_id, source_node_id, value_id, reason
    FROM _slice_dependencies(targets, sources, effects, program_ids)
    WHERE source_node_id IS NOT NULL
),

-- How many steps each kept node is from a root.
_distances (node_id, distance) USING KEY (node_id, min(distance)) AS (
    SELECT 0::BIGINT, 0
    UNION
    SELECT _edges.source_node_id, _distances.distance + 1 FROM _distances INNER JOIN _edges USING (node_id)
),

-- Each kept node, with one node that needs it and is a step nearer to the caller.
_tree AS MATERIALIZED (
    SELECT needed.node_id, min(needing.node_id) AS needed_by, needed.distance
    FROM _edges
    INNER JOIN _distances AS needing USING (node_id)
    INNER JOIN _distances AS needed ON _edges.source_node_id = needed.node_id
    WHERE needed.distance = needing.distance + 1
    GROUP BY needed.node_id, needed.distance
),

-- The nodes on the way from the start to the caller.
_path (node_id, needed_by, distance) AS (
    SELECT node_id, needed_by, distance FROM _tree WHERE node_id = start
    UNION ALL
    SELECT _tree.node_id, _tree.needed_by, _tree.distance
    FROM _path
    INNER JOIN _tree ON _path.needed_by = _tree.node_id
)

SELECT _path.node_id, _path.distance, min(_edges.value_id) AS value_id, min(_edges.reason) AS reason
FROM _path
INNER JOIN _edges ON _path.needed_by = _edges.node_id AND _path.node_id = _edges.source_node_id
GROUP BY _path.node_id, _path.distance;

-- What a user should know of the ops of one program that a slice keeps or drops, by op type: `training` for kept
-- ones that still act as in training, and `effect` for dropped ones that have a side effect.
CREATE MACRO _slice_remarks(program, kept) AS TABLE
-- The attribute sets that put an op in training mode.
WITH flagged AS (
    SELECT attribute_set_id
    FROM _internal._attribute_sets
    WHERE program_id = program AND (name, value) IN (('is_test', 'false'), ('training_mode', '1'))
),

-- The ops that have an effect, and whether the slice keeps each.
own AS (
    SELECT op_type, category, effect, attribute_set_id, op_id IN (SELECT unnest(kept::BIGINT[])) AS is_kept
    FROM main.ops
    WHERE program_id = program AND effect IS NOT NULL AND category NOT IN ('input', 'output')
)

SELECT if(is_kept, 'training', 'effect') AS remark, op_type, count(*) AS ops
FROM own
WHERE
    CASE
        WHEN is_kept THEN category = 'optimizer' OR attribute_set_id IN (SELECT attribute_set_id FROM flagged)
        ELSE effect <> 'random'
    END
GROUP BY ALL
ORDER BY ALL;
