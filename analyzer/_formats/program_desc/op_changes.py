"""Applies what an edit changes within the ops and variables of a ProgramDesc."""

import json
from collections import defaultdict
from typing import Any

from analyzer._formats.paddle import messages
from analyzer._formats.paddle.messages import text
from analyzer._formats.program_desc import syntax
from analyzer._model import catalog
from analyzer._model.catalog import families
from analyzer._model.edit import Edit, Inserted, Names, require_free
from analyzer._model.errors import OpgraphError
from analyzer._model.rows import Graph, Op, ValueType

_CODES = {dtype: code for code, dtype in reversed(messages.DTYPES.items())}
_DENSE = 7
_OPTIMIZE_ROLE = 2
# Of each op that can be inserted: its type and its operands' slots.
_OPS = {
    "constant": ("assign_value", ()),
    "shape": ("shape", ("Input",)),
    "gather": ("gather", ("X", "Index")),
    "multiply": ("elementwise_mul", ("X", "Y")),
    "add": ("elementwise_add", ("X", "Y")),
    "expand": ("expand_v2", ("X", "Shape")),
}


class Amender:
    """Rewrites the ops and variables of a program as an edit asks, and makes the ops it inserts."""

    def __init__(self, graph: Graph, edit: Edit, program: Any, names: Names) -> None:
        self._graph, self._edit, self._program, self._names = graph, edit, program, names
        self._made: dict[Inserted, bytes] = {}
        self._operands: dict[int, list[tuple[str, int, int | Inserted | None]]] = defaultdict(list)
        for use in graph.uses if edit.operands else ():
            if (use.op_id, use.position) in edit.operands:
                self._operands[use.op_id].append(
                    (use.slot or "", use.slot_index, edit.operands[use.op_id, use.position])
                )
        self._unlisted: dict[int | None, set[str]] = defaultdict(set)
        for value_id in edit.unlisted:
            self._unlisted[graph.ssa_values[value_id].op_id].add(graph.ssa_values[value_id].name)

    def amend(self, op: Op, saved: Any) -> list[Any]:
        """Changes an op in place, and returns the new ops that must stand before it."""
        before: list[Any] = []
        for name, index, operand in reversed(self._operands.get(op.op_id, ())):
            listed = next(slot.variables for slot in saved.inputs if text(slot.name) == name)
            listed[index : index + 1] = [] if operand is None else [self._name(operand, before)]
        for role, argument in self._edit.arguments.get(op.op_id, {}).items():
            self._give(op, saved, role, argument, before)
        for slot in saved.outputs if op.op_id in self._unlisted else ():
            slot.variables[:] = [name for name in slot.variables if text(name) not in self._unlisted[op.op_id]]
        for name, type_, value in self._edit.attributes.get(op.op_id, ()):
            _set(saved, name, type_, json.loads(value))
        if self._edit.drops_call_stacks:
            saved.attrs[:] = [raw for raw in saved.attrs if not raw.startswith(syntax.CALL_STACK_PREFIX)]
        return before

    def all_reduces_after(self, op: Op, saved: Any) -> list[Any]:
        """The ops that combine an op's results with those of other ranks. Call it after `amend`."""
        ops = []
        for value_id, (reduction, rings) in self._edit.all_reduces.items():
            if (value := self._graph.ssa_values[value_id]).op_id != op.op_id:
                continue
            name = value.name.encode()
            if reduction == "sum":
                if not any(slot.variables for slot in saved.inputs):  # this rank has no term
                    _fill_with_zeros(saved, value.type)
                ops += [_all_reduce(b"c_allreduce_sum", name, ring) for ring in rings]
                continue
            # No collective takes booleans.
            number = self._names.new(f"{value.name}@cast_int32").encode()
            number_type = _typed(messages.VarType(type=_DENSE), value.type._replace(dtype="int32"))
            self._program.blocks[0].vars.add(name=number, type=number_type)
            ops.append(_cast(name, "bool", number, "int32"))
            ops += [_all_reduce(b"c_allreduce_max", number, ring) for ring in rings]
            ops.append(_cast(number, "int32", name, "bool"))
        return ops

    def _give(self, op: Op, saved: Any, role: str, argument: Inserted, before: list[Any]) -> None:
        """Gives an op a new argument for a role, and removes the slots that held the old one.

        Several slots and an attribute can hold one argument, and the first that is filled wins.
        """
        info = catalog.lookup("program_desc", op.op_type)
        slots = [s.name for s in info.inputs if families.role(op.family, op.kind, s.canonical or s.name) == role]
        for slot in [slot for slot in saved.inputs if text(slot.name) in slots]:
            saved.inputs.remove(slot)
        if role == "shape" and argument.kind == "constant":
            _set(saved, role, "int32[]", argument.numbers)
            return
        saved.inputs.add(name=slots[0].encode(), variables=[self._name(argument, before)])
        if role == "shape":  # an expand takes its rank from the attribute
            _set(saved, role, "int32[]", [-1] * (argument.type.shape or (0,))[0] * (op.kind == "expand"))

    def _name(self, operand: int | Inserted, ops: list[Any]) -> bytes:
        """The name of an operand. On its first use, the ops that compute an inserted one are added to `ops`."""
        if isinstance(operand, int):
            return self._graph.ssa_values[operand].name.encode()
        if operand not in self._made:
            kind, type_, operands, numbers = operand
            op_type, slots = _OPS[kind]
            op = messages.Op(type=op_type.encode())
            for slot, inner in zip(slots, operands, strict=True):
                op.inputs.add(name=slot.encode(), variables=[self._name(inner, ops)])
            name = self._made[operand] = self._names.new(f"edit_{kind}_{len(self._made)}").encode()
            op.outputs.add(name=b"Out", variables=[name])
            if kind == "constant":
                _set(op, "shape", "int32[]", type_.shape)
                _set(op, "dtype", "int32", _CODES[type_.dtype or ""])
                _set(op, "fp32_values" if type_.dtype == "float32" else "int32_values", f"{type_.dtype}[]", numbers)
            elif kind == "expand":
                _set(op, "shape", "int32[]", [-1] * len(type_.shape or ()))
            elif kind != "shape":
                _set(op, "axis", "int32", numbers[0] if numbers else -1)
            self._program.blocks[0].vars.add(name=name, type=_typed(messages.VarType(type=_DENSE), type_))
            ops.append(op)
        return self._made[operand]

    def retype(self) -> None:
        """Gives the dense variables of all blocks the types that the edit declares."""
        types = {self._graph.ssa_values[value_id].name: declared for value_id, declared in self._edit.types.items()}
        for var in (var for block in self._program.blocks for var in block.vars) if types else ():
            declared, stated = types.get(text(var.name)), messages.VarType.FromString(var.type)
            if declared and declared.dims is not None and stated.type == _DENSE:
                var.type = _typed(stated, ValueType("tensor", declared.dtype, tuple(declared.shape)))

    def rename(self, names: dict[bytes, bytes]) -> None:
        """Renames variables in all blocks. Raises OpgraphError if a new name is taken."""
        blocks = self._program.blocks if names else []
        others = {text(var.name) for block in blocks for var in block.vars if var.name not in names}
        for name in names.values():
            require_free(text(name), others)
        for block in blocks:
            for var in block.vars:
                var.name = names.get(var.name, var.name)
            for op in block.ops:
                for slot in (*op.inputs, *op.outputs):
                    slot.variables[:] = [names.get(name, name) for name in slot.variables]
                op.attrs[:] = [_renamed(raw, names) for raw in op.attrs]


