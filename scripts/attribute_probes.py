"""Finds what a converter asks of ProgramDesc ops beyond their type, by changing one thing in a program of one op."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from copy import deepcopy
from pathlib import Path
from typing import Any

from analyzer._formats.paddle import messages, records
from analyzer._formats.paddle.messages import DTYPES
from analyzer._model import catalog
from analyzer._model.weights import Tensor

FEED, FETCH = 9, 10  # kinds of variables
MAX_WEIGHT_ELEMENTS = 1 << 20
IN_PLACE = "in-place"
ONE_DNN = b"use_mkldnn"  # Paddle 3 translates an op that has it set into a dialect of its own
Verdict = dict[str, Any]
Change = tuple[str, str]  # an attribute and what the tool would need of it, or IN_PLACE


def probe(
    sources: Iterable[Path], verdicts_on: Callable[[list[Path]], list[Verdict]], folder: Path
) -> tuple[dict[str, dict[str, str]], list[str]]:
    """By op type, the needs of its attributes; and the op types that it refuses in place.

    A need counts only if it holds in every form of the op that the tool takes.
    """
    forms = _forms(sources)
    trials: list[tuple[str, Change, Any, dict[bytes, Any]]] = []
    needs: dict[str, dict[str, str]] = defaultdict(dict)
    for (op, variables), verdict in zip(forms, verdicts_on(_saved(folder / "plain", forms)), strict=True):
        if verdict["accepted"]:
            trials += [(op.type.decode(), change, changed, variables) for change, changed in _changes(op)]
        elif "FloatAttribute" in verdict["log"]:  # Paddle 3's translation has widened a list
            listed = [
                attribute.name.decode() for attribute in map(messages.Attr.FromString, op.attrs) if attribute.floats
            ]
            needs[op.type.decode()] |= dict.fromkeys(listed, "empty")
    accepted = defaultdict(list)
    changed_files = _saved(folder / "changed", [trial[2:] for trial in trials])
    for (op_type, change, *_), verdict in zip(trials, verdicts_on(changed_files), strict=True):
        accepted[op_type, change].append(verdict["accepted"])
    for op_type, (name, need) in sorted(key for key, answers in accepted.items() if not any(answers)):
        needs[op_type].setdefault(name, need)
    in_place = [op_type for op_type, op_needs in sorted(needs.items()) if op_needs.pop(IN_PLACE, None)]
    return {op_type: op_needs for op_type, op_needs in sorted(needs.items()) if op_needs}, in_place


def _forms(sources: Iterable[Path]) -> list[tuple[Any, dict[bytes, Any]]]:
    """An op and its variables for each type and set of operands. Of several, the one with the most attributes."""
    found: dict[object, tuple[Any, dict[bytes, Any]]] = {}
    for source in sources:
        block = messages.Program.FromString(source.read_bytes()).blocks[0]
        declared = {variable.name: variable for variable in block.vars}
        for op in block.ops:
            names = [name for slot in (*op.inputs, *op.outputs) for name in slot.variables]
            is_plain = catalog.lookup("program_desc", op.type.decode()).category == "compute"
            if is_plain and all(name in declared and _is_small_tensor(declared[name]) for name in names):
                key = op.type, frozenset(slot.name for slot in op.inputs if slot.variables)
                computed = [name for name in names if not declared[name].persistable]
                if len(set(computed)) == len(computed) and (
                    key not in found or len(op.attrs) > len(found[key][0].attrs)
                ):
                    op.attrs[:] = [raw for raw in op.attrs if messages.Attr.FromString(raw).name != ONE_DNN]
                    found[key] = op, {name: declared[name] for name in names}
    return list(found.values())


def _tensor(variable: Any) -> Any:
    return messages.VarType.FromString(variable.type).dense.tensor


def _is_small_tensor(variable: Any) -> bool:
    is_dense = messages.VarType.FromString(variable.type).HasField("dense")
    return is_dense and not (variable.persistable and math.prod(_tensor(variable).dims) > MAX_WEIGHT_ELEMENTS)


def _changes(op: Any) -> Iterator[tuple[Change, Any]]:
    for place, raw in enumerate(op.attrs):
        if not (name := messages.Attr.FromString(raw).name.decode()).startswith("op_"):
            changed = deepcopy(op)
            del changed.attrs[place]
            yield (name, "stated"), changed
    changed = deepcopy(op)
    changed.attrs.append(messages.Attr(name=ONE_DNN, type=6, b=True).SerializeToString())
    yield (ONE_DNN.decode(), "empty"), changed
    if len(results := [slot for slot in op.outputs if slot.name in (b"Out", b"Y")]) == 1:
        for slot in op.inputs:
            if slot.name == b"X" and len(slot.variables) == len(results[0].variables) == 1:
                changed = deepcopy(op)
                next(output for output in changed.outputs if output.name == results[0].name).variables[:] = (
                    slot.variables
                )
                yield (IN_PLACE, IN_PLACE), changed


def _saved(folder: Path, forms: list[tuple[Any, dict[bytes, Any]]]) -> list[Path]:
    return [_save(folder / str(number), *form) for number, form in enumerate(forms)]


def _save(folder: Path, op: Any, variables: dict[bytes, Any]) -> Path:
    program = messages.Program()
    program.version.version = 2006002
    block = program.blocks.add(idx=0, parent_idx=-1)
    block.vars.extend(variables.values())
    for name, kind in ((b"feed", FEED), (b"fetch", FETCH)):
        block.vars.add(name=name, type=messages.VarType(type=kind).SerializeToString(), persistable=True)
    fed = [name for slot in op.inputs for name in slot.variables if not variables[name].persistable]
    written = {name for slot in op.outputs for name in slot.variables}
    for column, name in enumerate(fed):
        _add_end(block, b"feed", b"feed", b"fed" if name in written else name, column)
    for name in written.intersection(fed):  # writing to an input is another matter
        block.vars.add(name=b"fed", type=variables[name].type)
        _add_op(block, b"assign", b"fed", name)
    block.ops.append(op)
    results = [slot for slot in op.outputs if slot.variables]
    main = next((slot for slot in results if slot.name in (b"Out", b"Y", b"Output")), results[0])
    _add_end(block, b"fetch", main.variables[0], b"fetch", 0)
    folder.mkdir(parents=True)
    with (folder / "model.pdiparams").open("wb") as file:
        for name in sorted(name for name, variable in variables.items() if variable.persistable):
            dtype, shape = DTYPES[_tensor(variables[name]).data_type], tuple(_tensor(variables[name]).dims)
            zeros = [bytes(abs(math.prod(shape)) * records.item_bytes(dtype))]
            records.write(Tensor("", dtype, shape, zeros.copy), file)
    (folder / "model.pdmodel").write_bytes(program.SerializeToString())
    return folder / "model.pdmodel"


def _add_end(block: Any, type_: bytes, source: bytes, target: bytes, column: int) -> None:
    _add_op(block, type_, source, target).attrs.append(messages.Attr(name=b"col", type=0, i=column).SerializeToString())


def _add_op(block: Any, type_: bytes, source: bytes, target: bytes) -> Any:
    op = block.ops.add(type=type_)
    op.inputs.add(name=b"X", variables=[source])
    op.outputs.add(name=b"Out", variables=[target])
    return op
