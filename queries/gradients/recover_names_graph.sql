-- Only for ProgramDesc, in which a gradient is named after its variable, with `@GRAD`.

-- ProgramDesc names a gradient after its variable. A name can be written many times, so names pair the ops first,
-- and the ops then tell which write a gradient belongs to.

-- The values of the programs that have named gradients. `stem` is the variable that a gradient's name refers to. A
-- value that a rewrite put in the place of another has that one's name, and its id as original_id.
CREATE VIEW _internal._named_values AS
FROM _declared_columns(NULL::STRUCT(
    program_id INTEGER, value_id BIGINT, op_id BIGINT, block_id BIGINT, name VARCHAR, origin VARCHAR, slot VARCHAR,
    slot_index INTEGER, position INTEGER, kind VARCHAR, original_id BIGINT, original_op_id BIGINT,
    is_recomputed BOOLEAN, is_received BOOLEAN, is_accumulator BOOLEAN, stem VARCHAR
));

CREATE MACRO _make_named_values(program_ids) AS TABLE
-- The values of those programs, under the names that the file gives them.
WITH stated AS MATERIALIZED (
    SELECT program_id, value_id, op_id, block_id, name, origin, slot, slot_index, position, kind
    FROM main.ssa_values
    WHERE
        _chosen(program_id, program_ids)
        AND program_id IN (
            SELECT program_id FROM main.ssa_values WHERE _chosen(program_id, program_ids) AND contains(name, '@GRAD')
        )
),

-- The same values under the names of their originals, with what their own names say of them.
chosen AS MATERIALIZED (
    SELECT
        stated.* REPLACE (_copied_name(coalesce(original.name, stated.name)) AS name),
        coalesce(stand_in.original_id, stated.value_id) AS original_id,
        original.op_id AS original_op_id,
        contains(stated.name, '.subprog_') AS is_recomputed,
        contains(stated.name, '@BroadCast') AS is_received,
        _is_accumulator(stated.name) AS is_accumulator
    FROM stated
    LEFT JOIN _stand_ins(program_ids) AS stand_in USING (value_id)
    LEFT JOIN stated AS original ON stand_in.original_id = original.value_id
),

-- The distinct names of each program.
names AS MATERIALIZED (
    SELECT DISTINCT program_id, name FROM chosen
),

