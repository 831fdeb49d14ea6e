-- Statements that save findings. Python runs them by name, with `library.query`.

-- name: forget_findings
-- Makes room for new findings of these rules in these files, and in these programs without one.
DELETE FROM main.findings
WHERE audit = $name AND list_contains($rules, rule) AND (
    path IN (SELECT unnest($paths::VARCHAR[]))
    OR path IS NULL AND sha256 IN (SELECT sha256 FROM main.programs WHERE list_contains($ids, program_id))
);

-- name: save_findings
-- Ids do not outlast a new reading, so they are left out.
INSERT INTO main.findings BY NAME
SELECT $name AS audit, COLUMNS(lambda c: c NOT IN ('program_id', 'op_id', 'value_id', 'shard', 'format'))  -- noqa: CP01
FROM _incoming;

-- name: refused_ops
-- The ops that the target does not take, or may not.
SELECT op_id FROM main.ops INNER JOIN _target_ops USING (dialect, op_type) WHERE is_supported IS NOT TRUE
UNION
SELECT op_id FROM _refused_forms
UNION
SELECT op_id FROM _without_kernel;
