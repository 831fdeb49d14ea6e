-- How some programs differ from an older one, by structure. Renumbered names, the order of ops, call stacks,
-- attributes at their default and a scale by one make no difference. Paddle's two formats are compared by kinds and
-- canonical arguments, and either with ONNX by the layers that have weights.
--
-- old_id: a program_id.
-- program_ids: a list of ids, or 'all'.
-- Returns program_id, subject (input, output, parameter, op or value), change (added, removed or changed), name,
-- property (what changed: name, position, dtype, shape, trainable, op_type, an attribute or an operand slot), old,
-- new, location, old_op_id, op_id and value_id.
--
-- Example:
--   FROM differences(1, [2]);
CREATE MACRO differences(old_id, program_ids) AS TABLE
-- Each chosen program, with the old one to compare it to.
WITH _given AS (
    SELECT program_id, old_id AS old_program_id FROM main.programs WHERE _chosen(program_id, program_ids)
),

-- The two sides of each comparison. An id that no program has is an error.
_compared AS MATERIALIZED (
    FROM _sides('_given')
    UNION ALL
    -- No rows would mean no differences.
    SELECT NULL, NULL, NULL, NULL
    FROM unnest(list_concat([old_id::INTEGER], try_cast(program_ids AS INTEGER[]))) AS given (id)
    WHERE CASE WHEN id NOT IN (SELECT program_id FROM main.programs) THEN error('there is no program ' || id) END
)

SELECT *
FROM _differences_within(
    '_compared',
    -- As text, since the two forms have no other type in common.
    CASE
        WHEN old_id IS NULL THEN '[]'
        WHEN _means_all(program_ids) THEN 'all'
        ELSE list_append(try_cast(program_ids AS INTEGER[]), old_id::INTEGER)::VARCHAR
    END,
    FALSE
);

-- The pipeline behind `differences`, for any comparisons. compared names a relation like _sides. With
-- `pairs_parameters`, there is also a `paired` row for each pair of parameters.
CREATE MACRO _differences_within(compared, program_ids, pairs_parameters) AS TABLE
WITH _diff_sides AS MATERIALIZED (FROM query_table(compared)),

_diff_own_edges AS MATERIALIZED (FROM _structure_edges(program_ids)),

_diff_own_settings AS MATERIALIZED (FROM _settings(program_ids)),

_diff_locations AS MATERIALIZED (FROM _make_diff_locations(program_ids)),

-- Two formats of one framework are compared by kinds, in a form that is neither's own.
_diff_foreign_programs AS MATERIALIZED (SELECT own_program_id FROM _diff_sides WHERE depth = 'kinds'),

-- Only if _diff_foreign_programs has rows.
_diff_foreign_ops AS MATERIALIZED (FROM _make_diff_foreign_ops(program_ids)),

-- Only if _diff_foreign_ops has rows.
_diff_scaffolding AS MATERIALIZED (FROM _make_diff_scaffolding(program_ids)),

-- Only if _diff_foreign_ops has rows.
_diff_foreign_settings AS MATERIALIZED (FROM _make_diff_foreign_settings()),

-- Only if _diff_foreign_ops has rows.
_diff_foreign_edges AS MATERIALIZED (FROM _make_diff_foreign_edges(program_ids)),

-- From here on, both programs of a comparison stand under the program_id of the new one.
_diff_nodes AS MATERIALIZED (FROM _make_diff_nodes(program_ids)),

_diff_edges AS MATERIALIZED (FROM _make_diff_edges()),

_diff_links AS MATERIALIZED (FROM _make_diff_links()),

_diff_labels AS MATERIALIZED (FROM _make_diff_labels()),

_diff_ports AS MATERIALIZED (FROM _make_diff_ports()),

_diff_surroundings AS MATERIALIZED (FROM _make_diff_surroundings()),

_diff_sure_pairs AS MATERIALIZED (FROM _make_diff_sure_pairs()),

_diff_undecided AS MATERIALIZED (FROM _undecided('_diff_sure_pairs')),

-- Only if _diff_undecided has rows.
_diff_signatures AS MATERIALIZED (FROM _make_diff_signatures()),

-- Only if _diff_undecided has rows.
_diff_likely_pairs AS MATERIALIZED (FROM _make_diff_likely_pairs()),

-- Only if _diff_undecided has rows.
_diff_still_undecided AS MATERIALIZED (FROM _undecided('_diff_likely_pairs')),

-- Only if _diff_still_undecided has rows.
_diff_loose_pairs AS MATERIALIZED (FROM _make_diff_loose_pairs()),

_diff_pairs AS MATERIALIZED (FROM _diff_sure_pairs UNION FROM _diff_likely_pairs UNION FROM _diff_loose_pairs),

_diff_couples AS MATERIALIZED (FROM _make_diff_couples()),

-- Across frameworks, the weighted layers take the place of the ops.
_diff_layered_programs AS MATERIALIZED (SELECT own_program_id FROM _diff_sides WHERE depth = 'layers'),

-- Only if _diff_layered_programs has rows.
_diff_layer_changes AS MATERIALIZED (FROM _make_diff_layer_changes(program_ids)),

_diff_changes AS MATERIALIZED (FROM _make_diff_changes(pairs_parameters))

FROM _listed_differences(program_ids);
