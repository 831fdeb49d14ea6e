-- id: value-not-finite
-- severity: error
-- precision: very-high
-- only for: non-finite runs
-- yields to: weights-not-finite
-- title: A NaN or an infinity is born in a run, and harms an output, a loss, a gradient or a weight
-- remedy: Mend the op that the message names, or what it reads. All that follows it is a consequence.
--
-- Reports each op at which such a number is born, in a traced step or in a run on your own inputs (`run --feed`).
-- If a traced step starts with weights that are not finite, it reports the earlier run of that step which spoiled them.
--
-- Silent on runs on seeded inputs and on those of earlier weights, on the infinities of a mask, on what a later op
-- discards, and on an overflow that a loss scaler handles.
WITH origins AS MATERIALIZED (
    -- The origins in all runs, with whether each is a weight that was spoiled before its run began.
    SELECT *, value_id IN (SELECT value_id FROM main.parameters) AS is_inherited FROM nan_origins_of('all')
),

-- The runs of traces that began with such a weight.
heirs AS MATERIALIZED (
    SELECT DISTINCT run FROM origins WHERE is_inherited AND program_id IN (FROM _traces)
),

-- Each of those, with the last run of its trace before it that began with sound weights, if that has an origin.
spoilers AS (
    SELECT heir.run, arg_max(earlier.run, earlier.ran_at) AS earlier_run
    FROM (FROM _internal._runs SEMI JOIN heirs USING (run)) AS heir
    INNER JOIN (FROM _internal._runs ANTI JOIN heirs USING (run)) AS earlier USING (sha256)
    WHERE earlier.ran_at < heir.ran_at
    GROUP BY heir.run
    HAVING earlier_run IN (SELECT run FROM origins)
)

SELECT
    origins.program_id,
    path,
    op_id,
    value_id,
    if(earlier_run IS NULL, '', 'An earlier step spoiled the weights. In it: ') || message AS message,
    concat(op_type, layer, if(op_id IS NULL, name, '')) AS subject
FROM _audited_runs AS audited
LEFT JOIN spoilers USING (run)
INNER JOIN origins ON coalesce(earlier_run, audited.run) = origins.run
QUALIFY row_number() OVER (PARTITION BY path, coalesce(op_id, -value_id) ORDER BY ran_at DESC, step) = 1;
