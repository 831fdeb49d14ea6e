-- Statements that gather a program's work into groups and put those in order, for a choice of stages. They run on a
-- connection that has the TEMP tables _work (unit_id, number), _needs (earlier, later) and _passages (users, tied,
-- bytes). Each `make_` statement makes the table of its name.

-- name: make_groups
-- Each unit of work, with its group: the units that are tied to it, and whatever lies between two of those. A tie links
-- both ways, so the groups are the strongly connected components. They are numbered from 0, by their units' numbers.
-- The first unit of each tie, with each other one.
WITH RECURSIVE ties AS MATERIALIZED (
    SELECT DISTINCT first_id, other_id
    FROM (SELECT list_min(tied) AS first_id, unnest(tied) AS other_id FROM _passages)
    WHERE first_id <> other_id
),

-- Each unit, with each that cannot be in an earlier stage.
links (earlier, later) AS MATERIALIZED (
    FROM _needs UNION FROM ties UNION SELECT other_id, first_id FROM ties
),

-- Each unit that may be the first of a cycle, with the units after it that lead back to it.
leading_back (first_id, unit_id) AS (
    SELECT later, later FROM links WHERE earlier > later AND later NOT IN (SELECT other_id FROM ties)
    UNION
    SELECT first_id, earlier FROM leading_back INNER JOIN links ON unit_id = later WHERE earlier > first_id
),

-- The links among each of those sets of units.
inner_links AS MATERIALIZED (
    SELECT first_id, earlier, later FROM leading_back INNER JOIN links ON unit_id = later
),

-- Each such first unit, with those of its set that it also leads to.
on_cycles (first_id, unit_id) AS (
    SELECT first_id, unit_id FROM leading_back WHERE first_id = unit_id
    UNION
    SELECT on_cycles.first_id, later
    FROM on_cycles
    INNER JOIN inner_links ON on_cycles.first_id = inner_links.first_id AND unit_id = earlier
),

-- Each unit, with the lowest number in its group.
grouped AS (
    SELECT unit_id, min(number) OVER (PARTITION BY coalesce(first_id, unit_id)) AS lowest_number
    FROM _work
    LEFT JOIN (SELECT unit_id, min(first_id) AS first_id FROM on_cycles GROUP BY unit_id) USING (unit_id)
)

SELECT unit_id, dense_rank() OVER (ORDER BY lowest_number) - 1 AS group_id FROM grouped;

-- name: make_group_needs
SELECT DISTINCT source.group_id AS earlier, target.group_id AS later
FROM _needs
INNER JOIN _groups AS source ON _needs.earlier = source.unit_id
INNER JOIN _groups AS target ON _needs.later = target.unit_id
WHERE source.group_id <> target.group_id
ORDER BY ALL;

-- name: make_steps
-- The graph of the groups, once for each trial: forward in an even one, and backward in an odd one. It ends in the
-- node $size. The first two trials have steps of one length, and the others have random ones. One step from each node
-- is_in_tree, and those steps make a tree of branches that end in $size.
-- Each trial, with each need as it points there.
WITH turned AS MATERIALIZED (
    SELECT trial, if(trial % 2 = 0, earlier, later) AS source, if(trial % 2 = 0, later, earlier) AS target
    FROM _group_needs
    CROSS JOIN range($trials) AS trials (trial)
),

-- The same, with a step to the end from each group that has no other. Each has a number to draw lots with.
ended AS (
    SELECT
        trial,
        source,
        coalesce(target, $size) AS target,
        if(trial < 2, 0, hash(format('{} {} {}', trial, source, coalesce(target, $size))) % 100)::BIGINT AS lot
    FROM range($trials) AS trials (trial)
    CROSS JOIN range($size) AS nodes (source)
    LEFT JOIN turned USING (trial, source)
)

SELECT
    trial,
    source,
    target,
    lot,
    1 + lot * lot * lot AS length,
    row_number() OVER (PARTITION BY trial, source ORDER BY lot, target) = 1 AS is_in_tree
FROM ended;

-- name: make_paths
-- For each node of each trial in _steps: the longest path to it, and the number of nodes in its branch of the tree.
-- Each node, with its steps and the number of steps to it that it still waits for. At 0, its figures are final.
WITH RECURSIVE reached (trial, node, onward, waiting, distance, branch_size) USING KEY (trial, node) AS ( -- noqa: PRS
    SELECT trial, node, onward, coalesce(arriving, 0), 0::BIGINT, 1::BIGINT
    FROM (
        SELECT trial, source AS node, list(struct_pack(target, length, is_in_tree)) AS onward FROM _steps GROUP BY ALL
    )
    FULL JOIN (SELECT trial, target AS node, count(*) AS arriving FROM _steps GROUP BY ALL) USING (trial, node)
    UNION ALL
    SELECT
        known.trial,
        known.node,
        known.onward,
        known.waiting - arrived.total,
        greatest(known.distance, arrived.distance),
        known.branch_size + arrived.branch_size
    FROM (
        SELECT
            trial,
            step.target,
            count(*) AS total,
            max(distance + step.length) AS distance,
            sum(if(step.is_in_tree, branch_size, 0))::BIGINT AS branch_size
        FROM (SELECT trial, unnest(onward) AS step, distance, branch_size FROM reached WHERE waiting = 0) AS leaving
        GROUP BY trial, step.target
    ) AS arrived
    INNER JOIN recurring.reached AS known ON arrived.trial = known.trial AND arrived.target = known.node
)

SELECT trial, node, distance, branch_size FROM reached;

-- name: steps_over_branches
-- The steps turned round. A step into a branch is as long as the branches that it passes over, so that the longest
-- paths from the end lay one whole branch after another. Unless lots are drawn, the largest is furthest from the end.
SELECT
    trial,
    target AS source,
    _steps.source AS target,
    1 + if(is_in_tree, sum(branch_size) OVER nearer_branches - branch_size, 0)::BIGINT AS length,
    is_in_tree
FROM _steps
INNER JOIN (SELECT trial, node AS source, branch_size FROM _paths) USING (trial, source)
WINDOW nearer_branches AS (PARTITION BY trial, _steps.target, is_in_tree ORDER BY lot, branch_size, _steps.source);

-- name: orders
-- For each trial, the groups by their distance, each after those that it needs. Trials of this $parity ran forward.
SELECT list(node ORDER BY if(trial % 2 = $parity, distance, -distance), node)
FROM _paths
WHERE node < $size
GROUP BY trial
ORDER BY trial;

-- name: passages
-- Each tensor that several groups use, with those and its bytes.
SELECT list(DISTINCT group_id ORDER BY group_id) AS users, any_value(bytes) AS bytes
FROM (SELECT rowid AS passage_id, unnest(users) AS unit_id, bytes FROM _passages)
INNER JOIN _groups USING (unit_id)
GROUP BY passage_id
HAVING count(DISTINCT group_id) > 1
ORDER BY ALL;
