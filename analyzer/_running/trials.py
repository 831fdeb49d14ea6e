"""The ways to run an original and what was made of it on the same inputs, so that their outputs can be compared."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from analyzer._running.agreement import Answers
from analyzer._running.runtime_process import Array, Chain, Run
from analyzer._running.sample_inputs import Arrays

_MOST_SAMPLES = 32


class Model(NamedTuple):
    """A file to run, with the original's values that its ends stand for."""

    path: Path
    inputs: Mapping[str, int]
    outputs: Sequence[int]

    def run(self, keys: Mapping[int, str], prefix: str) -> Run:
        """The `Run` that reads each input from its entry in `keys`, and stores the outputs under `prefix`."""
        feeds = {name: keys[value_id] for name, value_id in self.inputs.items()}
        return Run(self.path, feeds, [f"{prefix} {value_id}" for value_id in self.outputs])


class BatchAxis(NamedTuple):
    """Where the samples lie in a tensor. The axis holds the whole batch `copies` times over, one after another."""

    axis: int
    copies: int = 1

    def take(self, array: Array, batch: int, samples: Sequence[int]) -> Array:
        """The part of an array that belongs to these samples, out of a batch of size `batch`."""
        before, after = array.shape[: self.axis], array.shape[self.axis + 1 :]
        block = array.shape[self.axis] // (self.copies * batch)
        chosen = array.reshape(*before, self.copies, batch, block, *after).take(samples, self.axis + 1)
        return chosen.reshape(*before, self.copies * len(samples) * block, *after)

    def fits(self, array: Array, batch: int) -> bool:
        """Whether the array has this axis, with a length that divides evenly among the samples and copies."""
        return self.axis < array.ndim and array.shape[self.axis] % (self.copies * batch) == 0


@dataclass
class Trial:
    """A check of the result at one set of input sizes.

    This base class only runs the result, at sizes that the original cannot take. Its subclasses also compare.

    A job's arrays are stored under keys: `DRAW given VALUE` for an input, `DRAW old VALUE` for the original's answer
    and `DRAW new VALUE` for the result's.
    """

    original: Model
    parts: Sequence[Model]  # the result, which may be several stages
    shapes: Mapping[int, Sequence[int]]  # by input
    is_fed: bool = False  # whether these are the sizes of the user's feed

    def given(self, draw: str, arrays: Arrays) -> dict[str, Array]:
        """One draw's input arrays, by key."""
        return {f"{draw} given {value_id}": array for value_id, array in arrays.items()}

    def original_chains(self, draw: str, seed: int) -> list[Chain]:
        return []

    def result_chain(self, draw: str, seed: int) -> Chain:
        """The chain that runs the result's parts in order. What no part makes is taken from the original."""
        keys = {value_id: f"{draw} old {value_id}" for value_id in self.original.outputs} | self._input_keys(draw)
        runs = []
        for part in self.parts:
            runs.append(part.run(keys, f"{draw} new"))
            keys |= {value_id: f"{draw} new {value_id}" for value_id in part.outputs}
        return Chain(runs, seed)

    def answers(self, draw: str, output: int, made: Mapping[str, Array]) -> Answers | None:
        """Both models' answers for one output and draw; None if the original has nothing to compare it with."""
        return None

    def describe(self) -> str:
        sizes = (f"{name}={list(self.shapes[value_id])}" for name, value_id in self.original.inputs.items())
        return ", ".join(sizes) or "no inputs"

    def _input_keys(self, draw: str) -> dict[int, str]:
        return {value_id: f"{draw} given {value_id}" for value_id in self.shapes}


@dataclass
class WholeTrial(Trial):
    """A trial at sizes that both models take, so that their outputs are compared whole."""

    def original_chains(self, draw: str, seed: int) -> list[Chain]:
        return [Chain([self.original.run(self._input_keys(draw), f"{draw} old")], seed)]

    def answers(self, draw: str, output: int, made: Mapping[str, Array]) -> Answers | None:
        return Answers(made[f"{draw} old {output}"], made[f"{draw} new {output}"])


@dataclass(kw_only=True)
class SampleTrial(Trial):
    """A trial at another batch size, compared sample by sample.

    The original runs on each sample alone, repeated to fill its own batch.
    """

    old_batch: int
    batch: int
    axes: Mapping[int, BatchAxis]  # by input and output, for those that have the batch

    @property
    def samples(self) -> list[int]:
        """The indices of the samples to compare: all, or some that are spread evenly from the first to the last."""
        return sorted({round(place) for place in np.linspace(0, self.batch - 1, min(self.batch, _MOST_SAMPLES))})

    def given(self, draw: str, arrays: Arrays) -> dict[str, Array]:
        given = super().given(draw, arrays)
        for sample in self.samples:
            alone = {
                id_: self.axes[id_].take(array, self.batch, [sample] * self.old_batch) if id_ in self.axes else array
                for id_, array in arrays.items()
            }
            given |= super().given(f"{draw}.{sample}", alone)
        return given

    def original_chains(self, draw: str, seed: int) -> list[Chain]:
        draws = (f"{draw}.{sample}" for sample in self.samples)
        return [Chain([self.original.run(self._input_keys(each), f"{each} old")], seed) for each in draws]

    def answers(self, draw: str, output: int, made: Mapping[str, Array]) -> Answers | None:
        new, olds = made[f"{draw} new {output}"], [made[f"{draw}.{sample} old {output}"] for sample in self.samples]
        if (axis := self.axes.get(output)) is None:
            is_shared = all(np.array_equal(old, olds[0]) for old in olds) and len(olds) > 1
            return Answers(olds[0], new) if is_shared else None
        if len({old.shape for old in olds}) > 1 or not axis.fits(olds[0], self.old_batch):
            return None
        expected = np.stack([axis.take(old, self.old_batch, [0]) for old in olds])
        if not axis.fits(new, self.batch):
            return Answers(expected, new)
        return Answers(expected, np.stack([axis.take(new, self.batch, [sample]) for sample in self.samples]))

    def describe(self) -> str:
        count = len(self.samples)
        return super().describe() + (" (sample by sample)" if count == self.batch else f" ({count} of the samples)")
