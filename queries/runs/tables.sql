-- Each time that a saved model was run, or a step was traced. A run belongs to a program with some weights, so it has a
-- row for each file that holds those now, or else one for the last version that did.
--
-- Example:
--   SELECT model, runtime, sizes, seconds FROM runs WHERE is_current ORDER BY ran_at;
CREATE VIEW runs AS
-- Each run, with each version that has its program and weights.
WITH placed AS (
    SELECT
        ran.*,
        coalesce(placed.model, programs.name) AS model,
        placed.version,
        placed.path,
        placed.position,
        programs.program_id,
        coalesce(
            placed.is_current,
            programs.format = 'trace' AND ran.ran_at IS NOT DISTINCT FROM max(ran.ran_at) OVER (PARTITION BY sha256),
            FALSE
        ) AS is_current
    FROM _internal._runs AS ran
    LEFT JOIN _internal._placed_versions AS placed USING (sha256, weights_sha256)
    LEFT JOIN main.programs USING (sha256)
)

SELECT
    run, model, version, path, program_id, is_current, is_fed, ran_at, runtime, provider, sizes, inputs_sha256, seconds,
    sha256
FROM placed
QUALIFY is_current OR row_number() OVER (PARTITION BY run ORDER BY is_current DESC, position DESC, path) = 1;

-- The facts on each tensor and gradient in the runs of some programs, with its ids.
CREATE MACRO _observed(program_ids) AS TABLE
SELECT facts.*, program_id, value_id, made.op_id, is_trace
FROM (SELECT program_id, sha256, format = 'trace' AS is_trace FROM main.programs) AS programs
INNER JOIN _internal._runs USING (sha256)
INNER JOIN _internal._run_tensors AS facts USING (run)
INNER JOIN (
    SELECT program_id, name, version, value_id, op_id FROM _values_in(program_ids)
) AS made USING (program_id, name, version)
WHERE _chosen(programs.program_id, program_ids);

-- The same facts for all runs, also of the programs that are no longer stored. Those have no ids.
CREATE VIEW _internal._run_values AS
SELECT facts.*, program_id, value_id, made.op_id
FROM _internal._run_tensors AS facts
INNER JOIN _internal._runs USING (run)
LEFT JOIN (SELECT program_id, sha256 FROM main.programs) AS programs USING (sha256)
LEFT JOIN (
    SELECT program_id, name, version, value_id, op_id FROM main.ssa_values
) AS made USING (program_id, name, version);

-- Whether float16 holds a tensor's numbers. NULL for other types than floats.
CREATE MACRO _fits_float16(dtype, minimum, maximum, inf_count) AS
CASE
    WHEN dtype = 'float16' THEN inf_count = 0
    WHEN dtype IN ('float32', 'float64', 'bfloat16') THEN coalesce(greatest(-minimum, maximum) < 65520, TRUE)
END;

-- What was seen of each tensor in each run. In a loop, the facts are over all rounds. A trace has a row only for a
-- tensor that is not finite, and for those around an op that may be to blame.
--
-- Example:
--   SELECT name, zero_count / elements AS zeros FROM run_tensors ORDER BY zeros DESC, name LIMIT 3;
CREATE VIEW run_tensors AS
SELECT
    run, program_id, value_id, op_id, name, version, dtype, shape, times, elements, minimum, maximum, mean, nan_count,
    inf_count, negative_inf_count, zero_count, minimum_count, maximum_count, level_count,
    _fits_float16(dtype, minimum, maximum, inf_count) AS fits_float16, inferred_shape, depends_on_inputs
FROM _internal._run_values
WHERE event IS NULL;

-- The gradient of each parameter, and of each op's first result, in each backward pass of each run of a trace.
--
-- Example:
--   SELECT run, name, norm FROM run_gradients JOIN parameters USING (program_id, value_id, name) ORDER BY ALL;
CREATE VIEW run_gradients AS
SELECT
    run, seen.program_id, passes.op_id AS event_id, value_id, seen.op_id, coalesce(parameters.name, seen.name) AS name,
    dtype, shape, norm, nan_count, inf_count
FROM _internal._run_values AS seen
INNER JOIN main.ops AS passes ON seen.program_id = passes.program_id AND seen.event = passes.position
LEFT JOIN main.parameters USING (value_id);

