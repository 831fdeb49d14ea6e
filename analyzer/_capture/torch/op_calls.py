"""Turns a call of one of torch's built-in functions into a call of the ATen op of that name."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any

import torch
from msgspec.structs import replace

from analyzer._capture.recording.calls import Call, Slots
from analyzer._capture.torch.autograd_nodes import storage_of
from analyzer._model import catalog
from analyzer._model.catalog import OpInfo

_OPERATORS = {
    "add": "add", "sub": "sub", "mul": "mul", "div": "div", "truediv": "div", "floordiv": "floor_divide",
    "mod": "remainder", "pow": "pow", "matmul": "matmul", "and": "bitwise_and", "or": "bitwise_or",
    "xor": "bitwise_xor", "lshift": "bitwise_left_shift", "rshift": "bitwise_right_shift", "invert": "bitwise_not",
    "neg": "neg", "eq": "eq", "ne": "ne", "lt": "lt", "le": "le", "gt": "gt", "ge": "ge",
}  # fmt: skip
_CONVERSIONS = "float double half bfloat16 long int short char byte bool type cpu cuda xpu cfloat cdouble as_subclass"
# The op of each function that has another name.
_OP_TYPES = {
    **{f"__{prefix}{name}__": op_type for name, op_type in _OPERATORS.items() for prefix in ("", "r")},
    **{f"__i{name}__": f"{op_type}_" for name, op_type in _OPERATORS.items()},
    **dict.fromkeys(_CONVERSIONS.split(), "to"),
    **dict.fromkeys(("__bool__", "__int__", "__float__", "__index__", "__complex__"), "item"),
    **dict.fromkeys(("new_tensor", "as_tensor", "asarray", "new"), "tensor"),
    "__getitem__": "getitem",
    "__setitem__": "setitem",
    "T": "numpy_T",
    "H": "matrix_H",
}
_NORMS = ("norm", "linalg_norm", "linalg_vector_norm")
_KEYWORDS = {"input": "self", "x": "self", "axis": "dim", "keepdims": "keepdim"}


def op_of(name: str) -> OpInfo:
    """The catalog's entry for the function, method or property of this name."""
    return catalog.lookup("aten", _OP_TYPES.get(name, name))


def tensors_in(nested: Iterable[Any]) -> Iterator[Any]:
    for item in nested:
        if isinstance(item, torch.Tensor):
            yield item
        elif isinstance(item, list | tuple):
            yield from tensors_in(item)
        elif isinstance(item, Mapping):
            yield from tensors_in(item.values())
        elif isinstance(item, slice):
            yield from tensors_in((item.start, item.stop, item.step))


