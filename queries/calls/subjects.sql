-- What a rule, or a view in queries/audits/facts, can be "only for". Each query gives a row if the audited programs may
-- have that subject. If not, an audit spares the planning of all that is only for it, which is most of a small audit.
-- A query may say yes too often, but never too seldom.

-- name: training
SELECT 1 FROM _losses UNION ALL SELECT 1 FROM _purposes WHERE is_trace OR NOT is_inference;

-- name: runs
SELECT 1 FROM _audited_runs;

-- name: non_finite_runs
SELECT 1 FROM _internal._run_tensors
WHERE (nan_count > 0 OR inf_count > 0 OR NOT isfinite(norm)) AND run IN (SELECT run FROM _audited_runs);

-- name: losses
-- Whatever `gradient_targets` can take for a loss, and those that the user named.
SELECT 1 FROM _named_losses
UNION ALL
SELECT 1 FROM main.ops WHERE category IN ('gradient', 'event') OR role = 'loss'
UNION ALL
SELECT 1
FROM main.outputs
INNER JOIN main.ssa_values USING (value_id)
WHERE lower(outputs.name) = 'loss' OR shape IN ([], [1]);

-- name: functions
SELECT 1 FROM main.program_properties WHERE name LIKE 'function:%';

-- name: early_reads
SELECT 1
FROM main.uses
INNER JOIN main.ssa_values AS made USING (value_id)
WHERE made.origin IN ('result', 'merge') AND made.op_id >= uses.op_id AND made.version = 0;

-- name: dead_code
SELECT 1 FROM _dead_nodes('all')
UNION ALL
SELECT 1 FROM main.programs ANTI JOIN main.outputs USING (program_id);

-- name: training_modes
SELECT 1 FROM _in_training_mode
UNION ALL
SELECT 1 FROM main.ops WHERE kind = 'uniform';

-- name: float64
SELECT 1 FROM main.ssa_values WHERE dtype = 'float64';

-- name: float16_or_infinities
SELECT 1 FROM main.ssa_values WHERE dtype = 'float16'
UNION ALL
SELECT 1 FROM main.weights WHERE dtype = 'float16' OR infinity_count > 0
UNION ALL
SELECT 1 FROM _constants WHERE isinf(_number(value));

-- name: non_finite_weights
SELECT 1 FROM main.weights WHERE nan_count > 0 OR infinity_count > 0;
