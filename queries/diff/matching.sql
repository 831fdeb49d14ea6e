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

-- Pairs what can be told without the graph: inputs and outputs by name, then by order; across formats also
-- parameters, by name and type, then by type, then by name.
CREATE MACRO _pair_declared(nodes) AS TABLE
-- The inputs and outputs, and the parameters of programs whose graphs cannot be compared.
WITH _declared AS MATERIALIZED (
    SELECT program_id, node_id, is_old, subject, kind, name, detail, (position, name) AS place
    FROM query_table(nodes)
    WHERE subject IN ('input', 'output') OR (subject = 'parameter' AND NOT is_comparable)
),

-- No pairs: the empty relation to start from.
_none AS (
    SELECT program_id, node_id AS old_id, node_id AS new_id FROM _declared WHERE FALSE
),

-- Those nodes as candidates by name. A parameter must have the same type too.
_by_name AS (
    SELECT *, kind || if(subject = 'parameter', detail || name, _interface_name(name)) AS signature FROM _declared
),

-- The same nodes as candidates by kind alone, and parameters by type.
_by_type AS (
    SELECT *, kind || if(subject = 'parameter', detail, '') AS signature FROM _declared
),

-- The parameters as candidates by name, whatever their type.
_by_name_alone AS (
    SELECT *, name AS signature FROM _declared WHERE subject = 'parameter'
),

-- The pairs by name.
_named AS MATERIALIZED (
    SELECT * FROM _pair_alike('_none', '_by_name', FALSE)
),

-- Those pairs, and the pairs by type or order.
_typed AS MATERIALIZED (
    SELECT * FROM _pair_alike('_named', '_by_type', FALSE)
)

SELECT * FROM _pair_alike('_typed', '_by_name_alone', FALSE);

-- The pairs of nodes of old and new programs, found in rounds with the surest evidence first. nodes and edges are
-- those of the structure, with those of the old program repeated under the program_id of each new one.
CREATE MACRO _pair_nodes(nodes, edges, whereabouts) AS TABLE
-- Each edge between two nodes, once from each end. `way` is a hash of its direction and its slots.
WITH _links AS MATERIALIZED (
    SELECT program_id, node_id, source_id AS neighbour_id, hash('in', slot, source_slot) AS way, TRUE AS is_upstream
    FROM query_table(edges)
    WHERE literal IS NULL
    UNION ALL
    SELECT program_id, source_id, node_id, hash('out', slot, source_slot), FALSE
    FROM query_table(edges)
    WHERE literal IS NULL
),

-- Each node that reads parameters, with a hash of their slots and types. A layer is known by its weights too.
_weights AS (
    SELECT _links.program_id, _links.node_id, sum(hash(_links.way, weight.detail)) AS weights
    FROM _links
    INNER JOIN query_table(nodes) AS weight
        ON _links.program_id = weight.program_id AND _links.neighbour_id = weight.node_id
    WHERE weight.subject = 'parameter'
    GROUP BY ALL
),

-- The nodes to match by the graph, each with three hashes from strict to loose: label, sized_kind and kind.
_labels AS MATERIALIZED (
    SELECT
        program_id,
        node_id,
        is_old,
        subject,
        name,
        hash(kind, detail, weights) AS label,
        hash(kind, weights) AS sized_kind,
        hash(kind) AS kind
    FROM query_table(nodes)
    LEFT JOIN _weights USING (program_id, node_id)
    WHERE is_comparable AND subject NOT IN ('input', 'output')
),

-- Each link with its ports: hashes of its way and its neighbour, at the same three levels.
_ports AS MATERIALIZED (
    SELECT
        _links.*,
        hash(_links.way, _labels.label) AS port,
        hash(_links.way, _labels.sized_kind) AS sized_port,
        hash(_links.way, _labels.kind) AS loose_port
    FROM _links
    LEFT JOIN _labels ON _links.program_id = _labels.program_id AND _links.neighbour_id = _labels.node_id
),

-- Each node, with hashes of its neighbours: their labels (around), their kinds (wiring), its operand kinds (sources).
_near AS MATERIALIZED (
    SELECT
        program_id,
        node_id,
        sum(port) AS around,
        sum(loose_port) AS wiring,
        coalesce(sum(loose_port) FILTER (is_upstream), sum(loose_port)) AS sources,
        NOT bool_and(is_upstream) AS is_read
    FROM _ports
    GROUP BY ALL
),

