"""Two models side by side: their outputs are judged, and then their insides are searched for the origins."""

import itertools
from collections.abc import Sequence
from pathlib import Path

from analyzer._model.errors import OpgraphError
from analyzer._model.table import TEXT, Row, Table
from analyzer._model.text import first_few
from analyzer._running import observed_run
from analyzer._running.comparison import explanations, measures, reproduction, verdict
from analyzer._running.comparison.leads import leads
from analyzer._running.comparison.origins import OriginSearch
from analyzer._running.comparison.pairing import Pairing
from analyzer._running.comparison.plain_runs import PlainRuns, with_inputs_sorted_out
from analyzer._running.comparison.precision import SAME_CODES_ERROR, precision_of
from analyzer._running.comparison.request import Request
from analyzer._running.comparison.shared_inputs import shared_inputs
from analyzer._running.comparison.sides import Side
from analyzer._running.comparison.watchers import Keeper, Pair, TensorFiles
from analyzer._running.runtime_process import CannotRun

_COLUMNS = {
    "old": TEXT, "new": TEXT, "op_type": TEXT, "layer": TEXT, "error": "float64", "own_error": "float64",
    "is_origin": "bool", "paired_by": TEXT, "source": TEXT, "old_value_id": "int64", "new_value_id": "int64",
}  # fmt: skip
# Tensors pair up to this error. Where the outputs agree, one that is far off is another tensor, and no fault.
_MOST_ERROR, _MOST_ERROR_IF_AGREED = 0.5, 1e-3
_ORIGINS_EXPLAINED = 20


