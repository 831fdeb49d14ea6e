-- id: weights-stored-twice
-- severity: warning
-- precision: very-high
-- title: A large tensor is stored twice
-- remedy: Let both layers share one parameter, and export again.
-- fix: Has the readers of equal tensors share the first. A transposed twin stays.
--
-- Reports tensors of 1 MB or more that have the same numbers. For a matrix it also reports a transposed twin, as tied
-- embeddings often have; that is judged by its shape, range and count of zeros.
--
-- Silent on tensors of one value throughout, and in training programs, whose copies are about to differ.
WITH large AS MATERIALIZED (
    SELECT program_id, path, name, dtype, shape, bytes, digest, minimum, maximum, zero_count
    FROM main.weights
    INNER JOIN main.files USING (path)
    WHERE
        bytes >= 1e6 AND (minimum = maximum) IS NOT TRUE
        AND program_id IN (SELECT program_id FROM _purposes WHERE is_inference)
),

-- Two other matrices can have one range in a narrow type, or if both were clipped to it.
copies AS (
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
    GROUP BY ALL
)

SELECT
    program_id,
    path,
    format(
        '{} is stored again{} as {}, which wastes {}.',
        original, if(bool_and(is_transposed), ', transposed,', ''), _first_few(list(name ORDER BY name)),
        _bytes_text(sum(bytes))
    ) AS message,
    original AS subject
FROM copies
GROUP BY program_id, path, original;
