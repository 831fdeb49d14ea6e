"""What happens in the child process that runs a model: its real runtime loads it, and is fed."""

from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from analyzer._formats.runtime import Job, Runner, Runtime, Timing
from analyzer._model.observations import Observer, Watcher
from analyzer._model.rows import Graph
from analyzer._model.table import Row

Watching = TypeVar("Watching", bound=Watcher)


class Failure(NamedTuple):
    """Why the model at `path` did not load or did not run."""

    path: Path
    is_loaded: bool  # if so, it failed on its inputs
    cause: str


_loaded: dict[Path, Runner] = {}


def run_model(
    runtime: Runtime, path: Path, feeds: Mapping[str, Any], seed: int, restarts_seed: bool, reloads: bool
) -> list[NDArray[Any]] | Failure:
    """Runs a model once, and returns its outputs or why it failed. Unless it `reloads`, a model is loaded only once."""
    is_loaded = False
    try:
        if reloads or path not in _loaded:
            _loaded[path] = runtime.load(path)
        is_loaded = True
        if restarts_seed:
            runtime.seed(seed)
        return list(map(_as_array, _loaded[path](feeds, seed)))
    except Exception as error:  # a runtime raises what it likes
        return Failure(path, is_loaded, telling_line(str(error)))


def time_model(runtime: Runtime, job: Job) -> Timing | Failure:
    """Times a model and its kernels, or says why it failed."""
    try:
        return runtime.time(job)
    except Exception as error:
        return _failure(job, error)


def observe_model(runtime: Runtime, job: Job) -> list[Row] | Failure:
    """Runs a model, and returns the facts on each of its tensors or why it failed."""
    graph = job.graph
    quantizers = {op.op_id for op in graph.ops if op.kind in ("quantize_linear", "dynamic_quantize_linear")}
    observer = Observer({value.value_id for value in graph.ssa_values if value.op_id in quantizers})
    watched = watch_model(runtime, job, observer)
    return watched if isinstance(watched, Failure) else observer.rows(graph)


def watch_model(runtime: Runtime, job: Job, watcher: Watching) -> Watching | Failure:
    """Runs a model and shows a watcher its tensors. Returns the watcher, or why the model failed."""
    noting = _Noting(watcher)
    try:
        for end in job.graph.inputs:
            noting.see(end.value_id, job.feeds[end.name])
        outputs = runtime.observe(job, noting)
        for value_id, output in zip(returned_values(job.graph, len(outputs)), outputs, strict=False):
            if value_id not in noting.value_ids and isinstance(output, np.ndarray):
                watcher.see(value_id, output)
    except Exception as error:
        return _failure(job, error)
    return watcher


class _Noting:
    """A Watcher that notes which values another one is shown."""

    def __init__(self, watcher: Watcher) -> None:
        self._watcher, self.value_ids = watcher, set[int]()

    def wants(self, value_id: int) -> bool:
        return self._watcher.wants(value_id)

    def see(self, value_id: int, array: NDArray[Any], dtype: str | None = None) -> NDArray[Any] | None:
        self.value_ids.add(value_id)
        return self._watcher.see(value_id, array, dtype)


def returned_values(graph: Graph, count: int) -> list[int]:
    """The values of the `count` outputs that a runtime gave. It may give one that is fetched twice only once."""
    value_ids = [end.value_id for end in graph.outputs]
    return value_ids if count == len(value_ids) else list(dict.fromkeys(value_ids))


def unload_models(_runtime: Runtime) -> None:
    """Frees the memory of the models that `run_model` has loaded."""
    _loaded.clear()


def _failure(job: Job, error: Exception) -> Failure:
    return Failure(job.path, True, telling_line(str(error) or type(error).__name__))


def runtime_version(runtime: Runtime) -> str:
    return f"{runtime.module} {import_module(runtime.module).__version__}"


def telling_line(text: str) -> str:
    """The line of a runtime's error that states the cause. It may come with pages of stack frames."""
    lines = text.strip().splitlines() or ["it gave no cause"]
    return next((line for line in reversed(lines) if "Error" in line), lines[-1]).strip()[:400]


def _as_array(output: Any) -> NDArray[Any]:
    """Convert a model's output to a plain array.

    A list of tensors becomes their shapes and elements, end to end, and a map becomes its values.
    """
    if isinstance(output, dict):
        return np.array(list(output.values()))
    if isinstance(output, list) or output is None:
        pieces = (piece for item in map(_as_array, output or ()) for piece in (item.shape, item.ravel()))
        return np.concatenate([np.empty(0, "float32"), *pieces], dtype="float32", casting="unsafe")
    array: NDArray[Any] = np.asarray(output)
    return array.astype(str) if array.dtype == object else array
