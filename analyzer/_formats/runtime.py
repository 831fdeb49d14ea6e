"""What opgraph asks of the runtime of a file format: to run a model, to show its tensors, and to time its ops."""

import statistics
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from analyzer._model.edit import Source
from analyzer._model.rows import Graph

if TYPE_CHECKING:
    from analyzer._model.observations import Watcher

Runner = Callable[[Mapping[str, Any], int], list[Any]]  # from the inputs by name and a seed to the outputs

SEED = 1
_MOST_REPEATS, _ENOUGH_SECONDS = 15, 0.5


class Job(NamedTuple):
    """A model to observe or to time, and its inputs by name. `graph` was read from the bytes at `path`."""

    path: Path
    graph: Graph
    feeds: Mapping[str, Any]
    provider: str | None = None


class Kernel(NamedTuple):
    """One piece of work that the runtime does, with its time in one run."""

    name: str  # its type, in the runtime's words
    seconds: float
    op_ids: Sequence[int]  # the ops whose results it gives; none if it is the runtime's own, such as a change of layout
    is_fused: bool = False  # whether it may also do the work of ops before those


class Timing(NamedTuple):
    """The time of a run that nothing disturbs, and the kernels of a run that was profiled."""

    seconds: float
    kernels: Sequence[Kernel] = ()


class Runtime(ABC):
    """Runs a saved model with the framework's real runtime. Only `load` is required.

    Only a child process may call `load`, `seed`, `observe` and `time`. They may write into its working folder.
    """

    module: str  # that must be installed
    takes_provider = False

    @abstractmethod
    def load(self, path: Path) -> Runner:
        """Loads a model, and returns a function that runs it."""

    def seed(self, seed: int) -> None:  # noqa: B027 (optional)
        """Restarts the runtime's own generator of random numbers, if its ops share one."""

    def observe(self, job: Job, watcher: "Watcher") -> list[Any]:
        """Runs a model, shows the watcher each tensor as it is computed, and returns the outputs.

        The caller shows it the inputs, and those of the outputs that this has not.
        """
        return self.load(job.path)(job.feeds, SEED)

    def time(self, job: Job) -> Timing:
        run = self.load(job.path)
        return Timing(median_seconds(lambda: run(job.feeds, SEED)))

    def runs_in_place(self, source: Source) -> bool:
        """Whether the runtime can load the source as it lies, and finds its weights where they are."""
        return True

    def copy(self, source: Source, folder: Path) -> Path:
        """Copies a model that cannot run in place into an empty folder, with its weights, and returns its path."""
        (path := folder / source.path.name).write_bytes(source.read_bytes())
        return path


def median_seconds(run: Callable[[], object]) -> float:
    """Calls `run` once to warm up and then a few times, and returns the median time of those calls."""
    run()
    times: list[float] = []
    while len(times) < _MOST_REPEATS and sum(times) < _ENOUGH_SECONDS:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return statistics.median(times)
