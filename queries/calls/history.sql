-- Statements about models, versions, labels and kept graphs. Python runs them by name, with `library.query`.

-- name: kept_among
-- Those of some programs whose graphs are only kept.
SELECT program_id FROM _internal._kept_programs WHERE _chosen(program_id, $ids) ORDER BY program_id;

-- name: kept_hashes
SELECT sha256 FROM _internal._kept_programs;

-- name: kept_twice
-- The kept graphs that are current programs too.
SELECT program_id FROM _internal._kept_programs SEMI JOIN main.programs USING (sha256);

-- name: needless_graphs
-- Those, and the kept graphs that are none of the last `count` versions of any model.
-- The programs of those last versions.
WITH recent AS (
    SELECT sha256
    FROM _internal._placed_versions
    QUALIFY position > max(position) OVER (PARTITION BY model_key) - $count
)

SELECT program_id
FROM _internal._kept_programs
WHERE sha256 IN (SELECT sha256 FROM main.programs) OR sha256 NOT IN (FROM recent);

-- name: kept_count
SELECT name FROM _internal._library WHERE type = 'KEPT';

-- name: set_kept_count
INSERT INTO _internal._library VALUES ('KEPT', $count);

-- name: last_versions
-- Each model, with the version that was seen last in each of its folders.
SELECT
    model_key, folder_inode, path_before, path_after, folder, sha256, weights_sha256, weights_stamp, version_key,
    first_seen
FROM _internal._versions
INNER JOIN _internal._models USING (model_key)
QUALIFY row_number() OVER (PARTITION BY model_key, folder ORDER BY first_seen DESC, version_key DESC) = 1
ORDER BY path_before, folder;

-- name: unrecorded_paths
-- The stored files whose program is not the last version that was recorded there.
SELECT path
FROM main.files
ANTI JOIN _internal._placed_versions USING (path, program_id)
WHERE program_id IS NOT NULL;

-- name: unrecorded_files
-- The same files, each with its program and the time of its last change in nanoseconds.
SELECT path, sha256, coalesce(nullif(_last_change(stamp), 0), epoch_ns(now()))
FROM main.files
INNER JOIN main.programs USING (program_id)
ANTI JOIN _internal._placed_versions USING (path, program_id);

-- name: ids_by_hash
SELECT program_id FROM main.programs WHERE sha256 IN (SELECT unnest($digests));

-- name: add_versions
-- Inserts the versions in `_incoming`, with the size and the interface of each. `ids` are their programs.
INSERT INTO _internal._versions BY NAME
WITH op_counts AS (
    SELECT program_id, count(*) AS ops FROM main.ops WHERE _chosen(program_id, $ids) GROUP BY program_id
),

-- The inputs and outputs of each program, as in `x float32[batch, 3]`.
ends AS (
    SELECT
        program_id,
        list(described ORDER BY position) FILTER (side = 'input') AS inputs,
        list(described ORDER BY position) FILTER (side = 'output') AS outputs
    FROM (
        SELECT
            *,
            concat(name, ' ', dtype, coalesce('[' || array_to_string(dims, ', ') || ']', shape::VARCHAR)) AS described
        FROM main.interfaces
        WHERE _chosen(program_id, $ids)
    ) AS listed
    GROUP BY program_id
)

SELECT
    _incoming.*,
    programs.format,
    coalesce(op_counts.ops, 0) AS ops,
    if(sizes.program_id IS NULL, 0, sizes.elements) AS parameters,
    if(sizes.program_id IS NULL, 0, sizes.bytes) AS parameter_bytes,
    coalesce(ends.inputs, []) AS inputs,
    coalesce(ends.outputs, []) AS outputs
FROM _incoming
INNER JOIN main.programs USING (sha256)
LEFT JOIN op_counts USING (program_id)
LEFT JOIN _parameter_totals($ids) AS sizes USING (program_id)
LEFT JOIN ends USING (program_id);

-- name: confirm_versions
-- Notes how the weights of the versions in `_incoming` look now.
UPDATE _internal._versions AS known
SET
    weights_sha256 = coalesce(seen.weights_sha256::VARCHAR, known.weights_sha256),
    weights_stamp = coalesce(seen.weights_stamp::VARCHAR, known.weights_stamp)
FROM _incoming AS seen
WHERE known.version_key = seen.version_key;

-- name: move_versions
-- Gives the versions of moved models a folder, or takes it away, where the new home differs in that from the old.
UPDATE _internal._versions AS known
SET folder = moved.folder
FROM _incoming AS moved
WHERE known.model_key = moved.model_key AND (known.folder IS NULL) <> (moved.folder IS NULL);