def call_of(info: OpInfo, is_method: bool, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Call:
    """A call with its arguments under the names of the op's slots."""
    if info.op_type in ("getitem", "setitem"):
        return _subscript(info, *arguments)
    if info.category == "unknown" or info.op_type in ("tensor", "data", "numpy", "tolist"):
        operands = arguments[1:] if is_method and info.op_type == "tensor" else arguments  # as of `x.new_tensor(y)`
        tensors = list(tensors_in((operands, keywords)))
        return Call(info, {"self": tensors} if tensors else {})
    has_tensors = tuple(next(tensors_in([argument]), None) is not None for argument in arguments)
    names, takes_rest = _positional_names(info.op_type, is_method, has_tensors, frozenset(keywords))
    named = dict(zip(names, arguments, strict=False))
    if takes_rest:
        named[names[-1]] = arguments[len(names) - 1 :]
    slots = {slot.name for slot in (*info.inputs, *info.attributes)}
    named |= {name if name in slots else _KEYWORDS.get(name, name): given for name, given in keywords.items()}
    call = Call(info, {})
    for name, given in named.items():
        if tensors := [] if name == "out" else list(tensors_in([given])):
            call.inputs[name] = tensors
        elif name != "out" and info.op_type != "to":  # whose overloads differ only in what is no tensor
            call.attributes[name] = given
    if info.op_type in _NORMS and named.get("ord", named.get("p")) == 0:  # it counts, and has no gradient
        return Call(op_of("count_nonzero"), call.inputs, {"dim": named.get("dim")})
    return call


@cache
def _positional_names(
    op_type: str, is_method: bool, has_tensors: tuple[bool, ...], keywords: frozenset[str]
) -> tuple[list[str], bool]:
    """The names of a call's positional arguments, by the overload that fits best.

    Also whether the last name takes all the rest, as in `x.view(2, 3)`.
    """

    def misfits(parameters: Sequence[Any]) -> tuple[int, ...]:
        pairs = [
            (is_given, "Tensor" in str(each.type)) for is_given, each in zip(has_tensors, parameters, strict=False)
        ]
        surplus = len(has_tensors) > len(parameters) and not _is_list_of_sizes(parameters[-1:])
        given, rest = parameters[: len(has_tensors)], parameters[len(has_tensors) :]
        named_twice = sum(each.name in keywords for each in given)
        lacking = sum(not each.has_default_value() and each.name not in keywords for each in rest)
        return named_twice, pairs.count((True, False)), surplus, lacking, pairs.count((False, True))

    schemas = torch._C._jit_get_schemas_for_operator(f"aten::{op_type}")
    known = {slot.name for info in [op_of(op_type)] for slot in (*info.inputs, *info.attributes)}
    # TorchScript has ops of the same names for Python's own numbers and lists.
    overloads = [[each for each in schema.arguments if not each.kwarg_only] for schema in schemas]
    overloads = [each for each in overloads if known.issuperset(parameter.name for parameter in each)]
    if is_method:
        overloads = [sorted(each, key=lambda parameter: parameter.name != "self") for each in overloads]
    best = min(overloads, key=misfits)
    return [parameter.name for parameter in best], len(has_tensors) > len(best) and _is_list_of_sizes(best[-1:])


def _is_list_of_sizes(parameters: Sequence[Any]) -> bool:
    return any("List[int]" in str(parameter.type) for parameter in parameters)


def _subscript(info: OpInfo, tensor: Any, index: Any, *assigned: Any) -> Call:
    """A call of `tensor[index]`, or of an assignment to it."""
    parts = index if isinstance(index, tuple) else (index,)
    if not assigned and any(part is None for part in parts) and all(map(_keeps_all, parts)):
        return Call(op_of("unsqueeze"), {"self": [tensor]}, {"index": _index_text(parts)})
    operands = {"self": [tensor], "indices": list(tensors_in(parts)), "values": list(tensors_in(assigned))}
    numbers = {"values": assigned[0]} if assigned and not operands["values"] else {}
    given = {name: tensors for name, tensors in operands.items() if tensors}
    return Call(info, given, {"index": _index_text(parts), **numbers})


def _keeps_all(part: Any) -> bool:
    return (
        part is None or part is Ellipsis or (isinstance(part, slice) and part.start is part.stop is part.step is None)
    )


def _index_text(parts: Iterable[Any]) -> str:
    def text(part: Any) -> str:
        if isinstance(part, slice):
            bounds = ("" if bound is None else text(bound) for bound in (part.start, part.stop, part.step))
            return ":".join(bounds).removesuffix(":")
        return (
            "..." if part is Ellipsis else str(part) if part is None or isinstance(part, int) else type(part).__name__
        )

    return ", ".join(map(text, parts))


def results_of(info: OpInfo, result: Any) -> Slots:
    """The tensors that a call returned, by slot. The last slot takes all that are left."""
    tensors = list(tensors_in([result]))
    names = [slot.name for slot in info.outputs if not slot.name.endswith("_out")] or ["out"]
    slots = {name: [tensor] for name, tensor in zip(names[:-1], tensors, strict=False)}
    return slots | ({names[-1]: tensors[len(slots) :]} if tensors[len(slots) :] else {})


def with_real_views(call: Call, results: Slots) -> OpInfo:
    """The op's entry, made to say whether this call's result is a view. A `reshape` may copy, and an `einsum` not."""
    info = call.info
    if not results or not info.outputs or info.outputs[0].writes is not None:
        return info
    storage = storage_of(next(iter(results.values()))[0])
    firsts = (storage_of(call.inputs.get(slot.name, [None])[0]) for slot in info.inputs)
    viewed = next((place for place, first in enumerate(firsts) if storage and first == storage), None)
    return info if viewed == info.outputs[0].views else _viewing(info.op_type, viewed)


@cache
def _viewing(op_type: str, viewed: int | None) -> OpInfo:
    info = op_of(op_type)
    return replace(info, outputs=(replace(info.outputs[0], views=viewed), *info.outputs[1:]))