-- Each node, with hashes of the labels and of the kinds up to two links away.
_far AS MATERIALIZED (
    SELECT
        _ports.program_id,
        _ports.node_id,
        sum(hash(_ports.port, _near.around)) AS around,
        sum(hash(_ports.loose_port, _near.wiring)) AS wiring
    FROM _ports
    INNER JOIN _near ON _ports.program_id = _near.program_id AND _ports.neighbour_id = _near.node_id
    GROUP BY ALL
),

-- Each node, with a strict signature from the labels around it and a loose one from the kinds of its operands.
_surroundings AS MATERIALIZED (
    SELECT
        program_id,
        node_id,
        _labels.is_old,
        _labels.subject,
        abs(node_id) AS place,
        _near.is_read,
        hash(_labels.label, _far.around) AS signature,
        hash(_labels.label, _near.sources) AS loose_signature
    FROM _labels
    LEFT JOIN _near USING (program_id, node_id)
    LEFT JOIN _far USING (program_id, node_id)
),

-- The comparisons in which both programs are wired alike.
-- If every op has a counterpart with the same kinds around it, nothing was added or removed, and an op that looks
-- different is still the same op.
_same_wiring AS (
    SELECT program_id
    FROM _labels
    LEFT JOIN _far USING (program_id, node_id)
    GROUP BY program_id
    HAVING sum(hash(_labels.kind, _far.wiring)::HUGEINT * if(_labels.is_old, 1, -1)) = 0
),

-- The ports for the first walk: by kinds and in both directions if the wiring is alike, else by label to operands.
_first_ports AS (
    SELECT _ports.* REPLACE (hash(_ports.loose_port, _far.wiring) AS port)
    FROM _ports
    INNER JOIN _far ON _ports.program_id = _far.program_id AND _ports.neighbour_id = _far.node_id
    WHERE _ports.program_id IN (SELECT program_id FROM _same_wiring)
    UNION ALL
    SELECT * FROM _ports WHERE is_upstream AND program_id NOT IN (SELECT program_id FROM _same_wiring)
),

-- The ports that go by kind and weights.
_sized_ports AS (
    SELECT * REPLACE (sized_port AS port) FROM _ports
),

-- Those of them that lead to operands.
_sized_operand_ports AS (
    SELECT * FROM _sized_ports WHERE is_upstream
),

-- The ports that go by kind alone.
_loose_ports AS (
    SELECT * REPLACE (loose_port AS port) FROM _ports
),

-- The ops whose strict signature is unique in their program.
_landmarks AS (
    SELECT *
    FROM _surroundings
    WHERE subject = 'op'
    QUALIFY count(*) OVER (PARTITION BY program_id, is_old, signature) = 1
),

-- The nodes that nothing reads, which no walk to operands can reach.
_unread AS (
    SELECT * FROM _surroundings WHERE is_read IS NOT TRUE
),

-- The nodes as candidates by their loose signature.
_lookalikes AS (
    SELECT * REPLACE (loose_signature AS signature) FROM _surroundings
),

-- The parameters as candidates by name and label.
_namesakes AS (
    SELECT *, node_id AS place, hash(name, label) AS signature FROM _labels WHERE subject = 'parameter'
),

-- The first pairs: inputs and outputs. Each round below gives the pairs so far and those that it adds.
_interface AS MATERIALIZED (
    SELECT * FROM _pair_declared(nodes)
),

-- Adds the pairs that a walk from the inputs and outputs finds.
-- Operands have one slot each, so this alone pairs all that the outputs of two equal programs need. Going one
-- way also leaves an extra block in one piece, where walks from both ends would meet inside it.
_behind_outputs AS MATERIALIZED (
    SELECT * FROM _pair_neighbours('_interface', '_first_ports')
),

-- The ops as candidates by name.
-- Where that walk ends, names tell apart what is wired alike, such as a query, a key and a value. An op counts if its
-- first result and its layer have a name that says something, and its kind and weights have stayed too.
_named_ops AS (
    SELECT program_id, node_id, is_old, node_id AS place, hash(location, sized_kind) AS signature
    FROM _labels
    INNER JOIN query_table(whereabouts) ON node_id = op_id
    WHERE regexp_matches(location, '^/.+/.* /')
),

-- Adds the pairs of those ops, where both sides have as many of a name.
_with_names AS MATERIALIZED (
    SELECT * FROM _pair_alike('_behind_outputs', '_named_ops', TRUE)
),

-- The edges by which a quantize or a dequantize op reads its tensor.
_quantizing AS MATERIALIZED (
    FROM query_table(edges)
    WHERE slot = 'x' AND node_id IN (SELECT op_id FROM main.ops WHERE category = 'quantize')
),

