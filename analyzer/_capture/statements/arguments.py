"""What statements take and the runtime cache holds: symbols and constants, nested at will, and their JSON form."""

import base64
import dataclasses
import json
import math
import re
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from analyzer._model.errors import OpgraphError

MAX_DEPTH = 100

_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")
_MAX_DESCRIPTION_CHARS = 200


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Symbol:
    """The name of a tensor in a statement program. As in Paddle, it equals its name."""

    name: str

    def __post_init__(self) -> None:
        require_name(self.name, "a symbol")

    def __eq__(self, other: object) -> bool:
        return self.name == (other.name if isinstance(other, Symbol) else other)

    def __hash__(self) -> int:
        return hash(self.name)

    def __repr__(self) -> str:
        return self.name


@dataclass(frozen=True, slots=True)
class TensorMeta:
    """A tensor without its data. None is unknown, and -1 a dynamic dimension."""

    shape: tuple[int, ...] | None = None
    dtype: str | None = None
    stop_gradient: bool | None = None
    parameter: str | None = None  # its name among the weights, if it is one

    def __post_init__(self) -> None:
        if self.shape is not None:
            sizes = (int(size) if _is_size(size) else -1 for size in self.shape)
            object.__setattr__(self, "shape", tuple(sizes))
        if self.dtype is not None:
            object.__setattr__(self, "dtype", require_name(str(self.dtype).removeprefix("paddle."), "a dtype"))
        if self.stop_gradient is not None:
            object.__setattr__(self, "stop_gradient", bool(self.stop_gradient))
        if self.parameter is not None:
            require_name(self.parameter, "a parameter")


@dataclass(frozen=True, slots=True)
class Opaque:
    """Stands for an object that a database cannot hold without pickling it, such as a function."""

    type: str
    text: str

    def __repr__(self) -> str:
        return self.text


def require_name(name: object, of: str) -> str:
    if not isinstance(name, str) or not name or not name.isprintable():
        raise OpgraphError(f"the name of {of} must be printable text that is not empty, not {name!r}.")
    return name


def without_addresses(text: str) -> str:
    """Remove memory addresses from a text, so that the same program gets the same hash in every process."""
    return _ADDRESS.sub("", text)


def meta_of(tensor: Any) -> TensorMeta:
    """The `TensorMeta` of anything that has the attributes of a Paddle tensor."""
    parameter = tensor.name if getattr(tensor, "persistable", False) and tensor.name else None
    return TensorMeta(tensor.shape, tensor.dtype, tensor.stop_gradient, parameter)


def symbols_in(value: Any) -> Iterator[Symbol]:
    """Yield the symbols in a nested value that `from_json` gave, in order and with repeats."""
    if isinstance(value, Symbol):
        yield value
    elif isinstance(value, slice):
        yield from symbols_in((value.start, value.stop, value.step))
    elif isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from symbols_in(item)


def to_json(value: Any) -> str:
    return json.dumps(_encode(value), separators=(",", ":"))


def from_json(text: str) -> Any:
    return _decode(json.loads(text))


def _encode(value: Any, depth: int = 0) -> Any:
    """Convert a value to JSON data: plain where that loses nothing, or else an object whose one key names the type."""
    if depth > MAX_DEPTH:
        raise OpgraphError(f"a value contains itself, or nests more than {MAX_DEPTH} deep. Pass a flatter one.")

    def each(items: Any) -> list[Any]:
        return [_encode(item, depth + 1) for item in items]

    if isinstance(value, Symbol):
        return {"symbol": value.name}
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    if value is None or isinstance(value, int | float | str):
        return value
    if isinstance(value, list):
        return each(value)
    if isinstance(value, tuple):
        return {"tuple": each(value)}
    if isinstance(value, Mapping):
        return {"dict": [each(pair) for pair in value.items()]}
    if isinstance(value, set | frozenset):
        return {"set" if isinstance(value, set) else "frozenset": sorted(each(value), key=json.dumps)}
    if isinstance(value, slice):
        return {"slice": each((value.start, value.stop, value.step))}
    if isinstance(value, range):
        return {"range": [value.start, value.stop, value.step]}
    if isinstance(value, complex):
        return {"complex": each((value.real, value.imag))}
    if isinstance(value, bytes):
        return {"bytes": base64.b64encode(value).decode()}
    if value is ...:
        return {"ellipsis": None}
    return _encode_object(value, depth)


def _encode_object(value: Any, depth: int) -> Any:
    """Encode a NumPy array, a tensor or a dataclass. Any other object becomes an `Opaque` description."""
    numpy = sys.modules.get("numpy")
    if numpy and isinstance(value, numpy.ndarray | numpy.generic) and value.dtype.kind in "biufc":
        data = base64.b64encode(value.tobytes()).decode()
        return {"array": [value.dtype.str, value.shape if isinstance(value, numpy.ndarray) else None, data]}
    if isinstance(value, TensorMeta):
        return {"tensor": dataclasses.astuple(value)}
    if isinstance(value, Opaque):
        return {"opaque": [value.type, value.text]}
    if not isinstance(value, type):
        if all(hasattr(value, name) for name in ("shape", "dtype", "stop_gradient")):
            return _encode(meta_of(value))
        if dataclasses.is_dataclass(value):
            return _encode({field.name: getattr(value, field.name) for field in dataclasses.fields(value)}, depth)
    text = str(value) if type(value).__module__.split(".")[0] == "paddle" else repr(value)  # `paddle.float32`
    return {"opaque": [type(value).__qualname__, without_addresses(text)[:_MAX_DESCRIPTION_CHARS]]}


def _decode(encoded: Any) -> Any:
    if isinstance(encoded, list):
        return [_decode(item) for item in encoded]
    if not isinstance(encoded, dict):
        return encoded
    ((tag, payload),) = encoded.items()
    return _DECODERS[tag](_decode(payload))


def _array(fields: list[Any]) -> Any:
    import numpy

    dtype, shape, data = fields
    flat = numpy.frombuffer(base64.b64decode(data), dtype).copy()
    return flat[0] if shape is None else flat.reshape(shape)


def _hashable(key: Any) -> Any:
    """A decoded key, or an `Opaque` for it if it cannot be hashed.

    A frozen dataclass, say, was a fine key, and the dict that it became is not.
    """
    try:
        hash(key)
    except TypeError:
        return Opaque(type(key).__qualname__, repr(key))
    return key


def _is_size(size: Any) -> bool:
    return hasattr(size, "__index__") and 0 <= size < 2**63


_DECODERS: dict[str, Any] = {
    "symbol": Symbol,
    "float": float,
    "tuple": tuple,
    "dict": lambda pairs: {_hashable(key): value for key, value in pairs},
    "set": lambda items: set(map(_hashable, items)),
    "frozenset": lambda items: frozenset(map(_hashable, items)),
    "slice": lambda parts: slice(*parts),
    "range": lambda parts: range(*parts),
    "complex": lambda parts: complex(*parts),
    "bytes": base64.b64decode,
    "ellipsis": lambda _: ...,
    "array": _array,
    "tensor": lambda fields: TensorMeta(*fields),
    "opaque": lambda fields: Opaque(*fields),
}
