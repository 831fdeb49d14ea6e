"""Describes one call of an op for the recorder, and turns its attributes into rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from analyzer._model.catalog import OpInfo
from analyzer._model.rows import Attribute

# Tensors by slot. None keeps the place of an element that is no tensor.
Slots = dict[str, list[Any]]


@dataclass(slots=True)
class Call:
    """One call of an op with its operands and attributes, under the op's current names rather than legacy ones."""

    info: OpInfo
    inputs: Slots
    attributes: dict[str, Any] = field(default_factory=dict)
    dialect: str | None = None  # if it is not the framework's usual one


@dataclass(eq=False)
class Symbol:
    """A stand-in for a tensor that is recorded but never computed."""

    stop_gradient: bool | None
    dtype: Any = None
    shape: Sequence[int] | None = None
    # Where a framework runs two ops as one: the real result of the second, whose gradient is also this one's.
    successor: Any = None
    has_numbers_of_successor: bool = False  # whether this is finite exactly if the successor is


def symbolic_results(call: Call, counts: dict[str, int], no_grad: bool) -> Slots:
    """Make an op's results without running it, with the `stop_gradient` that eager autograd would give them.

    `counts` has the number of results for each output slot. A slot that writes in place gives its operands.
    """
    info = call.info
    is_recorded = not no_grad and info.has_gradient is not False
    blocked = {slot.name for slot in info.inputs if slot.takes_gradient is False}
    flags = {tensor.stop_gradient for slot, tensors in call.inputs.items() if slot not in blocked for tensor in tensors}
    stopped: bool | None = True
    if is_recorded and flags - {True}:
        stopped = False if False in flags and info.has_gradient else None
    results = {slot: [Symbol(stopped) for _ in range(count)] for slot, count in counts.items()}
    for slot in info.outputs:
        if slot.writes is not None and (targets := call.inputs.get(info.inputs[slot.writes].name)):
            results[slot.name] = targets
            for target in targets:
                # The statistics that batch norm updates stay constants; what `assign_out_` writes does not.
                if stopped is not True and slot is info.outputs[0] and isinstance(target, Symbol):
                    target.stop_gradient = stopped
    return results


def listed(given: Any) -> list[Any]:
    """The contents of a slot as a list, whether it was given one value, a list or None."""
    if given is None:
        return []
    return list(given) if isinstance(given, list | tuple) else [given]


@lru_cache(256, typed=True)
def dtype_name(dtype: Any) -> str | None:
    """A dtype's plain name: `float32` for both `paddle.float32` and NumPy's."""
    return None if dtype is None else str(dtype).rpartition(".")[2]


def attribute_rows(attributes: Mapping[str, Any]) -> tuple[Attribute, ...]:
    """Turn a call's attributes into rows, leaving out those that are None."""
    # The text in the cache key keeps apart what Python holds equal: 1, 1.0 and True, or 0.0 and -0.0.
    return tuple(
        _row(name, plain, repr(plain)) for name, value in attributes.items() if (plain := _plain(value)) is not None
    )


_TYPES = {bool: "bool", int: "int64", float: "float64", str: "string", tuple: "array"}


@lru_cache(4096)
def _row(name: str, value: Any, text: str) -> Attribute:
    return Attribute.of(name, _TYPES[type(value)], value)


def _plain(value: Any) -> Any:
    """Convert an attribute to hashable JSON data. Nothing in it differs between runs, as an object's address would."""
    if value is None or type(value) in (bool, int, float, str):
        return value
    if isinstance(value, list | tuple | range):
        return tuple(map(_plain, value))
    if isinstance(value, complex):
        return (float(value.real), float(value.imag))
    kind = type(value).__name__
    if kind in ("dtype", "DataType", "VarType") or kind.endswith("DType"):
        return dtype_name(value)
    if kind.endswith("Place"):
        return str(value)
    if type(value).__module__ == "numpy" and hasattr(value, "tolist"):
        return _plain(value.tolist()) if value.size <= _LONGEST_ARRAY else f"array{list(value.shape)}"
    return kind


_LONGEST_ARRAY = 256
