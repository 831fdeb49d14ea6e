"""Says what differs at an origin: its ops on both sides, and their sizes, arguments, weights or scales."""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from analyzer._model.table import Row
from analyzer._model.text import first_few
from analyzer._running.comparison import measures
from analyzer._running.comparison.pairing import Pairing
from analyzer._running.comparison.segment_weights import SegmentWeights
from analyzer._running.runtime_process import Array

# Ops of these families do the arithmetic that matters. The others come and go with exporters and quantizers.
_TELLING_FAMILIES = {"activation", "convolution", "normalization", "pooling", "reduction", "resize", "softmax"}
_MOST_OPS_OF_ONE_PLACE = 8


class Explanation:
    """The origin at one pair. `tensors` are its old and new ones as they ran, and `tolerance` is its own."""

    def __init__(self, pairing: Pairing, new_id: int, tensors: Sequence[Array | None], tolerance: float) -> None:
        self._pairing, self._tensors, self._tolerance = pairing, tensors, tolerance
        ops = pairing.rows("ops_of_segment", end_id=new_id)
        self.old_ops, self.new_ops = ([op for op in ops if op["is_old"] is is_old] for is_old in (True, False))
        self._arguments = pairing.rows("arguments_of_segment", end_id=new_id)
        self._weights = SegmentWeights(pairing, new_id)

    def differences(self) -> list[str]:
        """A phrase for each difference that can be told."""
        of_weights = self._weights.differences(self._tolerance)
        found = (*self._of_ops(), *self._of_arguments(), *of_weights, *self._of_scales(), *self._of_results())
        return list(dict.fromkeys(found))

    def _of_ops(self) -> Iterator[str]:
        old, new = (Counter(op["kind"] for op in ops) for ops in (self.old_ops, self.new_ops))
        gone = [op for op in self.old_ops if op["kind"] in old - new]
        added = [op for op in self.new_ops if op["kind"] in new - old]
        fused = [
            json.loads(row["value"]) for row in self._arguments if row["name"] == "activation" and not row["is_old"]
        ]
        if fused and (activations := [op["op_type"] for op in gone if op["family"] == "activation"]):
            yield from [f"{activations[0]} became a fused {fused[0]}"] * (activations[0] != fused[0])
        elif len(gone) == len(added) == 1:
            is_other_form = gone[0]["family"] == added[0]["family"] in ("convolution", "matmul", "attention")
            yield from [f"{gone[0]['op_type']} became {added[0]['op_type']}"] * (not is_other_form)
        elif len(gone) + len(added) == 1 and (gone + added)[0]["family"] in _TELLING_FAMILIES - {"normalization"}:
            yield f"{gone[0]['op_type']} is gone" if gone else f"{added[0]['op_type']} was added"

    def _of_arguments(self) -> Iterator[str]:
        values: dict[tuple[str, str], dict[bool, list[str]]] = defaultdict(lambda: {True: [], False: []})
        for row in self._arguments:
            values[row["kind"], row["name"]][row["is_old"]].append(row["value"])
        for (_, name), sides in values.items():
            for old, new in (
                zip(sides[True], sides[False], strict=False) if len({*map(len, sides.values())}) == 1 else ()
            ):
                if not _are_alike(json.loads(old), json.loads(new), self._tolerance):
                    yield f"{name} is {new} in place of {old}"

    def _of_scales(self) -> Iterator[str]:
        """Names the scale of a quantizer that does not fit the tensor's range."""
        old, side = self._tensors[0], self._pairing.new
        quantizers = {op["op_id"] for op in self.new_ops[-2:] if op["kind"] == "quantize_linear"}  # of the result
        rows = (row for row in self._weights.reads if not row["is_old"] and "scale" in (row["role"] or ""))
        for row in (row for row in rows if row["reader_id"] in quantizers):
            if (scale := side.weight(row["value_id"])) is not None and scale.size == 1 and old is not None and old.size:
                width, low, high = 255 * scale.item(), float(old.min()), float(old.max())
                is_for_probabilities = math.isclose(width, 1, rel_tol=0.01) and 0 <= low <= high <= 1
                if not (is_for_probabilities or 0.7 * (high - low) < width < 4 * (max(high, 0) - min(low, 0))):
                    yield (
                        f"the scale {row['name']} was calibrated for a range that is {width:.3g} wide, and these "
                        f"numbers run from {low:.3g} to {high:.3g}"
                    )

    def _of_results(self) -> Iterator[str]:
        old, new = self._tensors
        if old is None or new is None:
            return
        if old.size != new.size:
            yield f"the result is {list(new.shape)} in place of {list(old.shape)}"
        elif new.dtype == np.float16 and old.size and 0 < (top := np.abs(old).max()) < np.finfo(new.dtype).tiny:
            yield f"the numbers are too small for float16, with none above {top:.3g}"
        elif np.isfinite(measures.without_masks(old)).all() and not np.isfinite(measures.without_masks(new)).all():
            yield f"the result is not finite, where the old one reaches {np.abs(measures.without_masks(old)).max():.3g}"


def _are_alike(old: Any, new: Any, tolerance: float) -> bool:
    """Whether two arguments are the same, apart from the rounding of their numbers."""
    if old == new:
        return True
    try:
        # A format may give one number for all axes, or one padding for both sides.
        lists = map(np.ravel if np.size(old) == np.size(new) else np.unique, (old, new))
        first, second = lists
        return first.shape == second.shape and bool(np.allclose(first, second, rtol=min(tolerance, 1e-3), atol=0))
    except (TypeError, ValueError):  # they are texts
        return False


def message(row: Mapping[str, Any]) -> str:
    """An origin in words, from its row."""

    def ops(key: str) -> str:
        counts = Counter(op["op_type"] for op in row[key])
        return first_few([f"{count} " * (count > 1) + op_type for op_type, count in counts.items()], 6) or "no op"

    layer = f" in {row['layer']}" if row["layer"] and not row["old"].startswith(row["layer"]) else ""
    source = f" ({row['source']})" if row["source"] else ""
    found = "; ".join(row["differences"]) or "nothing in its arguments or weights says why"
    if len(row["old_ops"]) > _MOST_OPS_OF_ONE_PLACE:
        first = row["old_ops"][0]["name"]
        found = f"somewhere in the {len(row['old_ops'])} ops from {first} to here, where no tensors pair, {found}"
    return (
        f"{row['old']}{layer}{source}: {found}. Its own error is {row['own_error']:.2g}, "
        f"with {ops('old_ops')} in the old model and {ops('new_ops')} in the new."
    )


def listed(ops: Sequence[Row]) -> list[Row]:
    """Ops as an origin lists them."""
    return [{key: op[key] for key in ("op_type", "name", "layer", "source", "op_id")} for op in ops]
