"""Finds the persistable variables that are not trained.

Old files and exports do not say which persistables are trained. How ops use them rules some out.
"""

from analyzer._model.rows import Graph


def mark_untrained(graph: Graph) -> None:
    """Marks batch norm statistics, optimizer state and fetched metrics as untrained, where the file does not say."""
    unknown = {parameter.value_id: parameter for parameter in graph.parameters if parameter.is_parameter is None}
    read = {flow.source_id for flow in graph.flows} | {use.value_id for use in graph.implicit_uses}
    updated: set[int] = set()
    optimizer_state: set[int] = set()
    for use in graph.uses:
        if parameter := unknown.get(use.value_id):
            op = graph.ops[use.op_id]
            read.add(use.value_id)
            if op.category == "optimizer":
                is_updated = (use.slot or "").lower() in ("param", "params")
                (updated if is_updated else optimizer_state).add(use.value_id)
            elif op.kind.endswith("batch_norm") and use.slot in ("Mean", "Variance"):
                parameter.trainable = False
    # A loss or a metric is made persistable so that it can be fetched.
    written = {value.name for value in graph.ssa_values if value.version}
    for value_id, parameter in unknown.items():
        if (value_id in optimizer_state and value_id not in updated) or (
            value_id not in read and parameter.name in written
        ):
            parameter.is_parameter = parameter.trainable = False
