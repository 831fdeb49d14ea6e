"""Whether two models' answers for one output are the same, element by element."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from analyzer._model.errors import OpgraphError
from analyzer._running.runtime_process import Array

RELATIVE_TOLERANCES = {"float64": 1e-9, "float32": 1e-4, "float16": 1e-2, "bfloat16": 5e-2}


class Tolerance(NamedTuple):
    """How far an element may be off: `atol + rtol * abs(expected)`. None stands for the default of its type."""

    rtol: float | None = None
    atol: float | None = None
    model_rtol: float = 0  # that of the narrowest float which the model computes in, whatever its outputs' types

    def checked(self) -> "Tolerance":
        for flag, number in (("--rtol", self.rtol), ("--atol", self.atol)):
            if number is not None and not 0 <= number < math.inf:
                raise OpgraphError(f"{flag} takes a finite number of 0 or more, and got {number}.")
        return self


class Answers(NamedTuple):
    """One output as the original (`expected`) and the result (`made`) compute it, on one draw of the inputs."""

    expected: Array
    made: Array


class Agreement(NamedTuple):
    """The verdict on one output: whether the two models' answers are the same, and if not why."""

    is_same: bool | None  # None if the numbers prove nothing
    largest_difference: float | None = None
    reason: str = ""  # unless they are the same


def agreement(draws: Sequence[Answers], tolerance: Tolerance, must_vary: bool = True) -> Agreement:
    """Compare two models' answers for one output, over all draws.

    They count as the same only if the compared numbers are finite and, with `must_vary`, differ from draw to draw.
    """
    for expected, made in draws:
        if expected.shape != made.shape:
            return Agreement(False, math.inf, f"its shape is {list(made.shape)} in place of {list(expected.shape)}")
        if expected.dtype != made.dtype and expected.dtype.kind != "U":
            return Agreement(False, math.inf, f"its type is {made.dtype} in place of {expected.dtype}")
    originals = [expected for expected, _ in draws]
    rtol, atol = _limits(originals, tolerance)
    largest = max(float(_gaps(*draw).max(initial=0)) for draw in draws)
    if count := max(int(_apart(*draw, rtol, atol).sum()) for draw in draws):
        return Agreement(False, largest, f"{count:,} of {originals[0].size:,} elements differ")
    if not _has_numbers(originals):
        return Agreement(None, None, "it is empty or not finite on all inputs that were tried")
    # Tolerances that the user has widened do not make an output constant.
    usual = _limits(originals, Tolerance())
    if must_vary and not any(_varies(first, second, *usual) for first, second in pairwise(originals)):
        return Agreement(None, None, "it is the same on all inputs that were tried")
    return Agreement(True, largest)


def are_identical(first: Array, second: Array) -> bool:
    """Whether two arrays have exactly the same shape and elements. NaN equals NaN here."""
    return np.array_equal(first, second, equal_nan=first.dtype.kind == "f")


def _limits(originals: Sequence[Array], tolerance: Tolerance) -> tuple[float, float]:
    """The `rtol` and `atol` for an output: the user's, or else the defaults.

    The default `atol` goes by how far the output moves between draws, to which a mask of -1e9 adds nothing.
    """
    dtype = originals[0].dtype
    usual = max(RELATIVE_TOLERANCES.get(dtype.name, 1e-4), tolerance.model_rtol) if dtype.kind in "fc" else 0
    moves = (_gaps(first, second) for first, second in pairwise(originals) if usual and first.shape == second.shape)
    finite_moves = (move[(move > 0) & (move < math.inf)] for move in moves)
    typical = min((float(np.quantile(move, 0.25, method="lower")) for move in finite_moves if move.size), default=0)
    rtol, atol, _ = tolerance
    return usual if rtol is None else rtol, usual * typical if atol is None else atol


def _gaps(expected: Array, made: Array) -> Array:
    """The absolute differences of the elements: 0 where both are equal or NaN, infinite where only one is finite."""
    if expected.dtype.kind not in "biufc":
        return np.where(expected == made, 0, math.inf)
    wide = np.result_type(expected.dtype, "float64")
    with np.errstate(all="ignore"):
        gaps = np.nan_to_num(np.abs(expected.astype(wide) - made.astype(wide)), nan=math.inf, posinf=math.inf)
    is_equal = (expected == made) | (np.isnan(expected) & np.isnan(made))
    # Large integers can differ by less than float64 shows.
    return np.where(is_equal, 0, np.maximum(gaps, expected.dtype.kind in "iu"))


def _apart(expected: Array, made: Array, rtol: float, atol: float) -> Array:
    """A mask of the elements that differ by more than the tolerance."""
    if expected.dtype.kind not in "biufc":
        return np.asarray(expected != made)
    size = np.where(np.isfinite(expected), np.abs(expected.astype(np.result_type(expected.dtype, "float64"))), 0)
    return np.asarray(_gaps(expected, made) > atol + rtol * size)


def _has_numbers(originals: Sequence[Array]) -> bool:
    """Whether some element was finite, and none was NaN on every draw. A mask may be infinite on all."""
    if originals[0].dtype.kind not in "fc":
        return any(array.size for array in originals)
    if len({array.shape for array in originals}) > 1:
        return any(array.size and np.isfinite(array).all() for array in originals)
    stacked = np.stack(originals)
    return bool(np.isfinite(stacked).any() and not np.isnan(stacked).all(axis=0).any())


def _varies(first: Array, second: Array, rtol: float, atol: float) -> bool:
    """Whether two draws' answers differ in shape, or by more than the tolerance in an element that is finite."""
    if first.shape != second.shape:
        return True
    is_finite = np.isfinite(first) & np.isfinite(second) if first.dtype.kind in "fc" else True
    return bool((_apart(first, second, rtol, atol) & is_finite).any())
