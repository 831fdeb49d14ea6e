"""Has the real runtime run some models, in a child process and under a time limit."""

import math
import os
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from numpy.typing import NDArray

from analyzer._audit import rules
from analyzer._audit.single_program import findings_of
from analyzer._formats.runtime import Runtime
from analyzer._model import archives
from analyzer._model.arguments import DEFAULT_RUN_SECONDS
from analyzer._model.child_process import Child, ChildEnded
from analyzer._model.edit import Edit
from analyzer._model.errors import OpgraphError
from analyzer._model.rows import Graph
from analyzer._running.inside_child import Failure, run_model, telling_line
from analyzer._saving import model_files
from analyzer._saving.original import Original

Array = NDArray[Any]
Result = TypeVar("Result")


class CannotRun(OpgraphError):
    """A model cannot be run, or its run did not come to an end."""


class Limits(NamedTuple):
    """What the child process may take, for all its runs together. The limit of memory holds only on Linux."""

    seconds: float = DEFAULT_RUN_SECONDS
    memory_bytes: int | None = None  # by default, most of the machine's

    def checked(self) -> "Limits":
        if not 0 < self.seconds <= threading.TIMEOUT_MAX:
            raise OpgraphError(f"--max-seconds takes a finite number above 0, and got {self.seconds}.")
        if self.memory_bytes == 0:
            raise OpgraphError("--max-memory takes a size above 0, such as 4GB.")
        if self.memory_bytes is None and sys.platform == "linux":
            return self._replace(memory_bytes=os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") * 9 // 10)
        return self


class RuntimeProcess:
    """The child process in which a runtime works, under its limits. `python` is its interpreter. Close it after use."""

    def __init__(self, runtime: Runtime, limits: Limits, python: Path | None = None) -> None:
        self.runtime, self._limits = runtime, limits.checked()
        self._deadline = time.monotonic() + limits.seconds
        self._scratch = tempfile.TemporaryDirectory(prefix="opgraph-")  # a runtime may leave files where it works
        self._child = Child(Path(self._scratch.name), self._limits.memory_bytes, python)

    def call(
        self, what: str, function: Callable[..., Result], *arguments: Any, max_seconds: float = math.inf
    ) -> Result:
        """Calls a function of `inside_child` with the runtime. `what` names the model, in case the process ends."""
        seconds_left = min(max(self._deadline - time.monotonic(), 0.1), max_seconds)
        try:
            return self._child.call(function, self.runtime, *arguments, max_seconds=seconds_left)
        except ChildEnded as ending:
            if ending.is_timeout:
                raise CannotRun(f"the runs took over {self._limits.seconds:g} seconds.") from None
            if ending.was_killed:
                raise CannotRun(f"{self.runtime.module} was killed on {what}, maybe for want of memory.") from None
            cause = telling_line(ending.output or str(ending))
            raise CannotRun(f"{self.runtime.module} crashes on {what}: {cause}") from None

    def close(self) -> None:
        with self._scratch:
            self._child.close()


class Run(NamedTuple):
    """One run of a model.

    A job's arrays are stored under keys. `feeds` maps each input's name to the key that it reads, and `results` has the
    key to store each output under.
    """

    path: Path
    feeds: Mapping[str, str]
    results: Sequence[str]


class Chain(NamedTuple):
    """Runs that follow each other, as stages do. Chains with one seed draw the same random numbers."""

    runs: Sequence[Run]
    seed: int


def runtime_of(original: Original, python: Path | None = None) -> Runtime:
    """The runtime of the model's format. Raises unless there is one, here or for another interpreter to look for."""
    runtime = original.format.runtime
    if not runtime or not (python or find_spec(runtime.module)):
        needed = runtime.module if runtime else "a runtime"
        raise CannotRun(f"running {original.format.title} models needs {needed}, which is not installed.")
    return runtime


def require_runnable(original: Original, python: Path | None = None) -> None:
    """Raise unless the format's runtime is installed and the model is safe to run."""
    runtime_of(original, python)
    findings = findings_of(original.database, original.program, rules.tagged("unsafe to run")).rows
    if error := next((finding for finding in findings if finding["severity"] == "error"), None):
        raise CannotRun(f"the model is not safe to run. {error['rule']}: {error['message']}")


def runs_as_it_is(original: Original, python: Path | None = None) -> bool:
    """Whether the original can run without being copied, as its files lie where a runtime looks for them."""
    source = original.source
    is_plain = not source.weights and not archives.archive_of(source.path)
    return is_plain and runtime_of(original, python).runs_in_place(source)


def trains(graph: Graph) -> bool:
    """Whether the program has an optimizer op, so that a run changes its weights."""
    return any(op.category == "optimizer" for op in graph.ops)


def copy_of(original: Original, folder: Path, value_ids: Sequence[int]) -> Path:
    """Write a copy of the original into `folder`, with these values as its outputs, and return its path.

    It keeps all its ops, except that a training program ends after the last of those values.
    """
    graph = original.graph
    whole = Edit({op.op_id for op in graph.ops if op.category != "output"}, set(range(len(graph.ssa_values))))
    if trains(graph):
        _end_after(whole, graph, value_ids)
    whole.inputs = [original.end(end.value_id, end.name) for end in graph.inputs]
    whole.outputs = list(map(original.end, value_ids))
    return model_files.save(original, whole, folder / "whole").files[0]


def _end_after(edit: Edit, graph: Graph, value_ids: Sequence[int]) -> None:
    """Drop from the edit the ops after the last of these values, and the state that only they read.

    A checkpoint may lack the optimizer's state.
    """
    last = max(graph.ssa_values[value_id].op_id or 0 for value_id in value_ids)
    end = next((op.op_id for op in graph.ops[last + 1 :] if not op.block_id), len(graph.ops))
    read = {use.value_id for uses in (graph.uses, graph.implicit_uses) for use in uses if use.op_id < end}
    unread = {weight.value_id for weight in graph.parameters} - read - set(value_ids)
    edit.ops = {op_id for op_id in edit.ops if op_id < end} - {graph.ssa_values[value].op_id for value in unread}
    edit.values -= unread


def execute(
    original: Original, chains: Sequence[Chain], given: Mapping[str, Array]
) -> tuple[dict[str, Array], dict[int, Failure]]:
    """Run the chains in one child process, on the arrays in `given`.

    Returns the results by key, and the failures by the index of their chain.
    """
    reloads = trains(original.graph)  # a run of a training program moves its weights
    made, failures = dict[str, Array](), dict[int, Failure]()

    def run(process: RuntimeProcess, model: Run, seed: int, is_first: bool) -> list[Array] | Failure:
        feeds = {name: made[key] if key in made else given[key] for name, key in model.feeds.items()}
        path = model.path.absolute()
        what = "the original" if path == original.source.path or path.stem == "whole" else path.name
        outputs = process.call(what, run_model, path, feeds, seed, is_first, reloads)
        if isinstance(outputs, list) and len(outputs) != len(model.results):
            return Failure(path, True, f"it gives {len(outputs)} outputs, not {len(model.results)}")
        return outputs

    with closing(RuntimeProcess(runtime_of(original), Limits())) as process:
        for number, chain in enumerate(chains):
            for place, model in enumerate(chain.runs):
                if isinstance(outputs := run(process, model, chain.seed, place == 0), Failure):
                    failures[number] = outputs
                    break
                made |= zip(model.results, outputs, strict=True)
    return made, failures
