-- Links each value to its gradient, and each op to its backward ops, in programs that name a gradient after its
-- variable, as ProgramDesc does. The columns are those of `_recovered` in recover.sql.
--
-- This is a pipeline, as queries/graph/stages.sql describes. Each macro reads the earlier steps by their names, so the
-- steps are in use although none is passed as an argument.
CREATE MACRO _recovered_by_name(program_ids) AS TABLE
-- recover_names_graph.sql lists the values, operands, results and ops of those programs.
WITH _named_values AS MATERIALIZED (FROM _make_named_values(program_ids)),

_named_reads AS MATERIALIZED (FROM _make_named_reads(program_ids)),

_named_writes AS MATERIALIZED (FROM _named_values WHERE op_id IS NOT NULL AND position IS NOT NULL),

_named_all_ops AS MATERIALIZED (FROM _make_named_all_ops(program_ids)),

-- An op is abandoned if nothing runs its block.
_named_ops AS MATERIALIZED (FROM _named_all_ops WHERE NOT is_abandoned),

-- recover_names_pairs.sql pairs each gradient op with its forward op.
_named_op_pairs AS MATERIALIZED (FROM _make_named_op_pairs()),

-- recover_names_links.sql links each gradient to its forward value.
_named_links AS MATERIALIZED (FROM _make_named_links()),

-- The backward ops that differentiate no forward op, such as sums of gradients, each with the op that it serves.
_named_helpers AS MATERIALIZED (FROM _make_named_helpers())

FROM _named_findings();
