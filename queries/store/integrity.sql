-- What keys and constraints would guarantee, if the large tables had them: a row for each broken rule and program.
CREATE MACRO _integrity_problems() AS TABLE
-- The id of every block, op and value.
WITH ids AS NOT MATERIALIZED (
    SELECT 'block_id' AS kind, program_id, block_id AS id FROM main.blocks
    UNION ALL
    SELECT 'op_id', program_id, op_id FROM main.ops
    UNION ALL
    SELECT 'value_id', program_id, value_id FROM main.ssa_values
),

-- The range, count and sum of the ids of each kind in each program.
-- A program's ids are one unbroken run, so its range tells whether it has an id.
runs AS MATERIALIZED (
    SELECT
        kind,
        program_id,
        min(id) AS first_id,
        max(id) AS last_id,
        count(*) AS total,
        sum(id) AS id_sum
    FROM ids
    GROUP BY kind, program_id
),

-- Each reference to a block, an op or a value, with the column that holds it.
mentions AS (
    SELECT 'blocks.parent_op_id' AS place, 'op_id' AS kind, program_id, parent_op_id AS id FROM main.blocks
    UNION ALL
    SELECT 'ops.block_id', 'block_id', program_id, block_id FROM main.ops
    UNION ALL
    SELECT 'ssa_values.op_id', 'op_id', program_id, op_id FROM main.ssa_values
    UNION ALL
    SELECT 'ssa_values.block_id', 'block_id', program_id, block_id FROM main.ssa_values
    UNION ALL
    SELECT 'uses.op_id', 'op_id', program_id, op_id FROM main.uses
    UNION ALL
    SELECT 'uses.value_id', 'value_id', program_id, value_id FROM main.uses
    UNION ALL
    SELECT 'implicit_uses.op_id', 'op_id', program_id, op_id FROM main.implicit_uses
    UNION ALL
    SELECT 'implicit_uses.value_id', 'value_id', program_id, value_id FROM main.implicit_uses
    UNION ALL
    SELECT 'flows.value_id', 'value_id', program_id, value_id FROM main.flows
    UNION ALL
    SELECT 'flows.source_id', 'value_id', program_id, source_id FROM main.flows
    UNION ALL
    SELECT 'inputs.value_id', 'value_id', program_id, value_id FROM main.inputs
    UNION ALL
    SELECT 'outputs.value_id', 'value_id', program_id, value_id FROM main.outputs
    UNION ALL
    SELECT 'outputs.op_id', 'op_id', program_id, op_id FROM main.outputs
    UNION ALL
    SELECT 'parameters.value_id', 'value_id', program_id, value_id FROM main.parameters
)

SELECT DISTINCT program_id, mentions.place || ' names a row that the program lacks' AS problem
FROM mentions
LEFT JOIN runs USING (kind, program_id)
WHERE mentions.id IS NOT NULL AND NOT coalesce(mentions.id BETWEEN runs.first_id AND runs.last_id, FALSE)
UNION ALL
SELECT program_id, 'a row is missing or repeated, going by ' || kind
FROM runs
WHERE total <> last_id - first_id + 1 OR 2 * id_sum <> (first_id + last_id)::HUGEINT * total
UNION ALL
SELECT program_id, 'another program has, or will be given, the same ' || runs.kind
FROM runs
LEFT JOIN _internal._next_ids ON runs.kind = _next_ids.name
QUALIFY
    runs.last_id >= coalesce(
        lead(runs.first_id) OVER (PARTITION BY runs.kind ORDER BY runs.first_id), _next_ids.next_id, 0
    )
UNION ALL
SELECT program_id, 'the program has no root block'
FROM main.programs
WHERE program_id NOT IN (SELECT blocks.program_id FROM main.blocks WHERE blocks.parent_op_id IS NULL)
UNION ALL
SELECT DISTINCT blocks.program_id, 'a block lies inside itself'
FROM main.blocks
INNER JOIN main.ops ON blocks.parent_op_id = ops.op_id
WHERE ops.block_id >= blocks.block_id
UNION ALL
SELECT max(program_id), 'programs.sha256 is repeated' FROM main.programs GROUP BY sha256 HAVING count(*) > 1
UNION ALL
SELECT max(program_id), 'files.path is repeated' FROM main.files GROUP BY path HAVING count(*) > 1
UNION ALL
SELECT program_id, 'a file has both a program and an error, or neither'
FROM main.files
WHERE (program_id IS NULL) = (error IS NULL);
