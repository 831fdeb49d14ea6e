"""Runs tasks on a Dask cluster. Dask places them, and redoes those of a worker that it loses."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

from analyzer._cluster import tasks
from analyzer._model.arguments import Progress
from analyzer._model.errors import OpgraphError

try:
    import distributed
except ImportError as error:
    raise OpgraphError(
        f"a scheduler needs Dask, which cannot be imported ({error}). Install it: pip install 'opgraph-analyzer[dask]'"
    ) from None

_K = TypeVar("_K")
_T = TypeVar("_T")
_RETRIES = 2  # for a task that raises, as on a hiccup of shared storage
_WORKER_WAIT_SECONDS = 60
_SECONDS_BETWEEN_CHECKS = 2


class Cluster:
    """A connection to a Dask scheduler, whose workers must all see the shards in `folder`."""

    def __init__(self, address: str, folder: Path) -> None:
        self.address = address
        self.folder = folder
        try:
            if not address.strip():  # Dask would take that as a wish for a cluster of its own
                raise ValueError("the address is empty")
            self.client: Any = distributed.Client(address, set_as_default=False, name="opgraph")  # type: ignore[no-untyped-call]
        except (OSError, ValueError, TypeError) as error:
            raise OpgraphError(
                f"cannot reach a Dask scheduler at {address!r} ({error}). Start one with `dask scheduler`, and give "
                "the address that it prints."
            ) from None

    def close(self) -> None:
        self.client.close()

    def threads(self, without_workers: str = "has no workers") -> int:
        """How many tasks can run at once. It waits for a first worker, and raises with these words if none comes."""
        try:
            self.client.wait_for_workers(1, timeout=_WORKER_WAIT_SECONDS)
            return max(1, int(sum(self.client.nthreads().values())))
        except TimeoutError:
            raise OpgraphError(
                f"the scheduler at {self.address} {without_workers}. Start some with `dask worker {self.address}`."
            ) from None
        except (OSError, CancelledError, distributed.client.ClosedClientError) as error:
            raise self._lost() from error

    def map(
        self, task: Callable[..., _T], arguments: Mapping[_K, tuple[Any, ...]], progress: Progress | None = None
    ) -> dict[_K, _T]:
        """Runs the task on the workers for each tuple of arguments, and returns the results under the same keys.

        They are in the order of the arguments. Each is fetched when ready, so it outlives its worker.
        """
        self.threads()  # raises if there is no worker, for which the tasks would wait forever
        calls = [
            tasks.Call(tasks.version(), self.folder, task, task_arguments) for task_arguments in arguments.values()
        ]
        futures = self.client.map(tasks.run, calls, key=f"opgraph-{task.__name__}", pure=False, retries=_RETRIES)
        pending, results = dict(zip(futures, arguments, strict=True)), {}
        try:
            for future in self._as_completed(futures):
                results[pending[future]] = self._result(future)
                future.release()
                if progress:
                    progress(len(results), len(futures))
        except BaseException:
            if self.client.status == "running":
                self.client.cancel(futures)
            raise
        return {key: results[key] for key in arguments}

    def _as_completed(self, futures: Sequence[Any]) -> Iterator[Any]:
        """Yields each future when it is done. Raises if no worker is left, where Dask would wait for one forever."""
        done: SimpleQueue[Any] = SimpleQueue()
        for future in futures:
            future.add_done_callback(done.put)
        for _ in futures:
            while True:
                try:
                    yield done.get(timeout=_SECONDS_BETWEEN_CHECKS)
                    break
                except Empty:
                    self.threads("has lost all its workers. Finished shards are kept")

    def _lost(self) -> OpgraphError:
        return OpgraphError(
            f"the connection to the scheduler at {self.address} was lost, or it cancelled the work. Finished shards "
            "are kept, so running it again does only the rest."
        )

    def _result(self, future: Any) -> Any:
        """A task's result, with Dask's failures turned into errors that say what to do."""
        try:
            return future.result()
        except OpgraphError:
            raise
        except distributed.KilledWorker as error:
            raise OpgraphError(
                f"{error.allowed_failures + 1} workers died on one task, perhaps for lack of memory. Finished shards "
                "are kept. Give each worker more memory or fewer threads, and run it again."
            ) from None
        except Exception as error:
            if self.client.status != "running" or isinstance(
                error, CancelledError | distributed.comm.core.CommClosedError
            ):
                raise self._lost() from error
            raise OpgraphError(
                f"the cluster at {self.address} failed: {error!r}. The scheduler and every worker need this version "
                "of opgraph. Finished shards are kept, so running it again does only the rest."
            ) from error
