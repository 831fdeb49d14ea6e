-- Statements about runs. Python runs them by name, with `library.query`.

-- name: weights_of_file
-- The hash of the weights of the version that a file holds.
SELECT weights_sha256 FROM _internal._placed_versions WHERE is_current AND path = $path AND weights_sha256 IS NOT NULL;

-- name: inferred_shapes
-- The inferred shape of each plain tensor of a program, with -1 for a size that is no number.
SELECT value_id, [coalesce(try_cast(dim AS BIGINT), -1) FOR dim IN dims]
FROM shapes
INNER JOIN main.ssa_values USING (program_id, value_id)
WHERE program_id = $program AND dims IS NOT NULL AND kind = 'tensor';

-- name: seconds_by_op
-- The rows of `_run_ops`. A fused kernel's time is shared among its ops by their MACs, or evenly if they have none.
-- Each kernel, with each op whose result it gives.
WITH RECURSIVE kernels AS MATERIALIZED (
    SELECT
        unnest($kernel_ids::INTEGER[]) AS kernel_id,
        unnest($kernels::VARCHAR[]) AS kernel,
        unnest($seconds::DOUBLE[]) AS seconds,
        unnest($are_fused::BOOLEAN[]) AS is_fused,
        unnest($op_ids::BIGINT[]) AS op_id
),

-- The ops that compute, with their MACs. Those are NULL if they could not be counted.
working AS MATERIALIZED (
    SELECT op_id, blocks.position AS block, ops.position, if(op_costs.op_id IS NULL, 0, op_costs.macs) AS macs
    FROM main.ops
    INNER JOIN main.blocks USING (program_id, block_id)
    LEFT JOIN op_costs USING (program_id, op_id)
    WHERE
        program_id = $program
        AND (
            category NOT IN ('input', 'output', 'parameter', 'constant', 'terminator', 'pack', 'unpack')
            OR op_id IN (SELECT op_id FROM kernels)
        )
),

-- Each op, with each that reads one of its results.
followers AS MATERIALIZED (
    SELECT made.op_id, uses.op_id AS follower_id
    FROM _uses_in([$program]) AS uses
    INNER JOIN _values_in([$program]) AS made USING (value_id)
),

-- The ops that follow from an input, or from what a body or a branch gives. The others are folded into constants.
unfolded (op_id) AS (
    SELECT uses.op_id
    FROM _uses_in([$program]) AS uses
    INNER JOIN _values_in([$program]) AS operand USING (value_id)
    WHERE origin IN ('argument', 'merge') OR value_id IN (SELECT value_id FROM main.inputs WHERE program_id = $program)
    UNION
    SELECT follower_id FROM unfolded INNER JOIN followers USING (op_id)
),

-- Each op, with those before it that are not folded and have no kernel of their own.
absorbed AS MATERIALIZED (
    SELECT follower_id AS op_id, followers.op_id AS earlier_id
    FROM followers
    SEMI JOIN unfolded USING (op_id)
    SEMI JOIN working USING (op_id)
    ANTI JOIN kernels USING (op_id)
),

-- The ops of each kernel.
members (kernel_id, op_id, is_fused) AS (
    SELECT kernel_id, op_id, is_fused FROM kernels
    UNION
    SELECT kernel_id, earlier_id, TRUE FROM members INNER JOIN absorbed USING (op_id) WHERE is_fused
),

-- Each with its share of the kernel's time.
shares AS (
    SELECT
        op_id,
        kernel,
        seconds * coalesce(
            coalesce(macs, 0) / nullif(sum(macs) OVER (PARTITION BY kernel_id), 0),
            1 / count(*) OVER (PARTITION BY kernel_id)
        ) AS seconds
    FROM members
    INNER JOIN working USING (op_id)
    INNER JOIN (SELECT DISTINCT kernel_id, kernel, seconds FROM kernels) AS timed USING (kernel_id)
)

SELECT block, position, macs, coalesce(sum(seconds), 0) AS seconds, arg_max(kernel, shares.seconds) AS kernel
FROM working
LEFT JOIN shares USING (op_id)
GROUP BY block, position, macs
ORDER BY block, position;

