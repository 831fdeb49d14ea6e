"""What is kept of one tensor, from one pass over its bytes."""

import hashlib
import re
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from analyzer._model.weights import Tensor

_NUMERIC = re.compile(r"bool|u?int(8|16|32|64)|b?float(16|32|64)")


class Summary(NamedTuple):
    """Columns of the table `weights`. For a type that NumPy lacks, only the first two are known."""

    bytes: int
    digest: str
    minimum: float | None = None
    maximum: float | None = None
    nan_count: int | None = None
    infinity_count: int | None = None
    zero_count: int | None = None


def summarize(tensor: Tensor) -> Summary:
    digest, size, extremes, nans, infinities, zeros = hashlib.sha256(), 0, [], 0, 0, 0
    is_numeric = _NUMERIC.fullmatch(tensor.dtype)
    for chunk in filter(None, tensor.chunks()):
        digest.update(chunk)
        size += len(chunk)
        if is_numeric:
            ends, chunk_zeros = _extremes_and_zeros(chunk, tensor.dtype)
            if not np.isfinite(ends).all():
                every = numbers(chunk, tensor.dtype)
                nans, infinities = nans + int(np.isnan(every).sum()), infinities + int(np.isinf(every).sum())
                finite = every[np.isfinite(every)]
                ends = np.array([finite.min(), finite.max()]) if finite.size else finite
            extremes += ends.tolist()
            zeros += chunk_zeros
    if not is_numeric:
        return Summary(size, digest.hexdigest())
    low, high = (float(min(extremes)), float(max(extremes))) if extremes else (None, None)
    return Summary(size, digest.hexdigest(), low, high, nans, infinities, zeros)


def numbers(chunk: bytes, dtype: str) -> NDArray[Any]:
    if dtype == "bfloat16":
        return (np.frombuffer(chunk, np.uint16).astype(np.uint32) << 16).view(np.float32)
    return np.frombuffer(chunk, dtype)


def _extremes_and_zeros(chunk: bytes, dtype: str) -> tuple[NDArray[Any], int]:
    """A few of the numbers, among which are the least and the greatest, or else one that is not finite."""
    if not dtype.endswith("float16"):
        array = numbers(chunk, dtype)
        return np.array([array.min(), array.max()]), int(np.count_nonzero(array == 0))
    # NumPy computes with halves slowly. As integers, their bits are ordered like their sizes within each sign.
    bits = np.frombuffer(chunk, np.uint16)
    ends = np.array([bits.min(), bits.max(), int(bits.view(np.int16).max()) & 0xFFFF], np.uint16)
    return numbers(ends.tobytes(), dtype), bits.size - int(np.count_nonzero(bits << 1))
