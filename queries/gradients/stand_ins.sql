-- Only for ProgramDesc. Fleet, recompute and quantization rewrite a program after its backward
-- pass is built, and name what they add after what it replaces.

-- The variable that a recomputed value repeats, or that a rank's copy of another rank's weight holds.
CREATE MACRO _copied_name(name) AS
regexp_replace(name, '(\.subprog_\d+|@BroadCast_\d+)+$', '');

-- The weight that a name is about, if it is that of a gradient, a copy or a cast of one.
CREATE MACRO _weight_name(name) AS
regexp_replace(name, '^(grad/)+|(\.cast_[a-z]+\d+)?(\.subprog_\d+)?(@(GRAD|BroadCast).*)?$', '', 'g');

-- Whether a name is that of a sum of gradients over several steps or micro-batches.
CREATE MACRO _is_accumulator(name) AS
regexp_matches(name, '@GRAD.*@(MERGED|Gradi[ae]ntMerge)');

-- The values that such a rewrite put in the place of an earlier one, each with that original_id. The backward pass
-- knows only the original, so a gradient goes straight to it.
CREATE MACRO _stand_ins(program_ids) AS TABLE
-- The values of the ProgramDesc programs that hold a backward pass.
WITH named AS MATERIALIZED (
    SELECT program_id, value_id, op_id, name, origin
    FROM main.ssa_values
    SEMI JOIN _backward_spans(program_ids) USING (program_id)
    WHERE
        _chosen(program_id, program_ids)
        AND program_id IN (SELECT program_id FROM main.programs WHERE format = 'program_desc')
),

-- What an op hands on under the same name, such as a weight that is broadcast.
handed_on AS (
    SELECT DISTINCT made.program_id, made.value_id, made.name
    FROM _ops_with_training_roles(program_ids) AS passing
    INNER JOIN named AS made USING (op_id)
    INNER JOIN _uses_in(program_ids) AS uses USING (op_id)
    INNER JOIN named AS given ON _keyed(uses.value_id, made.name) = _keyed(given.value_id, given.name)
    WHERE passing.training_role IN ('order', 'broadcast') AND NOT contains(made.name, '@GRAD')
),

-- The names of the variables that have a gradient.
differentiated AS MATERIALIZED (
    SELECT DISTINCT program_id, split_part(name, '@GRAD', 1) AS name FROM named WHERE contains(name, '@GRAD')
),

-- A quantizer that came after the backward pass: its operand has a gradient, and its result has none.
quantized AS (
    SELECT
        program_id,
        value_id,
        regexp_replace(name, '((\.skip)?\.(de)?quantized|\.quant_dequant)+$', '') AS source_name
    FROM named
    ANTI JOIN differentiated USING (program_id, name)
    WHERE contains(name, 'quant') AND source_name <> name
),

-- Each value that takes the place of another, with the name of that one.
stand_ins AS MATERIALIZED (
    SELECT program_id, value_id, regexp_replace(name, '\.subprog_\d+$', '') AS name FROM handed_on
    UNION
    SELECT quantized.*
    FROM quantized
    SEMI JOIN differentiated ON quantized.program_id = differentiated.program_id AND source_name = differentiated.name
    UNION
    SELECT program_id, value_id, regexp_replace(name, '\.subprog_\d+$', '') AS source_name
    FROM named
    WHERE contains(name, '.subprog_') AND source_name <> name
    UNION
    -- A gradient after a write to the buffer that it is a part of.
    SELECT program_id, value_id, name FROM named WHERE origin = 'alias' AND contains(name, '@GRAD')
),

-- The values that have such a name and are no stand-ins themselves.
originals AS (
    SELECT program_id, value_id, name
    FROM named
    SEMI JOIN stand_ins USING (program_id, name)
    ANTI JOIN stand_ins AS own USING (value_id)
)

SELECT stand_ins.value_id, originals.value_id AS original_id
FROM stand_ins
ASOF INNER JOIN originals
    ON
        stand_ins.program_id = originals.program_id AND stand_ins.name = originals.name
        AND stand_ins.value_id > originals.value_id;
