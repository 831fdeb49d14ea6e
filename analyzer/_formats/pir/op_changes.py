"""Applies what an edit changes within the ops of a PIR program: operands, attributes and types."""

import json
from collections.abc import Callable
from typing import Any

import msgspec
from msgspec import Raw

from analyzer._formats.pir import new_ops
from analyzer._formats.pir.shared_ends import id_of
from analyzer._model.edit import Declared, Edit, Inserted
from analyzer._model.rows import Graph, Op, ValueType

Object = dict[str, Any]


def opened(saved: Object, key: str) -> Any:
    """The part of a JSON object under a key, decoded in place so that changes to it show."""
    if isinstance(saved[key], Raw):
        saved[key] = msgspec.json.decode(saved[key])
    return saved[key]


def set_attribute(saved: Object, name: str, payload: object) -> None:
    """Changes an attribute that the op has, and adds none: only ProgramDesc leaves out attributes that matter."""
    for attribute in opened(saved, "A"):
        if attribute["N"] == name:
            attribute["AT"]["D"] = payload


class Amender:
    """Rewrites the operands, attributes and types of ops as an edit asks, and makes the ops it inserts."""

    def __init__(self, graph: Graph, edit: Edit, new_id: Callable[[], int]) -> None:
        self._edit, self._graph, self._new_id = edit, graph, new_id
        self._made: dict[Inserted, int] = {}
        self._operands = edit.by_position(graph)
        values = ((graph.ssa_values[value_id], declared) for value_id, declared in edit.types.items())
        self._types = {id_of(value): declared for value, declared in values if value.version == 0}

    def amend(self, op: Op, saved: Object) -> list[Object]:
        """Changes an op in place, and returns the new ops that must stand before it."""
        before: list[Object] = []
        operands = self._operands.get(op.op_id, {})
        for position, operand in sorted(operands.items(), reverse=True):
            if operand is None and op.category == "pack":
                del opened(saved, "I")[position], opened(saved, "O")[0]["TT"]["D"][position]
            else:
                opened(saved, "I")[position] = {"%": 0 if operand is None else self._id(operand, before)}
        for name, _, text in self._edit.attributes.get(op.op_id, ()):
            set_attribute(saved, name, json.loads(text))
        return before

    def retype(self, saved: Object) -> None:
        """Gives an op's results, or a block's arguments, the types that the edit declares."""
        for key, id_key in (("O", "%"), ("args", "#")) if self._types else ():
            listed = opened(saved, key) if key in saved else []
            for result in [listed] if isinstance(listed, dict) else listed:
                if declared := self._types.get(result[id_key]):
                    _declare(result["TT"], declared)
                    if key == "O" and opened(saved, "#") == "1.data":
                        set_attribute(saved, "shape", declared.shape)

    def _id(self, operand: int | Inserted, ops: list[Object]) -> int:
        """The id of an operand. On its first use, the ops that compute an inserted one are added to `ops`."""
        if isinstance(operand, int):
            return id_of(self._graph.ssa_values[operand])
        if operand not in self._made:
            kind, type_, operands, numbers = operand
            if kind == "gather":
                operands = (*operands, Inserted("constant", ValueType("tensor", "int64", (1,)), (), numbers))
            ids = [self._id(inner, ops) for inner in operands]
            id_ = self._made[operand] = self._new_id()
            name = "shape64" if kind == "shape" else kind
            ops.append(new_ops.plain(name, ids, id_, type_) if ids else new_ops.integers(numbers, id_, type_))
        return self._made[operand]


def _declare(type_: Object, declared: Declared) -> None:
    """Writes a declared dtype and shape into the JSON type of a tensor, or of a vector of tensors."""
    if type_["#"] == "0.t_vec":
        for item, declared_item in zip(type_["D"], declared.items, strict=False):
            _declare(item, declared_item)
    elif type_["#"] == "0.t_dtensor" and declared.dims is not None:
        type_["D"][:2] = new_ops.element_type(declared.dtype) if declared.dtype else type_["D"][0], declared.shape
