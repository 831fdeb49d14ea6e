"""One of the two models of a comparison, and the ways in which a saved one is run."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, TypeVar

from analyzer._analyses.comparison.quantized import Quantization, as_array, dequantized
from analyzer._formats.runtime import SEED, Job
from analyzer._handles.program import StoredProgram
from analyzer._model.rows import Graph
from analyzer._model.table import Row
from analyzer._running import inside_child
from analyzer._running.comparison.watchers import Sketcher
from analyzer._running.inside_child import Failure
from analyzer._running.observed_run import described, inferred_and_timed
from analyzer._running.runtime_process import Array, CannotRun, RuntimeProcess
from analyzer._saving.original import Original
from analyzer._store.library import query
from analyzer._store.stored_ids import StoredIds

Sample = Mapping[str, Array]  # the inputs of one run, by name
Watching = TypeVar("Watching", bound=Sketcher)
Result = TypeVar("Result")


class InputType(NamedTuple):
    """What a model declares of an input. An open dimension is -1."""

    dtype: str | None = None
    shape: tuple[int, ...] | None = None


class Side(ABC):
    """A model that can be run, plainly or under a watcher. It has a `program` once `prepare` was called."""

    title: str  # for messages
    inputs: Mapping[str, InputType]
    program: StoredProgram
    graph: Graph
    ids: StoredIds

    @abstractmethod
    def outputs(self, sample: Sample) -> dict[str, Array]:
        """Runs the model with nothing in its way, and gives its outputs by name. Raises CannotRun if it fails."""

    def prepare(self, sample: Sample) -> None:  # noqa: B027 (optional)
        """Makes ready to look inside the model."""

    @abstractmethod
    def watch(self, samples: Sequence[Sample], watcher: Watching) -> Watching:
        """Runs the model on each sample, and returns the watcher, or a copy, once it has seen their tensors."""

    @abstractmethod
    def weight(self, value_id: int) -> Array | None:
        """The numbers that a weight stands for. None for any other value."""

    @property
    def scale_names(self) -> Mapping[str, str]:
        """The name of each quantized weight's scale, by its own."""
        return {}

    def inner_value(self, name: str) -> int | None:
        """The tensor that an op computes under this name, which a stage of the model may start or end at."""
        return None

    def irreplaceable(self) -> Collection[int]:
        """The values that a watcher cannot replace."""
        return ()

    def timed_ops(self, sample: Sample) -> list[Row]:
        """The time of each op, as rows of `_run_ops`. There are none if the model cannot be timed."""
        return []


class SavedSide(Side):
    """A saved model at `path`, which its real runtime runs in a child process."""

    def __init__(self, original: Original, path: Path, process: RuntimeProcess) -> None:
        self.original, self._path, self._process = original, path, process
        self.program, self.graph, self.ids = original.program, original.graph, original.ids
        self.title = original.source.path.name
        self.inputs = {end.name: InputType(*self.graph.ssa_values[end.value_id].type[1:]) for end in self.graph.inputs}

    def _unless_failed(self, result: Result | Failure, sample: Sample) -> Result:
        if isinstance(result, Failure):
            inputs = ", ".join(described(sample)) or "no inputs"
            raise CannotRun(f"{self._process.runtime.module} cannot run {self.title} on {inputs}: {result.cause}")
        return result

    def outputs(self, sample: Sample) -> dict[str, Array]:
        made = self._process.call(self.title, inside_child.run_model, self._path, sample, SEED, True, False)
        arrays, ends = self._unless_failed(made, sample), self.graph.outputs
        value_ids = inside_child.returned_values(self.graph, len(arrays))
        return {end.name: arrays[value_ids.index(end.value_id)] for end in ends}

    def prepare(self, sample: Sample) -> None:
        self._process.call(self.title, inside_child.unload_models)

    def watch(self, samples: Sequence[Sample], watcher: Watching) -> Watching:
        for number, sample in enumerate(samples):
            watcher.start(number)
            job = Job(self._path, self.graph, sample)
            watcher = self._unless_failed(
                self._process.call(self.title, inside_child.watch_model, job, watcher), sample
            )
        return watcher

    def weight(self, value_id: int) -> Array | None:
        if (tensor := self.original.weights.get(self.ids.graph_value(value_id))) is None:
            return None
        if how := self._quantizations.get(tensor.name):
            decoded = dequantized(how, {each.name: each for each in self.original.weights.values()})
            return decoded and as_array(decoded.as_tensor(tensor.name))
        return as_array(tensor)

    @property
    def scale_names(self) -> Mapping[str, str]:
        return {name: how.scale for name, how in self._quantizations.items()}

    @cached_property
    def _quantizations(self) -> dict[str, Quantization]:
        """How each quantized weight is read, by its name."""
        rows = self.original.database.all(query("comparing.quantized_weights"), program=self.program.program_id)
        return {how.name: how for how in map(Quantization._make, rows)}

    @cached_property
    def _inner_values(self) -> dict[str, int]:
        computed = (value for value in self.graph.ssa_values if value.op_id is not None and not value.block_id)
        return {value.name: self.ids.stored_value(value.value_id) for value in computed}

    def inner_value(self, name: str) -> int | None:
        return self._inner_values.get(name)

    def timed_ops(self, sample: Sample) -> list[Row]:
        timing = self._process.call(self.title, inside_child.time_model, Job(self._path, self.graph, sample))
        return inferred_and_timed(self.original, sample, self._unless_failed(timing, sample))[1]
