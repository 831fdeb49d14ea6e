"""Writes the smallest models that show a difference: the two slices around an origin, with their inputs."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from analyzer._analyses.pruning.slice_nodes import Slicing
from analyzer._handles.graph import find_values
from analyzer._model.edit import Declared
from analyzer._model.errors import OpgraphError
from analyzer._model.text import printable
from analyzer._running.comparison import measures
from analyzer._running.comparison.pairing import Pairing
from analyzer._running.comparison.sides import SavedSide, Side
from analyzer._running.comparison.watchers import Keeper, Pair
from analyzer._running.runtime_process import Array
from analyzer._saving import model_files

PRIVACY = "Its tensors derive from the inputs that the models were run on, and its models have some of their weights."


class Reproduction:
    """The slices around one pair. Both are fed what the old model computed on one `sample`."""

    def __init__(
        self, pairing: Pairing, kept: Mapping[Side, Keeper], pairs: Mapping[int, Pair], end: Pair, sample: int
    ) -> None:
        self._pairing, self._kept, self._pairs, self._end, self._sample = pairing, kept, pairs, end, sample

    def write(self, folder: Path, message: str) -> None:
        """Writes a slice of each saved model, and the result that the old model gives, into a new folder."""
        old, new = self._pairing.old, self._pairing.new
        folder.mkdir(parents=True, exist_ok=True)
        lines = [printable(message), ""]
        for name, side, target in (("old", old, self._end.old_id), ("new", new, self._end.new_id)):
            if isinstance(side, SavedSide):
                file = self._write_slice(side, target, folder / name)
                lines.append(f"{file.name}: that part of {printable(side.title)}. {name}_inputs.npz has its inputs.")
        np.save(folder / "expected.npy", self._old_tensor(new, self._end.new_id))
        lines += ["expected.npy: what the old model gives there, laid out as the new one's result.", "", PRIVACY]
        (folder / "README.txt").write_text("\n".join(lines) + "\n", encoding="utf-8")

    def _old_tensor(self, side: Side, value_id: int) -> Array:
        """The old model's numbers for a value of either model, in that value's layout."""
        own = self._kept[side].files.load(value_id, self._sample)
        if own is None:
            raise OpgraphError("a slice around the origin would start or end at something that is no tensor.")
        if side is self._pairing.old or (pair := self._pairs.get(value_id)) is None:
            return own
        old = self._old_tensor(self._pairing.old, pair.old_id)
        return measures.arranged(old, own.shape, pair.is_transposed)

    def _input(self, side: Side, value_id: int) -> Array:
        numbers, kept = self._old_tensor(side, value_id), self._kept[side]
        dtype = np.dtype(kept.seen[value_id].dtype if value_id in kept.seen else numbers.dtype)
        if value_id in kept.codings:
            return kept.codings[value_id].encoded(numbers, dtype)
        limit = np.finfo(dtype).max if dtype.kind == "f" and dtype.itemsize < numbers.itemsize else None
        return (numbers if limit is None else numbers.clip(-limit, limit)).astype(dtype)

    def _write_slice(self, side: SavedSide, target: int, prefix: Path) -> Path:
        original, program_id = side.original, side.program.program_id
        ends = self._pairing.rows("ends_of_slice", is_old=side is self._pairing.old, target=target)
        targets, sources = (
            find_values(
                original.database, program_id, "value_id IN (SELECT unnest($ids::BIGINT[]))", "value_id", ids=ids
            )
            for ids in ([row["value_id"] for row in ends if row["is_target"] is wanted] for wanted in (True, False))
        )
        edit = original.slice(Slicing(original.database, side.program, [*targets], [*sources], "none")._kept())
        arrays = [self._input(side, side.ids.stored_value(end.value.value_id)) for end in edit.inputs]
        inner = ((end, array) for end, array in zip(edit.inputs, arrays, strict=True) if end.name is None)
        edit.types = {end.value.value_id: Declared(array.dtype.name, array.shape) for end, array in inner}
        for end in (end for end in edit.outputs if end.name is None):
            if seen := self._kept[side].seen.get(side.ids.stored_value(end.value.value_id)):
                edit.types[end.value.value_id] = Declared(seen.dtype, (None,) * len(seen.shape))
        saved = model_files.save(original, edit, prefix)
        np.savez(prefix.with_name(f"{prefix.name}_inputs.npz"), **dict(zip(saved.inputs, arrays, strict=True)))  # type: ignore[arg-type]
        return saved.files[0]
