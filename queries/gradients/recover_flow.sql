-- The pipeline that finds the links of the programs whose backward pass is not named, as in PIR. The columns are those
-- of `_recovered`.
CREATE MACRO _recovered_by_flow(program_ids, loss_ids) AS TABLE
-- recover_flow_graph.sql lays the programs out.
WITH _flow_unplaced_ops AS MATERIALIZED (FROM _make_flow_unplaced_ops(program_ids)),

_flow_values AS MATERIALIZED (FROM _make_flow_values(program_ids)),

_flow_operands AS MATERIALIZED (FROM _make_flow_operands(program_ids)),

_flow_ports AS MATERIALIZED (FROM _make_flow_ports()),

_flow_enclosing AS MATERIALIZED (FROM _enclosing(program_ids)),

_flow_places AS MATERIALIZED (FROM _make_flow_places()),

_flow_ops AS MATERIALIZED (FROM _flow_unplaced_ops LEFT JOIN _flow_places USING (block_id)),

_flow_yields AS MATERIALIZED (FROM _make_flow_yields()),

-- recover_flow_steps.sql cuts both passes into steps.
_flow_rules AS MATERIALIZED (FROM _make_flow_rules()),

_flow_signatures AS MATERIALIZED (FROM _make_flow_signatures()),

_flow_steps AS MATERIALIZED (FROM _make_flow_steps()),

_flow_backward_steps AS MATERIALIZED (SELECT source, label, target, via FROM _flow_steps WHERE side = 'backward'),

_flow_forward_steps AS MATERIALIZED (FROM _make_flow_forward_steps()),

_flow_clear_steps AS MATERIALIZED (FROM _flow_forward_steps WHERE is_clear),

-- recover_flow_walk.sql follows them side by side.
_flow_fills AS MATERIALIZED (FROM _make_flow_fills(loss_ids)),

_flow_anchors AS MATERIALIZED (FROM _make_flow_anchors()),

_flow_beginnings AS MATERIALIZED (FROM _make_flow_beginnings()),

_flow_starts AS MATERIALIZED (FROM _make_flow_starts()),

_flow_pairs AS MATERIALIZED (FROM _make_flow_pairs()),

-- recover_flow_links.sql reads the links off that walk.
_flow_taken_steps AS MATERIALIZED (FROM _make_flow_taken_steps()),

_flow_value_links AS MATERIALIZED (FROM _make_flow_value_links()),

_flow_op_links AS MATERIALIZED (FROM _make_flow_op_links()),

_flow_unknown_ops AS MATERIALIZED (FROM _make_flow_unknown_ops())

FROM _flow_findings();
