"""`--keep`: how the user names the ops whose literals are meant to stay, and how a refusal offers that."""

import re
import shlex
from collections.abc import Iterable, Sequence

from analyzer._edit.new_sizes.batch_independence import Doubt
from analyzer._handles import graph as handles
from analyzer._model.errors import NotFound, OpgraphError, close_matches
from analyzer._model.rows import Op
from analyzer._model.text import counted
from analyzer._saving.original import Original

OpName = str | int | handles.Op

_PLACE = re.compile(r"(?:(?:\S+, )?op )?(?P<op>\d+)(?:(?: of block |@)(?P<block>\d+))?")
_OTHERS_SHOWN = 8


def kept_ops(original: Original, names: Iterable[OpName]) -> set[int]:
    """The ops with these numbers (`7`, or `7@2` in block 2), of these types, or with results of these names."""
    return {op_id for name in names for op_id in _ops_named(original, name)}


def _ops_named(original: Original, name: OpName) -> list[int]:
    graph = original.graph
    if isinstance(name, handles.Op):
        if name.program_id != original.program.program_id:
            raise OpgraphError(f"{name} is no op of {original.program.name}.")
        return [original.ids.graph_op(name.op_id)]
    text = str(name).strip()
    if place := _PLACE.fullmatch(text):
        wanted = int(place["block"] or 0), int(place["op"])
        if found := [op.op_id for op in graph.ops if (graph.blocks[op.block_id].position, op.position) == wanted]:
            return found
    results = {value.name: value.op_id for value in graph.ssa_values if value.op_id is not None}
    if text in results:
        return [results[text]]
    if found := [op.op_id for op in graph.ops if text in (op.op_type, op.op_type.rpartition(".")[2])]:
        return found
    hint = close_matches(text, [*results, *(op.op_type for op in graph.ops)])
    raise NotFound(f"--keep takes an op's number, its type or the name of its result, and {text!r} is none.{hint}")


def refusal(original: Original, doubts: Sequence[Doubt]) -> OpgraphError:
    """The error that refuses an edit: it explains the first doubt, and names the other ops that have one."""
    first, *others = doubts
    message = (
        f"the file does not show what the model would do at those sizes: {original.place(first.op)}, {first.problem}. "
        f"Export the model at the new sizes, or if that op is meant to stay as it is, give {_flag(original, first.op)}."
    )
    if others:
        listed = ", ".join(f"{doubt.op.op_type} ({_flag(original, doubt.op)})" for doubt in others[:_OTHERS_SHOWN])
        rest = " and others. --keep also takes a type of op" * (len(others) > _OTHERS_SHOWN)
        message += f" The like holds for {counted(len(others), 'more op')}: {listed}{rest}."
    return OpgraphError(message)


def _flag(original: Original, op: Op) -> str:
    block = original.graph.blocks[op.block_id].position
    return shlex.join(["--keep", f"{op.position}@{block}" if block else str(op.position)])
