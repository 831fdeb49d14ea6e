"""A model that lives in this process, as a side of a comparison. It is traced, so that its tensors have values."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from analyzer._capture.recording.calls import Symbol
from analyzer._capture.recording.events import Events
from analyzer._capture.recording.framework import LiveFramework
from analyzer._capture.recording.number_watch import NumberWatch
from analyzer._capture.recording.recorder import Recorder
from analyzer._capture.recording.trace_storage import store_trace
from analyzer._handles.program import StoredProgram, load_program
from analyzer._model import catalog
from analyzer._model.observations import Watcher, as_numbers
from analyzer._model.rows import Graph, Op, Value
from analyzer._running.comparison.sides import InputType, Sample, Side, Watching
from analyzer._running.observed_run import described
from analyzer._running.runtime_process import Array, CannotRun
from analyzer._store.database import Database
from analyzer._store.stored_ids import StoredIds


class LiveSide(Side):
    """A live model. It is run in evaluation mode and without gradients, and is left as it was."""

    def __init__(self, database: Database, framework: LiveFramework, model: Any) -> None:
        self._database, self._framework, self._model = database, framework, model
        self.title = type(model).__name__
        self.inputs: Mapping[str, InputType] = {}  # those of the feed, or of the other model

    @contextmanager
    def _evaluating(self, sample: Sample) -> Iterator[dict[str, Any]]:
        """Yields the sample as tensors, for a block that calls the model."""
        try:
            with self._framework.evaluating(self._model):
                yield {name: self._framework.tensor_for(self._model, array) for name, array in sample.items()}
        except Exception as error:  # a model raises what it likes
            cause = self._framework.tensor_facts.error_line(error)
            raise CannotRun(f"{self.title} fails on {', '.join(described(sample))}: {cause}") from error

    def _call(self, tensors: Mapping[str, Any]) -> dict[str, Any]:
        """Calls the model, and gives the tensors in its result by name."""
        found = list(self._named_tensors(self._framework.call(self._model, tensors), ""))
        names = [name for name, _ in found]
        return {
            name if name and names.count(name) == 1 else f"output_{k}": each for k, (name, each) in enumerate(found)
        }

    def _named_tensors(self, result: Any, name: str) -> Iterator[tuple[str, Any]]:
        if self._framework.is_tensor(result):
            yield name, result
        elif isinstance(result, Mapping) or hasattr(result, "_asdict"):
            for key, item in (result if isinstance(result, Mapping) else result._asdict()).items():
                yield from self._named_tensors(item, str(key))
        elif isinstance(result, list | tuple):
            for item in result:
                yield from self._named_tensors(item, "")

    def _numbers(self, tensor: Any) -> Array:
        facts = self._framework.tensor_facts
        return np.array(as_numbers(facts.to_array(tensor), facts.value_type(tensor).dtype))

    def outputs(self, sample: Sample) -> dict[str, Array]:
        with self._evaluating(sample) as tensors:
            return {name: self._numbers(tensor) for name, tensor in self._call(tensors).items()}

    def _traced(self, sample: Sample, watcher: Watcher | None) -> Recorder:
        recorder = self._framework.new_recorder()
        events = Events(recorder)
        recorder.watch = _Relay(recorder, self.graph, watcher) if watcher else None
        with self._evaluating(sample) as tensors, self._framework.hooks(recorder, events, self._model) as hooks:
            for name, tensor in tensors.items():
                hooks.unrecorded(partial(recorder.declare_input, tensor, name))
            for name, tensor in self._call(tensors).items():
                hooks.unrecorded(partial(recorder.declare_output, tensor, name))
        return recorder

    def prepare(self, sample: Sample) -> None:
        recorder = self._traced(sample, None)
        self.graph = recorder.finish()
        program_id = store_trace(self._database, f"compared/{self.title}", self.graph, {}, self._framework.name)
        self.program = load_program(StoredProgram, self._database, program_id)
        self.ids = StoredIds.of(self._database, program_id)
        alive = recorder.tensors.alive().items()
        self._weights = {tracked.parameter.value_id: tensor for tracked, tensor in alive if tracked.parameter}

    def watch(self, samples: Sequence[Sample], watcher: Watching) -> Watching:
        for number, sample in enumerate(samples):
            watcher.start(number)
            self._traced(sample, watcher)
        return watcher

    def weight(self, value_id: int) -> Array | None:
        tensor = self._weights.get(self.ids.graph_value(value_id))
        return None if tensor is None else self._numbers(tensor)

    def irreplaceable(self) -> Collection[int]:
        return {
            self.ids.stored_value(value.value_id) for value in self.graph.ssa_values if _is_shared(self.graph, value)
        }


def _is_shared(graph: Graph, value: Value) -> bool:
    """Whether writing into a tensor would change another, or the model: it is a view, or no op made it anew."""
    if value.op_id is None or value.origin != "result" or value.persistable:
        return True
    op = graph.ops[value.op_id]
    slots = catalog.lookup(op.dialect, op.op_type).outputs
    return op.effect is not None or any((slot.views, slot.shares) != (None, None) for slot in slots)


class _Relay(NumberWatch):
    """Shows a watcher each tensor of a trace, for as long as the model runs the ops of the `stored` one."""

    def __init__(self, recorder: Recorder, stored: Graph, watcher: Watcher) -> None:
        super().__init__(recorder.facts)
        self._recorder, self._stored, self._watcher = recorder, stored, watcher
        self._replacements: dict[int, Array] = {}  # by value, for the results of the op that is being recorded
        self._has_left = False

    def see_tensor(self, value: Value, tensor: Any, op: Op | None = None) -> None:
        if op is not None:
            expected = self._stored.ops[op.op_id : op.op_id + 1]
            self._has_left |= [(each.op_type, each.source) for each in expected] != [(op.op_type, op.source)]
        if self._has_left or isinstance(tensor, Symbol) or not self._watcher.wants(value.value_id):
            return
        if (array := self._facts.to_array(tensor)) is not None:
            replacement = self._watcher.see(value.value_id, array, value.type.dtype)
            if replacement is not None and not _is_shared(self._recorder.graph, value):
                self._replacements[value.value_id] = replacement

    def see_op(self, op: Op, operands: list[tuple[Value, Any]], results: list[tuple[Value, Any]]) -> None:
        for value, tensor in results:
            replacement = self._replacements.pop(value.value_id, None)
            if replacement is not None and not self._recorder.tensors[tensor].memory.is_persistable:
                self._facts.overwrite(tensor, replacement)
