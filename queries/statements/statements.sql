-- The statements of every statement program, without those of its callees.
--
-- Example:
--   SELECT type, name, count(*) FROM statements GROUP BY ALL;
CREATE VIEW statements AS
SELECT
    program_id,
    ops.op_id,
    listed.position,
    listed.type,
    listed.name,
    listed.reads,
    listed.writes,
    listed.args,
    listed.kwargs,
    listed.contexts,
    ops.source,
    listed.stack
FROM _internal._statements AS listed
INNER JOIN main.ops USING (program_id, position)
WHERE ops.block_id IN (SELECT block_id FROM main.blocks WHERE parent_op_id IS NULL);

-- The program that has each name. A merge can bring a second of one name, and the newer then has it.
CREATE VIEW _internal._statement_names AS
SELECT name, max(program_id) AS program_id FROM _internal._statement_programs GROUP BY name;

-- The named statement programs.
--
-- Example:
--   SELECT name, length, graph_size FROM statement_programs;
CREATE VIEW statement_programs AS
-- The number of statements of each program, and its graph size, in which a layer counts twice.
WITH sizes AS (
    SELECT program_id, count(*) AS length, count(*) + count(*) FILTER (type = 'layer') AS graph_size
    FROM _internal._statements
    GROUP BY program_id
)

SELECT
    program_id,
    name,
    coalesce(sizes.length, 0) AS length,
    coalesce(sizes.graph_size, 0) AS graph_size,
    defined.inputs,
    defined.outputs
FROM _internal._statement_programs AS defined
INNER JOIN _internal._statement_names USING (program_id, name)
LEFT JOIN sizes USING (program_id);

-- The names of the programs that call one of these names, directly or not.
CREATE MACRO _statement_callers(names) AS TABLE
-- Each program with each one that it calls directly, by name.
WITH RECURSIVE calls AS MATERIALIZED (
    SELECT DISTINCT caller.name AS caller, listed.name AS callee
    FROM _internal._statements AS listed
    INNER JOIN _internal._statement_names AS caller USING (program_id)
    WHERE listed.type = 'call'
),

-- The programs that call one of these names, directly or through others.
callers (name) AS (
    SELECT caller FROM calls WHERE list_contains(names::TEXT[], callee)
    UNION
    SELECT calls.caller FROM callers INNER JOIN calls ON callers.name = calls.callee
)

SELECT name FROM callers ORDER BY name;
