"""Spreads work over the cores, and looks after this process: its scratch folders and its garbage collector."""

import gc
import os
import shutil
import sys
from collections import deque
from collections.abc import Callable, Generator, Iterable
from contextlib import ExitStack, contextmanager
from queue import SimpleQueue
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from concurrent.futures import Future

Job = TypeVar("Job")
Result = TypeVar("Result")

scratch_folders: set[str] = set()  # in use by this process, and removed by `exit_now`


def exit_now(status: int) -> None:
    """Ends this process without waiting for its threads."""
    for folder in list(scratch_folders):
        shutil.rmtree(folder, ignore_errors=True)
    os._exit(status)


@contextmanager
def garbage_collection_paused() -> Generator[None, None, None]:
    """Pauses the search for reference cycles. Rows hold none, and scanning them would take a third of the time."""
    if was_collecting := gc.isenabled():  # if another thread has paused it, that one alone resumes it
        gc.disable()
    try:
        yield
    finally:
        if was_collecting:
            gc.enable()


def cores() -> int:
    """The number of cores that this process may use, by its affinity and by its container's quota."""
    from loky import cpu_count

    return int(cpu_count())


def worker_count(wanted: int | None = None) -> int:
    """The number of workers to use: as many as wanted, or else one for each core, but 1 in a daemon.

    A daemon is a worker of a pool or of Dask, and its siblings have the other cores.
    """
    multiprocessing = sys.modules.get("multiprocessing")
    return 1 if multiprocessing and multiprocessing.current_process().daemon else wanted or cores()


def in_order(work: Callable[[Job], Result], jobs: Iterable[Job], count: int) -> Generator[Result, None, None]:
    """Runs `work` on each job in `count` child processes, and yields the results in the order of the jobs.

    Raises ChildEnded, in the place of its job's result, if a child dies.
    """
    from concurrent.futures import ThreadPoolExecutor

    from analyzer._model.child_process import Child

    idle: SimpleQueue[Child] = SimpleQueue()

    def run(job: Job) -> Result:
        child = idle.get()
        try:
            return child.call(work, job)
        finally:
            idle.put(child)

    with ExitStack() as cleanup:
        threads = ThreadPoolExecutor(count)
        children = [Child() for _ in range(count)]
        # On leaving, the children are killed first, which frees the threads that wait for them.
        for child in children:
            cleanup.callback(child.close)
        cleanup.callback(threads.shutdown, cancel_futures=True)
        for child in children:
            cleanup.callback(child.process.kill)
            idle.put(child)
        started: deque[Future[Result]] = deque()
        for job in jobs:
            started.append(threads.submit(run, job))
            if len(started) == 2 * count:  # the limit bounds the memory of the results that wait
                yield started.popleft().result()
        while started:
            yield started.popleft().result()