def _new_optimizer_op(op_type: bytes, source: bytes, target: bytes) -> Any:
    """An op with one operand and one result, in the optimizer's part of the program."""
    op = messages.Op(type=op_type)
    op.inputs.add(name=b"X", variables=[source])
    op.outputs.add(name=b"Out", variables=[target])
    _set(op, "op_role", "int32", _OPTIMIZE_ROLE)
    return op


def _all_reduce(op_type: bytes, name: bytes, ring: int) -> Any:
    op = _new_optimizer_op(op_type, name, name)
    _set(op, "ring_id", "int32", ring)
    _set(op, "use_calc_stream", "bool", True)
    _set(op, "use_model_parallel", "bool", False)
    return op


def _cast(source: bytes, source_dtype: str, target: bytes, target_dtype: str) -> Any:
    op = _new_optimizer_op(b"cast", source, target)
    _set(op, "in_dtype", "int32", _CODES[source_dtype])
    _set(op, "out_dtype", "int32", _CODES[target_dtype])
    return op


def _fill_with_zeros(saved: Any, type_: ValueType) -> None:
    """Turns the op into a `fill_constant` that fills its result with zeros."""
    saved.type = b"fill_constant"
    del saved.inputs[:], saved.attrs[:]
    _set(saved, "op_role", "int32", _OPTIMIZE_ROLE)
    _set(saved, "shape", "int64[]", type_.shape)
    _set(saved, "dtype", "int32", _CODES[type_.dtype or ""])
    _set(saved, "value", "float32", 0)


def _renamed(raw: bytes, names: dict[bytes, bytes]) -> bytes:
    """A serialized attribute, with the variables that it names renamed."""
    if raw.startswith(syntax.CALL_STACK_PREFIX) or names.keys().isdisjoint(syntax.attribute(raw).variables):
        return raw
    attribute = messages.Attr.FromString(raw)
    if attribute.HasField("var_name"):
        attribute.var_name = names[attribute.var_name]
    attribute.vars_name[:] = [names.get(name, name) for name in attribute.vars_name]
    return bytes(attribute.SerializeToString())


def _typed(stated: Any, type_: ValueType) -> bytes:
    """Sets a dense variable type's shape, and its dtype if one is given, and returns it serialized."""
    if type_.dtype:
        if type_.dtype not in _CODES:
            raise OpgraphError(f"a ProgramDesc has no type {type_.dtype}.")
        stated.dense.tensor.data_type = _CODES[type_.dtype]
    stated.dense.tensor.dims[:] = type_.shape
    return bytes(stated.SerializeToString())


def _set(saved: Any, name: str, type_: str, value: Any) -> None:
    """Sets an attribute of an op, replacing any of that name."""
    code, field = next(
        (code, field) for code, (type_name, field) in enumerate(syntax.ATTRIBUTE_TYPES) if type_name == type_
    )
    if type_.startswith("string"):
        value = value.encode() if isinstance(value, str) else [item.encode() for item in value]
    others = [raw for raw in saved.attrs if messages.Attr.FromString(raw).name != name.encode()]
    saved.attrs[:] = [*others, messages.Attr(name=name.encode(), type=code, **{field: value}).SerializeToString()]
