-- The current programs, and the kept graphs of earlier versions that are not among them.
CREATE VIEW _internal._all_programs AS
FROM main.programs
UNION ALL BY NAME
FROM _internal._kept_programs ANTI JOIN main.programs USING (sha256);

-- Each version with its model, its path, its name and its position, which counts from 1 for the oldest.
CREATE VIEW _internal._placed_versions AS
-- Each version, numbered in its model and among those that were seen in its folder. Folders are in the order of the
-- numbers in their names. A hub's revisions are hashes, and so are in the order in which they were seen.
WITH numbered AS (
    SELECT
        versions.*,
        models.name AS model,
        models.path_before || coalesce(folder || models.path_after, '') AS path,
        if(length(folder) < 40, try_cast(regexp_extract_all(folder, '\d+') AS HUGEINT[]), []) AS folder_numbers,
        row_number() OVER (PARTITION BY model_key ORDER BY folder_numbers, first_seen, version_key) AS position,
        sum(1 + coalesce(removed_before, 0)) OVER in_folder AS turn,
        lead(version_key) OVER in_folder IS NULL AS is_last_in_folder
    FROM _internal._versions AS versions
    INNER JOIN _internal._models AS models USING (model_key)
    WINDOW in_folder AS (PARTITION BY model_key, folder ORDER BY first_seen, version_key)
),

-- The program that each stored file holds.
held AS (
    SELECT path, sha256, program_id FROM main.files INNER JOIN main.programs USING (program_id)
)

SELECT
    numbered.* EXCLUDE (folder_numbers),
    CASE WHEN folder IS NULL THEN turn::VARCHAR WHEN is_last_in_folder THEN folder ELSE folder || '~' || turn END
        AS version,
    if(is_last_in_folder, held.program_id, NULL) AS program_id,
    is_last_in_folder AND held.program_id IS NOT NULL AS is_current,
    is_current AND position = max(position) FILTER (is_current) OVER (PARTITION BY model_key) AS is_latest
FROM numbered
LEFT JOIN held USING (path, sha256);

-- Each version that was stored of each model. The graphs of the earlier ones are in no table: name one as
-- `MODEL@VERSION` in a command.
--
-- Example:
--   SELECT version, first_seen, parameters, errors FROM history WHERE model = 'classifier_pir' ORDER BY position;
CREATE VIEW history AS
-- The findings of each version, counted. One that several targets share counts once.
WITH counted AS (
    SELECT
        version_key,
        count(DISTINCT identity) FILTER (severity = 'error') AS errors,
        count(DISTINCT identity) FILTER (severity = 'warning') AS warnings
    FROM _internal._version_findings
    GROUP BY version_key
)

SELECT
    model,
    version,
    path,
    sha256,
    first_seen,
    is_current,
    ops,
    parameters,
    if(rules IS NULL, NULL, coalesce(errors, 0)) AS errors,
    if(rules IS NULL, NULL, coalesce(warnings, 0)) AS warnings,
    position,
    is_latest,
    program_id,
    format,
    nullif(weights_sha256, '') AS weights_sha256,
    parameter_bytes,
    macs,
    macs_formula,
    inputs,
    outputs,
    rules,
    targets
FROM _internal._placed_versions
LEFT JOIN counted USING (version_key);

-- What audits found in each version, and since which version each finding has been there. A version that its rule was
-- not run on neither opens nor closes a finding.
--
-- Example:
--   SELECT model, rule, since_version FROM finding_history WHERE is_latest ORDER BY since, model, rule;
CREATE VIEW finding_history AS
-- Each rule and target that has found something in a model.
WITH checks AS (
    SELECT DISTINCT model_key, rule, target
    FROM _internal._version_findings
    INNER JOIN _internal._versions USING (version_key)
),

-- The versions that each of those was run on, numbered.
checked AS (
    SELECT
        placed.*,
        checks.rule,
        checks.target,
        row_number() OVER (PARTITION BY model_key, checks.rule, checks.target ORDER BY position) AS check_number
    FROM _internal._placed_versions AS placed
    INNER JOIN checks USING (model_key)
    WHERE list_contains(rules, checks.rule) AND (checks.target IS NULL OR list_contains(targets, checks.target))
),

-- Each finding, with a number that stays the same for as long as it is in every version that was checked.
found AS (
    SELECT
        checked.*,
        identity,
        severity,
        message,
        check_number - row_number() OVER (PARTITION BY model_key, identity, checked.target ORDER BY position) AS streak
    FROM checked
    INNER JOIN _internal._version_findings AS findings USING (version_key, rule)
    WHERE findings.target IS NOT DISTINCT FROM checked.target
)

SELECT
    model,
    version,
    is_current,
    is_latest,
    rule,
    severity,
    message,
    target,
    first_value(version) OVER same_streak AS since_version,
    first_value(first_seen) OVER same_streak AS since
FROM found
WINDOW same_streak AS (PARTITION BY model_key, identity, target, streak ORDER BY position);
