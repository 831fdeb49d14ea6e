-- The pipeline that finds the links of the programs whose gradients are named, as in ProgramDesc. The columns are those
-- of `_recovered`.
CREATE MACRO _recovered_by_name(program_ids) AS TABLE
-- recover_names_graph.sql lays the programs out.
WITH _named_values AS MATERIALIZED (FROM _make_named_values(program_ids)),

_named_reads AS MATERIALIZED (FROM _make_named_reads(program_ids)),

_named_writes AS MATERIALIZED (FROM _named_values WHERE op_id IS NOT NULL AND position IS NOT NULL),

_named_all_ops AS MATERIALIZED (FROM _make_named_all_ops(program_ids)),

_named_ops AS MATERIALIZED (FROM _named_all_ops WHERE NOT is_abandoned),

-- recover_names_pairs.sql pairs their ops.
_named_op_pairs AS MATERIALIZED (FROM _make_named_op_pairs()),

-- recover_names_links.sql links their values.
_named_links AS MATERIALIZED (FROM _make_named_links()),

_named_helpers AS MATERIALIZED (FROM _make_named_helpers())

FROM _named_findings();
