"""Finds the persistable variables that are not trained.

Old files and exports do not say which persistables are trained. How ops use them rules some out.
"""

from analyzer._model.rows import Graph


def mark_untrained(graph: Graph) -> None:
    """Marks batch norm statistics, optimizer state and fetched metrics as untrained, where the file does not say."""
    parameters = graph.parameters
    unknown = {weight.value_id: index for index, weight in enumerate(parameters) if weight.is_parameter is None}
    if not unknown:
        return
    read = {*graph.flows.column("source_id"), *graph.implicit_uses.column("value_id")}
    updated: set[int] = set()
    optimizer_state: set[int] = set()
    for use in graph.uses:
        if use.value_id in unknown:
            op = graph.ops[use.op_id]
            read.add(use.value_id)
            if op.category == "optimizer":
                is_updated = (use.slot or "").lower() in ("param", "params")
                (updated if is_updated else optimizer_state).add(use.value_id)
            elif op.kind.endswith("batch_norm") and use.slot in ("Mean", "Variance"):
                parameters.update(unknown[use.value_id], trainable=False)
    # A loss or a metric is made persistable so that it can be fetched.
    written = {value.name for value in graph.ssa_values if value.version}
    for value_id, index in unknown.items():
        is_optimizer_state = value_id in optimizer_state and value_id not in updated
        is_metric = value_id not in read and parameters[index].name in written
        if is_optimizer_state or is_metric:
            parameters.update(index, is_parameter=False, trainable=False)
