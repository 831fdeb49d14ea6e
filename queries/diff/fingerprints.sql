-- Hashes of the structure of some programs, which ignore all names, the order of ops and what `differences`
-- ignores. They are the same in every database, and comparable within one format. `architecture` covers the kinds
-- of ops and how they are wired. `fingerprint` also covers attributes, small constants, and the types of inputs,
-- outputs and parameters.
--
-- program_ids: a list of ids, or 'all'.
-- Returns program_id, architecture, fingerprint.
--
-- Example:
--   FROM fingerprints_of([1]);
CREATE MACRO fingerprints_of(program_ids) AS TABLE
-- The edges of the structure.
WITH RECURSIVE _own_edges AS MATERIALIZED (  -- noqa: PRS
    SELECT * FROM _structure_edges(program_ids)
),

-- The attributes that bear on what each op computes.
_own_settings AS MATERIALIZED (
    SELECT * FROM _settings(program_ids)
),

-- The nodes of the structure, without optional inputs. The kind of an input or an output includes its position.
_own_nodes AS MATERIALIZED (
    SELECT program_id, node_id, concat_ws(' ', kind, position) AS kind, detail
    FROM _structure_nodes(program_ids, '_own_edges', '_own_settings')
    WHERE kind <> 'optional input'
),

-- The edges that carry no constant. `way` names the slots at both ends.
_wires AS MATERIALIZED (
    SELECT program_id, node_id, source_id, slot, slot || '<' || source_slot AS way
    FROM _own_edges
    WHERE literal IS NULL
),

-- A node's address is a hash of the slots on a shortest way to it from a node that nothing reads. It tells nodes
-- apart without their names or order, so the wires between addresses describe the whole graph.
_addresses (node_id, found) USING KEY (node_id, min(found)) AS (
    SELECT node_id, { 'steps': 0, 'address': md5(kind) }
    FROM _own_nodes
    -- An 'inside' wire only ties an op in a body to the op that owns the body, so it is no read.
    WHERE node_id NOT IN (SELECT source_id FROM _wires WHERE slot <> 'inside')
    UNION
    SELECT _wires.source_id, { 'steps': found.steps + 1, 'address': md5(found.address || _wires.way) }
    FROM _addresses
    INNER JOIN _wires USING (node_id)
),

-- What is hashed: a text for each node and each wire, with addresses in place of ids.
_facts AS (
    SELECT program_id, concat(found.address, kind) AS fact, detail
    FROM _own_nodes
    LEFT JOIN _addresses USING (node_id)
    UNION ALL
    SELECT _wires.program_id, concat(reader.found.address, _wires.way, source.found.address), ''
    FROM _wires
    LEFT JOIN _addresses AS reader USING (node_id)
    LEFT JOIN _addresses AS source ON _wires.source_id = source.node_id
)

SELECT
    program_id,
    md5(concat(sum(md5_number_lower(fact))))[:16] AS architecture,
    md5(concat(sum(md5_number_lower(fact || ' ' || detail))))[:16] AS fingerprint
FROM main.programs
LEFT JOIN _facts USING (program_id)
WHERE _chosen(program_id, program_ids)
GROUP BY program_id;

-- fingerprints_of for all programs.
--
-- Example:
--   SELECT list(name) FROM fingerprints JOIN programs USING (program_id) GROUP BY architecture;
CREATE VIEW fingerprints AS
SELECT program_id, architecture, fingerprint FROM fingerprints_of('all');
