-- Statements of a merge. Python runs them by name, with `library.query`.

-- name: users_objects
-- The tables and views that opgraph did not install.
SELECT table_name
FROM information_schema.tables
WHERE table_catalog = current_database()
AND table_name NOT IN (SELECT name FROM _internal._library) AND table_name <> 'alembic_version'
ORDER BY 1;

-- name: map_digests
-- A hash of each saved gradient map, whatever its name.
-- Each link of ops or of values in each map, as JSON without the name of the map.
WITH links AS (
    SELECT map_name AS name, json_merge_patch(to_json(o), '{"map_name": null}') AS link
    FROM main.gradient_map_ops AS o
    UNION ALL
    SELECT map_name, json_merge_patch(to_json(v), '{"map_name": null}') FROM main.gradient_map_values AS v
)

SELECT name, md5(concat(sha256, block, string_agg(link, '' ORDER BY link::TEXT)))
FROM main.gradient_maps LEFT JOIN links USING (name)
GROUP BY name, sha256, block
ORDER BY name;

-- name: add_audits
-- Audits of one name become one.
MERGE INTO main.audits USING _incoming USING (audit)  -- noqa: PRS
WHEN MATCHED THEN UPDATE SET saved_at = greatest(audits.saved_at, _incoming.saved_at)
WHEN NOT MATCHED THEN INSERT BY NAME;

-- name: choose_files
-- Of two rows for one path, that of the file's later state wins. `_incoming` has the source's files and programs.
CREATE TEMP TABLE _merged_files AS
SELECT
    theirs.path, programs.program_id, theirs.error, theirs.content_sha256, theirs.stamp,
    ours.path IS NULL OR _last_change(theirs.stamp) > _last_change(ours.stamp) AS wins,
    ours.path IS NOT NULL AND ours.program_id IS DISTINCT FROM programs.program_id AS differs
FROM _incoming AS theirs
LEFT JOIN main.programs USING (sha256)
LEFT JOIN main.files AS ours USING (path);

DELETE FROM main.files WHERE path IN (SELECT path FROM _merged_files WHERE wins);
INSERT INTO main.files BY NAME SELECT * EXCLUDE (wins, differs) FROM _merged_files WHERE wins ORDER BY path;

-- name: add_coverage
-- For each audit, rule and file, the later run counts. `_incoming` is the source's _audit_coverage. This leaves
-- _newer, with those for which that is the source's.
CREATE TEMP TABLE _runs AS
SELECT audit, path, sha256, rule, max(saved_at) AS saved_at, arg_max(is_theirs, (saved_at, NOT is_theirs)) AS is_theirs
FROM (
    SELECT audit, path, sha256, unnest(rules) AS rule, saved_at, FALSE AS is_theirs FROM _internal._audit_coverage
    UNION ALL
    SELECT audit, path, sha256, unnest(rules), saved_at, TRUE FROM _incoming
)
GROUP BY audit, path, sha256, rule;

CREATE TEMP TABLE _newer AS SELECT audit, rule, coalesce(path, sha256) AS place FROM _runs WHERE is_theirs;

DELETE FROM _internal._audit_coverage;

INSERT INTO _internal._audit_coverage
SELECT audit, path, sha256, list(rule ORDER BY rule), saved_at FROM _runs GROUP BY audit, path, sha256, saved_at;

DROP TABLE _runs;

-- name: add_findings
-- Where the source ran a rule later, its findings replace ours, also if it has none. `_incoming` has its findings.
DELETE FROM main.findings WHERE (audit, rule, coalesce(path, sha256)) IN (FROM _newer);

INSERT INTO main.findings BY NAME FROM _incoming WHERE (audit, rule, coalesce(path, sha256)) IN (FROM _newer);

DROP TABLE _newer;
