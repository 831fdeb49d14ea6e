"""Turns the draft of a shard, which says what to remove from a training program, into an edit of its file."""

from collections.abc import Iterator

from analyzer._analyses.pruning.stored_draft import Edits
from analyzer._audit import rules
from analyzer._edit.changes import Changes
from analyzer._edit.reduced_gradients import combine_across_ranks
from analyzer._model.errors import OpgraphError
from analyzer._model.rows import Op, Value
from analyzer._saving.original import Original
from analyzer._store.library import query


def changes_of(original: Original, edits: Edits) -> Changes:
    """Turns a draft's removals into the changes that write the shard, or raises if the shard would not work.

    What only the removed ops needed, such as their clipping and decay, goes with them.
    """
    changes, graph, ids = Changes(original), original.graph, original.ids
    changes.intended_errors = rules.tagged("expected of a shard")  # other ranks compute the other gradients
    named = original.database.all(query("sharding.variables"), program=original.program.program_id)
    variables = {ids.graph_value(value_id): variable for value_id, variable in named}
    removed = {ids.graph_op(op_id) for op_id in edits.removed}
    # To crop is to take one operand or result off an op that stays. An op may list a variable several times, so the
    # draft counts its cropped reads, and `left` has those that are still to be taken off.
    left = edits.cropped_inputs.copy()
    for use in reversed(graph.uses):
        key = ids.stored_op(use.op_id), variables[use.value_id]
        if left[key] > 0 and use.op_id not in removed and not use.is_forwarded:
            left[key] -= 1
            changes.edit.operands[use.op_id, use.position] = None
    changes.edit.unlisted = {
        value.value_id
        for value in graph.ssa_values
        if value.op_id is not None and (ids.stored_op(value.op_id), variables[value.value_id]) in edits.cropped_outputs
    }
    updates = original.database.all(query("sharding.updates"), program=original.program.program_id)
    unowned = {weight for weight, op_id, _ in updates if weight in edits.unowned or op_id in edits.removed}
    foreign_reads = combine_across_ranks(changes, {weight for weight, *_ in updates}, unowned)
    _drop(changes, removed, is_swept=bool(edits.unowned))
    for weight, _, writers in updates:
        for op_id in changes.edit.ops & {ids.graph_op(op_id) for op_id in writers if weight in edits.unowned}:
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


def _drop(changes: Changes, removed: set[int], is_swept: bool) -> None:
    """Drops the removed ops and all that only they needed. Raises if an op that stays reads what one of them wrote.

    `is_swept` says that `Draft.sweep` chose the ops, and not the user by hand. A sweep can remove the first write of a
    variable that is still read. Such an op stays, if it only computes.
    """
    graph, rows_before = changes.original.graph, len(changes.rows)
    may_stay = {op_id for op_id in removed - changes.dropped if is_swept and graph.ops[op_id].effect is None}
    changes.dropped |= removed
    while True:
        del changes.rows[rows_before:]
        changes.settle("shard")
        lost_reads = list(_lost_reads(changes, is_swept))
        if not (needed := may_stay & {value.op_id for _, value in lost_reads}):
            break
        changes.dropped -= needed
    for reader, value in lost_reads:
        raise OpgraphError(f"{changes.original.place(reader)}, still reads {value.name}, which is dropped. Reserve it.")


def _lost_reads(changes: Changes, is_swept: bool) -> Iterator[tuple[Op, Value]]:
    """Each op that stays, with a value that it reads and that a dropped op wrote.

    It may read a weight as it was before its update, and an earlier write where the user dropped the later one by hand.
    """
    graph, edit = changes.original.graph, changes.edit
    for use in graph.uses:
        value = graph.ssa_values[use.value_id]
        is_read = use.op_id in edit.ops and (use.op_id, use.position) not in edit.operands and not use.is_forwarded
        may_see_earlier_write = value.version and (value.persistable or not is_swept)
        if is_read and value.op_id in changes.dropped and not may_see_earlier_write:
            yield graph.ops[use.op_id], value
