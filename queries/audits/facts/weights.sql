-- The fault that the scan of each audited file met.
CREATE VIEW _internal._weight_faults AS
SELECT program_id, path, fault, problem, weight_scans.name
FROM main.weight_scans
INNER JOIN main.files USING (path)
WHERE fault IS NOT NULL;

-- Each scanned tensor that a live op reads, with its value.
CREATE VIEW _internal._live_weights AS
-- The values that can hold a scanned tensor, by name: parameters and the results of constant ops.
WITH holders AS (
    SELECT program_id, name, value_id FROM main.parameters
    UNION
    SELECT program_id, name, value_id
    FROM main.ssa_values
    INNER JOIN main.ops USING (program_id, op_id)
    WHERE category = 'constant' AND name IN (SELECT name FROM main.weights)
)

SELECT program_id, value_id, weights.*
FROM main.weights
INNER JOIN main.files USING (path)
INNER JOIN holders USING (program_id, name)
INNER JOIN main.ssa_values AS typed USING (program_id, value_id)
WHERE
    -- Two bodies may use one name.
    (element_count(typed.shape) <> element_count(weights.shape)) IS NOT TRUE
    AND value_id IN (SELECT value_id FROM main.uses ANTI JOIN _dead USING (op_id));

-- Where the numbers of some values are first computed with: the live reads of them, and of their copies and casts.
-- origins names a relation with value_id.
CREATE MACRO _computed_with(origins) AS TABLE
-- The operands of live ops, and whether the op only rearranges or casts.
WITH RECURSIVE live_reads AS MATERIALIZED (
    SELECT op_id, operands.role, value_id, kind, family, op_type, family = 'layout' OR kind = 'cast' AS is_copy
    FROM main.operands
    INNER JOIN main.ops USING (program_id, op_id)
    ANTI JOIN _dead USING (op_id)
    WHERE program_id IN (SELECT program_id FROM query_table(origins))
),

-- Each origin, with itself and each of its copies and casts.
copies (origin_id, value_id) AS (
    SELECT value_id, value_id FROM query_table(origins)
    UNION
    SELECT origin_id, made.value_id
    FROM copies
    INNER JOIN live_reads USING (value_id)
    INNER JOIN main.ssa_values AS made USING (op_id)
    WHERE is_copy AND role IN ('x', 'input')
)

SELECT origin_id, op_id, role, kind, family, op_type
FROM copies
INNER JOIN live_reads USING (value_id)
WHERE is_copy IS NOT TRUE;

-- Whether an op chooses by an operand, or among its operands, and computes nothing from their numbers.
CREATE MACRO _only_selects(kind) AS
kind SIMILAR TO 'where|pad|clip|shape|isnan|isinf|f(max|min)|full_like|(not_)?equal|(less|greater)_(than|equal)';

-- Each large tensor of an inference program that repeats an earlier one, the original, perhaps transposed.
CREATE VIEW _internal._weight_copies AS
-- The tensors of 1 MB or more in inference programs, except those of one value throughout.
WITH large AS MATERIALIZED (
    SELECT program_id, path, name, dtype, shape, bytes, digest, minimum, maximum, zero_count
    FROM main.weights
    INNER JOIN main.files USING (path)
    WHERE
        bytes >= 1e6 AND (minimum = maximum) IS NOT TRUE
        AND program_id IN (SELECT program_id FROM _purposes WHERE is_inference)
)

-- Two other matrices can have one range in a narrow type, or if both were clipped to it.
SELECT
    copy.program_id,
    copy.path,
    copy.name,
    copy.bytes,
    min(first.name) AS original,
    bool_and(copy.digest <> first.digest) AS is_transposed
FROM large AS copy
INNER JOIN large AS first USING (path, dtype, bytes)
WHERE
    first.name < copy.name
    AND (
        copy.digest = first.digest
        OR (
            dtype IN ('float32', 'float64') AND len(copy.shape) = 2 AND copy.shape = list_reverse(first.shape)
            AND copy.shape <> first.shape AND abs(copy.minimum + copy.maximum) > 1e-3 * copy.maximum
            AND copy.minimum <> 0
            AND (copy.minimum, copy.maximum, copy.zero_count) = (first.minimum, first.maximum, first.zero_count)
        )
    )
GROUP BY ALL;