-- The ports to operands, and to what lies one op behind them.
-- An op with one operand may have been inserted, removed or replaced, so the walk also steps over one that is single.
_stepping_ports AS (
    SELECT program_id, node_id, port, neighbour_id FROM _ports WHERE is_upstream
    UNION ALL
    SELECT near.program_id, near.node_id, hash(hash('in', near.slot, far.source_slot), _labels.label), far.source_id
    FROM query_table(edges) AS near
    INNER JOIN (
        FROM query_table(edges) WHERE literal IS NULL QUALIFY count(*) OVER (PARTITION BY program_id, node_id) = 1
    ) AS far ON near.program_id = far.program_id AND near.source_id = far.node_id
    INNER JOIN _labels ON far.program_id = _labels.program_id AND far.source_id = _labels.node_id
    ANTI JOIN _paired('_with_names') AS taken ON far.program_id = taken.program_id AND far.node_id = taken.node_id
    WHERE near.literal IS NULL
    UNION ALL
    -- A quantizer puts two ops on each edge.
    SELECT near.program_id, near.node_id, hash(hash('in', near.slot, far.source_slot), _labels.label), far.source_id
    FROM query_table(edges) AS near
    INNER JOIN _quantizing AS back ON near.program_id = back.program_id AND near.source_id = back.node_id
    INNER JOIN _quantizing AS far ON back.program_id = far.program_id AND back.source_id = far.node_id
    INNER JOIN _labels ON far.program_id = _labels.program_id AND far.source_id = _labels.node_id
    ANTI JOIN _paired('_with_names') AS taken ON far.program_id = taken.program_id AND far.node_id = taken.node_id
),

-- Adds the pairs that a walk over those ports finds.
_past_changes AS MATERIALIZED (
    SELECT * FROM _pair_neighbours('_with_names', '_stepping_ports')
),

-- Adds the pairs of landmarks.
_with_landmarks AS MATERIALIZED (
    SELECT * FROM _pair_alike('_past_changes', '_landmarks', FALSE)
),

-- Adds the neighbours with equal labels, in both directions.
_unchanged AS MATERIALIZED (
    SELECT * FROM _pair_neighbours('_with_landmarks', '_ports')
),

-- Adds the unread nodes with equal surroundings.
_with_unread AS MATERIALIZED (
    SELECT * FROM _pair_alike('_unchanged', '_unread', FALSE)
),

-- Adds the operands with the same kind and weights.
_same_weights_behind AS MATERIALIZED (
    SELECT * FROM _pair_neighbours('_with_unread', '_sized_operand_ports')
),

-- Adds the neighbours with the same kind and weights, in both directions.
_same_weights AS MATERIALIZED (
    SELECT * FROM _pair_neighbours('_same_weights_behind', '_sized_ports')
),

-- Adds the neighbours of the same kind.
_same_kind AS MATERIALIZED (
    SELECT * FROM _pair_neighbours('_same_weights', '_loose_ports')
),

-- Adds the lookalikes, in program order, where both sides have as many. Changes cut these off on all sides.
_with_islands AS MATERIALIZED (
    SELECT * FROM _pair_alike('_same_kind', '_lookalikes', TRUE)
),

-- The nodes as candidates by their kind and the pairs that they read.
-- No walk chooses between several readers of one kind. Any choice is better than none.
_siblings AS (
    SELECT program_id, _labels.node_id, is_old, label AS place, hash(kind, sum(hash(way, source.new_id))) AS signature
    FROM _links
    INNER JOIN _labels USING (program_id, node_id)
    INNER JOIN _paired('_with_islands') AS source (program_id, neighbour_id) USING (program_id, neighbour_id)
    WHERE _links.is_upstream
    GROUP BY program_id, _labels.node_id, is_old, label, kind
),

-- Adds the pairs of those siblings.
_with_siblings AS MATERIALIZED (
    SELECT * FROM _pair_alike('_with_islands', '_siblings', FALSE)
),

-- Adds the neighbours of the same kind again, now from the islands and siblings too.
_around_islands AS MATERIALIZED (
    SELECT * FROM _pair_neighbours('_with_siblings', '_loose_ports')
),

-- The ops as candidates by kind and location.
-- An op that has kept its kind and its result's name is not gone, whatever has changed around it.
_leftovers AS (
    SELECT program_id, node_id, is_old, node_id AS place, hash(location, kind) AS signature
    FROM _labels
    INNER JOIN query_table(whereabouts) ON node_id = op_id
    WHERE starts_with(location, '/')
),

-- Adds the pairs of those ops.
_with_leftovers AS MATERIALIZED (
    SELECT * FROM _pair_alike('_around_islands', '_leftovers', FALSE)
)

SELECT program_id, old_id, new_id FROM _pair_alike('_with_leftovers', '_namesakes', FALSE);
