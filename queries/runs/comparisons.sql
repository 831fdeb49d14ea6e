-- Each time that two models were compared. It is kept for as long as both versions are.
--
-- Example:
--   SELECT old, new, agree, cosine FROM comparisons ORDER BY ran_at;
CREATE VIEW comparisons AS
SELECT run, old, new, agree, error, cosine, old_paired, new_paired, is_fed, sizes, ran_at, old_sha256, new_sha256
FROM _internal._comparisons;

-- Each pair of tensors in each comparison, with its errors.
--
-- Example:
--   SELECT layer, own_error, message FROM compared_tensors WHERE is_origin ORDER BY run, position;
CREATE VIEW compared_tensors AS
SELECT run, position, old, new, op_type, layer, error, own_error, is_origin, paired_by, source, message
FROM _internal._compared_tensors;

-- The two models of each comparison, in a row each.
CREATE VIEW _internal._compared_sides AS
SELECT
    run,
    ran_at,
    unnest([old, new]) AS name,
    unnest([old_sha256, new_sha256]) AS sha256,
    unnest([old_weights_sha256, new_weights_sha256]) AS weights_sha256
FROM _internal._comparisons;
