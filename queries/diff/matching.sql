-- Matching pairs each node of an old program with at most one node of a new one. A relation of pairs has
-- program_id (the new program), old_id and new_id. Every step takes the pairs so far and gives them with more.
-- A node without a partner is single.
--
-- Each node that is in a pair, with that pair.
CREATE MACRO _paired(pairs) AS TABLE
SELECT program_id, unnest([old_id, new_id]) AS node_id, old_id, new_id FROM query_table(pairs);

-- Adds pairs of nodes that are still single and have the same signature, first with first. candidates has
-- program_id, node_id, is_old, signature and place. With `evenly`, both sides must have as many.
CREATE MACRO _pair_alike(pairs, candidates, evenly) AS TABLE
-- The single candidates, numbered in order within each signature and side.
WITH _ranked AS MATERIALIZED (
    SELECT
        program_id,
        node_id,
        is_old,
        signature,
        row_number() OVER (PARTITION BY program_id, signature, is_old ORDER BY place, node_id) AS rank,
        CASE WHEN evenly THEN count(*) OVER (PARTITION BY program_id, signature, is_old) ELSE 0 END AS total
    FROM query_table(candidates)
    ANTI JOIN _paired(pairs) AS taken USING (program_id, node_id)
)

SELECT program_id, old_id, new_id FROM query_table(pairs)
UNION ALL
SELECT program_id, earlier.node_id, later.node_id
FROM _ranked AS earlier
INNER JOIN _ranked AS later USING (program_id, signature, rank, total)
WHERE earlier.is_old AND NOT later.is_old;

-- Walks both programs in step from each pair, and pairs the neighbours behind equal ports. ports has program_id,
-- node_id, port and neighbour_id; a port that leads to several single nodes decides nothing. An old node keeps
-- the first partner to reach it, so the walk visits it once.
CREATE MACRO _pair_neighbours(pairs, ports) AS TABLE -- noqa: CP02
-- The ports that lead to exactly one single node, each with that node.
WITH RECURSIVE _open AS MATERIALIZED (  -- noqa: PRS
    SELECT
        way.program_id,
        way.node_id,
        way.port,
        { 'program': way.program_id, 'node': way.node_id, 'port': way.port } AS gate,
        min(way.neighbour_id) AS neighbour_id
    FROM query_table(ports) AS way
    ANTI JOIN _paired(pairs) AS taken ON way.program_id = taken.program_id AND way.neighbour_id = taken.node_id
    GROUP BY ALL
    HAVING count(*) = 1
),

-- Each old node, with its partner and the steps that it took to find it.
_walk (program_id, old_id, found) USING KEY (program_id, old_id, min(found)) AS (
    SELECT program_id, old_id, { 'steps': 0, 'new_id': new_id } FROM query_table(pairs)
    UNION
    SELECT _walk.program_id, earlier.neighbour_id, { 'steps': _walk.found.steps + 1, 'new_id': later.neighbour_id }
    FROM _walk
    INNER JOIN _open AS earlier ON _walk.program_id = earlier.program_id AND _walk.old_id = earlier.node_id
    -- As one key, or DuckDB may first join all alike ports with each other, which repeated layers make quadratic.
    INNER JOIN _open AS later
        ON { 'program': _walk.program_id, 'node': _walk.found.new_id, 'port': earlier.port } = later.gate
)

SELECT program_id, min((found.steps, old_id))[2] AS old_id, found.new_id AS new_id
FROM _walk
GROUP BY program_id, found.new_id;

-- Exports number the names that they make up, such as softmax_3.tmp_0, by what else the process has built.
CREATE MACRO _without_numbers(name) AS
regexp_replace(name, '\d+', '#', 'g');

-- The name by which an input or an output is compared: without its numbers, if the export made it up.
CREATE MACRO _interface_name(name) AS
CASE WHEN regexp_matches(name, 'tmp_\d|^(fetch_name_|_jst\.|%-?)\d') THEN _without_numbers(name) ELSE name END;
