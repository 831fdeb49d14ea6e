"""Decodes types and attributes, each distinct one once."""

import re
from functools import lru_cache
from typing import Any, NamedTuple

from analyzer._formats.paddle import messages
from analyzer._formats.paddle.messages import DTYPES, text
from analyzer._model.rows import Attribute, ValueType

EMPTY = b"@EMPTY@"  # a hole in a slot, not a variable

KINDS = {
    7: "tensor", 8: "selected_rows", 9: "holder", 10: "holder", 11: "scope", 12: "rank_table",
    13: "tensor_array", 14: "place_list", 15: "reader", 17: "raw", 18: "tuple", 25: "string", 26: "strings",
    27: "vocab", 28: "holder", 29: "string", 30: "sparse_coo", 31: "sparse_csr",
}  # fmt: skip
# By Paddle's AttrType number: our name for the type, and the field that holds the value.
ATTRIBUTE_TYPES = [
    ("int32", "i"), ("float32", "f"), ("string", "s"), ("int32[]", "ints"), ("float32[]", "floats"),
    ("string[]", "strings"), ("bool", "b"), ("bool[]", "bools"), ("block", "block_idx"), ("int64", "l"),
    ("block[]", "blocks_idx"), ("int64[]", "longs"), ("float64[]", "float64s"), ("variable", "var_name"),
    ("variable[]", "vars_name"), ("float64", "float64"), ("scalar", "scalar"), ("scalar[]", "scalars"),
]  # fmt: skip

CALL_STACK_PREFIX = messages.Attr(name=b"op_callstack").SerializeToString()
_FRAME = re.compile(rb'File "([^"]*)", line (\d+)')
_LIBRARY_FILE = re.compile(
    rb"[/\\](site|dist)-packages[/\\]|[/\\]lib[/\\]python\d|^<"
    rb"|paddle[/\\](fluid|base|nn|tensor|static|jit|framework|optimizer)[/\\]"
)
_LOCAL_PATH = re.compile(rb'File "(/|~|[A-Za-z]:[/\\]|\\\\)')


class Decoded(NamedTuple):
    """A decoded attribute: its row, its plain value, and the blocks and variables that it names."""

    row: Attribute
    value: Any
    blocks: tuple[int, ...]  # the bodies that it names
    variables: tuple[bytes, ...]  # the variables that it names, which are real inputs


class CallStack(NamedTuple):
    """What is kept of an op's call stack: a `file:line`, and whether any frame shows a local path."""

    source: str | None
    has_local_path: bool


@lru_cache(1 << 14)
def value_type(raw: bytes) -> ValueType:
    declared = messages.VarType.FromString(raw)
    kind = KINDS.get(declared.type, "tensor" if declared.type in DTYPES else None)
    for field, described in declared.ListFields():
        if field.name != "type":
            tensor = described.tensor if field.name in ("dense", "array") else described
            return ValueType(kind, DTYPES.get(tensor.data_type), tuple(tensor.dims))
    return ValueType(kind)


@lru_cache(1 << 14)
def attribute(raw: bytes) -> Decoded:
    message = messages.Attr.FromString(raw)
    if not 0 <= message.type < len(ATTRIBUTE_TYPES):
        return Decoded(Attribute.of(text(message.name), f"type {message.type}", raw.hex()), None, (), ())
    type_, field = ATTRIBUTE_TYPES[message.type]
    is_list = type_.endswith("[]")
    items = tuple(getattr(message, field)) if is_list else (getattr(message, field),)
    value = [_plain(item) for item in items] if is_list else _plain(items[0])
    return Decoded(
        Attribute.of(text(message.name), type_, value),
        value,
        items if type_.startswith("block") else (),
        items if type_.startswith("variable") else (),
    )


def _plain(item: Any) -> Any:
    if isinstance(item, bytes):
        return text(item)
    if isinstance(item, int | float):
        return item
    return {1: item.b, 2: item.i, 3: item.r, 4: [item.c.r, item.c.i]}.get(item.type)


@lru_cache(1 << 11)
def call_stack(raw: bytes) -> CallStack:
    """Reduces an `op_callstack` attribute to the innermost frame of the user's own code.

    Call stacks are most of a file's bytes, so no more is kept.
    """
    frames = _FRAME.findall(raw)
    if not frames:
        return CallStack(None, False)
    file, line = next((frame for frame in reversed(frames) if not _is_library(frame[0])), frames[-1])
    return CallStack(text(file + b":" + line), _LOCAL_PATH.search(raw) is not None)


@lru_cache(1 << 10)
def _is_library(file: bytes) -> bool:
    return _LIBRARY_FILE.search(file) is not None
