"""Turns the draft of a shard, which says what to remove from a training program, into an edit of its file."""

from analyzer._analyses.pruning.stored_draft import Edits
from analyzer._edit.changes import Changes
from analyzer._edit.reduced_gradients import combine_across_ranks
from analyzer._model.errors import OpgraphError
from analyzer._saving.original import Original
from analyzer._store.library import query


def changes_of(original: Original, edits: Edits) -> Changes:
    """Turns a draft's removals into the changes that write the shard, or raises if the shard would not work.

    What only the removed ops needed, such as their clipping and decay, goes with them.
    """
    changes, graph, first_op = Changes(original), original.graph, original.first_op
    sql = "SELECT value_id - $first, variable FROM _variables([$program])"
    variables = dict(original.database.all(sql, first=original.first_value, program=original.program.program_id))
    changes.dropped = {op_id - first_op for op_id in edits.removed}
    left = edits.cropped_inputs.copy()
    for use in reversed(graph.uses):
        key = use.op_id + first_op, variables[use.value_id]
        if left[key] > 0 and use.op_id not in changes.dropped and not use.is_forwarded:
            left[key] -= 1
            changes.edit.operands[use.op_id, use.position] = None
    changes.edit.unlisted = {
        value.value_id
        for value in graph.ssa_values
        if value.op_id is not None and (value.op_id + first_op, variables[value.value_id]) in edits.cropped_outputs
    }
    updates = original.database.all(query("sharding.updates"), program=original.program.program_id)
    unowned = {weight for weight, op_id, _ in updates if weight in edits.unowned or op_id in edits.removed}
    foreign_reads = combine_across_ranks(changes, {weight for weight, *_ in updates}, unowned)
    changes.settle("shard")
    _require_operands(changes, is_swept=bool(edits.unowned))
    for weight, _, writers in updates:
        for op_id in changes.edit.ops & {op_id - first_op for op_id in writers if weight in edits.unowned}:
            raise OpgraphError(
                f"nothing was written: {original.place(graph.ops[op_id])}, would still change {weight}, and cannot be "
                "dropped alone. Build the program with an optimizer op for each parameter."
            )
    for op_id, weight in foreign_reads.items():
        if op_id in changes.edit.ops:
            raise OpgraphError(
                f"nothing was written: {original.place(graph.ops[op_id])}, needs the gradient of {weight}, which only "
                "another rank has reduced."
            )
    if not changes.edit.all_reduces and any(graph.ops[op_id].kind == "squared_l2_norm" for op_id in changes.edit.ops):
        changes.notes.append("Clipping by global norm needs every gradient, so the shard still computes them all.")
    return changes


def _require_operands(changes: Changes, is_swept: bool) -> None:
    """Refuses a shard in which an op that stays reads what a dropped one wrote.

    It may read a weight as it was before its update, and an earlier write where the user dropped the later one by hand.
    """
    graph, edit = changes.original.graph, changes.edit
    for use in graph.uses:
        value = graph.ssa_values[use.value_id]
        is_read = use.op_id in edit.ops and (use.op_id, use.position) not in edit.operands and not use.is_forwarded
        may_see_earlier_write = value.version and (value.persistable or not is_swept)
        if is_read and value.op_id in changes.dropped and not may_see_earlier_write:
            place = changes.original.place(graph.ops[use.op_id])
            raise OpgraphError(f"{place}, still reads {value.name}, which is dropped. Reserve it.")
