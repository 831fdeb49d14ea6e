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

-- The weights that hold several numbers in each byte, with how many they hold in all if the op states that.
CREATE MACRO _packed_weights(program_ids) AS TABLE
SELECT
    value_id,
    max(try_cast(value AS BIGINT)) FILTER (name = 'K') * max(try_cast(value AS INTEGER)) FILTER (name = 'N') AS numbers,
    coalesce(
        arg_max(try_cast(value AS INTEGER), len(name))
        FILTER (name IN ('bits', 'expert_weight_bits', slot[:4] || 'expert_weight_bits')),
        4
    ) AS bits
FROM main.ops
INNER JOIN main.uses USING (program_id, op_id)
LEFT JOIN _internal._attribute_sets USING (program_id, attribute_set_id)
WHERE
    _chosen(program_id, program_ids)
    AND kind IN ('mat_mul_nbits', 'mat_mul_bnb4', 'mat_mul_packed', 'gather_block_quantized', 'qmo_e')
    AND (slot IN ('B', 'data') OR ends_with(slot, '_experts_weights'))
GROUP BY value_id;

-- The parameters that the ops of a classical model keep in their attributes: coefficients, thresholds and leaves.
CREATE MACRO _attribute_parameters(program_ids) AS TABLE
-- Each such attribute, with its length. It is a list, or describes a long one or a tensor by its shape.
WITH lists AS (
    SELECT
        program_id,
        op_id,
        CASE
            WHEN starts_with(value, '{') THEN try_cast(regexp_extract(value, '"shape": ?\[(\d+)\]', 1) AS BIGINT)
            ELSE len(value) - len(replace(value, ',', '')) + (value <> '[]')::INTEGER
        END AS elements,
        if(contains(value, 'float64'), 8, 4) AS element_bytes
    FROM main.ops
    INNER JOIN _internal._attribute_sets USING (program_id, attribute_set_id)
    WHERE
        _chosen(program_id, program_ids) AND family = 'model'
        AND regexp_matches(name, '^(coefficients|intercepts|rho|support_vectors|nodes_(values|splits)|\w+_weights)')
)

SELECT program_id, op_id, elements, elements * element_bytes AS bytes FROM lists;

-- The numbers and the bytes of the parameters of each program that has any. NULL if a tensor's size is unknown.
CREATE MACRO _parameter_totals(program_ids) AS TABLE
SELECT program_id, _whole_sum(elements) AS elements, _whole_sum(bytes) AS bytes
FROM (
    SELECT program_id, elements, bytes FROM loaded_tensors_of(program_ids) WHERE is_parameter
    UNION ALL
    SELECT program_id, elements, bytes FROM _attribute_parameters(program_ids)
) AS parts
GROUP BY program_id;

-- What each tensor that some programs load is for. `is_parameter` is true of what the live model lists as its
-- parameters, which in Paddle includes the running statistics of its norms.
--
-- program_ids: a list of ids, or 'all'.
-- Returns program_id, name, value_id, role, is_parameter, dtype, shape, elements (the numbers that it holds, also
-- where several share a byte) and bytes.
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
            WHEN role IN ('cos_cache', 'sin_cache') THEN 'buffer'
            WHEN regexp_matches(role, 'zero_points?$|^(scales|absmax|g_idx)$') THEN 'quantization'
            WHEN
                (
                    category IN ('quantize', 'fake_quantize', 'observer')
                    OR family IN ('convolution', 'matmul', 'recurrent', 'attention')
                )
                AND regexp_matches(role, 'scales?$|^in_(accum|state)$') AND role <> 'norm_scale'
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
        -- onnxruntime's quantizer applies a scale with a plain Mul, and only its name tells.
        WHEN
            ends_with(parameters.name, '_scale') AND count(*) OVER (
                PARTITION BY parameters.program_id, regexp_replace(parameters.name, '_(scale|quantized)$', '_')
            ) > 1
            THEN 'quantization'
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
    coalesce(packed.numbers, element_count(typed.shape) * if(typed.dtype = 'uint8', 8 // coalesce(bits, 8), 1))
        AS elements,
    tensor_bytes(typed.dtype, typed.shape) AS bytes
FROM main.parameters
INNER JOIN main.ssa_values AS typed USING (program_id, value_id)
LEFT JOIN _update_state(program_ids) AS state USING (value_id)
LEFT JOIN _packed_weights(program_ids) AS packed USING (value_id)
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
