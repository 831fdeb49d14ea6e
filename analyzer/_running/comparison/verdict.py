"""Whether the outputs of two models agree."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from analyzer._model.errors import OpgraphError
from analyzer._model.table import Row
from analyzer._running.agreement import RELATIVE_TOLERANCES, Answers, Tolerance, agreement
from analyzer._running.comparison import measures
from analyzer._running.comparison.plain_runs import OutputPair
from analyzer._running.comparison.precision import INT8, Precision
from analyzer._running.runtime_process import Array

_MOST_CHANGED = 0.1  # the share of the rows with a clear top class in which that may change
_FEWEST_CHANGED = 3  # fewer changed rows than this can be chance
_FEWEST_FOR_AN_OFFSET = 8  # the mean of fewer elements is no offset that they share


class Criteria(NamedTuple):
    """What the user asks of the outputs. None stands for a default."""

    tolerance: Tolerance
    min_cosine: float | None

    def checked(self) -> "Criteria":
        if self.min_cosine is not None and not -1 <= self.min_cosine <= 1:
            raise OpgraphError(f"--min-cosine takes a number from -1 to 1, and got {self.min_cosine}.")
        return self._replace(tolerance=self.tolerance.checked())


def judged(pair: OutputPair, precisions: tuple[Precision, Precision], criteria: Criteria) -> Row:
    """An output's figures on its worst sample, whether it `agrees`, and the `reason` if not.

    At one precision, or if the user gives a tolerance, each element must agree. Otherwise the cosine decides, and by
    default also what that hides. `agrees` is None if the output is empty or not finite.
    """
    narrowest = max(precisions)
    error, cosine = max(pair.errors), min(measures.cosine(*each) for each in pair.answers)
    least = narrowest.min_cosine if criteria.min_cosine is None else criteria.min_cosine
    is_by_element = precisions[0] == precisions[1] or criteria.tolerance[:2] != (None, None)
    rtol = max(RELATIVE_TOLERANCES.get(narrowest.name, 0), RELATIVE_TOLERANCES["float32"])
    verdicts = [_by_element(each, criteria.tolerance, rtol) for each in pair.answers]
    agrees, reason = next(
        (verdict for verdict in verdicts if verdict[0] is False), max(verdicts, key=lambda v: not v[1])
    )
    if not is_by_element and error < math.inf and agrees is not None:
        agrees, reason = True, ""
    if agrees and cosine < least and (not is_by_element or criteria.min_cosine is not None):
        agrees, reason = False, f"its cosine of {cosine:.6g} is below {least:g}"
    if agrees and not is_by_element and criteria.min_cosine is None and (harm := _hidden_from_cosine(pair.answers)):
        agrees, reason = False, harm
    figures = {"error": error, "cosine": cosine, "same_largest": _same_largest(pair.answers)}
    return {"old": pair.old, "new": pair.new, **figures, "agrees": agrees, "reason": reason or None}


def _hidden_from_cosine(answers: Sequence[Answers]) -> str | None:
    """The harm to an output of floats that a high cosine hides, in words. A large shared part keeps it high."""
    floats = [each for each in answers if each.expected.dtype.kind == "f" and each.expected.size]
    numbers = [[np.nan_to_num(measures.without_masks(array), posinf=0, neginf=0) for array in each] for each in floats]
    clear, changed = (
        sum(counts) for counts in zip((0, 0), *(_changed_winners(*each) for each in numbers), strict=True)
    )
    if changed >= _FEWEST_CHANGED and changed > _MOST_CHANGED * clear:
        return f"its top class changes in {changed:,} of the {clear:,} rows that have a clear one"
    for expected, made in numbers:
        if expected.size >= _FEWEST_FOR_AN_OFFSET and _spread(expected) > 0:
            cosine = measures.cosine(expected - expected.mean(), made - expected.mean())
            if cosine < INT8.min_cosine:
                return f"without the offset that all its numbers share, its cosine is only {cosine:.3g}"
    return None


def _changed_winners(expected: Array, made: Array) -> tuple[int, int]:
    """How many rows of scores have a clear top class, and in how many of those the new output has another.

    A class is clear if it leads by the typical distance of a score from its row's mean. Rounding may turn a near tie.
    """
    if expected.ndim == 0 or expected.shape[-1] < 2:
        return 0, 0
    best_two = np.partition(expected, -2)[..., -2:]
    is_clear = best_two[..., 1] - best_two[..., 0] > np.std(expected - expected.mean(-1, keepdims=True))
    return int(is_clear.sum()), int((is_clear & (expected.argmax(-1) != made.argmax(-1))).sum())


def _by_element(answers: Answers, given: Tolerance, usual_rtol: float) -> tuple[bool | None, str]:
    """Whether each element agrees, and why not. An element near 0 may be off by `rtol` of the output's spread."""
    expected, made = answers
    rtol, atol = 0.0, 0.0
    if measures.is_numeric(expected) and measures.is_numeric(made):
        common = np.result_type(expected, made)
        expected, made = expected.astype(common), made.astype(common)
        if common.kind == "f":
            expected, made = measures.without_masks(expected), measures.without_masks(made)
            rtol, atol = usual_rtol, usual_rtol * _spread(expected)
    tolerance = Tolerance(rtol if given.rtol is None else given.rtol, atol if given.atol is None else given.atol)
    verdict = agreement([Answers(expected, made)], tolerance, must_vary=False)
    return verdict.is_same, verdict.reason


def _spread(array: Array) -> float:
    """How far the finite elements typically are from their median. A few large ones do not widen it."""
    finite = array[np.isfinite(array)].astype(float)
    gaps = np.abs(finite - np.median(finite)) if finite.size else finite
    return float(np.median(gaps[gaps > 0])) if gaps.any() else 0


def is_telling(pair: OutputPair) -> bool:
    """Whether an output would show a fault. A class or a constant may stay the same whatever happens inside."""
    return any(expected.dtype.kind == "f" and _spread(expected) > 0 for expected, _ in pair.answers)


def _same_largest(answers: Sequence[Answers]) -> float | None:
    """The share of rows whose largest element along the last axis is in the same place, as the top class is."""
    for expected, made in answers:
        if expected.shape != made.shape or expected.dtype.kind != "f" or expected.shape[-1:] < (2,) or not made.size:
            return None
    return float(np.mean(np.concatenate([np.ravel(old.argmax(-1) == new.argmax(-1)) for old, new in answers])))
