-- id: value-not-finite
-- severity: error
-- precision: very-high
-- only for: non-finite runs
-- yields to: weights-not-finite
-- title: A NaN or an infinity is born in a run, and harms an output, a loss or a gradient
-- remedy: Mend the op that the message names, or what it reads. All that follows it is a consequence.
--
-- Reports each op at which such a number is born, in a traced step or in a run on your own inputs (`run --feed`).
--
-- Silent on runs on seeded inputs and on those of earlier weights, on the infinities of a mask, on what a later op
-- discards, and on an overflow that a loss scaler handles.
SELECT
    origins.program_id,
    path,
    op_id,
    value_id,
    message,
    concat(op_type, layer, if(op_id IS NULL, name, '')) AS subject
FROM nan_origins_of('all') AS origins
INNER JOIN _audited_runs USING (run)
QUALIFY row_number() OVER (PARTITION BY path, coalesce(op_id, -value_id) ORDER BY ran_at DESC, step) = 1;
