"""Rewrites clipping and loss scaling in a shard whose gradients are each reduced to one rank, as fleet does.

There a rank has the whole gradient only of the weights that it owns. So it takes the norm of those alone, and checks
only those for infinities, and the ranks then combine their answers.
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from analyzer._edit.changes import Changes
from analyzer._model.catalog.training import training_role
from analyzer._model.edit import AllReduce
from analyzer._model.errors import OpgraphError
from analyzer._model.layout import Layout
from analyzer._model.rows import Value
from analyzer._store.library import query

# Fleet's numbers for the ring of a sharding group, and for that of all stages of a pipeline.
_SHARDING_RING, _PIPELINE_RING = 1, 4


class _Message(NamedTuple):
    """An op that communicates with other ranks: a row of the query `sharding.communication`."""

    op_id: int
    training_role: str
    ring: int
    root: int | None
    weight: str | None
    is_model_parallel: bool


def combine_across_ranks(changes: Changes, trained: Collection[str], unowned: Collection[str]) -> dict[int, str]:
    """Limits clipping and loss scaling to this rank's gradients, and adds all-reduces that combine the answers.

    The rewrite goes into `changes`. Returns the ops that still read another rank's gradient, each with its weight.
    """
    original, edit, graph = changes.original, changes.edit, changes.original.graph
    program = original.program.program_id
    messages = [_Message(*row) for row in original.database.all(query("sharding.communication"), program=program)]
    reduces = [message for message in messages if message.training_role == "reduce"]
    if not reduces:
        return {}
    roots = {message.weight: message.root for message in reduces if message.weight}
    if not roots.keys() >= set(trained):
        _require_nothing_to_combine(changes)
        return {}
    foreign = _reduced_elsewhere(roots, [weight for weight in roots if weight in trained and weight not in unowned])

    results, foreign_reads = Layout(graph).results, {}
    combined: dict[int, tuple[Value, bool]] = {}  # by op, the result that the ranks share, and whether it is a sum
    reads = original.database.all(query("sharding.gradients_after_reduce"), program=program, weights=list(roots))
    for value_id, weight, stored_op_id, position, job in reads:
        op_id, gradient = original.ids.graph_op(stored_op_id), graph.ssa_values[original.ids.graph_value(value_id)]
        if job == "sum":
            combined[op_id] = results[op_id][0], True
        elif job == "loss-scaling" and (flags := [result for result in results[op_id] if result.type.dtype == "bool"]):
            combined[op_id] = flags[0], False
        if weight in foreign and job in ("sum", "loss-scaling"):
            edit.operands[op_id, position] = None
            edit.unlisted.update(result.value_id for result in results[op_id] if result.name == gradient.name)
        elif weight in foreign and job == "plain":
            changes.dropped.add(op_id)
        elif weight in foreign and job == "final":
            foreign_reads[op_id] = weight
    stray = original.database.column(query("sharding.stray_decay"), program=program, weights=list(trained))
    changes.dropped.update(original.ids.graph_op(op_id) for op_id in stray)

    already_shared = {use.value_id for use in graph.uses if training_role(graph.ops[use.op_id].kind) == "all-reduce"}
    names = {graph.ssa_values[value_id].name.removesuffix("@cast_int32") for value_id in already_shared}
    for value, is_sum in combined.values():
        if value.name not in names:
            edit.all_reduces[value.value_id] = AllReduce("sum" if is_sum else "any", _rings(messages))
            changes.note("all-reduce", value.name, "is combined with those of the other ranks", "shard")
    return foreign_reads


def _require_nothing_to_combine(changes: Changes) -> None:
    """Raises if an op needs all gradients, as clipping by norm and loss scaling do.

    It is for a program that does not show whose gradient is reduced, as in a fused buffer.
    """
    for op in changes.original.graph.ops:
        if op.kind == "squared_l2_norm" or training_role(op.kind) == "loss-scaling":
            raise OpgraphError(
                f"nothing was written: {changes.original.place(op)}, needs all gradients, and the file does not say "
                "which rank each is reduced to. Build the program without fusing its gradients."
            )


def _reduced_elsewhere(roots: dict[str, int | None], owned: Sequence[str]) -> set[str]:
    """The weights whose gradients go to another rank than those of the owned ones."""
    for weight in owned:
        if roots[weight] != roots[owned[0]]:
            raise OpgraphError(
                f"nothing was written: no rank can own both {owned[0]} and {weight}, as their gradients are reduced to "
                f"the ranks {roots[owned[0]]} and {roots[weight]}."
            )
    return {weight for weight, root in roots.items() if not owned or root != roots[owned[0]]}


def _rings(messages: Sequence[_Message]) -> tuple[int, ...]:
    """The groups of ranks over which the model's weights are spread: parts of layers, shards, and stages."""
    layer_rings = {message.ring for message in messages if message.is_model_parallel}
    shard_rings = {message.ring for message in messages if message.training_role == "reduce"}
    is_stage = any(message.training_role in ("send", "receive") for message in messages)
    if is_stage and shard_rings != {_SHARDING_RING}:
        raise OpgraphError(
            "nothing was written: the stages of a pipeline must share their norm, and the ring for that is known only "
            "in a program that fleet has sharded."
        )
    return *sorted(layer_rings), *sorted(shard_rings), *[_PIPELINE_RING] * is_stage