-- name: move_models
UPDATE _internal._models AS known
SET path_before = moved.path_before, path_after = moved.path_after, folder_inode = moved.folder_inode
FROM _incoming AS moved
WHERE known.model_key = moved.model_key;

-- name: model_homes
-- Each model, with whether a stored file holds one of its versions.
SELECT
    model_key, name, path_before, path_after,
    model_key IN (SELECT model_key FROM _internal._placed_versions SEMI JOIN main.files USING (path))
FROM _internal._models;

-- name: rename_models
UPDATE _internal._models AS known
SET name = renamed.name
FROM _incoming AS renamed
WHERE known.model_key = renamed.model_key;

-- name: versions_to_find
SELECT version_key, model_key, model, placed.version, path, is_current, is_latest, graphs.program_id
FROM _internal._placed_versions AS placed
LEFT JOIN _internal._all_programs AS graphs USING (sha256)
ORDER BY model, position;

-- name: note_removed
CREATE TEMP TABLE _removed AS FROM _incoming;

-- name: remove_versions
-- Deletes the versions in `_removed`, and each model that then has none. The others keep their numbers.
UPDATE _internal._versions AS known
SET removed_before = staying.gap
FROM (
    SELECT version_key, turn - 1 - lag(turn, 1, 0) OVER (PARTITION BY model_key, folder ORDER BY turn) AS gap
    FROM _internal._placed_versions
    ANTI JOIN _removed USING (version_key)
) AS staying
WHERE known.version_key = staying.version_key AND staying.gap > 0;

DELETE FROM _internal._versions WHERE version_key IN (FROM _removed);
DELETE FROM _internal._version_findings WHERE version_key IN (FROM _removed);
DELETE FROM _internal._models WHERE model_key NOT IN (SELECT model_key FROM _internal._versions);
DELETE FROM _internal._labels
WHERE version_key IN (FROM _removed) OR model_key NOT IN (SELECT model_key FROM _internal._models);
DROP TABLE _removed;

-- name: version_keys
SELECT version_key FROM _internal._versions;

-- name: all_versions
SELECT * FROM _internal._versions ORDER BY first_seen, version_key;

-- name: all_findings
FROM _internal._version_findings;

-- name: all_labels
FROM _internal._labels;

-- name: note_repeats
CREATE TEMP TABLE _repeats AS FROM _incoming;

-- name: join_repeats
-- Makes each `old` version of `_repeats` part of its `new` one. For a rule and a target that both were audited with,
-- the findings of the new one stand.
CREATE TEMP TABLE _carried AS
SELECT DISTINCT ON (repeated.new, identity, target) found.* REPLACE (repeated.new AS version_key)
FROM _internal._version_findings AS found
INNER JOIN _repeats AS repeated ON found.version_key = repeated.old
INNER JOIN _internal._versions AS kept ON repeated.new = kept.version_key
WHERE (list_contains(kept.rules, rule) AND (target IS NULL OR list_contains(kept.targets, target))) IS NOT TRUE;

DELETE FROM _internal._version_findings WHERE version_key IN (SELECT old FROM _repeats);
INSERT INTO _internal._version_findings FROM _carried;

UPDATE _internal._versions AS kept
SET
    weights_sha256 = coalesce(kept.weights_sha256, others.weights_sha256),
    weights_stamp = coalesce(kept.weights_stamp, others.weights_stamp),
    macs = coalesce(kept.macs, others.macs),
    macs_formula = coalesce(kept.macs_formula, others.macs_formula),
    rules = nullif(list_sort(list_distinct(list_concat(kept.rules, others.rules))), []),
    targets = list_sort(list_distinct(list_concat(kept.targets, others.targets)))
FROM (
    SELECT
        new,
        max(weights_sha256) AS weights_sha256,
        max(weights_stamp) AS weights_stamp,
        max(macs) AS macs,
        max(macs_formula) AS macs_formula,
        flatten(list(rules)) AS rules,
        flatten(list(targets)) AS targets
    FROM _repeats
    INNER JOIN _internal._versions ON old = version_key
    GROUP BY new
) AS others
WHERE kept.version_key = others.new;

UPDATE _internal._labels SET version_key = new FROM _repeats WHERE version_key = old;
DELETE FROM _internal._versions WHERE version_key IN (SELECT old FROM _repeats);
DROP TABLE _carried;
DROP TABLE _repeats;

