-- The loaded tensors that only the update of a training program reads, after its backward pass: accumulators, averages,
-- slow weights and counters. A float that the file calls a parameter is none of these.
CREATE MACRO _update_state(program_ids) AS TABLE
-- The programs with a backward pass and an optimizer, each with its last gradient op.
WITH training AS MATERIALIZED (
    SELECT program_id, last_gradient_id
    FROM _backward_spans(program_ids)
    WHERE program_id IN (
        SELECT program_id FROM main.ops WHERE _chosen(program_id, program_ids) AND category = 'optimizer'
    )
),

-- The persistent tensors that are read only after the backward pass, and never as the parameter to update.
-- By name, since an op may read a later write of the tensor than the one that was loaded.
read_late AS (
    SELECT program_id, used.name
    FROM main.uses
    INNER JOIN training USING (program_id)
    INNER JOIN main.ssa_values AS used USING (program_id, value_id)
    WHERE _chosen(program_id, program_ids) AND used.persistable
    GROUP BY program_id, used.name, last_gradient_id
    HAVING min(uses.op_id) > last_gradient_id AND NOT bool_or(lower(uses.slot) IS NOT DISTINCT FROM 'param')
)

SELECT value_id
FROM main.parameters
INNER JOIN main.ssa_values AS loaded USING (program_id, value_id)
SEMI JOIN read_late ON loaded.program_id = read_late.program_id AND loaded.name = read_late.name
WHERE _chosen(program_id, program_ids) AND (parameters.is_parameter AND contains(loaded.dtype, 'float')) IS NOT TRUE;

-- What each tensor that some programs load is for. `is_parameter` is true of what the live model lists as its
-- parameters, which in Paddle includes the running statistics of its norms.
--
-- program_ids: a list of ids, or 'all'.
-- Returns program_id, name, value_id, role, is_parameter, dtype, shape, elements and bytes.
--
-- Example:
--   SELECT role, sum(elements) FROM loaded_tensors_of([1]) GROUP BY role;
CREATE MACRO loaded_tensors_of(program_ids) AS TABLE
-- The few slots that show what a tensor is.
WITH telling_slots AS (
    SELECT
        dialect,
        op_type,
        name AS slot,
        CASE
            WHEN category = 'optimizer' AND role = 'param' THEN 'weight'
            WHEN category = 'optimizer' AND role <> 'grad' THEN 'optimizer state'
            WHEN family = 'normalization' AND role IN ('mean', 'variance') THEN 'statistic'
            WHEN role LIKE '%zero\_point' ESCAPE '\' THEN 'quantization'
            WHEN
                (category IN ('quantize', 'fake_quantize', 'observer') OR family IN ('convolution', 'matmul'))
                AND regexp_matches(role, 'scales?$|^in_(accum|state)$')
                THEN 'quantization'
        END AS sign
    FROM main.op_slots
    INNER JOIN main.op_catalog USING (dialect, op_type)
    WHERE direction = 'input' AND sign IS NOT NULL
),

-- Each value that is read in such a slot, with what the slot shows.
telling_uses AS MATERIALIZED (
    SELECT uses.program_id, value_id, sign
    FROM main.uses
    INNER JOIN main.ops USING (op_id)
    INNER JOIN telling_slots USING (dialect, op_type, slot)
    WHERE _chosen(uses.program_id, program_ids) AND slot IN (SELECT slot FROM telling_slots)
),

-- Each tensor that is read in such a slot, with one of the roles that its slots show.
-- By name, since an op may read a later write of the tensor than the one that was loaded.
signs AS (
    SELECT uses.program_id, used.name, max(sign) AS sign
    FROM telling_uses AS uses
    INNER JOIN main.ssa_values AS used USING (value_id)
    WHERE _chosen(used.program_id, program_ids) AND used.persistable IS NOT FALSE
    GROUP BY ALL
)

SELECT
    parameters.program_id,
    parameters.name,
    value_id,
    CASE
        WHEN sign IS NOT NULL THEN sign
        WHEN state.value_id IS NOT NULL THEN 'optimizer state'
        WHEN parameters.value IS NOT NULL THEN 'constant'
        -- Nothing learns an index, a counter or a mask. Narrower integers can be quantized weights.
        WHEN NOT parameters.is_parameter OR typed.dtype IN ('int64', 'bool') THEN 'buffer'
        -- A training program marks its parameters, and says nothing of its other tensors.
        WHEN parameters.is_parameter IS NULL AND bool_or(parameters.is_parameter) OVER in_program THEN 'buffer'
        WHEN typed.dtype = 'uint8' AND NOT typed.persistable THEN 'buffer'  -- a random state
        ELSE 'weight'
    END AS role,
    role IN ('weight', 'statistic') AS is_parameter,
    typed.dtype,
    typed.shape,
    element_count(typed.shape) AS elements,
    tensor_bytes(typed.dtype, typed.shape) AS bytes
FROM main.parameters
INNER JOIN main.ssa_values AS typed USING (program_id, value_id)
LEFT JOIN _update_state(program_ids) AS state USING (value_id)
LEFT JOIN signs ON parameters.program_id = signs.program_id AND typed.name = signs.name
WHERE _chosen(parameters.program_id, program_ids)
WINDOW in_program AS (PARTITION BY parameters.program_id);

-- What each tensor that a program loads is for: the model's parameters apart from optimizer state, buffers and
-- constants. The table `parameters` lists them all alike.
--
-- Example:
--   SELECT program_id, sum(elements) FROM loaded_tensors WHERE is_parameter GROUP BY ALL;
CREATE VIEW loaded_tensors AS
SELECT * FROM loaded_tensors_of('all');

-- An aggregate: the sum, or NULL if a part is unknown.
CREATE MACRO _whole_sum(part) AS
CASE WHEN count(part) = count(*) THEN try_cast(sum(part) AS BIGINT) END;
