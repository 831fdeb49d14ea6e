"""What is kept of the tensors of a run: their types, ranges and counts, and never their numbers."""

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from analyzer._model.rows import Graph
from analyzer._model.table import Row

_CHUNK_ELEMENTS = 1 << 17  # few enough to stay in the processor's cache between the passes
_PLAIN_FACTS = (
    "dtype", "shape", "times", "elements", "minimum", "maximum", "norm",
    "first_nan_step", "first_inf_step", "first_positive_inf_step",
)  # fmt: skip
_COUNTS = ("nan_count", "inf_count", "negative_inf_count", "zero_count", "minimum_count", "maximum_count")


@dataclass(slots=True)
class Observed:
    """The facts on one tensor, or on its gradient, over all the times that it was computed.

    The fields are columns of `_run_tensors`. The range and the sum are those of the finite numbers.
    """

    dtype: str | None
    shape: tuple[int, ...] | None
    times: int = 0
    elements: int = 0
    has_counts: bool = False  # it has none if it holds no numbers, or if only its norm was taken
    minimum: float | None = None
    maximum: float | None = None
    total: float = 0
    norm: float | None = None
    nan_count: int = 0
    inf_count: int = 0
    negative_inf_count: int = 0
    zero_count: int = 0
    minimum_count: int = 0
    maximum_count: int = 0
    levels: set[float] = field(default_factory=set)  # the distinct numbers, of a quantizer's result only
    first_nan_step: int | None = None
    first_inf_step: int | None = None
    first_positive_inf_step: int | None = None

    @property
    def is_finite(self) -> bool:
        return not (self.nan_count or self.inf_count)

    def count(self, numbers: NDArray[Any], step: int) -> None:
        """Adds some of the tensor's numbers to the facts."""
        low, high = numbers.min(), numbers.max()
        if not (math.isfinite(low) and math.isfinite(high)):
            self._count_non_finite(numbers, step)
            if not (numbers := numbers[np.isfinite(numbers)]).size:
                return
            low, high = numbers.min(), numbers.max()
        if self.minimum is None or float(low) < self.minimum:
            self.minimum, self.minimum_count = float(low), 0
        if self.maximum is None or float(high) > self.maximum:
            self.maximum, self.maximum_count = float(high), 0
        self.minimum_count += int(np.count_nonzero(numbers == low)) if float(low) == self.minimum else 0
        self.maximum_count += int(np.count_nonzero(numbers == high)) if float(high) == self.maximum else 0
        self.zero_count += int(np.count_nonzero(numbers == 0))
        self.total += float(numbers.sum(dtype="float64"))

    def _count_non_finite(self, numbers: NDArray[Any], step: int) -> None:
        self.nan_count += int(np.count_nonzero(np.isnan(numbers)))
        self.inf_count += int(np.count_nonzero(np.isinf(numbers)))
        self.negative_inf_count += int(np.count_nonzero(numbers == -math.inf))
        if self.nan_count and self.first_nan_step is None:
            self.first_nan_step = step
        if self.inf_count and self.first_inf_step is None:
            self.first_inf_step = step
        if self.inf_count > self.negative_inf_count and self.first_positive_inf_step is None:
            self.first_positive_inf_step = step

    def row(self) -> Row:
        finite_count = self.elements - self.nan_count - self.inf_count
        return {
            **{name: getattr(self, name) for name in _PLAIN_FACTS},
            **{name: getattr(self, name) if self.has_counts else None for name in _COUNTS},
            "mean": None if self.minimum is None else self.total / finite_count,
            "level_count": len(self.levels) or None,
        }


class Watcher(Protocol):
    """Is shown the tensors of one run, in the order in which they are computed."""

    def wants(self, value_id: int) -> bool:
        """Whether it is worth loading a value's numbers to show them."""

    def see(self, value_id: int, array: NDArray[Any], dtype: str | None = None) -> NDArray[Any] | None:
        """Takes in one computation of a tensor. `dtype` is for a type that NumPy lacks.

        It may return an array of the same shape and type, with which the run then goes on.
        """


class Observer:
    """A Watcher that keeps the facts on each tensor.

    A tensor goes by its value's id. A gradient also has the `event_id` of its backward pass.
    """

    def __init__(self, quantized: Collection[int] = ()) -> None:
        self.facts: dict[tuple[int, int | None], Observed] = {}
        self._quantized = quantized  # the values whose distinct numbers are counted
        self._step = 0

    def wants(self, value_id: int) -> bool:
        return True

    def see(self, value_id: int, array: NDArray[Any], dtype: str | None = None, event_id: int | None = None) -> None:
        name = dtype or ("string" if array.dtype.kind in "OSU" else array.dtype.name)
        facts = self.facts.setdefault((value_id, event_id), Observed(name, array.shape))
        self._step += 1
        facts.times += 1
        facts.elements += array.size
        if array.dtype.kind in "OSUc":
            return
        facts.has_counts = True
        with np.errstate(all="ignore"):
            for numbers in _in_chunks(array, name):
                facts.count(numbers, self._step)
                if value_id in self._quantized:
                    facts.levels.update(np.unique(numbers[np.isfinite(numbers)]).tolist())

    def rows(self, graph: Graph) -> list[Row]:
        """The facts as rows of `_run_tensors`, each with its `value_id` too."""
        rows = []
        for (value_id, event_id), facts in self.facts.items():
            value = graph.ssa_values[value_id]
            event = None if event_id is None else graph.ops[event_id].position
            rows.append(
                {"value_id": value_id, "name": value.name, "version": value.version, "event": event} | facts.row()
            )
        return rows


def _in_chunks(array: NDArray[Any], dtype: str) -> Iterator[NDArray[Any]]:
    """Yields the array's numbers a few at a time, in a type that NumPy computes with quickly."""
    flat = array.reshape(-1)
    for start in range(0, flat.size, _CHUNK_ELEMENTS):
        numbers = as_numbers(flat[start : start + _CHUNK_ELEMENTS], dtype)
        yield numbers.astype(np.float32) if numbers.dtype == np.float16 else numbers


def as_numbers(array: NDArray[Any], dtype: str | None) -> NDArray[Any]:
    """The array, or if NumPy lacks its `dtype` a float32 copy."""
    if dtype == "bfloat16" and array.dtype == np.uint16:  # its bits are the upper half of a float32's
        return (array.astype(np.uint32) << 16).view(np.float32)
    return array if array.dtype.isbuiltin != 2 else array.astype(np.float32)  # 2 is a type that a library has added
