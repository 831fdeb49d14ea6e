-- id: shape-differs-from-run
-- severity: note
-- precision: very-high
-- only for: runs
-- title: A tensor's real shape is not the one that opgraph inferred
-- remedy: Go by the run. The file may state a wrong shape there. If it does not, this is a fault in opgraph's rule for
--   that op, and worth reporting.
--
-- Reports the first such tensor in a run on your own inputs.
--
-- Silent on sizes that were inferred as unknown.
SELECT DISTINCT ON (path) misjudged.program_id, path, value_id, message, 'shape' AS subject
FROM _misjudged_shapes('all') AS misjudged
INNER JOIN _audited_runs USING (run)
ORDER BY path, ran_at DESC;
