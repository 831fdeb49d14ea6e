-- id: quantizer-range
-- severity: warning
-- precision: medium
-- only for: runs
-- title: A quantizer's range does not fit its tensor
-- remedy: Calibrate again, on inputs like these. If a few outliers set the range, keep that tensor in floats.
--
-- Reports an 8-bit quantizer that, in a run on your own inputs, clips over 5% of the numbers to the ends of its
-- range, or uses at most 8 of its levels.
--
-- Silent on weights, on tensors of under 64 numbers or of only a few different ones, such as masks, and on a ReLU or a
-- ReLU6 that was folded into the range.
SELECT unfit.program_id, path, op_id, message, saturates::VARCHAR AS subject
FROM _unfit_quantizers('all') AS unfit
INNER JOIN _audited_runs USING (run)
QUALIFY row_number() OVER (PARTITION BY path, op_id ORDER BY ran_at DESC) = 1;