-- name: header
SELECT run, runtime, provider, is_fed, sizes, inputs_sha256, seconds FROM _internal._runs WHERE run = $run;

-- name: by_tensor
-- The tensors of a run in program order, under the names that users know.
SELECT
    coalesce(given_names.name, seen.name) AS name, op_type, layer, dtype, shape, minimum, maximum, nan_count, inf_count,
    mean, zero_count, _fits_float16(dtype, minimum, maximum, inf_count) AS fits_float16, times,
    is_output IS TRUE AS is_output, source, version, op_id, value_id
FROM _observed([$program]) AS seen
LEFT JOIN _given_names([$program]) AS given_names USING (value_id)
LEFT JOIN (FROM main.ops WHERE program_id = $program) USING (op_id)
WHERE run = $run
ORDER BY op_id NULLS FIRST, value_id;

-- name: by_op
SELECT op_type, layer, name, seconds, share, macs, kernel, op_id
FROM _timed_ops($program, $run)
ORDER BY seconds DESC, op_id;

-- name: by_layer
SELECT layer, sum(seconds) AS seconds, sum(share) AS share, _whole_sum(macs) AS macs, count(op_id) AS ops
FROM _timed_ops($program, $run)
GROUP BY layer
ORDER BY seconds DESC, min(op_id);

-- name: origins
SELECT name, op_type, layer, source, harms, message, op_id, value_id
FROM nan_origins_of([$program])
WHERE run = $run
ORDER BY step, op_id;

-- name: masks
SELECT value_id FROM main.float16_overflows WHERE run = $run AND is_mask;

-- name: remarks
-- What else a run shows, the first few of each sort. Seeded noise says nothing of a quantizer's range.
SELECT message
FROM (
    SELECT 1 AS sort, run, op_id AS place, message FROM _unfit_quantizers([$program])
    WHERE run IN (SELECT run FROM _internal._runs WHERE is_fed)
    UNION ALL
    SELECT 2, run, value_id, message FROM _unmoved_outputs([$program])
    UNION ALL
    SELECT 3, run, value_id, message FROM _misjudged_shapes([$program])
)
WHERE run = $run
QUALIFY row_number() OVER (PARTITION BY sort ORDER BY place) <= 2
ORDER BY sort, place;

-- name: latest_if_non_finite
-- The latest run of a trace, if it saw a number that is not finite.
SELECT run
FROM (
    SELECT run FROM _internal._runs INNER JOIN main.programs USING (sha256)
    WHERE program_id = $program
    ORDER BY ran_at DESC
    LIMIT 1
)
WHERE run IN (SELECT run FROM _internal._run_tensors WHERE nan_count > 0 OR inf_count > 0 OR NOT isfinite(norm));

-- name: any_fed
SELECT DISTINCT 1 FROM _internal._runs WHERE is_fed;

-- name: fed
-- The current runs on users' own inputs, with what is recorded of their files' weights.
SELECT run, runs.program_id, runs.path, ran_at, weights_sha256, weights_stamp
FROM main.runs
LEFT JOIN _internal._placed_versions AS placed ON runs.path = placed.path AND placed.is_current
WHERE runs.is_current AND is_fed;

-- name: named
-- The runs and the comparisons that have this id, or are of this model, version, file or folder.
SELECT DISTINCT ON (run) run, model, version, ran_at
FROM (
    SELECT run, model, version, path, ran_at FROM main.runs
    UNION ALL
    SELECT run, coalesce(model, name), version, path, ran_at
    FROM _internal._compared_sides
    LEFT JOIN _internal._placed_versions USING (sha256, weights_sha256)
)
WHERE $text IN (run, model, model || '@' || version) OR starts_with(path || $separator, $below)
ORDER BY ran_at;

-- name: orphans
-- The runs, and the comparisons with a side, that are of no version and of no stored trace.
SELECT run
FROM (
    SELECT run, sha256, weights_sha256 FROM _internal._runs
    UNION ALL
    SELECT run, sha256, weights_sha256 FROM _internal._compared_sides
)
ANTI JOIN _internal._versions USING (sha256, weights_sha256)
WHERE sha256 NOT IN (SELECT sha256 FROM main.programs WHERE format = 'trace');
