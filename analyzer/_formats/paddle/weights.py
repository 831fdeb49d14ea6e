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

from analyzer._formats import sniff
from analyzer._formats.paddle import messages
from analyzer._formats.paddle.messages import DTYPES
from analyzer._formats.paddle.neighbours import programs_in, read_program
from analyzer._formats.paddle.sidecars import INFO_SUFFIX, SUFFIXES
from analyzer._model.cut import Create, Source
from analyzer._model.errors import OpgraphError
from analyzer._model.rows import Graph, ValueType

SUFFIX = ".pdiparams"
# What Paddle 1.x users called the combined file.
_OLD_NAMES = ("__params__", "params")
# `jit.save(combine_params=True)` writes this beside one file that has the weights of all the layer's functions.
_COMBINED_MARK = ".meta"
_CHUNK_BYTES = 1 << 22
_LONGEST_DESCRIPTION = 4096


def write(source: Source, kept: set[str], create: Create) -> list[str]:
    if not kept:
        return []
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
        for name, type_ in _types([source.graph]).items():
            if name in kept:
                with _records(_file_of(location, name)) as file:
                    _pass_record(file, name, type_, out)
    else:
        others = [read_program(path) for path in _functions(location) if not path.samefile(source.path)]
        with _records(location) as file:
            for name, type_ in _types([*others, source.graph]).items():
                _pass_record(file, name, type_, out if name in kept else None)
    # Only copied, never loaded. Paddle does not mind that it lists dropped weights.
    if info := _own(source.path, INFO_SUFFIX):
        with info.open("rb") as file:
            _copy(file, info.stat().st_size, create(INFO_SUFFIX))
    return []


def files_of(source: Source) -> list[Path]:
    names = {parameter.name for parameter in source.graph.parameters}
    location = source.weights or _find(source.path, names)
    found = [source.path.with_suffix(SUFFIX), location, _own(source.path, INFO_SUFFIX)]
    if location and location.is_dir():
        found += [location / name for name in names]
    return [path for path in found if path]


def files_in(folder: Path, parameter_names: set[str]) -> list[Path]:
    return [
        path
        for path in folder.glob("*")
        if path.name in parameter_names or path.name in _OLD_NAMES or path.name.lower().endswith((SUFFIX, *SUFFIXES))
    ]


def owns(program: Path, path: Path) -> bool:
    """Records have no names, so all that can be checked is that they fit."""
    if path.name.endswith(INFO_SUFFIX):
        return True
    try:
        types = _types([read_program(program)])
        with _records(path) as file:
            for name, type_ in types.items():
                _pass_record(file, name, type_, None)
    except OpgraphError:
        return False
    return True


def users_of(path: Path) -> list[Path]:
    weights = path.with_name(path.name.removesuffix(".info"))
    named_alike = [other for other in programs_in(path.parent) if other.stem == weights.stem]
    return named_alike + _functions(weights)


def _types(graphs: list[Graph]) -> dict[str, ValueType]:
    """In the order of a combined file."""
    types = {p.name: graph.ssa_values[p.value_id].type for graph in graphs for p in graph.parameters}
    return {name: types[name] for name in sorted(types, key=str.encode)}


def _functions(weights: Path) -> list[Path]:
    """`model.pdmodel`, `model.encode.pdmodel` and so on, if they were saved with one file of weights."""
    if not weights.with_suffix(_COMBINED_MARK).is_file():
        return []
    # Paddle 3 names that file after the layer. Paddle 2 appends each function's name to it in turn.
    stem = f"{weights.stem}."
    programs = {path: f"{path.stem}." for path in programs_in(weights.parent)}
    return [path for path, own in programs.items() if own.startswith(stem) or stem.startswith(own)]


def _find(program: Path, kept: set[str]) -> Path | None:
    if combined := _own(program, SUFFIX):
        return combined
    if kept & {path.name for path in program.parent.iterdir() if path != program}:
        return program.parent
    # Such a name does not say whose it is. `__model__` has the first claim; any other must be the only one in need.
    rivals = [path for path in programs_in(program.parent) if path != program and not _own(path, SUFFIX)]
    if rivals and program.name != "__model__":
        return None
    return next((path for path in map(program.with_name, _OLD_NAMES) if path.is_file()), None)


def _own(program: Path, suffix: str) -> Path | None:
    """The file with the program's stem and this suffix, which may be in capitals."""
    stems = [program.stem]
    if program.with_name(Path(program.stem).stem + _COMBINED_MARK).is_file():
        stems.append(Path(program.stem).stem)
    beside = sorted((path for path in program.parent.iterdir() if path.name.lower().endswith(suffix)), reverse=True)
    return next(
        (path for stem in stems for path in beside if path.name[: -len(suffix)] == stem and path.is_file()), None
    )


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
    """The type may differ, as quantized models store another. Old models have [1] for a scalar."""
    if declared is None or math.prod(shape) == math.prod(declared) == 1:
        return True
    return len(shape) == len(declared) and all(dim in (size, -1) for size, dim in zip(shape, declared, strict=True))


def _item_bytes(dtype: str) -> int:
    bits = re.search(r"\d+", dtype)
    return int(bits[0]) // 8 if bits else 1


def _unpack(layout: str, file: BinaryIO) -> tuple[int, ...]:
    return struct.unpack(layout, file.read(struct.calcsize(layout)))


def _copy(file: BinaryIO, count: int, out: BinaryIO) -> None:
    for done in range(0, count, _CHUNK_BYTES):
        out.write(file.read(min(_CHUNK_BYTES, count - done)))
