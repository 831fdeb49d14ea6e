-- The kinds of op whose derivative is infinite somewhere, each with the usual cure.
CREATE VIEW _internal._steep_kinds AS
SELECT unnest(kinds) AS kind, cure
FROM (
    VALUES
    (['sqrt', 'rsqrt', 'pow', 'elementwise_pow'], 'Keep its operand above 0, as in sqrt(x.clip(1e-12)).'),
    (
        ['log', 'log2', 'log10', 'log1p', 'logit'],
        'Clip its operand first, as in log(x.clip(1e-12)). A mask or a where() after it comes too late.'
    ),
    (
        ['divide', 'reciprocal'],
        'Keep the divisor from 0, as in x / (y + 1e-12). A mask or a where() after it comes too late.'
    ),
    (['p_norm', 'frobenius_norm', 'norm', 'dist'], 'It has no derivative at 0. Use sqrt((x * x).sum() + 1e-12).'),
    (['acos', 'asin', 'acosh', 'atanh', 'atan2'], 'Clip its operand to just inside its domain, as by 1e-6.')
) AS cures (kinds, cure);

-- The ops whose backward turns a finite gradient into one that is not, in the first pass of each run that leaves a
-- parameter such a gradient. An overflow is left out if a loss scaler follows, which skips that step.
CREATE MACRO _gradient_spoilers(program_ids) AS TABLE
-- All that was seen in the runs of traces.
WITH RECURSIVE seen AS MATERIALIZED (
    FROM _observed(program_ids) WHERE is_trace
),

-- The parameters whose gradient is not finite after the first pass that leaves any so, with when that showed.
spoiled_parameters AS MATERIALIZED (
    SELECT run, program_id, event, value_id, least(first_nan_step, first_inf_step) AS failed_at
    FROM seen
    SEMI JOIN main.parameters USING (program_id, value_id)
    WHERE NOT isfinite(norm)
    QUALIFY event = min(event) OVER (PARTITION BY run)
),

-- The gradients of that pass.
gradients AS MATERIALIZED (
    SELECT run, value_id, NOT isfinite(norm) AS is_spoiled FROM seen SEMI JOIN spoiled_parameters USING (run, event)
),

-- Each value, with each whose gradient is handed on to it: the result of an op that reads it, or an alias.
-- Only an op's first result has its gradient watched, so the others count as aliases.
handed AS MATERIALIZED (
    SELECT operand.value_id, made.value_id AS next_id, if(made.position = 0, op_id, NULL) AS op_id
    FROM _uses_in(program_ids) AS operand
    INNER JOIN _values_in(program_ids) AS made USING (program_id, op_id)
    WHERE origin = 'result' AND program_id IN (SELECT program_id FROM spoiled_parameters)
    UNION ALL
    SELECT source_id, value_id, NULL
    FROM main.flows
    WHERE _chosen(program_id, program_ids) AND program_id IN (SELECT program_id FROM spoiled_parameters)
),

-- The values that the bad gradient came through, each with the tensor that holds it: itself, or the one it aliases.
came_through (run, holder_id, value_id) AS (
    SELECT run, value_id, value_id FROM spoiled_parameters
    UNION
    SELECT came_through.run, if(op_id IS NULL, holder_id, next_id), next_id
    FROM came_through
    INNER JOIN handed USING (value_id)
    LEFT JOIN gradients ON came_through.run = gradients.run AND handed.next_id = gradients.value_id
    WHERE op_id IS NULL OR is_spoiled
),

-- The readers of each tensor whose gradient is bad although those of all its readers' results are finite.
suspects AS (
    SELECT came_through.run, holder_id, op_id, next_id AS value_id
    FROM came_through
    INNER JOIN handed USING (value_id)
    INNER JOIN gradients ON came_through.run = gradients.run AND handed.next_id = gradients.value_id
    WHERE op_id IS NOT NULL
    QUALIFY NOT bool_or(is_spoiled) OVER (PARTITION BY came_through.run, holder_id)
),

-- What the forward numbers around each op show: whether some are not finite, or lie where a derivative may be infinite.
evidence AS (
    SELECT
        run,
        touching.op_id,
        bool_or(nan_count > 0) AS touches_nan,
        bool_or(nan_count + inf_count > 0) AS touches_non_finite,
        bool_or(zero_count > 0 OR 1 IN (-minimum, maximum)) AS touches_edge
    FROM (
        SELECT op_id, value_id FROM handed
        UNION ALL
        SELECT op_id, next_id FROM handed
    ) AS touching
    INNER JOIN seen USING (value_id)
    WHERE event IS NULL
    GROUP BY ALL
),

