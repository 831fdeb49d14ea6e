"""Paddle's own files of tensors: records back to back, without names."""

import math
import re
import struct
from collections.abc import Mapping
from functools import partial
from typing import IO, BinaryIO

from google.protobuf.message import DecodeError

from analyzer._formats import sniff
from analyzer._formats.paddle import messages
from analyzer._formats.paddle.messages import DTYPES
from analyzer._model.files import File
from analyzer._model.rows import ValueType
from analyzer._model.weights import Tensor, WeightsFault, read_extent

_LONGEST_DESCRIPTION = 4096
_LONGEST_LEVEL = 1 << 24
_CODES = {name: code for code, name in DTYPES.items()}
_FOREIGN = ", so it is damaged or belongs to another program."


def tensors(path: File, types: Mapping[str, ValueType]) -> list[Tensor]:
    """Lists the tensors in a file of records, which must hold just those of `types`, in that order."""
    size = path.stat().st_size
    with path.open("rb") as file:
        if not (head := file.read(sniff.HEAD_BYTES)).startswith(bytes(4)):
            raise WeightsFault("damaged", path, sniff.describe_weights(head))
        file.seek(0)
        found = [_next(path, file, size, name, declared) for name, declared in types.items()]
        if left := size - file.tell():
            problem = f"holds more tensors than the program has weights ({left:,} bytes are left over)"
            raise WeightsFault("mismatch", path, problem + _FOREIGN)
    return found


def write(tensor: Tensor, out: BinaryIO) -> None:
    """Appends a tensor to a file as one record."""
    description = messages.Tensor(data_type=_CODES[tensor.dtype], dims=tensor.shape).SerializeToString()
    out.write(bytes(4) + tensor.levels + struct.pack("<II", 0, len(description)) + description)
    out.writelines(tensor.chunks())


def check(path: File, tensor: Tensor, declared: ValueType) -> None:
    """Raises WeightsFault if a stored tensor's shape, or its kind of float, is not what the program declares."""
    if not _fits(tensor, declared.shape):
        problem = f"of shape {list(tensor.shape)} where the weight {tensor.name!r} has {list(declared.shape or ())}"
    # Quantized models store integers as floats, and the reverse.
    elif tensor.dtype != declared.dtype and "float" in tensor.dtype and "float" in (declared.dtype or ""):
        problem = f"of {tensor.dtype} where the weight {tensor.name!r} is of {declared.dtype}"
    else:
        return
    raise WeightsFault("mismatch", path, f"holds a tensor {problem}{_FOREIGN}", tensor.name)


def item_bytes(dtype: str) -> int:
    bits = re.search(r"\d+", dtype)
    return int(bits[0]) // 8 if bits else 1


def _next(path: File, file: IO[bytes], size: int, name: str, declared: ValueType) -> Tensor:
    """Reads and checks the header of the next record, and moves past its numbers."""
    if declared.kind != "tensor":
        problem = f"should hold {name!r}, a {declared.kind}, and opgraph reads only dense tensors."
        raise WeightsFault("unknown", path, problem, name)
    if file.tell() == size:
        raise WeightsFault("mismatch", path, f"has no record for the weight {name!r}{_FOREIGN}", name)
    try:
        version, count = _unpack("<IQ", file)
        levels = bytearray(struct.pack("<Q", count))
        for _ in range(count):
            (length,) = _unpack("<Q", file)
            levels += struct.pack("<Q", length) + file.read(min(length, _LONGEST_LEVEL))
        inner_version, length = _unpack("<II", file)
        described = messages.Tensor.FromString(file.read(min(length, _LONGEST_DESCRIPTION)))
        dtype, shape = DTYPES[described.data_type], tuple(described.dims)
        if version or inner_version or not length or min(shape, default=0) < 0:
            raise DecodeError
    except (struct.error, DecodeError, KeyError):
        raise WeightsFault("damaged", path, f"has no record for the weight {name!r}{_FOREIGN}", name) from None
    start, length = file.tell(), math.prod(shape) * item_bytes(dtype)
    tensor = Tensor(name, dtype, shape, partial(read_extent, path, start, length), bytes(levels))
    if start < size:  # or the description itself may be cut short
        check(path, tensor, declared)
    if start + length > size:
        raise WeightsFault("damaged", path, f"ends inside the weight {name!r}: it is cut short.", name)
    file.seek(start + length)
    return tensor


def _fits(tensor: Tensor, declared: tuple[int, ...] | None) -> bool:
    """Whether a stored tensor has the declared shape.

    Old models have [1] for a scalar, and no shape for the bytes of a random state.
    """
    shape = tensor.shape
    if declared is None or math.prod(shape) == math.prod(declared) == 1 or (tensor.dtype == "uint8" and not declared):
        return True
    return len(shape) == len(declared) and all(dim in (size, -1) for size, dim in zip(shape, declared, strict=True))


def _unpack(layout: str, file: IO[bytes]) -> tuple[int, ...]:
    return struct.unpack(layout, file.read(struct.calcsize(layout)))
