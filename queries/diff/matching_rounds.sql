-- The three rounds of matching, with the surest evidence first. Each gives the pairs so far and those that it adds.

-- Pairs what can be told without the graph: inputs and outputs by name, then by order; across formats also
-- parameters, by name and type, then by type, then by name.
CREATE MACRO _pair_declared() AS TABLE
-- The inputs and outputs, and the parameters of programs whose graphs cannot be compared.
WITH _declared AS MATERIALIZED (
    SELECT program_id, node_id, is_old, subject, kind, name, detail, (position, name) AS place
    FROM _diff_nodes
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

-- The pairs of inputs and outputs, and those that a walk from them finds. Operands have one slot each, so this alone
-- pairs all that the outputs of two equal programs need. Going one way also leaves an extra block in one piece, where
-- walks from both ends would meet inside it.
CREATE VIEW _internal._diff_sure_pairs AS
FROM _declared_columns(NULL::STRUCT(program_id INTEGER, old_id BIGINT, new_id BIGINT));

CREATE MACRO _make_diff_sure_pairs() AS TABLE
-- The comparisons in which both programs are wired alike.
-- If every op has a counterpart with the same kinds around it, nothing was added or removed, and an op that looks
-- different is still the same op.
WITH _same_wiring AS (
    SELECT program_id
    FROM _diff_labels
    LEFT JOIN _diff_surroundings USING (program_id, node_id)
    GROUP BY program_id
    HAVING sum(hash(_diff_labels.kind, _diff_surroundings.wiring)::HUGEINT * if(_diff_labels.is_old, 1, -1)) = 0
),

-- The ports for the first walk: by kinds and in both directions if the wiring is alike, else by label to operands.
_first_ports AS (
    SELECT _diff_ports.* REPLACE (hash(_diff_ports.loose_port, far.wiring) AS port)
    FROM _diff_ports
    INNER JOIN _diff_surroundings AS far
        ON _diff_ports.program_id = far.program_id AND _diff_ports.neighbour_id = far.node_id
    WHERE _diff_ports.program_id IN (SELECT program_id FROM _same_wiring)
    UNION ALL
    SELECT * FROM _diff_ports WHERE is_upstream AND program_id NOT IN (SELECT program_id FROM _same_wiring)
),

-- The first pairs: inputs and outputs.
_interface AS MATERIALIZED (
    FROM _pair_declared()
)

FROM _pair_neighbours('_interface', '_first_ports');

-- The comparisons that have a single node on both sides. In no other can a round add a pair.
CREATE MACRO _undecided(pairs) AS TABLE
SELECT program_id
FROM _diff_nodes
ANTI JOIN _paired(pairs) AS taken USING (program_id, node_id)
GROUP BY program_id
HAVING count(DISTINCT is_old) = 2;

-- The comparisons that the sure pairs leave undecided.
CREATE VIEW _internal._diff_undecided AS
FROM _declared_columns(NULL::STRUCT(program_id INTEGER));

-- Adds the pairs of unchanged nodes that the first walk did not reach, as it stops at a change.
CREATE VIEW _internal._diff_likely_pairs AS
FROM _declared_columns(NULL::STRUCT(program_id INTEGER, old_id BIGINT, new_id BIGINT));

CREATE MACRO _make_diff_likely_pairs() AS TABLE
-- The ops as candidates by name.
-- Where the first walk ends, names tell apart what is wired alike, such as a query, a key and a value. An op counts
-- if its first result and its layer have a name that says something, and its kind and weights have stayed too.
WITH _named_ops AS (
    SELECT program_id, node_id, is_old, node_id AS place, hash(location, sized_kind) AS signature
    FROM _diff_labels
    INNER JOIN _diff_locations ON node_id = op_id
    WHERE regexp_matches(location, '^/.+/.* /')
),

-- Adds the pairs of those ops, where both sides have as many of a name.
_with_names AS MATERIALIZED (
    SELECT * FROM _pair_alike('_diff_sure_pairs', '_named_ops', TRUE)
),

-- The edges by which a quantize or a dequantize op reads its tensor.
_quantizing AS MATERIALIZED (
    FROM _diff_edges
    WHERE slot = 'x' AND node_id IN (SELECT op_id FROM main.ops WHERE category = 'quantize')
),

-- The ports to operands, and to what lies one op behind them.
-- An op with one operand may have been inserted, removed or replaced, so the walk also steps over one that is single.
_stepping_ports AS (
    SELECT program_id, node_id, port, neighbour_id FROM _diff_ports WHERE is_upstream
    UNION ALL
    SELECT near.program_id, near.node_id, hash(hash('in', near.slot, far.source_slot), behind.label), far.source_id
    FROM _diff_edges AS near
    INNER JOIN (
        FROM _diff_edges WHERE literal IS NULL QUALIFY count(*) OVER (PARTITION BY program_id, node_id) = 1
    ) AS far ON near.program_id = far.program_id AND near.source_id = far.node_id
    INNER JOIN _diff_labels AS behind ON far.program_id = behind.program_id AND far.source_id = behind.node_id
    ANTI JOIN _paired('_with_names') AS taken ON far.program_id = taken.program_id AND far.node_id = taken.node_id
    WHERE near.literal IS NULL
    UNION ALL
    -- A quantizer puts two ops on each edge.
    SELECT near.program_id, near.node_id, hash(hash('in', near.slot, far.source_slot), behind.label), far.source_id
    FROM _diff_edges AS near
    INNER JOIN _quantizing AS back ON near.program_id = back.program_id AND near.source_id = back.node_id
    INNER JOIN _quantizing AS far ON back.program_id = far.program_id AND back.source_id = far.node_id
    INNER JOIN _diff_labels AS behind ON far.program_id = behind.program_id AND far.source_id = behind.node_id
    ANTI JOIN _paired('_with_names') AS taken ON far.program_id = taken.program_id AND far.node_id = taken.node_id
),

-- Adds the pairs that a walk over those ports finds.
_past_changes AS MATERIALIZED (
    SELECT * FROM _pair_neighbours('_with_names', '_stepping_ports')
),

-- The ops whose strict signature is unique in their program.
_landmarks AS (
    SELECT *
    FROM _diff_signatures
    WHERE subject = 'op'
    QUALIFY count(*) OVER (PARTITION BY program_id, is_old, signature) = 1
),

-- Adds the pairs of landmarks.
_with_landmarks AS MATERIALIZED (
    SELECT * FROM _pair_alike('_past_changes', '_landmarks', FALSE)
)

FROM _pair_neighbours('_with_landmarks', '_diff_ports');

-- The comparisons that the likely pairs leave undecided.
CREATE VIEW _internal._diff_still_undecided AS
FROM _declared_columns(NULL::STRUCT(program_id INTEGER));

-- Adds the pairs of nodes that have changed, or whose surroundings have.
CREATE VIEW _internal._diff_loose_pairs AS
FROM _declared_columns(NULL::STRUCT(program_id INTEGER, old_id BIGINT, new_id BIGINT));

CREATE MACRO _make_diff_loose_pairs() AS TABLE
-- The nodes that nothing reads, which no walk to operands can reach.
WITH _unread AS (
    SELECT * FROM _diff_signatures WHERE is_read IS NOT TRUE
),

-- Adds the unread nodes with equal surroundings.
_with_unread AS MATERIALIZED (
    SELECT * FROM _pair_alike('_diff_likely_pairs', '_unread', FALSE)
),

-- The ports that go by kind and weights.
_sized_ports AS (
    SELECT * REPLACE (sized_port AS port) FROM _diff_ports
),

-- Those of them that lead to operands.
_sized_operand_ports AS (
    SELECT * FROM _sized_ports WHERE is_upstream
),

-- Adds the operands with the same kind and weights.
_same_weights_behind AS MATERIALIZED (
    SELECT * FROM _pair_neighbours('_with_unread', '_sized_operand_ports')
),

-- Adds the neighbours with the same kind and weights, in both directions.
_same_weights AS MATERIALIZED (
    SELECT * FROM _pair_neighbours('_same_weights_behind', '_sized_ports')
),

-- The edges by which a single cast reads its tensor.
_casting AS MATERIALIZED (
    FROM _diff_edges
    ANTI JOIN _paired('_same_weights') AS taken USING (program_id, node_id)
    WHERE literal IS NULL AND node_id IN (SELECT node_id FROM _diff_nodes WHERE kind = 'cast')
),

-- Each read of such a cast, as a read of what lies behind it. An op that keeps its type may have two casts before it.
_past_casts AS MATERIALIZED (
    SELECT
        near.program_id, near.node_id, near.slot,
        coalesce(far.source_id, middle.source_id) AS source_id,
        coalesce(far.source_slot, middle.source_slot) AS source_slot
    FROM _diff_edges AS near
    INNER JOIN _casting AS middle ON near.program_id = middle.program_id AND near.source_id = middle.node_id
    LEFT JOIN _casting AS far ON middle.program_id = far.program_id AND middle.source_id = far.node_id
),

-- The ports that go by kind alone, also past casts that were inserted.
_loose_ports AS MATERIALIZED (
    SELECT program_id, node_id, loose_port AS port, neighbour_id FROM _diff_ports
    UNION ALL
    SELECT link.program_id, link.node_id, hash(hash(direction, slot, source_slot), neighbour.kind), neighbour_id
    FROM (
        SELECT
            program_id, slot, source_slot, unnest(['in', 'out']) AS direction,
            unnest([node_id, source_id]) AS node_id, unnest([source_id, node_id]) AS neighbour_id
        FROM _past_casts
    ) AS link
    INNER JOIN _diff_labels AS neighbour ON link.program_id = neighbour.program_id AND neighbour_id = neighbour.node_id
),

-- Adds the neighbours of the same kind.
_same_kind AS MATERIALIZED (
    SELECT * FROM _pair_neighbours('_same_weights', '_loose_ports')
),

-- The nodes as candidates by their loose signature.
_lookalikes AS (
    SELECT * REPLACE (loose_signature AS signature) FROM _diff_signatures
),

-- Adds the lookalikes, in program order, where both sides have as many. Changes cut these off on all sides.
_with_islands AS MATERIALIZED (
    SELECT * FROM _pair_alike('_same_kind', '_lookalikes', TRUE)
),

-- The nodes as candidates by their kind and the pairs that they read.
-- No walk chooses between several readers of one kind. Any choice is better than none.
_siblings AS (
    SELECT
        program_id, _diff_labels.node_id, is_old, label AS place,
        hash(kind, sum(hash(way, source.new_id))) AS signature
    FROM _diff_links
    INNER JOIN _diff_labels USING (program_id, node_id)
    INNER JOIN _paired('_with_islands') AS source (program_id, neighbour_id) USING (program_id, neighbour_id)
    WHERE _diff_links.is_upstream
    GROUP BY program_id, _diff_labels.node_id, is_old, label, kind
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
    FROM _diff_labels
    INNER JOIN _diff_locations ON node_id = op_id
    WHERE starts_with(location, '/')
),

-- Adds the pairs of those ops.
_with_leftovers AS MATERIALIZED (
    SELECT * FROM _pair_alike('_around_islands', '_leftovers', FALSE)
),

-- The parameters as candidates by name and label.
_namesakes AS (
    SELECT *, node_id AS place, hash(name, label) AS signature FROM _diff_labels WHERE subject = 'parameter'
)

SELECT program_id, old_id, new_id FROM _pair_alike('_with_leftovers', '_namesakes', FALSE);
