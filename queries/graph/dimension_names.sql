-- The dimensions of the inputs and outputs that have a named one, as texts. An open one without a name is `?`.
CREATE VIEW _internal._named_dims AS
SELECT
    program_id,
    value_id,
    [coalesce(names[axis - 1], if(dim < 0, '?', dim::VARCHAR)) FOR dim, axis IN shape] AS dims
FROM (
    SELECT program_id, value_id, map(list(axis), list(name)) AS names FROM main.dimension_names GROUP BY ALL
) AS named
INNER JOIN main.ssa_values USING (program_id, value_id);

-- What pictures show in place of `shape`, in programs that name their dimensions.
CREATE VIEW _internal._shown_dims AS
SELECT program_id, value_id, [if(coalesce(len(dim), 99) > 24, '?', dim) FOR dim IN dims] AS dims
FROM main.shapes
WHERE program_id IN (SELECT program_id FROM main.dimension_names);
