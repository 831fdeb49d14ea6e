"""Copies the weights that a slice keeps, record by record and without holding one in memory.

A combined file is records back to back, without names, in the order of the sorted names. A folder has a file of
one record for each name.
"""

import io
import math
import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from google.protobuf.message import DecodeError

from analyzer._errors import OpgraphError
from analyzer._formats import sniff
from analyzer._formats.program_desc import messages
from analyzer._formats.program_desc.syntax import DTYPES
from analyzer._formats.sidecars import INFO_SUFFIX
from analyzer._graph.cut import Create, Source
from analyzer._graph.rows import ValueType

SUFFIX = ".pdiparams"
# What Paddle 1.x users called the combined file.
_OLD_NAMES = ("__params__", "params")
_CHUNK_BYTES = 1 << 22
_LONGEST_DESCRIPTION = 4096


def write(source: Source, kept: set[str], create: Create) -> list[str]:
    if not kept:
        return []
    graph = source.graph
    types = {p.name: graph.ssa_values[p.value_id].type for p in sorted(graph.parameters, key=lambda p: p.name.encode())}
    location = source.weights or _find(source.path, kept)
    if location is None:
        return [
            f"No weights were found beside {source.path}, so only the graph was written. "
            "`--weights` names their file or folder."
        ]
    if not location.exists():
        raise OpgraphError(f"there are no weights at {location}.")
    out = create(SUFFIX)
    if location.is_dir():
        for name in filter(kept.__contains__, types):
            with _records(_file_of(location, name)) as file:
                _pass_record(file, name, types[name], out)
    else:
        with _records(location) as file:
            for name, type_ in types.items():
                _pass_record(file, name, type_, out if name in kept else None)
    # Only copied, never loaded. Paddle does not mind that it lists dropped weights.
    if info := _beside(source.path, source.path.stem + INFO_SUFFIX):
        with info.open("rb") as file:
            _copy(file, info.stat().st_size, create(INFO_SUFFIX))
    return []


def _find(program: Path, kept: set[str]) -> Path | None:
    if combined := _beside(program, program.stem + SUFFIX):
        return combined
    if kept & {path.name for path in program.parent.iterdir() if path != program}:
        return program.parent
    return next(filter(None, (_beside(program, name) for name in _OLD_NAMES)), None)


def _beside(program: Path, name: str) -> Path | None:
    matches = (path for path in program.parent.iterdir() if path.name.lower() == name.lower() and path.is_file())
    return min(matches, key=lambda path: path.name != name, default=None)


def _file_of(folder: Path, name: str) -> Path:
    """The name comes from the model file, so it must not lead out of the folder."""
    if Path(name).is_absolute() or ".." in Path(name).parts or "\0" in name or not (folder / name).is_file():
        raise OpgraphError(f"{folder} has no file for the weight {name!r}.")
    return folder / name


class _Mismatch(Exception):
    """The rest of a sentence that starts with the name of the weight file."""


@contextmanager
def _records(path: Path) -> Iterator[BinaryIO]:
    with path.open("rb") as file:
        head = file.read(sniff.HEAD_BYTES)
        if not head.startswith(bytes(4)):
            what = (
                sniff.describe(head) if re.match(rb"\s*\Z|version https", head) else "is no file of Paddle's tensors."
            )
            raise OpgraphError(f"{path} {what}")
        file.seek(0)
        try:
            yield file
            if file.read(1):
                raise _Mismatch("holds more tensors than the program has weights")
        except _Mismatch as error:
            raise OpgraphError(f"{path} {error}, so it is damaged or belongs to another program.") from None


def _pass_record(file: BinaryIO, name: str, declared: ValueType, out: BinaryIO | None) -> None:
    """Check the next record against the program, and copy or skip it."""
    if declared.kind != "tensor":
        raise OpgraphError(f"the weight {name!r} is a {declared.kind}, and opgraph rewrites only dense tensors.")
    start = file.tell()
    size = file.seek(0, io.SEEK_END)
    file.seek(start)
    try:
        _, levels = _unpack("<IQ", file)
        for _ in range(levels):
            file.seek(min(_unpack("<Q", file)[0], size), io.SEEK_CUR)
        _, length = _unpack("<II", file)
        tensor = messages.Tensor.FromString(file.read(min(length, _LONGEST_DESCRIPTION)))
    except (struct.error, DecodeError):
        raise _Mismatch(f"has no record for the weight {name!r}") from None
    dtype, shape = DTYPES.get(tensor.data_type), tuple(tensor.dims)
    if dtype is None or min(shape, default=0) < 0 or not _fits(shape, declared.shape):
        expected = list(declared.shape or ())
        raise _Mismatch(f"holds a tensor of shape {list(shape)} where the weight {name!r} has {expected}")
    end = file.tell() + math.prod(shape) * _item_bytes(dtype)
    if end > size:
        raise _Mismatch(f"ends inside the weight {name!r}")
    if out:
        file.seek(start)
        _copy(file, end - start, out)
    file.seek(end)


def _fits(shape: tuple[int, ...], declared: tuple[int, ...] | None) -> bool:
    """Only the element count must agree: quantized models store other types, and old ones [1] for a scalar."""
    return declared is None or min(declared, default=0) < 0 or math.prod(shape) == math.prod(declared)


def _item_bytes(dtype: str) -> int:
    bits = re.search(r"\d+", dtype)
    return int(bits[0]) // 8 if bits else 1


def _unpack(layout: str, file: BinaryIO) -> tuple[int, ...]:
    return struct.unpack(layout, file.read(struct.calcsize(layout)))


def _copy(file: BinaryIO, count: int, out: BinaryIO) -> None:
    for done in range(0, count, _CHUNK_BYTES):
        out.write(file.read(min(_CHUNK_BYTES, count - done)))
