-- What a capture noted about the program that joins its subgraphs. Other properties need not be JSON.
CREATE MACRO _capture_facts(property) AS TABLE
SELECT named.name AS capture, try_cast(noted.value AS JSON) AS fact
FROM main.program_properties AS noted
INNER JOIN _internal._statement_names AS named USING (program_id)
WHERE noted.name = property;

-- Where each model that capture_statements recorded leaves the static graph, in the order that Paddle found out.
--
-- Example:
--   SELECT source, kind, reason FROM graph_breaks WHERE capture = 'net' ORDER BY position;
CREATE VIEW graph_breaks AS
SELECT
    capture,
    (fact ->> 'position')::INTEGER AS position,
    fact ->> 'kind' AS kind,
    fact ->> 'source' AS source,
    fact ->> 'reason' AS reason,
    fact ->> 'subgraph' AS subgraph
FROM _capture_facts('graph_break');

-- The subgraphs that capture_statements recorded, in the order that they first ran.
--
-- Example:
--   SELECT name, length, ends_with, break_source FROM subgraphs WHERE capture = 'net' ORDER BY position;
CREATE VIEW subgraphs AS
-- Each subgraph of each capture, with how often it ran.
WITH ran AS (
    SELECT
        capture,
        (fact ->> 'position')::INTEGER AS position,
        fact ->> 'name' AS name,
        (fact ->> 'runs')::BIGINT AS runs
    FROM _capture_facts('subgraph')
),

-- The source lines of the first and the last statement of each program.
spans AS (
    SELECT program_id, arg_min(source, position) AS first_source, arg_max(source, position) AS last_source
    FROM main.statements
    GROUP BY program_id
)

SELECT
    ran.capture,
    ran.position,
    ran.name,
    named.program_id,
    ran.runs,
    named.length,
    named.graph_size,
    spans.first_source,
    spans.last_source,
    coalesce(breaks.kind, 'return') AS ends_with,
    breaks.source AS break_source,
    breaks.reason AS break_reason
FROM ran
INNER JOIN main.statement_programs AS named USING (name)
LEFT JOIN spans USING (program_id)
LEFT JOIN main.graph_breaks AS breaks ON ran.capture = breaks.capture AND ran.name = breaks.subgraph;
