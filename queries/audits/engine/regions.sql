-- The connected regions of a graph, as node_id and region_id. links names a relation with node_id and other_id that
-- holds each link both ways.
--
-- Spreading labels over nodes would take quadratic time on a long chain. So each node first joins the tree of its
-- greatest neighbour, and only the trees exchange labels.
CREATE MACRO _connected_regions(links) AS TABLE
WITH RECURSIVE _parents AS MATERIALIZED ( -- noqa: PRS
    SELECT node_id, greatest(node_id, max(other_id)) AS parent_id FROM query_table(links) GROUP BY node_id
),

_trees (node_id, tree_id) AS (
    SELECT node_id, node_id FROM _parents WHERE node_id = parent_id
    UNION ALL
    SELECT _parents.node_id, _trees.tree_id
    FROM _trees
    INNER JOIN _parents ON _trees.node_id = _parents.parent_id
    WHERE _parents.node_id <> _parents.parent_id
),

_tree_links AS MATERIALIZED (
    SELECT DISTINCT here.tree_id, there.tree_id AS other_id
    FROM query_table(links) AS link
    INNER JOIN _trees AS here ON link.node_id = here.node_id
    INNER JOIN _trees AS there ON link.other_id = there.node_id
),

_labels (tree_id, region_id) USING KEY (tree_id) AS (
    SELECT tree_id, tree_id FROM _tree_links GROUP BY tree_id HAVING max(other_id) <= tree_id
    UNION
    SELECT _tree_links.other_id, max(_labels.region_id)
    FROM _labels
    INNER JOIN _tree_links USING (tree_id)
    LEFT JOIN recurring._labels AS known ON _tree_links.other_id = known.tree_id
    WHERE known.region_id IS NULL OR known.region_id < _labels.region_id
    GROUP BY _tree_links.other_id
)

SELECT node_id, region_id FROM _trees INNER JOIN _labels USING (tree_id);
