-- The clues by which nodes are matched: hashes of what each node is, and of what lies around it.

-- Each edge between two nodes, once from each end. `way` is a hash of its direction and its slots.
CREATE VIEW _internal._diff_links AS
FROM _declared_columns(NULL::STRUCT(
    program_id INTEGER, node_id BIGINT, neighbour_id BIGINT, way UBIGINT, is_upstream BOOLEAN
));

CREATE MACRO _make_diff_links() AS TABLE
SELECT program_id, node_id, source_id AS neighbour_id, hash('in', slot, source_slot) AS way, TRUE AS is_upstream
FROM _diff_edges
WHERE literal IS NULL
UNION ALL
SELECT program_id, source_id, node_id, hash('out', slot, source_slot), FALSE
FROM _diff_edges
WHERE literal IS NULL;

-- The nodes to match by the graph, each with three hashes from strict to loose: label, sized_kind and kind.
CREATE VIEW _internal._diff_labels AS
FROM _declared_columns(NULL::STRUCT(
    program_id INTEGER, node_id BIGINT, is_old BOOLEAN, subject VARCHAR, name VARCHAR, label UBIGINT,
    sized_kind UBIGINT, kind UBIGINT
));

CREATE MACRO _make_diff_labels() AS TABLE
-- Each node that reads parameters, with a hash of their slots and types. A layer is known by its weights too.
-- In a trace they have the model's own names, which tell the layers of two branches apart.
WITH _weights AS (
    SELECT
        _diff_links.program_id,
        _diff_links.node_id,
        sum(hash(_diff_links.way, weight.detail, if(own_program_id IN (FROM _internal._traces), name, ''))) AS weights
    FROM _diff_links
    INNER JOIN _diff_nodes AS weight
        ON _diff_links.program_id = weight.program_id AND _diff_links.neighbour_id = weight.node_id
    WHERE weight.subject = 'parameter'
    GROUP BY ALL
)

SELECT
    program_id,
    node_id,
    is_old,
    subject,
    name,
    hash(kind, detail, weights) AS label,
    hash(kind, weights) AS sized_kind,
    hash(kind) AS kind
FROM _diff_nodes
LEFT JOIN _weights USING (program_id, node_id)
WHERE is_comparable AND subject NOT IN ('input', 'output');

-- Each link with its ports: hashes of its way and its neighbour, at the same three levels.
CREATE VIEW _internal._diff_ports AS
FROM _declared_columns(NULL::STRUCT(
    program_id INTEGER, node_id BIGINT, neighbour_id BIGINT, way UBIGINT, is_upstream BOOLEAN, port UBIGINT,
    sized_port UBIGINT, loose_port UBIGINT
));

CREATE MACRO _make_diff_ports() AS TABLE
SELECT
    link.*,
    hash(link.way, neighbour.label) AS port,
    hash(link.way, neighbour.sized_kind) AS sized_port,
    hash(link.way, neighbour.kind) AS loose_port
FROM _diff_links AS link
LEFT JOIN _diff_labels AS neighbour ON link.program_id = neighbour.program_id AND link.neighbour_id = neighbour.node_id;

-- Each node that has a link, with hashes of the labels (around) and of the kinds (wiring) up to two links away, and of
-- the kinds of its operands (sources).
CREATE VIEW _internal._diff_surroundings AS
FROM _declared_columns(NULL::STRUCT(
    program_id INTEGER, node_id BIGINT, sources HUGEINT, is_read BOOLEAN, around HUGEINT, wiring HUGEINT
));

CREATE MACRO _make_diff_surroundings() AS TABLE
-- Each node, with hashes of its neighbours: their labels (around), their kinds (wiring), its operand kinds (sources).
WITH _near AS MATERIALIZED (
    SELECT
        program_id,
        node_id,
        sum(port) AS around,
        sum(loose_port) AS wiring,
        coalesce(sum(loose_port) FILTER (is_upstream), sum(loose_port)) AS sources,
        NOT bool_and(is_upstream) AS is_read
    FROM _diff_ports
    GROUP BY ALL
)

SELECT
    own.program_id,
    own.node_id,
    own.sources,
    own.is_read,
    sum(hash(way.port, neighbour.around)) AS around,
    sum(hash(way.loose_port, neighbour.wiring)) AS wiring
FROM _near AS own
INNER JOIN _diff_ports AS way USING (program_id, node_id)
INNER JOIN _near AS neighbour ON way.program_id = neighbour.program_id AND way.neighbour_id = neighbour.node_id
GROUP BY ALL;

-- Each node, with a strict signature from the labels around it and a loose one from the kinds of its operands.
CREATE VIEW _internal._diff_signatures AS
FROM _declared_columns(NULL::STRUCT(
    program_id INTEGER, node_id BIGINT, is_old BOOLEAN, subject VARCHAR, place BIGINT, is_read BOOLEAN,
    signature UBIGINT, loose_signature UBIGINT
));

CREATE MACRO _make_diff_signatures() AS TABLE
SELECT
    program_id,
    node_id,
    _diff_labels.is_old,
    _diff_labels.subject,
    abs(node_id) AS place,
    _diff_surroundings.is_read,
    hash(_diff_labels.label, _diff_surroundings.around) AS signature,
    hash(_diff_labels.label, _diff_surroundings.sources) AS loose_signature
FROM _diff_labels
LEFT JOIN _diff_surroundings USING (program_id, node_id);
