"""The arrays in a `.pdparams` or `.pdopt`: a pickled dict of NumPy arrays, which is read by its opcodes alone."""

import codecs
import math
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from analyzer._formats.paddle import pickles
from analyzer._formats.paddle.pickles import Call, Span
from analyzer._model.weights import Tensor, WeightsFault, read_extent

# `paddle.save` keys a layer's tensors by their place in it, and keeps the program's names under this key.
_OWN_NAMES = "StructuredToParameterName@@"
_SPLIT_ARRAYS = "UnpackBigParamInfor@@"


def tensors(path: Path) -> dict[str, Tensor]:
    with path.open("rb") as file:
        scan = pickles.scan(file)
    if scan.error:
        raise WeightsFault("damaged", path, f"is damaged or cut short: {scan.error}.")
    if not isinstance(scan.data, dict) or _SPLIT_ARRAYS in scan.data:
        raise WeightsFault("unknown", path, "is no plain dict of arrays. Save it with pickle protocol 4.")
    names = scan.data.get(_OWN_NAMES)
    found = {}
    for key, entry in scan.data.items():
        match entry:
            case (str(name), Call() as array):
                pass
            case _:
                name, array = str(names.get(key, key)) if isinstance(names, dict) else key, entry
        if tensor := _tensor(path, name, array):
            found[name] = tensor
    return found


def _tensor(path: Path, name: str, array: Any) -> Tensor | None:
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
    path: Path, name: str, data: Any, dtype: np.dtype[Any], shape: tuple[int, ...], by_column: bool
) -> Iterator[bytes]:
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


def _pieces(path: Path, data: Any) -> Iterator[bytes]:
    """Protocol 2 has no bytes, and writes them as text in Latin-1."""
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
