"""Reads and writes a model without holding its large tensors' numbers, which protobuf would have in memory twice.

`skim` puts a mark in the place of each such tensor's numbers, and `write_whole` copies them back from the file.
"""

import hashlib
import io
import os
from collections.abc import Iterator
from typing import IO, NamedTuple

from google.protobuf.message import DecodeError
from onnx import StringStringEntryProto, TensorProto

from analyzer._formats.onnx import syntax
from analyzer._model.errors import UnreadableFile
from analyzer._model.weights import chunks_of

_LARGE_BYTES = 1 << 14
_MARK = f"opgraph {os.urandom(8).hex()}"  # random, so that no file can have one of its own
# The lists that protobuf packs into the very bytes that `raw_data` would hold, each with its tensors' type.
_PACKED_AS_RAW = {
    TensorProto.FLOAT_DATA_FIELD_NUMBER: TensorProto.FLOAT,
    TensorProto.DOUBLE_DATA_FIELD_NUMBER: TensorProto.DOUBLE,
}
# By message and field number, the fields of onnx.proto that can lead to a tensor.
_CHILDREN = {
    "model": {7: "graph", 25: "function"},
    "function": {7: "node"},
    "graph": {1: "node", 5: "tensor"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor", 6: "graph", 10: "tensor", 11: "graph"},
    "tensor": {},
}
_VARINT, _WITH_LENGTH = 0, 2  # wire types
_FIXED_BYTES = {1: 8, 5: 4}  # by wire type


class Extent(NamedTuple):
    """Where a tensor's numbers lie in the model's file, and in which field. `sha256` is empty unless asked for."""

    offset: int
    length: int
    field: int
    sha256: str = ""


class DigestNeeded(Exception):
    """The digest of a tensor that `skim` passed over is needed, and was not asked for."""


def skim(file: IO[bytes], size: int, with_digests: bool = False) -> bytes:
    """Reads a model's bytes, with each large tensor's numbers replaced by a mark of where they lie in the file."""
    try:
        return _skimmed(file, size, "model", with_digests)
    except (LookupError, RecursionError, DecodeError, EOFError):
        raise UnreadableFile("starts like an ONNX model, but is damaged or cut short.") from None


def extent(tensor: TensorProto) -> Extent | None:
    """Where the numbers lie that `skim` passed over, or None if the tensor has no mark."""
    for entry in reversed(tensor.external_data):  # of a field that a file states twice, the last counts
        if entry.key == _MARK:
            offset, length, field, sha256 = entry.value.split(" ")
            return Extent(int(offset), int(length), int(field), sha256)
    return None


def write_whole(skimmed: bytes, source: IO[bytes], target: IO[bytes]) -> None:
    """Writes a model that has marks, with the numbers of the marked tensors copied from the file that was skimmed."""
    for part in _restored(skimmed, "model"):
        target.writelines([part] if isinstance(part, bytes) else chunks_of(source, part.offset, part.length))


def _skimmed(file: IO[bytes], end: int, kind: str, with_digests: bool) -> bytes:
    """Copies a protobuf message up to the offset `end`, with marks in place of the large tensors' numbers."""
    parts: list[bytes] = []
    for number, head, length in _fields(file, end):
        start, is_large = file.tell(), length > _LARGE_BYTES
        if is_large and kind == "tensor" and _holds_raw_numbers(number, length, parts):
            digest = hashlib.sha256()
            for chunk in chunks_of(file, start, length) if with_digests else ():
                digest.update(chunk)
            file.seek(start + length)
            value = f"{start} {length} {number} {digest.hexdigest() * with_digests}"
            parts.append(
                TensorProto(external_data=[StringStringEntryProto(key=_MARK, value=value)]).SerializeToString()
            )
        elif is_large and (child := _CHILDREN[kind].get(number)):
            content = _skimmed(file, start + length, child, with_digests)
            parts += [_head(number, len(content)), content]
        else:
            parts += [head, file.read(length)]
    return b"".join(parts)


def _holds_raw_numbers(number: int, length: int, earlier_fields: list[bytes]) -> bool:
    """Whether a field of a tensor has all its numbers, in the layout of `raw_data`."""
    if number in _PACKED_AS_RAW:
        stated = TensorProto.FromString(b"".join(earlier_fields))
        return stated.data_type == _PACKED_AS_RAW[number] and syntax.data_bytes(stated) == length
    return bool(number == TensorProto.RAW_DATA_FIELD_NUMBER)


def _restored(message: bytes, kind: str) -> list[bytes | Extent]:
    """A protobuf message in parts, with an extent of the skimmed file in place of each mark."""
    if kind == "tensor":
        tensor = TensorProto.FromString(message)
        if not (numbers := extent(tensor)):
            return [message]
        others = [entry for entry in tensor.external_data if entry.key != _MARK]
        del tensor.external_data[:]
        tensor.external_data.extend(others)
        return [tensor.SerializeToString(), _head(numbers.field, numbers.length), numbers]
    parts: list[bytes | Extent] = []
    stream = io.BytesIO(message)
    for number, head, length in _fields(stream, len(message)):
        content = stream.read(length)
        if number in _CHILDREN[kind] and _MARK.encode() in content:
            inner = _restored(content, _CHILDREN[kind][number])
            parts += [
                _head(number, sum(len(part) if isinstance(part, bytes) else part.length for part in inner)),
                *inner,
            ]
        else:
            parts += [head, content]
    return parts


def _fields(file: IO[bytes], end: int) -> Iterator[tuple[int, bytes, int]]:
    """Yields each field's number, its bytes so far, and the length of the rest, which the caller must read or skip."""
    while file.tell() < end:
        key = _read_varint(file)
        number, wire_type = divmod(key, 8)
        if wire_type == _VARINT:
            yield number, _varint(key) + _varint(_read_varint(file)), 0
        elif wire_type != _WITH_LENGTH:
            yield number, _varint(key), _FIXED_BYTES[wire_type]
        elif (length := _read_varint(file)) > end - file.tell():
            raise IndexError
        else:
            yield number, _head(number, length), length


def _head(number: int, length: int) -> bytes:
    """What precedes the content of a field that has a length."""
    return _varint(number * 8 + _WITH_LENGTH) + _varint(length)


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