-- name: restore_keys
-- Gives the versions that came from the source, and repeat none of ours, their own keys again.
UPDATE _internal._versions SET version_key = split_part(version_key, ' ', 1) WHERE contains(version_key, ' ');
UPDATE _internal._version_findings SET version_key = split_part(version_key, ' ', 1) WHERE contains(version_key, ' ');
UPDATE _internal._labels SET version_key = split_part(version_key, ' ', 1) WHERE contains(version_key, ' ');

-- name: drop_outdated_labels
-- Leaves the value that was set last for each label.
DELETE FROM _internal._labels
WHERE rowid IN (
    SELECT rowid FROM _internal._labels
    QUALIFY row_number() OVER (PARTITION BY model_key, version_key, key ORDER BY set_at DESC, rowid DESC) > 1
);

-- name: listing
SELECT * FROM main.history ORDER BY model, position;

-- name: labels
SELECT * FROM main.labels WHERE list_contains($models::VARCHAR[], model) ORDER BY ALL NULLS FIRST;

-- name: labels_of_overwritten
-- The labels of the versions whose file holds a later one. That one may have its own label of the same key instead.
SELECT path, model || '@' || version, key, value
FROM _internal._labels
INNER JOIN _internal._placed_versions USING (model_key, version_key)
WHERE value IS NOT NULL
QUALIFY NOT is_last_in_folder AND position = max(position) OVER (PARTITION BY path, key);

-- name: labels_by_place
-- Each label with its model's home. One of a version has its path too, and counts only if that was seen there last.
SELECT path_before, path_after, path, key, value
FROM _internal._labels
INNER JOIN _internal._models USING (model_key)
LEFT JOIN _internal._placed_versions USING (model_key, version_key)
WHERE value IS NOT NULL AND (version_key IS NULL OR is_last_in_folder);

-- name: stored_or_kept
SELECT program_id FROM _internal._all_programs WHERE sha256 IN (SELECT unnest($digests::VARCHAR[]));

-- name: costs
SELECT sha256, macs, formula AS macs_formula FROM costs_of($ids) INNER JOIN main.programs USING (program_id);

-- name: record_inferred_costs
-- Records the MACs of the versions that lack them, where the shapes of their programs are stored.
UPDATE _internal._versions AS known
SET macs = counted.macs, macs_formula = counted.formula
FROM (FROM _total_macs($ids) INNER JOIN main.programs USING (program_id)) AS counted
WHERE known.sha256 = counted.sha256;

-- name: inferred_but_uncosted
SELECT program_id
FROM main.inferences
INNER JOIN main.programs USING (program_id)
WHERE sha256 IN (SELECT sha256 FROM _internal._versions WHERE macs_formula IS NULL);

-- name: set_costs
UPDATE _internal._versions AS known
SET macs = counted.macs, macs_formula = counted.macs_formula
FROM _incoming AS counted
WHERE known.sha256 = counted.sha256;

-- name: audits_of_files
-- The version that each of some stored files holds, with what it was audited with and what was found.
SELECT
    path,
    version_key,
    coalesce(rules, []),
    coalesce(targets, []),
    coalesce(list(row(identity, rule, severity, message, target)) FILTER (rule IS NOT NULL), [])
FROM _internal._placed_versions
LEFT JOIN _internal._version_findings USING (version_key)
WHERE is_current AND path IN (SELECT unnest($paths::VARCHAR[]))
GROUP BY ALL;

-- name: set_coverage
UPDATE _internal._versions AS known
SET rules = audited.rules, targets = audited.targets
FROM _incoming AS audited
WHERE known.version_key = audited.version_key;

-- name: forget_findings
DELETE FROM _internal._version_findings WHERE version_key IN (SELECT version_key FROM _incoming);

-- name: add_findings
INSERT INTO _internal._version_findings BY NAME FROM _incoming SEMI JOIN _internal._versions USING (version_key);

-- name: versions_before
-- Of each model's versions in some stored files the latest, with the version before it and that one's graph.
-- Each version, with the one before it.
WITH paired AS (
    SELECT
        *,
        lag(sha256) OVER in_order AS old_sha256,
        lag(version) OVER in_order AS old_version,
        lag(if(is_current, path, NULL)) OVER in_order AS old_path
    FROM _internal._placed_versions
    WINDOW in_order AS (PARTITION BY model_key ORDER BY position)
)

SELECT paired.program_id, path, old.program_id, old_path, model || '@' || old_version
FROM paired
LEFT JOIN _internal._all_programs AS old ON old_sha256 = old.sha256
WHERE is_current AND path IN (SELECT unnest($paths::VARCHAR[]))
QUALIFY position = max(position) OVER (PARTITION BY model_key)
ORDER BY path;