-- The attributes of the powers of 1 or more, which are not steep.
smooth_powers AS (
    SELECT attribute_set_id FROM _internal._attribute_sets
    WHERE _chosen(program_id, program_ids) AND name IN ('y', 'exponent') AND try_cast(value AS DOUBLE) >= 1
),

-- The likeliest reader of each such tensor. A gradient is seen only as the sum over all readers.
likeliest AS (
    SELECT
        suspects.*,
        cure IS NOT NULL AND smooth_powers.attribute_set_id IS NULL AS is_steep,
        (is_steep AND touches_edge OR touches_non_finite) IS TRUE AS is_singular,
        (is_steep AND is_singular OR touches_nan) IS TRUE AS is_no_overflow
    FROM suspects
    INNER JOIN main.ops USING (op_id)
    LEFT JOIN _internal._steep_kinds USING (kind)
    LEFT JOIN smooth_powers USING (attribute_set_id)
    LEFT JOIN evidence USING (run, op_id)
    WHERE _chosen(ops.program_id, program_ids)
    QUALIFY row_number() OVER (
        PARTITION BY suspects.run, holder_id
        ORDER BY
            is_singular DESC, is_steep DESC, ops.family IN ('layout', 'indexing') OR ops.kind IN ('add', 'subtract'),
            op_id DESC
    ) = 1
),

-- The failing pass of each run, with its op.
passes AS (
    SELECT run, failing.program_id, ops.op_id AS event_id, coalesce(min(failed_at), 9e18::BIGINT) AS failed_at
    FROM spoiled_parameters AS failing
    INNER JOIN main.ops ON failing.program_id = ops.program_id AND failing.event = ops.position
    WHERE _chosen(ops.program_id, program_ids)
    GROUP BY ALL
)

-- Where no op can be told, as when a hook spoils a gradient, the pass itself is named.
SELECT DISTINCT run, program_id, coalesce(op_id, event_id) AS op_id, value_id, failed_at
FROM passes
LEFT JOIN likeliest USING (run)
WHERE
    is_no_overflow OR NOT EXISTS (
        FROM _ops_with_training_roles(program_ids) AS later
        WHERE later.program_id = passes.program_id AND later.op_id > event_id AND training_role = 'loss-scaling'
    );

-- The op of each run of a trace after which gradients vanish or explode, going backward. The gradient at the result of
-- the last layer is the measure. All before the op are over `factor` times smaller, or larger.
CREATE MACRO _gradient_drifts(program_ids, factor) AS TABLE
-- The ops that apply a parameter which learns to an activation. A penalty on the parameters alone is none.
WITH layers AS (
    SELECT uses.op_id
    FROM _uses_in(program_ids) AS uses
    INNER JOIN _values_in(program_ids) AS operand USING (value_id)
    INNER JOIN main.ops ON uses.op_id = ops.op_id
    WHERE
        _chosen(ops.program_id, program_ids)
        AND family IN ('matmul', 'convolution', 'normalization', 'embedding', 'recurrent', 'attention', 'einsum')
    GROUP BY uses.op_id
    HAVING bool_or(persistable AND NOT stop_gradient) AND bool_or(NOT persistable)
),

-- The ops that scale a branch before it is added to something.
gains AS (
    SELECT producer_id FROM main.edges
    WHERE _chosen(program_id, program_ids) AND producer_kind IN ('multiply', 'scale') AND user_kind = 'add'
),

-- The finite gradients at the results of ops. Zeros tell of a closed gate or an unused tensor, and not of scale.
gradients AS MATERIALIZED (
    SELECT run, program_id, event, op_id, norm, op_id IN (FROM layers) AS is_layer
    FROM _observed(program_ids)
    WHERE op_id IS NOT NULL AND norm > 0 AND isfinite(norm)
),

-- Each with its size against that at the last layer, up to that layer.
measured AS (
    SELECT *, norm / arg_max(norm, op_id) FILTER (is_layer) OVER pass AS ratio
    FROM gradients
    WINDOW pass AS (PARTITION BY run, event)
    QUALIFY op_id <= max(op_id) FILTER (is_layer) OVER pass
),

-- The same, once for each way of going wrong, with the first op whose gradient has not.
bounded AS (
    SELECT
        *,
        min(op_id) FILTER (if(vanishes, ratio >= 1 / factor, ratio <= factor)) OVER (PARTITION BY run, event, vanishes)
            AS boundary_id
    FROM measured, (VALUES (TRUE), (FALSE)) AS ways (vanishes)
)

SELECT
    run, program_id, boundary_id AS op_id, vanishes, arg_min(ratio, bounded.op_id) AS ratio,
    min(bounded.op_id) AS first_id
FROM bounded
WHERE is_layer AND bounded.op_id < boundary_id AND NOT (vanishes AND boundary_id IN (FROM gains))
GROUP BY run, program_id, event, boundary_id, vanishes;
