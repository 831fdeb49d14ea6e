"""The layout of PIR's JSON, and its decoders.

Types and attributes repeat heavily, so they stay raw and each distinct one is decoded once.
"""

import codecs
from functools import lru_cache
from typing import Annotated, Any, NamedTuple

import msgspec
from msgspec import Meta, Raw, Struct, field

from analyzer._formats.paddle.conventions import layer_path, role_name
from analyzer._model.rows import Attribute, ValueType

DIALECTS = {"0": "builtin", "1": "pd_op", "2": "cf", "3": "custom_op", "4": "dist_op"}
DTYPES = {
    "bool": "bool", "i8": "int8", "ui8": "uint8", "i16": "int16", "i32": "int32", "i64": "int64",
    "f16": "float16", "bf16": "bfloat16", "f32": "float32", "f64": "float64", "c64": "complex64",
    "c128": "complex128", "f8e4m3fn": "float8_e4m3fn", "f8e5m2": "float8_e5m2", "index": "index",
}  # fmt: skip
_TENSOR_KINDS = {
    "dtensor": "tensor",
    "selected_rows": "selected_rows",
    "dense_tensor_array": "tensor_array",
    "sparse_coo_tensor": "sparse_coo",
    "sparse_csr_tensor": "sparse_csr",
}
_OTHER_KINDS = {"vec": "vector", "inlet": "stack", "outlet": "stack", "NULL": "none"}
_ATTRIBUTE_TYPES = {**DTYPES, "str": "string", "intarray": "int_array"}
_NON_FINITE = {"INF": float("inf"), "-INF": float("-inf"), "NaN": float("nan")}
_EMPTY = Raw(b"[]")
_CACHE_SIZE = 1 << 15

_Shape = tuple[Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)], ...]


class Operand(Struct, gc=False):
    id: int = field(name="%")


class Result(Struct, gc=False):
    id: int = field(name="%")
    type: Raw = field(name="TT")


class Argument(Struct, gc=False):
    id: int = field(name="#")
    type: Raw = field(name="TT")


class Op(Struct, gc=False):
    name: str = field(name="#")
    operands: tuple[Operand, ...] = field(name="I", default=())
    results: tuple[Result, ...] | Result = field(name="O", default=())
    attributes: Raw = field(name="A", default=_EMPTY)
    flags: Raw = field(name="OA", default=_EMPTY)
    parameter_attributes: Raw = field(name="QA", default=_EMPTY)
    regions: "tuple[Region, ...]" = ()


class Block(Struct, gc=False):
    args: tuple[Argument, ...] = ()
    ops: tuple[Op, ...] = ()


class Region(Struct, gc=False):
    blocks: tuple[Block, ...] = ()


class _Header(Struct):
    magic: str
    version: int | None = None


class _Module(Struct):
    regions: tuple[Region]


class File(Struct):
    base_code: _Header
    program: _Module


class _Tagged(Struct):
    """A type or an attribute value as PIR stores it: a tag such as `0.t_f32`, and its data."""

    tag: str = field(name="#")
    data: Any = field(name="D", default=None)
    non_finite: str | None = field(name="VD", default=None)


class _Named(Struct):
    name: str = field(name="N")
    attribute: _Tagged = field(name="AT")


class Attributes(NamedTuple):
    """An op's decoded attributes, as rows and by name, with the layer and the role that they state."""

    rows: tuple[Attribute, ...]
    values: dict[str, Any]
    layer: str | None
    role: str | None


class ParameterAttributes(NamedTuple):
    """The attributes of a parameter op, which the file stores as a plain list."""

    is_distributed: int | bool
    is_parameter: int | bool
    need_clip: int | bool
    name: str


def without_bom(data: bytes) -> bytes:
    return data.removeprefix(codecs.BOM_UTF8)


def op_type(name: str) -> str:
    """The full op type for a name as the file abbreviates it: `pd_op.add` for `1.add`."""
    if name == "p":
        return "builtin.parameter"
    prefix, dot, rest = name.partition(".")
    return DIALECTS.get(prefix, prefix) + dot + rest


@lru_cache(_CACHE_SIZE)
def value_type(raw: bytes) -> ValueType:
    return _value_type(msgspec.json.decode(raw, type=_Tagged))


def _value_type(tagged: _Tagged) -> ValueType:
    name = tagged.tag.rpartition(".t_")[2]
    if name in _TENSOR_KINDS:
        element, shape = msgspec.convert((tagged.data or [])[:2], tuple[_Tagged, _Shape])
        return ValueType(_TENSOR_KINDS[name], DTYPES.get(element.tag.rpartition(".t_")[2]), shape)
    if name == "dist_dense_tensor":
        return _value_type(msgspec.convert(tagged.data[0], _Tagged))
    if name in DTYPES:
        return ValueType("scalar", DTYPES[name], ())
    return ValueType(_OTHER_KINDS.get(name, name))


@lru_cache(_CACHE_SIZE)
def attributes(raw: bytes) -> Attributes:
    decoded = [_attribute(bytes(item)) for item in msgspec.json.decode(raw, type=list[Raw])]
    values = {row.name: value for row, value in decoded}
    rows = tuple(row for row, _ in decoded if row.name != "struct_name")
    return Attributes(rows, values, layer_path(values.get("struct_name")), role_name(values.get("op_role")))


@lru_cache(_CACHE_SIZE)
def _attribute(raw: bytes) -> tuple[Attribute, Any]:
    named = msgspec.json.decode(raw, type=_Named)
    type_, value = _attribute_value(named.attribute)
    return Attribute.of(named.name, type_, value), value


def _attribute_value(tagged: _Tagged) -> tuple[str, Any]:
    """Our name for an attribute's type, and its plain value."""
    name = tagged.tag.rpartition(".a_")[2]
    if name == "array":
        items = [_attribute_value(item) for item in msgspec.convert(tagged.data, list[_Tagged])]
        return f"{items[0][0] if items else ''}[]", [value for _, value in items]
    value = tagged.data if tagged.non_finite is None else _NON_FINITE[tagged.non_finite]
    return _ATTRIBUTE_TYPES.get(name, name), value


@lru_cache(_CACHE_SIZE)
def result_flags(raw: bytes, count: int) -> list[tuple[bool | None, bool | None]]:
    """`stop_gradient` and `persistable` for each result; None where the file leaves them out."""
    values = attributes(raw).values
    stop_gradient, persistable = (
        [*msgspec.convert(values.get(name, []), list[bool]), *[None] * count][:count]
        for name in ("stop_gradient", "persistable")
    )
    return list(zip(stop_gradient, persistable, strict=True))


@lru_cache(_CACHE_SIZE)
def parameter_flags(raw: bytes) -> tuple[bool | None, ...]:
    """A parameter's `persistable`, `stop_gradient` and `trainable`."""
    return tuple(map(bool, msgspec.json.decode(raw, type=list[int | bool]))) or (True, None, None)


decode_file = msgspec.json.Decoder(File).decode
decode_parameter = msgspec.json.Decoder(ParameterAttributes).decode