-- Each name of a gradient, with its part before `@GRAD`, once for each number of prefixes `grad/` to strip from that.
parsed AS (
    SELECT
        program_id,
        name,
        regexp_extract(name, '^(.+)@GRAD(_\d+)?(@.*)?$', 1) AS prefixed,
        unnest(range(len(regexp_extract(name, '^(grad/)*')) // 5 + 1)) AS stripped
    FROM names
    WHERE contains(name, '@GRAD')
),

-- Each name of a gradient, with the name of its variable. Pass n > 1 avoids a clash with n prefixes `grad/`, which may
-- stand before those of an earlier pass.
stems AS (
    SELECT parsed.program_id, parsed.name, arg_min(names.name, if(stripped = 1, len(prefixed), stripped)) AS stem
    FROM parsed
    INNER JOIN names ON parsed.program_id = names.program_id AND parsed.prefixed[5 * parsed.stripped + 1:] = names.name
    GROUP BY parsed.program_id, parsed.name
)

SELECT chosen.*, stems.stem FROM chosen LEFT JOIN stems USING (program_id, name);

-- Each operand, with the name, stem and writer of its value. A stand-in has the id of its original.
CREATE VIEW _internal._named_reads AS
FROM _declared_columns(NULL::STRUCT(
    op_id BIGINT, slot VARCHAR, slot_index INTEGER, value_id BIGINT, name VARCHAR, stem VARCHAR, kind VARCHAR,
    producer_id BIGINT
));

CREATE MACRO _make_named_reads(program_ids) AS TABLE
SELECT
    uses.op_id, uses.slot, uses.slot_index, held.original_id AS value_id, held.name, held.stem, held.kind,
    held.op_id AS producer_id
FROM main.uses
INNER JOIN _named_values AS held USING (value_id)
WHERE _chosen(uses.program_id, program_ids);

-- The results that the ops list.
CREATE VIEW _internal._named_writes AS
FROM _declared_columns(NULL::STRUCT(
    program_id INTEGER, value_id BIGINT, op_id BIGINT, block_id BIGINT, name VARCHAR, origin VARCHAR, slot VARCHAR,
    slot_index INTEGER, position INTEGER, kind VARCHAR, original_id BIGINT, original_op_id BIGINT,
    is_recomputed BOOLEAN, is_received BOOLEAN, is_accumulator BOOLEAN, stem VARCHAR
));

-- Each op, with whether it belongs to the backward pass. `job` is the role of a backward op that differentiates no
-- forward op. `pass` counts the seeds so far.
CREATE VIEW _internal._named_all_ops AS
FROM _declared_columns(NULL::STRUCT(
    program_id INTEGER, op_id BIGINT, block_id BIGINT, is_abandoned BOOLEAN, op_type VARCHAR, category VARCHAR,
    gradient_op VARCHAR, training_role VARCHAR, repeated_id BIGINT, is_backward BOOLEAN, job VARCHAR, pass BIGINT
));

CREATE MACRO _make_named_all_ops(program_ids) AS TABLE
-- What the results of each op show of it.
WITH _writers AS (
    SELECT
        op_id,
        bool_or(stem IS NOT NULL) AS writes_gradient,
        bool_and(is_accumulator) AS accumulates,
        bool_or(is_received) AS makes_room,
        bool_or(is_recomputed) AS recomputes,
        min(original_op_id) FILTER (is_recomputed) AS repeated_id
    FROM _named_writes
    GROUP BY op_id
),

-- The attribute `value`, as a number: what a constant is filled with.
_amounts AS (
    SELECT attribute_set_id, try_cast(value AS DOUBLE) AS amount
    FROM _internal._attribute_sets
    WHERE _chosen(program_id, program_ids) AND name = 'value'
),

-- The ops that read and write one gradient variable.
_in_place AS (
    SELECT DISTINCT op_id
    FROM _named_reads
    INNER JOIN _named_writes USING (op_id, name)
    WHERE _named_reads.stem IS NOT NULL
)

SELECT
    ops.program_id,
    ops.op_id,
    ops.block_id,
    abandoned.block_id IS NOT NULL AS is_abandoned,
    op_type,
    ops.category,
    known.gradient_op,
    known.training_role,
    writers.repeated_id,
    ops.category = 'gradient'
    -- A quantizer has the role of the first op that reads it, which may be a recomputed one.
    OR (coalesce(ops.role IN ('backward', 'seed'), writes_gradient, FALSE) AND ops.category <> 'quantize')
    -- Mixed precision moves the cast of a weight's gradient into the update, and fleet gives `depend` no role.
    OR (writes_gradient IS TRUE AND (ops.kind = 'cast' OR training_role IS NOT DISTINCT FROM 'order'))
        AS is_backward,
    CASE
        WHEN training_role IN ('order', 'buffer') THEN 'order'
        WHEN training_role <> 'loss-scaling' OR writers.makes_room THEN 'exchange'
        WHEN writers.recomputes THEN 'recompute'
        WHEN writers.accumulates THEN 'accumulate'
        WHEN (is_backward AND writes_gradient) IS NOT TRUE THEN NULL
        WHEN op_type IN ('sum', 'grad_add') THEN 'sum'
        WHEN ops.category = 'constant' OR ops.kind = 'full_like' OR starts_with(op_type, 'fill_zeros_like')
            THEN if(ops.role = 'seed' OR _amounts.amount <> 0, 'seed', 'zero')
        WHEN ops.kind = 'scale' AND _in_place.op_id IS NOT NULL THEN 'scale'
    END AS job,
    count(*) FILTER (job = 'seed') OVER (PARTITION BY ops.program_id ORDER BY ops.op_id) AS pass
FROM main.ops
LEFT JOIN main.op_catalog AS known USING (dialect, op_type)
LEFT JOIN _amounts USING (attribute_set_id)
LEFT JOIN _abandoned_blocks(program_ids) AS abandoned ON ops.block_id = abandoned.block_id
LEFT JOIN _writers AS writers ON ops.op_id = writers.op_id
LEFT JOIN _in_place ON ops.op_id = _in_place.op_id
WHERE _chosen(ops.program_id, program_ids) AND ops.program_id IN (SELECT program_id FROM _named_values);

-- Those ops, without the ones in blocks that nothing runs.
CREATE VIEW _internal._named_ops AS
FROM _declared_columns(NULL::STRUCT(
    program_id INTEGER, op_id BIGINT, block_id BIGINT, is_abandoned BOOLEAN, op_type VARCHAR, category VARCHAR,
    gradient_op VARCHAR, training_role VARCHAR, repeated_id BIGINT, is_backward BOOLEAN, job VARCHAR, pass BIGINT
));
