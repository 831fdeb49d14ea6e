"""The weights that one segment reads in both models, each new one beside the old one that is most like it."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from analyzer._running.comparison import measures
from analyzer._running.comparison.pairing import Pairing
from analyzer._running.comparison.precision import INT8
from analyzer._running.comparison.sides import Side
from analyzer._running.runtime_process import Array


class _Couple(NamedTuple):
    """A weight of the new model, and its counterpart in the same layout."""

    old_name: str
    new_name: str
    old: Array
    new: Array

    @property
    def error(self) -> float:
        return measures.relative_error(self.old, self.new)


class SegmentWeights:
    """The weights of the segment of one pair. `reads` has a row for each read of a loaded tensor there."""

    def __init__(self, pairing: Pairing, new_id: int) -> None:
        self._pairing, self._scales = pairing, pairing.new.scale_names
        self.reads = pairing.rows("constants_of_segment", end_id=new_id)
        self._is_folded = len({row["is_old"] for row in self.reads if row["reader_kind"] == "batch_norm"}) == 1

    def _loaded(self, side: Side) -> dict[str, Array]:
        """One model's weights of floats, by name. What a folded batch norm changes has no counterpart."""
        rows = (row for row in self.reads if row["is_old"] is (side is self._pairing.old))
        arrays = {row["name"]: side.weight(row["value_id"]) for row in rows if row["role"] != "scales"}
        floats = {name: array for name, array in arrays.items() if array is not None and array.dtype.kind == "f"}
        return {name: array for name, array in floats.items() if array.squeeze().ndim > self._is_folded}

    def _couples(self) -> Iterator[_Couple]:
        old_weights = self._loaded(self._pairing.old)
        for name, new in self._loaded(self._pairing.new).items():
            layouts = [(old_name, each) for old_name, old in old_weights.items() for each in _layouts(old, new.shape)]
            fitted = [(old_name, _rescaled_by_row(old, new) if self._is_folded else old) for old_name, old in layouts]
            if fitted and name not in self._scales.values():
                old_name, old = max(fitted, key=lambda named: measures.cosine(named[1], new))
                yield _Couple(old_name, name, old, new)

    def _is_only_rounded(self, couple: _Couple) -> bool:
        """Whether a quantized weight is as near to its counterpart as 8-bit codes of one scale can be."""
        step = 2 * np.abs(couple.old).max() / 127  # some quantizers leave a bit unused
        return couple.new_name in self._scales and bool(np.abs(couple.new - couple.old).max() <= 0.51 * step)

    def coarse_channels(self) -> Iterator[str]:
        """Yields a sentence for each weight whose codes suit it as a whole, but not most of its channels."""
        for couple in self._couples():
            if couple.old.ndim < 2 or not self._is_only_rounded(couple):
                continue
            # The channels lie along the first axis of a filter, and along either of a matrix.
            for axis in range(1 + (couple.old.ndim == 2)):
                old, new = (np.moveaxis(each, axis, 0) for each in (couple.old, couple.new))
                coarse = sum(
                    measures.relative_error(*channel) > INT8.own_error for channel in zip(old, new, strict=True)
                )
                if 2 * coarse > len(old):
                    yield (
                        f"A few large numbers set the scale of {couple.old_name}, which leaves {coarse:,} of its "
                        f"{len(old):,} channels off by more than {INT8.own_error:.0%}. Quantize it per channel."
                    )
                    break

    def differences(self, tolerance: float) -> Iterator[str]:
        """Yields a phrase for each weight that differs by more than its precision explains."""
        for couple in self._couples():
            old_name, name, old, new = couple
            if couple.error <= tolerance / 2 or self._is_only_rounded(couple):
                continue
            factor = measures.norm(new) / (measures.norm(old) or math.inf)
            if (
                factor
                and not math.isclose(factor, 1, rel_tol=5e-3)
                and measures.relative_error(old * factor, new) < min(max(tolerance, 1e-3), couple.error / 3)
            ):
                what = (
                    f"the scale {self._scales[name]} makes {name}" if name in self._scales else f"the weight {name} is"
                )
                yield f"{what} {factor:.3g} times {old_name}"
            else:
                yield f"the weight {name} is off by {couple.error:.2g} from {old_name}"


def _layouts(weight: Array, shape: tuple[int, ...]) -> list[Array]:
    """A weight in each way in which it may be laid out in another shape."""
    if weight.size != math.prod(shape):
        return []
    turned = [weight.T.reshape(shape)] * (weight.ndim == 2)
    return [weight.reshape(shape), measures.arranged(weight, shape, is_transposed=True), *turned]


def _rescaled_by_row(weight: Array, like: Array) -> Array:
    """A filter with each output channel scaled to fit another, as when a batch norm is folded into it."""
    rows, targets = (array.reshape(len(like), -1).astype(float) for array in (weight, like))
    factors = (rows * targets).sum(axis=1) / np.maximum((rows * rows).sum(axis=1), np.finfo(float).tiny)
    return np.reshape(rows * factors[:, None], like.shape)
