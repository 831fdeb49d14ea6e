"""The arrays in a `.pdparams` or `.pdopt`: safetensors, or pickled dicts that are read by their opcodes alone."""

import codecs
import json
import math
import re
from collections import deque
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from analyzer._formats import sniff
from analyzer._formats.format import head_of
from analyzer._formats.paddle import pickles, records
from analyzer._formats.paddle.pickles import Call, Span
from analyzer._model.files import File
from analyzer._model.weights import Tensor, WeightsFault, read_extent

# `paddle.save` keys a layer's tensors by their place in it, and keeps the program's names under this key.
_OWN_NAMES = "StructuredToParameterName@@"
_SPLIT_ARRAYS = "UnpackBigParamInfor@@"
_SAFETENSORS_DTYPES = {"BOOL": "bool", "BF16": "bfloat16", "F8_E4M3": "float8_e4m3fn", "F8_E5M2": "float8_e5m2"} | {
    f"{name[0].upper()}{bits}": f"{name}{bits}"
    for name in ("float", "int", "uint", "complex")
    for bits in (8, 16, 32, 64)
    if name.endswith("int") or bits > 8
}
_LONGEST_HEADER = 100_000_000  # the format's own limit


def tensors(path: File) -> dict[str, Tensor]:
    """The tensors in a checkpoint, by the program's name for each if the file has that, and else by its key."""
    if sniff.is_safetensors(head_of(path)):
        return _from_safetensors(path)
    with path.open("rb") as file:
        scan = pickles.scan(file)
    if scan.error:
        raise WeightsFault("damaged", path, f"is damaged or cut short: {scan.error}.")
    if not isinstance(scan.data, dict) or _SPLIT_ARRAYS in scan.data:
        raise WeightsFault("unknown", path, "is no plain dict of arrays. Save it with pickle protocol 4.")
    found: dict[str, Tensor] = {}
    for state in _states(scan.data):
        names = state.get(_OWN_NAMES)
        for key, entry in state.items():
            match entry:
                case (str(name), Call() as array) | Call("builtins.tuple" | "__builtin__.tuple", ((str(name), array),)):
                    pass
                case _:
                    name, array = str(names.get(key, key)) if isinstance(names, dict) else key, entry
            if name not in found and (tensor := _tensor(path, name, array)):
                found[name] = tensor
    return found


def _states(top: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Yields a dict and all the dicts in it, as in `{"model": state, "epoch": 3}`.

    The model comes before a copy, such as an EMA.
    """
    waiting, seen = deque([top]), {id(top)}
    while waiting:
        yield (state := waiting.popleft())
        for key in sorted(state, key=lambda key: key not in ("model", "state_dict")):
            if isinstance(state[key], dict) and id(state[key]) not in seen:
                seen.add(id(state[key]))
                waiting.append(state[key])


def _from_safetensors(path: File) -> dict[str, Tensor]:
    """Lists the tensors in a safetensors file: the length of a JSON header, that header, and then the numbers."""
    found = {}
    with path.open("rb") as file:
        length = int.from_bytes(file.read(8), "little")
        header = file.read(min(length, _LONGEST_HEADER))
    try:
        for name, entry in json.loads(header).items():
            if name != "__metadata__" and (dtype := _SAFETENSORS_DTYPES.get(entry["dtype"])):
                shape, (start, end) = tuple(map(int, entry["shape"])), map(int, entry["data_offsets"])
                size = math.prod(shape) * records.item_bytes(dtype)
                if min(start, *shape, 0) < 0 or end - start != size or 8 + length + end > path.stat().st_size:
                    raise WeightsFault("damaged", path, f"does not hold the {size:,} bytes of {name!r}.", name)
                found[name] = Tensor(name, dtype, shape, partial(read_extent, path, 8 + length + start, size))
    except (ValueError, LookupError, TypeError, OverflowError, RecursionError):
        raise WeightsFault("damaged", path, "is damaged or cut short: its list of tensors cannot be read.") from None
    return found


def _tensor(path: File, name: str, array: Any) -> Tensor | None:
    """The tensor that a pickled NumPy array describes, or None for anything else."""
    match array:
        case Call(state=(1, tuple(shape), Call("numpy.dtype", (str(code), *_), (_, "<" | "|", *_)), by_column, data)):
            is_known = re.fullmatch(r"b1|[iu][1248]|f[248]|c8|c16", code)
            if is_known and all(isinstance(dim, int) and 0 <= dim < 1 << 62 for dim in shape):
                dtype = np.dtype(code)
                chunks = partial(_chunks, path, name, data, dtype, shape, bool(by_column))
                # NumPy lacks bfloat16, and Paddle lacks uint16.
                return Tensor(name, "bfloat16" if code == "u2" else dtype.name, shape, chunks)
    return None


def _chunks(
    path: File, name: str, data: Any, dtype: np.dtype[Any], shape: tuple[int, ...], by_column: bool
) -> Iterator[bytes]:
    """Yields a pickled array's bytes as whole elements in row-major order, and checks their total."""
    waiting, total, wanted = b"", 0, math.prod(shape) * dtype.itemsize
    try:
        for piece in [b"".join(_pieces(path, data))] if by_column else _pieces(path, data):
            waiting, total = waiting + piece, total + len(piece)
            if by_column:
                waiting = np.frombuffer(waiting, dtype).reshape(shape, order="F").tobytes()
            whole = len(waiting) - len(waiting) % dtype.itemsize
            yield waiting[:whole]
            waiting = waiting[whole:]
    except ValueError:
        total = -1
    if total != wanted:
        raise WeightsFault("damaged", path, f"does not hold the {wanted:,} bytes of the weight {name!r}.", name)


def _pieces(path: File, data: Any) -> Iterator[bytes]:
    """Yields the raw bytes of a pickled array. Protocol 2 has no bytes, and writes them as text in Latin-1."""
    match data:
        case Call("_codecs.encode", (str() | Span() as text, "latin1")):
            yield from _pieces(path, text)
        case Span(offset, length, is_text):
            raw = read_extent(path, offset, length)
            yield from (text.encode("latin-1") for text in codecs.iterdecode(raw, "utf-8")) if is_text else raw
        case str():
            yield data.encode("latin-1")
        case bytes():
            yield data
