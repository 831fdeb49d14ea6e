-- The results that the catalog says are written over an operand. A batch norm lists its running statistics so,
-- but writes them only in training.
CREATE MACRO _in_place_results(program_ids) AS TABLE
-- The attribute sets with which a batch norm leaves its running statistics as they are.
WITH frozen AS (
    SELECT attribute_set_id
    FROM _internal._attribute_sets
    WHERE
        _chosen(program_id, program_ids)
        AND name IN ('use_global_stats', 'is_test', 'trainable_statistics')
        AND value = 'true'
    GROUP BY attribute_set_id
    HAVING bool_or(name = 'use_global_stats') OR bool_and(name = 'is_test')
)

SELECT ops.program_id, ops.op_id, written.value_id, uses.value_id AS target_id
FROM main.ops
INNER JOIN main.op_slots AS slots USING (dialect, op_type)
INNER JOIN main.ssa_values AS written ON ops.op_id = written.op_id AND slots.position = written.position
INNER JOIN main.uses ON ops.op_id = uses.op_id AND slots.writes = uses.position
WHERE
    _chosen(ops.program_id, program_ids)
    AND _chosen(written.program_id, program_ids)
    AND _chosen(uses.program_id, program_ids)
    AND slots.direction = 'output'
    AND slots.writes IS NOT NULL
    AND NOT (ops.kind LIKE '%batch_norm' AND ops.attribute_set_id IN (SELECT attribute_set_id FROM frozen));

-- The variable behind each name of a value: the tensor that all its writes go to. An in-place result that has a
-- name of its own belongs to its target's variable, and a weight's variable has the weight's name.
CREATE MACRO _variables(program_ids) AS TABLE
-- Each value, with its name.
WITH RECURSIVE named AS NOT MATERIALIZED (
    SELECT program_id, value_id, name FROM main.ssa_values WHERE _chosen(program_id, program_ids)
),

-- Each in-place result with a name of its own, and the name of the target that it overwrites.
renames AS MATERIALIZED (
    SELECT written.program_id, written.name, min(target.name) AS target_name
    FROM _in_place_results(program_ids) AS writes
    INNER JOIN named AS written USING (value_id)
    INNER JOIN named AS target ON writes.target_id = target.value_id
    WHERE written.name <> target.name
    GROUP BY written.program_id, written.name
),

-- Each name that an in-place op gave a tensor, with the name that the tensor had first.
renamed (program_id, name, first_name) AS (
    SELECT renames.program_id, renames.name, renames.target_name
    FROM renames
    ANTI JOIN renames AS earlier ON renames.program_id = earlier.program_id AND renames.target_name = earlier.name
    UNION
    SELECT renames.program_id, renames.name, renamed.first_name
    FROM renamed
    INNER JOIN renames ON renamed.program_id = renames.program_id AND renamed.name = renames.target_name
),

-- The name of each loaded value, with its name among the weights.
weights AS (
    SELECT program_id, named.name, min(parameters.name) AS weight
    FROM main.parameters
    INNER JOIN named USING (program_id, value_id)
    GROUP BY program_id, named.name
)

SELECT
    named.program_id,
    named.value_id,
    named.name,
    coalesce(weights.weight, renamed.first_name, named.name) AS variable
FROM named
LEFT JOIN renamed USING (program_id, name)
LEFT JOIN weights ON named.program_id = weights.program_id AND coalesce(renamed.first_name, named.name) = weights.name;

-- The writes over a tensor that holds something already, in some programs: by an in-place op, or to a name that
-- was written before.
--
-- program_ids: a list of ids, or 'all'.
-- Returns program_id, op_id, value_id (the new write) and target_id (the one that it replaces).
--
-- Example:
--   FROM in_place_writes_of([1]);
CREATE MACRO in_place_writes_of(program_ids) AS TABLE
-- The names that have more than one version.
WITH rewritten AS (
    SELECT program_id, name FROM main.ssa_values WHERE _chosen(program_id, program_ids) AND version = 1
),

-- Each version of those names, with the one before it in the same block.
versions AS MATERIALIZED (
    SELECT
        program_id,
        value_id,
        op_id,
        block_id,
        name,
        version,
        origin,
        kind,
        lag(value_id) OVER (PARTITION BY block_id, name ORDER BY version) AS previous_id
    FROM main.ssa_values
    SEMI JOIN rewritten USING (program_id, name)
    WHERE _chosen(program_id, program_ids) AND coalesce(kind, '') NOT IN ('holder', 'stack')
),

-- For each op and each such name, the last version that the op reads.
operands AS (
    SELECT uses.op_id, versions.name, max(value_id) AS value_id
    FROM main.uses
    INNER JOIN versions USING (value_id)
    WHERE _chosen(uses.program_id, program_ids)
    GROUP BY uses.op_id, versions.name
),

-- Each body and name, with the outer value that the body replaces.
-- A body's first write to an outer name replaces what would remain if the body did not run.
outer_values AS (
    SELECT blocks.block_id, versions.name, max(flows.source_id) AS value_id
    FROM versions
    INNER JOIN main.flows USING (value_id)
    INNER JOIN main.blocks ON versions.op_id = blocks.parent_op_id
    WHERE _chosen(flows.program_id, program_ids) AND versions.origin = 'merge' AND flows.kind = 'bypass'
    GROUP BY blocks.block_id, versions.name
),

-- Each result that writes a name again, with the value that it replaces.
rewrites AS (
    SELECT
        versions.program_id,
        versions.op_id,
        versions.value_id,
        coalesce(operands.value_id, versions.previous_id, outer_values.value_id) AS target_id
    FROM versions
    LEFT JOIN operands USING (op_id, name)
    LEFT JOIN outer_values USING (block_id, name)
    WHERE versions.origin = 'result' AND versions.version > 0
)

SELECT program_id, op_id, value_id, target_id FROM _in_place_results(program_ids)
UNION
SELECT program_id, op_id, value_id, target_id
FROM rewrites
WHERE target_id IN (SELECT value_id FROM versions WHERE origin <> 'undefined');

-- in_place_writes_of for all programs.
--
-- Example:
--   SELECT op_type, count(*) FROM in_place_writes JOIN ops USING (op_id) GROUP BY ALL;
CREATE VIEW in_place_writes AS
SELECT program_id, op_id, value_id, target_id FROM in_place_writes_of('all');

-- Whether a program has any of in_place_writes, in any block.
--
-- program: a program_id.
--
-- Example:
--   SELECT name, writes_in_place(program_id) FROM programs;
CREATE MACRO writes_in_place(program) AS
program IN (SELECT program_id FROM main.in_place_writes);
