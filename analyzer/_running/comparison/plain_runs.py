"""Runs both models with nothing in their way, pairs their outputs, and finds inputs that were swapped."""

import math
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from analyzer._model.errors import OpgraphError
from analyzer._model.observations import as_numbers
from analyzer._running.agreement import Answers
from analyzer._running.comparison import measures
from analyzer._running.comparison.shared_inputs import SharedInputs, for_side
from analyzer._running.comparison.sides import Sample, Side
from analyzer._running.comparison.watchers import Sketcher
from analyzer._running.runtime_process import Array, CannotRun

_ROUNDING = 1e-5  # outputs that are nearer than this need no other pairing of the inputs
_MUCH_NEARER = 0.25


class OutputPair(NamedTuple):
    """An output of one model, and the output or the inner tensor that it is in the other, on each sample."""

    old: str
    new: str
    answers: Sequence[Answers]

    @property
    def errors(self) -> list[float]:
        return [measures.relative_error(*each) for each in self.answers]


class PlainRuns:
    """Both models' inputs and outputs on each sample. `known` has runs of the lead that need not be repeated."""

    def __init__(self, old: Side, shared: SharedInputs, known: "PlainRuns | None" = None) -> None:
        self.old, self.new = old, shared.follower if old is shared.lead else shared.lead
        self.shared = shared
        lead, follower = shared.lead, shared.follower
        self.samples = {lead: [for_side(lead, sample) for sample in shared.samples]}
        self._outputs: dict[Side, list[dict[str, Array]]] = {
            lead: known._outputs[lead] if known else [lead.outputs(sample) for sample in self.samples[lead]]
        }
        inner = self._inner_tensors(lead, [source.name for source in shared.sources.values() if source.is_inner])
        self.samples[follower] = [
            for_side(follower, {name: {**fed, **made}[source.name] for name, source in shared.sources.items()})
            for fed, made in zip(shared.samples, inner, strict=True)
        ]

    def _inner_tensors(self, side: Side, names: Collection[str]) -> list[dict[str, Array]]:
        """For each sample, those of the named inner tensors that the model computes."""
        ids = {name: value_id for name in names if (value_id := side.inner_value(name)) is not None}
        if not ids:
            return [{} for _ in self.samples[side]]
        arrays = side.watch(self.samples[side], _Collector(side.ids.first_value, set(ids.values()), {})).arrays
        return [{name: made[ids[name]] for name in ids if ids[name] in made} for made in arrays]

    @cached_property
    def outputs(self) -> list[OutputPair]:
        """The pairs of outputs: by name, then by order and size, unless an inner tensor of that name is nearer."""
        follower = self.shared.follower
        self._outputs[follower] = [follower.outputs(sample) for sample in self.samples[follower]]
        old_outputs, new_outputs = self._outputs[self.old][0], self._outputs[self.new][0]
        olds, news = (
            [name for name in own if name not in other] for own, other in _both_ways(old_outputs, new_outputs)
        )
        old_arrays, new_arrays = (
            [inner | made for inner, made in zip(self._inner_tensors(side, names), self._outputs[side], strict=True)]
            for side, names in ((self.old, news), (self.new, olds))
        )

        def pair(old: str, new: str) -> OutputPair:
            answers = (Answers(a[old], b[new]) for a, b in zip(old_arrays, new_arrays, strict=True))
            return OutputPair(old, new, list(answers))

        by_order = [pair(*names) for names in _in_order(olds, news, old_outputs, new_outputs)]
        pairs = [pair(name, name) for name in new_outputs if name in old_outputs]
        for name in [*olds, *news]:
            if all(name in arrays for arrays in (*old_arrays, *new_arrays)):
                rivals = [each for each in by_order if name in each[:2]]
                if all(max(pair(name, name).errors) < max(rival.errors) for rival in rivals):
                    pairs.append(pair(name, name))
                    by_order = [each for each in by_order if name not in each[:2]]
        return pairs + by_order

    def unpaired_outputs(self, side: Side) -> list[str]:
        paired = {pair.old if side is self.old else pair.new for pair in self.outputs}
        return [name for name in self._outputs[side][0] if name not in paired]

    @property
    def error(self) -> float:
        """The largest error of an output. It is infinite if a model fails."""
        with suppress(CannotRun):
            return max((error for pair in self.outputs for error in pair.errors), default=math.inf)
        return math.inf


def _both_ways(first: Sample, second: Sample) -> list[tuple[Sample, Sample]]:
    return [(first, second), (second, first)]


def _in_order(olds: list[str], news: list[str], old_outputs: Sample, new_outputs: Sample) -> list[tuple[str, str]]:
    """Pairs each new output with the next old one of its size. If as many are left on both sides, those pair too."""
    pairs, olds, left = [], list(olds), []
    for new in news:
        if old := next((name for name in olds if old_outputs[name].size == new_outputs[new].size), None):
            pairs.append((old, new))
            olds.remove(old)
        else:
            left.append(new)
    return pairs + ([*zip(olds, left, strict=True)] if len(olds) == len(left) else [])


class _Collector(Sketcher):
    """Holds on to a few tensors of each sample."""

    arrays: Sequence[dict[int, Array]] = ()

    def start(self, sample: int) -> None:
        self.arrays = [*self.arrays, {}]

    def see(self, value_id: int, array: Array, dtype: str | None = None) -> None:
        if self.wants(value_id):
            self.arrays[-1][value_id + self.first_value] = as_numbers(array, dtype).copy()


def with_inputs_sorted_out(as_named: PlainRuns) -> tuple[PlainRuns, list[tuple[str, str]]]:
    """Swaps two inputs of the follower for as long as that brings the outputs much nearer. Also gives those swaps."""
    runs, swaps = as_named, list[tuple[str, str]]()
    while runs.error > _ROUNDING:
        tried: Mapping[tuple[str, str], PlainRuns] = dict(_swapped(runs))
        best = min(tried, key=lambda swap: tried[swap].error, default=None)
        if best is None or not tried[best].error < _MUCH_NEARER * min(runs.error, 1):
            break
        runs = tried[best]
        swaps.append(best)
    return runs, swaps


def _swapped(runs: PlainRuns) -> list[tuple[tuple[str, str], PlainRuns]]:
    found = []
    for swap in runs.shared.swaps():
        with suppress(OpgraphError):  # the numbers may not fit the other input's type
            found.append((swap, PlainRuns(runs.old, runs.shared.swapped(*swap), runs)))
    return found
