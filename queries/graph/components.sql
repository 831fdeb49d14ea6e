-- Each node with the tree that it falls into when every node joins its greatest neighbour. links names a relation with
-- node_id and other_id that holds each link both ways.
CREATE MACRO _trees(links) AS TABLE
-- Each node, with the greatest of itself and its neighbours as its parent.
WITH RECURSIVE _parents AS MATERIALIZED (
    SELECT node_id, greatest(node_id, max(other_id)) AS parent_id FROM query_table(links) GROUP BY node_id
),

-- The nodes that are no roots.
_children AS MATERIALIZED (
    SELECT node_id, parent_id FROM _parents WHERE node_id <> parent_id
),

-- Each node, with the root of its tree.
_rooted (node_id, tree_id) AS (
    SELECT node_id, node_id FROM _parents WHERE node_id = parent_id
    UNION ALL
    SELECT _children.node_id, _rooted.tree_id
    FROM _rooted
    INNER JOIN _children ON _rooted.node_id = _children.parent_id
)

SELECT node_id, tree_id FROM _rooted;

-- The links between trees, in the same form.
CREATE MACRO _tree_links(links, trees) AS TABLE
SELECT DISTINCT here.tree_id AS node_id, there.tree_id AS other_id
FROM query_table(links) AS link
INNER JOIN query_table(trees) AS here ON link.node_id = here.node_id
INNER JOIN query_table(trees) AS there ON link.other_id = there.node_id;

-- The connected regions of a graph, as node_id and region_id. Spreading labels over nodes takes quadratic time on a
-- long chain, so nodes are first joined into trees and trees into groves, and only groves exchange labels.
CREATE MACRO _connected_regions(links) AS TABLE -- noqa: CP02
-- Each node, with its tree.
WITH RECURSIVE _in_trees AS MATERIALIZED ( -- noqa: PRS
    SELECT node_id, tree_id FROM _trees(links)
),

-- The links between trees.
_between_trees AS MATERIALIZED (
    SELECT node_id, other_id FROM _tree_links(links, '_in_trees')
),

-- Each tree, with its grove: a tree of trees.
_in_groves AS MATERIALIZED (
    SELECT node_id, tree_id FROM _trees('_between_trees')
),

-- The links between groves.
_between_groves AS MATERIALIZED (
    SELECT node_id, other_id FROM _tree_links('_between_trees', '_in_groves')
),

-- Each grove, with its region. The greatest id spreads through each region, and names it.
_labels (node_id, region_id) USING KEY (node_id) AS (
    SELECT node_id, node_id FROM _between_groves GROUP BY node_id HAVING max(other_id) <= node_id
    UNION
    SELECT _between_groves.other_id, max(_labels.region_id)
    FROM _labels
    INNER JOIN _between_groves USING (node_id)
    LEFT JOIN recurring._labels AS known ON _between_groves.other_id = known.node_id
    WHERE known.region_id IS NULL OR known.region_id < _labels.region_id
    GROUP BY _between_groves.other_id
)

SELECT _in_trees.node_id, _labels.region_id
FROM _in_trees
INNER JOIN _in_groves ON _in_trees.tree_id = _in_groves.node_id
INNER JOIN _labels ON _in_groves.tree_id = _labels.node_id;