-- The time of each op in each run of a saved model.
--
-- Example:
--   SELECT op_type, sum(seconds) FROM run_ops JOIN ops USING (program_id, op_id) GROUP BY ALL ORDER BY 2 DESC;
CREATE VIEW run_ops AS
SELECT run, programs.program_id, op_id, timed.seconds, macs, kernel
FROM _internal._run_ops AS timed
INNER JOIN _internal._runs USING (run)
LEFT JOIN main.programs USING (sha256)
LEFT JOIN main.blocks ON programs.program_id = blocks.program_id AND timed.block = blocks.position
LEFT JOIN main.ops ON blocks.block_id = ops.block_id AND timed.position = ops.position;

-- The ops of one run with their times, and a last row for the time that no op accounts for.
CREATE MACRO _timed_ops(program, run_id) AS TABLE
-- The ops, each with the name of its first result.
WITH timed AS MATERIALIZED (
    SELECT op_id, op_type, layer, names.name, seconds, macs, kernel
    FROM main.run_ops
    INNER JOIN main.ops USING (program_id, op_id)
    LEFT JOIN (
        SELECT op_id, arg_min(name, value_id) AS name FROM _values_in([program]) GROUP BY op_id
    ) AS names USING (op_id)
    WHERE program_id = program AND run = run_id
),

-- The time of the run that nothing disturbed.
whole AS (
    SELECT seconds AS total FROM _internal._runs WHERE run = run_id
)

SELECT * EXCLUDE (total), seconds / total AS share
FROM (
    FROM timed
    UNION ALL BY NAME
    SELECT '(not attributed)' AS layer, total - (SELECT coalesce(sum(seconds), 0) FROM timed) AS seconds, 0 AS macs
    FROM whole
) AS parts, whole
WHERE op_id IS NOT NULL OR seconds > total / 1000;

-- The tensors of the current runs that float16 does not hold: those of float16 with an infinity, and wider ones with a
-- number beyond 65,504. A mask on its way into a softmax is among them, and is harmless unless it covers a whole row.
--
-- Example:
--   SELECT model, count(*) FROM float16_overflows WHERE NOT is_mask GROUP BY ALL;
CREATE VIEW float16_overflows AS
-- The tensors that do not fit, each with whether that is only for its negative numbers.
WITH RECURSIVE too_large AS MATERIALIZED (
    SELECT *, coalesce(maximum < 65520, TRUE) AND inf_count = negative_inf_count AS is_negative
    FROM main.run_tensors
    WHERE NOT fits_float16 AND program_id IS NOT NULL
),

-- Each of the negative ones, with each op that reads it.
reads AS MATERIALIZED (
    SELECT run, too_large.value_id, too_large.op_id, reader.op_id AS reader_id, reader.family
    FROM too_large
    INNER JOIN main.operands USING (program_id, value_id)
    INNER JOIN main.ops AS reader ON operands.op_id = reader.op_id
    WHERE is_negative
),

-- Those that go into a softmax, or into another such tensor.
masks (run, value_id, op_id) AS (
    SELECT run, value_id, op_id FROM reads WHERE family IN ('softmax', 'attention')
    UNION
    SELECT reads.run, reads.value_id, reads.op_id
    FROM masks
    INNER JOIN reads ON masks.run = reads.run AND masks.op_id = reads.reader_id
)

SELECT
    run, model, path, too_large.program_id, value_id, op_id, name, op_type, layer, dtype, minimum, maximum, inf_count,
    (run, value_id) IN (SELECT (run, value_id) FROM masks) AS is_mask
FROM too_large
INNER JOIN main.runs USING (run)
LEFT JOIN main.ops USING (op_id)
WHERE is_current;

-- The name by which users know each output, input and weight of some programs. An output's name wins.
CREATE MACRO _given_names(program_ids) AS TABLE
SELECT value_id, arg_min(name, rank) AS name, bool_or(rank = 1) AS is_output, bool_or(rank = 2) AS is_input
FROM (
    SELECT program_id, value_id, name, 1 AS rank FROM main.outputs
    UNION ALL
    SELECT program_id, value_id, name, 2 FROM main.inputs
    UNION ALL
    SELECT program_id, value_id, name, 3 FROM main.parameters
)
WHERE _chosen(program_id, program_ids)
GROUP BY value_id;