class SideBySide:
    """Making one runs both models plainly. `answer` then looks inside them."""

    def __init__(self, sides: Sequence[Side], request: Request) -> None:
        self.old, self.new = old, new = sides
        self._request = request
        as_named = PlainRuns(old, shared_inputs(old, new, request.feed, request.sizes))
        self._runs, swaps = with_inputs_sorted_out(as_named)
        if not self._runs.outputs:
            raise CannotRun(f"no output of {new.title} has a counterpart in {old.title}, by name or by size.")
        # A swap among inputs that were paired only by their order is no fault of a model.
        self._swaps = [swap for swap in swaps if all(as_named.shared.sources[name].name == name for name in swap)]
        self._outputs = (as_named if self._swaps and as_named.error < float("inf") else self._runs).outputs
        errors = [max(each) for each in zip(*(pair.errors for pair in self._runs.outputs), strict=True)]
        # The worst sample comes first: a live model is traced on it, and a reproduction is made of it.
        order = sorted(range(len(errors)), key=lambda number: -errors[number])
        self._samples = {side: [samples[k] for k in order] for side, samples in self._runs.samples.items()}
        for side in (old, new):
            side.prepare(self._samples[side][0])

    def answer(self, pairing: Pairing, scratch: Path) -> Table:
        old, new = self.old, self.new
        self._kept = kept = {
            old: self._keep(pairing, old, scratch / "old"),
            new: self._keep(pairing, new, scratch / "new"),
        }
        old_precision, new_precision = (
            precision_of(side.graph, (seen.dtype for seen in kept[side].seen.values())) for side in (old, new)
        )
        narrowest, is_one_precision = max(old_precision, new_precision), old_precision == new_precision
        outputs = [
            verdict.judged(pair, (old_precision, new_precision), self._request.criteria) for pair in self._outputs
        ]
        verdicts = {row["agrees"] for row in outputs}
        is_settled = is_one_precision and verdicts == {True} and any(map(verdict.is_telling, self._outputs))

        pairing.start(kept[old], kept[new], self._paired_ends())
        tolerance = SAME_CODES_ERROR if is_one_precision and narrowest.is_quantized else narrowest.own_error
        most_error = max(_MOST_ERROR_IF_AGREED, 10 * tolerance) if is_settled else _MOST_ERROR
        search = OriginSearch(pairing, kept[old], kept[new], self._samples[new], tolerance, most_error)
        origin_ids = search.run()
        rows = {row["new_value_id"]: row for row in pairing.rows("listing")}
        for new_id, row in rows.items():
            row["error"], row["own_error"] = self._error(search.pairs[new_id]), search.own_errors.get(new_id)
            row["is_origin"] = new_id in origin_ids
        origins = [self._explained(search, rows[new_id]) for new_id in origin_ids[:_ORIGINS_EXPLAINED]]

        notes = self._notes(len(origin_ids))
        has_parted = False in verdicts or bool(self._swaps) or (bool(origins) and not is_settled)
        if has_parted and not self._swaps and rows and not any(origin["differences"] for origin in origins[:1]):
            notes += leads(pairing, search, rows, new_precision.is_quantized)
        if not has_parted and None in verdicts:
            lacking = [row["old"] for row in outputs if row["agrees"] is None]
            if True not in verdicts:
                raise CannotRun(f"{first_few(lacking)} is empty or not finite in both models, so nothing was compared.")
            notes.append(f"Empty or not finite in both models, and so not compared: {first_few(lacking)}.")
        if self._request.folder:
            notes.append(self._reproduce(pairing, search, origins))
        return (
            Table(_COLUMNS, [])
            .with_rows(self._with_swaps(rows))
            .with_attrs(
                agree=not has_parted,
                outputs=outputs,
                origins=self._swaps_as_origins() + origins,
                inputs=self._paired_inputs(),
                precisions={"old": old_precision.name, "new": new_precision.name},
                paired=pairing.rows("paired_shares")[0],
                layers=self._layers(pairing, search) if narrowest.is_quantized or self._request.by == "layer" else [],
                is_fed=self._request.feed is not None,
                samples=len(self._samples[old]),
                sizes=observed_run.described(self._samples[old][0]),
                notes=notes,
            )
        )

    def _keep(self, pairing: Pairing, side: Side, folder: Path) -> Keeper:
        folder.mkdir()
        keeper = Keeper(side.ids.first_value, pairing.varying(side), pairing.codings(side), TensorFiles(folder))
        return side.watch(self._samples[side], keeper)

    def _paired_inputs(self) -> list[Row]:
        shared = self._runs.shared
        lead, follower = ("old", "new") if shared.lead is self.old else ("new", "old")
        named = ({lead: source.name, follower: name, "by": source.paired_by} for name, source in shared.sources.items())
        return [{"old": row["old"], "new": row["new"], "paired_by": row["by"]} for row in named]

    def _paired_ends(self) -> list[tuple[int, int]]:
        """The old and the new value of each pair of inputs and of outputs."""

        def value(side: Side, name: str, are_inputs: bool) -> int | None:
            ends = side.graph.inputs if are_inputs else side.graph.outputs
            named = (side.ids.stored_value(end.value_id) for end in ends if end.name == name)
            return next(named, side.inner_value(name))

        names = [(row["old"], row["new"], True) for row in self._paired_inputs()]
        names += [(pair.old, pair.new, False) for pair in self._runs.outputs]
        ids = ((value(self.old, old, are_inputs), value(self.new, new, are_inputs)) for old, new, are_inputs in names)
        return [(old_id, new_id) for old_id, new_id in ids if old_id is not None and new_id is not None]

    def _error(self, pair: Pair) -> float | None:
        """The error of a pair as the models ran, in its worst sample and turn."""
        errors = []
        for sample in range(len(self._samples[self.old])):
            for turn in itertools.count():
                old = self._kept[self.old].files.load(pair.old_id, sample, turn)
                new = self._kept[self.new].files.load(pair.new_id, sample, turn)
                if old is None or new is None:
                    break
                errors.append(measures.relative_error(measures.arranged(old, new.shape, pair.is_transposed), new))
        return max(errors, default=None)

    def _explained(self, search: OriginSearch, row: Row) -> Row:
        found = search.explanation(row["new_value_id"])
        ops = {"old_ops": explanations.listed(found.old_ops), "new_ops": explanations.listed(found.new_ops)}
        origin = row | ops
        origin["differences"] = found.differences()
        return origin | {"message": explanations.message(origin)}

    def _swaps_as_origins(self) -> list[Row]:
        title = self._runs.shared.follower.title
        return [
            dict.fromkeys(_COLUMNS)
            | {
                "old": first,
                "new": second,
                "is_origin": True,
                "old_ops": [],
                "new_ops": [],
                "differences": ["the inputs are swapped"],
            }
            | {"message": f"the inputs {first} and {second} are swapped: {title} fits if they trade arrays."}
            for first, second in self._swaps
        ]

    def _with_swaps(self, rows: dict[int, Row]) -> list[Row]:
        swapped = {name for swap in self._swaps for name in swap}
        inputs = {self.new.ids.stored_value(end.value_id) for end in self.new.graph.inputs if end.name in swapped}
        return [row | {"is_origin": True} if new_id in inputs else row for new_id, row in rows.items()]

    def _notes(self, origin_count: int) -> list[str]:
        notes = []
        for side in (self.old, self.new):
            if names := self._runs.unpaired_outputs(side):
                notes.append(f"Not compared, as only {side.title} has them: the outputs {first_few(names)}.")
        if self._swaps:
            notes.append("The tensors were compared with those inputs swapped back.")
        if origin_count > _ORIGINS_EXPLAINED:
            notes.append(
                f"The first {_ORIGINS_EXPLAINED} of {origin_count:,} origins are explained. The rows have all."
            )
        return notes

    def _reproduce(self, pairing: Pairing, search: OriginSearch, origins: list[Row]) -> str:
        """Writes the reproduction of the first origin, and returns a note on it."""
        folder = self._request.folder
        if not origins or not folder:
            return "No reproduction was written, as no op is an origin."
        end = search.pairs[origins[0]["new_value_id"]]
        try:
            reproduction.Reproduction(pairing, self._kept, search.pairs, end, 0).write(folder, origins[0]["message"])
        except OSError as error:
            raise OpgraphError(f"cannot write into {folder}: {error.strerror or error}.") from None
        return f"{folder} reproduces the first origin. {reproduction.PRIVACY}"

    def _layers(self, pairing: Pairing, search: OriginSearch) -> list[Row]:
        """The old model's layers by their own error, each with its time in both models."""
        timed = [
            [float(side is self.old), op["block"], op["position"], op["seconds"]]
            for side in (self.old, self.new)
            for op in side.timed_ops(self._samples[side][0])
        ]
        ends, errors = list(search.own_errors), list(search.own_errors.values())
        programs = {"old": self.old.program.program_id, "new": self.new.program.program_id}
        return pairing.rows("layers", timed=timed, ends=ends, own_errors=errors, **programs)
