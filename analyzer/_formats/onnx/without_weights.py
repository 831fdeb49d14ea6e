"""Reads a model without its large tensors' numbers, which protobuf would hold in memory twice."""

import io
from typing import IO

from onnx import StringStringEntryProto, TensorProto

from analyzer._model.errors import UnreadableFile

_LARGE_BYTES = 1 << 14
_RAW_DATA = TensorProto.RAW_DATA_FIELD_NUMBER
_MARK = "opgraph: offset and length in the model's own file"
# By message and field number, the fields of onnx.proto that can lead to a tensor.
_CHILDREN = {
    "model": {7: "graph", 25: "function"},
    "function": {7: "node"},
    "graph": {1: "node", 5: "tensor"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor", 6: "graph", 10: "tensor", 11: "graph"},
    "tensor": {},
}
_FIXED_BYTES = {1: 8, 5: 4}  # by wire type


class NumbersNeeded(Exception):
    """The numbers of a tensor that `skim` passed over are needed after all."""


def skim(file: IO[bytes], size: int) -> bytes:
    """Reads a model's bytes, with each large tensor's numbers replaced by a mark of where they lie in the file."""
    try:
        return _message(file, size, "model")
    except (LookupError, RecursionError):
        raise UnreadableFile("starts like an ONNX model, but is damaged or cut short.") from None


def extent(tensor: TensorProto) -> tuple[int, int] | None:
    """The offset and length of the numbers that `skim` passed over."""
    for entry in tensor.external_data:
        if entry.key == _MARK and all(map(str.isdecimal, parts := entry.value.partition(" ")[::2])):
            return int(parts[0]), int(parts[1])
    return None


def _message(file: IO[bytes], end: int, kind: str) -> bytes:
    """Copies a protobuf message up to the offset `end`, with marks in place of the large tensors' raw data."""
    parts = []
    while file.tell() < end:
        key = _read_varint(file)
        number, wire_type = divmod(key, 8)
        if wire_type == 0:
            parts += [_varint(key), _varint(_read_varint(file))]
        elif wire_type != 2:
            parts += [_varint(key), file.read(_FIXED_BYTES[wire_type])]
        elif (length := _read_varint(file)) > end - file.tell():
            raise IndexError
        elif length > _LARGE_BYTES and (kind, number) == ("tensor", _RAW_DATA):
            mark = StringStringEntryProto(key=_MARK, value=f"{file.seek(length, io.SEEK_CUR) - length} {length}")
            parts.append(TensorProto(external_data=[mark]).SerializeToString())
        else:
            child = _CHILDREN[kind].get(number) if length > _LARGE_BYTES else None
            content = _message(file, file.tell() + length, child) if child else file.read(length)
            parts += [_varint(key), _varint(len(content)), content]
    return b"".join(parts)


def _read_varint(file: IO[bytes]) -> int:
    number = 0
    for shift in range(0, 70, 7):
        byte = file.read(1)[0]
        number |= (byte & 0x7F) << shift
        if byte < 0x80:
            return number
    raise IndexError


def _varint(number: int) -> bytes:
    encoded = bytearray()
    while number > 0x7F:
        encoded.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes([*encoded, number])
