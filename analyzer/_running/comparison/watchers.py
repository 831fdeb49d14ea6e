"""What a comparison does with each tensor of a run, in the process that runs the model.

Tensors go to files, so only the live ones are ever in memory. Values have the ids of the database here.
"""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from analyzer._model.observations import as_numbers
from analyzer._running.comparison import measures
from analyzer._running.comparison.measures import Array, Sketch

_JITTER_STEPS = 2  # of a float type, which is about five times its error of rounding


class TensorFiles(NamedTuple):
    """The tensors of one model. Each goes by its value, its sample, and the turn of a loop in which it was made."""

    folder: Path

    def _path(self, value_id: int, sample: int, turn: int) -> Path:
        return self.folder / f"{value_id}_{sample}_{turn}.npy"

    def save(self, value_id: int, sample: int, turn: int, array: Array) -> None:
        np.save(self._path(value_id, sample, turn), array, allow_pickle=False)

    def load(self, value_id: int, sample: int = 0, turn: int = 0) -> Array | None:
        path = self._path(value_id, sample, turn)
        return np.asarray(np.load(path, mmap_mode="r")) if path.exists() else None


class Coding(NamedTuple):
    """How a tensor of 8-bit codes stands for numbers."""

    scale: float
    zero_point: int

    def decoded(self, codes: Array) -> Array:
        return (codes.astype(np.float32) - self.zero_point) * self.scale

    def encoded(self, numbers: Array, dtype: np.dtype) -> Array:
        limits = np.iinfo(dtype)
        return np.asarray(np.clip(np.rint(numbers / self.scale) + self.zero_point, limits.min, limits.max), dtype)


class Seen(NamedTuple):
    """A tensor's type when it was first made, and its sketch over all samples."""

    dtype: str
    is_float: bool  # or codes for floats
    shape: tuple[int, ...]
    sketch: Sketch


class Pair(NamedTuple):
    """A tensor of the old model, and its counterpart in the new one."""

    old_id: int
    new_id: int
    is_transposed: bool


@dataclass
class Sketcher:
    """Sketches the `wanted` tensors of one model. Call `start` before each sample's run."""

    first_value: int  # the database's id of the graph's value 0
    wanted: Collection[int]
    codings: Mapping[int, Coding]
    seen: dict[int, Seen] = field(default_factory=dict, init=False)
    sizes: set[int] = field(default_factory=set, init=False)  # the values that are not worth a sketch

    def start(self, sample: int) -> None:
        self._sample, self._turns = sample, Counter[int]()

    def wants(self, value_id: int) -> bool:
        return value_id + self.first_value in self.wanted

    def see(self, value_id: int, array: Array, dtype: str | None = None) -> Array | None:
        if (value_id := value_id + self.first_value) not in self.wanted:
            return None
        dtype, turn = dtype or array.dtype.name, self._turns[value_id]
        self._turns[value_id] += 1
        numbers = self.codings[value_id].decoded(array) if value_id in self.codings else as_numbers(array, dtype)
        if not measures.is_numeric(numbers):
            return None
        if _holds_sizes(numbers):
            self.sizes.add(value_id)
        elif not turn:
            known, sketch = self.seen.get(value_id), measures.sketch(numbers)
            first = known or Seen(dtype, numbers.dtype.kind == "f", numbers.shape, sketch)
            self.seen[value_id] = first._replace(sketch=known.sketch.joined(sketch) if known else sketch)
        return self._take(value_id, turn, numbers, array)

    def _take(self, value_id: int, turn: int, numbers: Array, array: Array) -> Array | None:
        """Is given each wanted tensor as `numbers` and as the runtime's own `array`, and may give a replacement."""
        raise NotImplementedError


def _holds_sizes(array: Array) -> bool:
    """Whether a tensor is empty or a short list of integers, such as a shape. Those are alike by chance."""
    return not array.size or (array.dtype.kind != "f" and array.ndim < 2 and array.size <= 8)


@dataclass
class Keeper(Sketcher):
    """Also writes the tensors to files."""

    files: TensorFiles

    def _take(self, value_id: int, turn: int, numbers: Array, array: Array) -> None:
        self.files.save(value_id, self._sample, turn, numbers)


@dataclass
class Replayer(Sketcher):
    """Measures each paired tensor of the new model against the old one's, and then puts that in its place.

    So the error of a pair is that of the ops since the pairs before it. With `jitters`, each replacement is a little
    off, which shows how much of an error is only rounding that those ops magnify.
    """

    old_files: TensorFiles
    pairs: Mapping[int, Pair]  # by the new value
    held_back: Collection[int]  # the new values that stay as they are
    jitters: bool
    errors: dict[int, float] = field(default_factory=dict, init=False)  # the largest over samples and turns
    unreplaced: set[int] = field(default_factory=set, init=False)
    resized: set[int] = field(default_factory=set, init=False)  # those of them whose size differs

    def _take(self, value_id: int, turn: int, numbers: Array, array: Array) -> Array | None:
        pair = self.pairs.get(value_id)
        if pair is None or (old := self.old_files.load(pair.old_id, self._sample, turn)) is None:
            return None
        old = measures.arranged(old, numbers.shape, pair.is_transposed)
        error = measures.relative_error(old, numbers)
        self.errors[value_id] = max(error, self.errors.get(value_id, 0))
        if not error and not self.jitters:
            return None
        replacement = None if value_id in self.held_back else self._replacement(value_id, old, array)
        if replacement is None:
            self.unreplaced.add(value_id)
        return replacement

    def _replacement(self, value_id: int, old: Array, array: Array) -> Array | None:
        """The old tensor in the type of the new `array`, or None if that cannot hold it."""
        if old.shape != array.shape:
            self.resized.add(value_id)
            return None
        if value_id in self.codings:
            return self.codings[value_id].encoded(old, array.dtype)
        if array.dtype.kind != "f":
            return np.array(old, order="C") if old.dtype == array.dtype else None
        with np.errstate(over="ignore"):
            if array.itemsize < old.itemsize and _overflows(measures.without_masks(old), array.dtype):
                return None
            if (is_masked := measures.masked(old)) is not None:  # a narrower type has a mask of its own
                old = np.where(is_masked & (array < measures.MASKED_BELOW), array, old)
            if self.jitters:
                steps = np.random.default_rng(value_id).uniform(-_JITTER_STEPS, _JITTER_STEPS, old.shape)
                old = np.where(old < measures.MASKED_BELOW, old, old * (1 + steps * np.finfo(array.dtype).eps))
            return np.array(old, array.dtype, order="C")


def _overflows(numbers: Array, dtype: np.dtype) -> bool:
    magnitudes = np.abs(numbers)
    return bool(((magnitudes > np.finfo(dtype).max) & (magnitudes < np.inf)).any())
