-- The labels of models and of single versions, as they were given.
--
-- Example:
--   SELECT value AS team, count(*) FROM labels WHERE key = 'team' GROUP BY team;
CREATE VIEW labels AS
SELECT models.name AS model, placed.version, key, value
FROM _internal._labels
INNER JOIN _internal._models AS models USING (model_key)
LEFT JOIN _internal._placed_versions AS placed USING (model_key, version_key)
WHERE value IS NOT NULL;

-- The labels that hold for each stored file: those of its version, and else those of its model.
--
-- Example:
--   SELECT value AS team, count(*) FROM file_labels JOIN ops USING (program_id) WHERE key = 'team' GROUP BY team;
CREATE VIEW file_labels AS
SELECT program_id, path, model, version, key, arg_max(value, given.version_key IS NOT NULL) AS value
FROM _internal._placed_versions AS placed
INNER JOIN _internal._labels AS given USING (model_key)
WHERE is_current AND value IS NOT NULL AND coalesce(given.version_key = placed.version_key, TRUE)
GROUP BY ALL;
