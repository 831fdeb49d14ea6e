"""Summarises one tensor in one pass over its bytes: its size, digest, range and counts of special numbers."""

import hashlib
import re
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from analyzer._model.weights import Tensor

_NUMERIC = re.compile(r"bool|u?int(8|16|32|64)|b?float(16|32|64)|float8_e(4m3fn(uz)?|5m2(fnuz)?|8m0)")


class Summary(NamedTuple):
    """One tensor's statistics, as columns of `weights`. For a packed or complex type, only the first two are known."""

    bytes: int
    digest: str
    minimum: float | None = None
    maximum: float | None = None
    nan_count: int | None = None
    infinity_count: int | None = None
    zero_count: int | None = None


def summarize(tensor: Tensor) -> Summary:
    """Compute a tensor's `Summary`. The minimum and the maximum are those of its finite numbers."""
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
    """Decode raw bytes to an array. bfloat16 and float8, which NumPy lacks, become float32."""
    if dtype == "bfloat16":
        return (np.frombuffer(chunk, np.uint16).astype(np.uint32) << 16).view(np.float32)
    if dtype.startswith("float8"):
        return _float8_numbers(dtype)[np.frombuffer(chunk, np.uint8)]
    return np.frombuffer(chunk, dtype)


@cache
def _float8_numbers(dtype: str) -> NDArray[np.float32]:
    """The number that each of the 256 bytes stands for in a float8 type.

    `fn` has no infinity, and `uz` has its NaN in place of a negative zero.
    """
    byte = np.arange(256)
    if dtype == "float8_e8m0":  # a power of two
        return np.where(byte == 255, np.nan, 2.0 ** (byte - 127)).astype(np.float32)
    fraction_bits = 3 if "e4m3" in dtype else 2
    exponent, fraction = np.divmod(byte & 127, 1 << fraction_bits)
    bias = 2 ** (6 - fraction_bits) - (not dtype.endswith("uz"))
    sizes = ((exponent > 0) + fraction / 2**fraction_bits) * 2.0 ** (np.maximum(exponent, 1) - bias)
    if dtype.endswith("uz"):
        sizes[128] = np.nan
    elif dtype.endswith("fn"):
        sizes[byte & 127 == 127] = np.nan
    else:
        sizes[exponent == 31] = np.where(fraction[exponent == 31], np.nan, np.inf)
    return np.asarray(np.where(byte > 127, -sizes, sizes), np.float32)


def _extremes_and_zeros(chunk: bytes, dtype: str) -> tuple[NDArray[Any], int]:
    """Give a few of a chunk's numbers, and its count of zeros.

    Among those numbers are the least and the greatest, or else one that is not finite.
    """
    if not dtype.endswith("float16"):
        array = numbers(chunk, dtype)
        return np.array([array.min(), array.max()]), int(np.count_nonzero(array == 0))
    # NumPy computes with halves slowly. As integers, their bits are ordered like their sizes within each sign.
    bits = np.frombuffer(chunk, np.uint16)
    ends = np.array([bits.min(), bits.max(), int(bits.view(np.int16).max()) & 0xFFFF], np.uint16)
    return numbers(ends.tobytes(), dtype), bits.size - int(np.count_nonzero(bits << 1))
