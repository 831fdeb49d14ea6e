"""How far one tensor is from another, and the sketch by which its counterpart is found."""

import math
from collections import Counter
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

SKETCH_LENGTH = 256
# Attention masks add -10,000 or less to small scores. Left in, they would hide all else in a tensor.
MASKED_BELOW, _SCORES_WITHIN = -9000, 3000
_MASK_MARK = -math.pi  # stands for a masked element. No mask of zeros and ones looks like it


class Sketch(NamedTuple):
    """A tensor's norm, and its elements at some seeded places. It gives a part of the tensor away."""

    norm: float
    flat: Array  # the same after a reshape
    by_axes: Array  # the same after a transposition that keeps the order of equally long axes

    def joined(self, other: "Sketch") -> "Sketch":
        """One sketch of two tensors, such as those of two samples."""
        flat, by_axes = (np.roll(own, 1) + others for own, others in zip(self[1:], other[1:], strict=True))
        return Sketch(math.hypot(self.norm, other.norm), flat, by_axes)


def sketch(array: Array) -> Sketch:
    """Sketches a tensor that has elements. A number that is not finite counts as 0."""
    numbers = np.atleast_1d(without_masks(array).squeeze())
    if not math.isfinite(size := norm(numbers)):
        size = norm(numbers := np.nan_to_num(numbers, posinf=0, neginf=0))
    earlier: Counter[int] = Counter()
    places = []
    for length in numbers.shape:
        places.append(_places(length, earlier[length]))
        earlier[length] += 1
    flat = numbers[np.unravel_index(_places(numbers.size, 0), numbers.shape)]
    return Sketch(size, flat.astype(float), numbers[tuple(places)].astype(float))


@lru_cache(1024)
def _places(length: int, repeat: int) -> Array:
    """Seeded places along an axis. The second axis of one length gets other ones than the first."""
    return np.random.default_rng([length, repeat]).integers(length, size=SKETCH_LENGTH)


def norm(array: Array) -> float:
    """The L2 norm, which a float32 sum gives quickly unless its squares leave that type's range."""
    flat = array.ravel("K")
    with np.errstate(all="ignore"):
        if flat.dtype == np.float32 and 1e-20 < (squares := float(flat @ flat)) < math.inf:
            return math.sqrt(squares)
        return math.sqrt(np.einsum("i,i->", flat, flat, dtype=float))


def masked(array: Array) -> Array | None:
    """Which elements an attention mask has pushed far below all others. None if there are none."""
    if array.dtype.kind != "f" or not array.size or not array.min() < MASKED_BELOW:
        return None
    is_masked: Array = array < MASKED_BELOW
    return is_masked if (is_masked | (np.abs(array) < _SCORES_WITHIN)).all() else None


def without_masks(array: Array) -> Array:
    """The tensor as floats of at least 32 bits, with a small mark in place of each masked element."""
    numbers = array.astype(np.result_type(array.dtype, np.float32), copy=False)
    return numbers if (is_masked := masked(numbers)) is None else np.where(is_masked, _MASK_MARK, numbers)


def relative_error(expected: Array, made: Array) -> float:
    """The norm of the difference, over that of `expected`.

    It is infinite if the shapes differ, or if an element is finite in only one of them.
    """
    if expected.shape != made.shape:
        return math.inf
    if np.array_equal(expected, made):
        return 0.0
    if not is_numeric(expected) or not is_numeric(made):
        return math.inf
    expected, made = without_masks(expected), without_masks(made)
    with np.errstate(all="ignore"):
        if not math.isfinite(gap := norm(made - expected)):
            is_same = ~np.isfinite(expected) & ((expected == made) | (np.isnan(expected) & np.isnan(made)))
            expected, made = np.where(is_same, 0, expected), np.where(is_same, 0, made)
            gap = norm(made - expected)
    if not math.isfinite(gap):
        return math.inf
    return gap and gap / (norm(expected) or gap)


def cosine(expected: Array, made: Array) -> float:
    """The cosine between two tensors of floats. For any others, the share of their elements that are equal."""
    if (error := relative_error(expected, made)) in (0, math.inf):
        return float(not error)
    if expected.dtype.kind != "f":
        return float(np.mean(expected == made))
    first, second = (np.nan_to_num(without_masks(each), posinf=0, neginf=0).astype(float) for each in (expected, made))
    return float(np.vdot(first, second)) / (norm(first) * norm(second) or math.inf)


def is_numeric(array: Array) -> bool:
    return array.dtype.kind in "biuf"


def arranged(array: Array, shape: tuple[int, ...], is_transposed: bool = False) -> Array:
    """A tensor in the layout of its counterpart, which has `shape`. One of another size is given back as it is."""
    if array.size != math.prod(shape):
        return array
    if is_transposed and sorted(array.squeeze().shape) == sorted(lengths := [n for n in shape if n != 1]):
        by_length = array.squeeze().transpose(np.argsort(array.squeeze().shape, kind="stable"))
        array = by_length.transpose(np.argsort(np.argsort(lengths, kind="stable")))
    return array.reshape(shape)
