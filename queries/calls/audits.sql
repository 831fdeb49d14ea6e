-- Statements that save findings. Python runs them by name, with `library.query`.

-- name: forget_findings
-- Makes room for new findings of these rules in these files, and in these programs without one.
DELETE FROM main.findings
WHERE audit = $name AND list_contains($rules, rule) AND (
    path IN (SELECT unnest($paths::VARCHAR[]))
    OR path IS NULL AND sha256 IN (SELECT sha256 FROM main.programs WHERE list_contains($ids, program_id))
);

-- name: save_coverage
-- Notes that these rules have now run on these files and programs, which takes them out of what ran before.
-- The files, and the programs without one, that the rules ran on.
WITH covered AS (
    SELECT unnest($paths::VARCHAR[]) AS path, NULL AS sha256
    UNION ALL
    SELECT NULL, sha256 FROM main.programs WHERE list_contains($ids, program_id)
),

-- Their earlier rows in this audit, with these rules taken out.
earlier AS (
    SELECT * REPLACE ([rule FOR rule IN rules IF NOT list_contains($rules, rule)] AS rules)
    FROM _internal._audit_coverage
    WHERE audit = $name AND coalesce(path, sha256) IN (SELECT coalesce(path, sha256) FROM covered)
)

INSERT INTO _internal._audit_coverage BY NAME
FROM earlier WHERE rules <> []
UNION ALL BY NAME
SELECT audit, path, sha256, $rules AS rules, saved_at  -- noqa: AL09
FROM covered, main.audits
WHERE audit = $name;

-- name: forget_coverage
-- Drops the rows that save_coverage has just superseded.
DELETE FROM _internal._audit_coverage
WHERE
    audit = $name AND list_has_any(rules, $rules) AND saved_at <> (SELECT saved_at FROM main.audits WHERE audit = $name)
    AND (
        path IN (SELECT unnest($paths::VARCHAR[]))
        OR sha256 IN (SELECT sha256 FROM main.programs WHERE list_contains($ids, program_id))
    );

-- name: save_findings
-- Saves the findings in `_incoming` under an audit's name. Ids do not outlast a new reading, so they are left out.
INSERT INTO main.findings BY NAME
SELECT
    $name AS audit,
    COLUMNS(lambda c: c NOT IN ('program_id', 'op_id', 'value_id', 'shard', 'format', 'framework'))  -- noqa: CP01
FROM _incoming;

-- name: refused_ops
-- The ops that the target does not take, or may not.
SELECT op_id FROM main.ops INNER JOIN _target_ops USING (dialect, op_type) WHERE is_supported IS NOT TRUE
UNION
SELECT op_id FROM _refused_forms
UNION
SELECT op_id FROM _without_kernel;

-- name: stamp_files
-- Each audited file, with a stamp of all that the built-in rules can see of it. A program is done if all its files are.
CREATE TEMP TABLE _stamped AS
-- Each file that has twins, with their formats.
WITH twins AS (
    SELECT path, list(twin_format ORDER BY twin_format) AS formats FROM _twin_files GROUP BY path
),

-- Each file that has runs, with their ids.
ran AS (
    SELECT path, list(run ORDER BY run) AS runs FROM _audited_runs GROUP BY path
),

-- Each audited file, with a hash of the settings and of its path, program, stamp, scan, twins, checker and runs.
stamped AS (
    SELECT
        _audited.program_id,
        path,
        md5(
            $settings || path || files.stamp
            || [_audited.program_id::VARCHAR, scan.stamp, formats::VARCHAR, checks.checker, runs::VARCHAR]::VARCHAR
        ) AS stamp
    FROM _audited
    LEFT JOIN main.files USING (path)
    LEFT JOIN weight_scans AS scan USING (path)
    LEFT JOIN twins USING (path)
    LEFT JOIN ran USING (path)
    LEFT JOIN _defect_checks AS checks ON _audited.program_id = checks.program_id
)

SELECT
    *, bool_and(coalesce(stamp IN (SELECT stamp FROM _rule_results), FALSE)) OVER (PARTITION BY program_id) AS is_done
FROM stamped;

-- name: recall
-- Adds the cached results of the programs that are done to `_rule_rows`.
INSERT INTO _rule_rows BY NAME
SELECT * EXCLUDE (stamp, is_done) FROM _rule_results INNER JOIN _stamped USING (path, stamp)
WHERE is_done AND rule IS NOT NULL;

-- name: new_results
-- The rows of this run for the cache `_rule_results`. A row without a rule says that the file was judged.
-- The files that the rules ran on this time, and that have a stamp.
WITH judged AS (
    FROM _stamped WHERE NOT is_done AND stamp IS NOT NULL
)

SELECT path, stamp FROM judged
UNION ALL BY NAME
SELECT judged.path, stamp, found.* EXCLUDE (program_id, path)
FROM _rule_rows AS found
INNER JOIN judged ON found.program_id = judged.program_id AND coalesce(found.path = judged.path, TRUE)
WHERE list_contains($rules::VARCHAR[], rule);

-- name: unwritable
-- The audited files of which no edit can be written, as far as their graphs and the scans so far show.
SELECT program_id, path
FROM _audited
WHERE
    path IN (SELECT path FROM main.weight_scans WHERE fault <> 'absent')
    OR program_id IN (
        SELECT program_id FROM _early_reads WHERE is_cycle
        UNION ALL
        SELECT program_id FROM main.defects WHERE kind = 'name defined twice' AND is_fatal
        UNION ALL
        SELECT program_id FROM main.outputs INNER JOIN main.ssa_values USING (program_id, value_id)
        WHERE origin = 'undefined'
    );

-- name: add_rule_rows
-- Adds what one rule gave, which is in `_incoming`, to the rows of the audit.
INSERT INTO _rule_rows BY NAME
SELECT  -- noqa: disable=AL09
    *, $rule AS rule, $severity AS default_severity, $target AS target, $needs AS needs, $yields_to AS yields_to
FROM _incoming;

-- name: saved_paths
SELECT DISTINCT path FROM main.findings WHERE audit = $name AND path NOTNULL;

-- name: delete_saved
DELETE FROM main.audits WHERE audit = $name;

-- name: insert_saved
INSERT INTO main.audits VALUES ($name, make_timestamp(epoch_us(now())));

-- name: saved_names
SELECT audit FROM main.audits;

-- name: saved_findings
FROM main.findings WHERE audit = $name;

-- name: amount_of_work
-- How many ops some programs have, and the bytes of their parameters as their versions state them.
SELECT
    (SELECT count(*) FROM main.ops WHERE _chosen(program_id, $ids)),
    (
        SELECT coalesce(sum(parameter_bytes), 0)
        FROM _internal._versions
        WHERE sha256 IN (SELECT sha256 FROM main.programs WHERE _chosen(program_id, $ids))
    );

-- name: located_findings
FROM _located_findings();

-- name: bad_rule_rows
FROM _bad_rule_rows($1, $2);

-- name: program_formats
SELECT program_id, format FROM main.programs;

-- name: programs_done
SELECT program_id FROM _stamped WHERE is_done;

-- name: op_types_in_use
SELECT DISTINCT dialect, op_type, kind, category FROM main.ops;

-- name: database_name
SELECT current_database();

-- name: programs_with_losses
SELECT DISTINCT program_id FROM temp._losses;
