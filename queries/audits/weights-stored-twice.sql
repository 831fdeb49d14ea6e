-- id: weights-stored-twice
-- severity: warning
-- precision: very-high
-- tags: files of weights, reads weights
-- title: A large tensor is stored twice
-- remedy: Let both layers share one parameter, and export again.
-- fix: Has the readers of equal tensors share the first. A transposed twin stays.
--
-- Reports tensors of 1 MB or more that have the same numbers. For a matrix it also reports a transposed twin, as tied
-- embeddings often have; that is judged by its shape, range and count of zeros.
--
-- Silent on tensors of one value throughout, and in training programs, whose copies are about to differ.
SELECT
    program_id,
    path,
    format(
        '{} is stored again{} as {}, which wastes {}.',
        original, if(bool_and(is_transposed), ', transposed,', ''), _first_few(list(name ORDER BY name)),
        _bytes_text(sum(bytes))
    ) AS message,
    original AS subject
FROM _weight_copies
GROUP BY program_id, path, original;
