"""Worker processes, which end with their parent and leave Ctrl-C to it.

The pool is loky's. `multiprocessing` would either fork a process in which DuckDB's threads run, or import the user's
script again, which then needs a `__main__` guard.
"""

import gc
import multiprocessing
import os
import shutil
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any, TypeVar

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
    was_collecting = gc.isenabled()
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

    A daemon, such as a pool's or Dask's worker, cannot start processes. Its siblings have the other cores anyway.
    """
    return 1 if multiprocessing.current_process().daemon else wanted or cores()


def in_order(
    work: Callable[[Job], Result], jobs: Iterable[Job], count: int, prepare: Callable[[], object] = int
) -> Generator[Result, None, None]:
    """Runs `work` on each job in `count` worker processes, and yields the results in the order of the jobs.

    Each worker calls `prepare` first. Raises BrokenProcessPool if a worker dies.
    """
    with pool(count, prepare) as workers:
        started: deque[Future[Result]] = deque()
        for job in jobs:
            with _interrupts_held():
                started.append(workers.submit(work, job))
            if len(started) == 2 * count:  # the limit bounds the memory of the results that wait
                yield started.popleft().result()
        while started:
            yield started.popleft().result()


@contextmanager
def pool(count: int, prepare: Callable[[], object]) -> Generator[Any, None, None]:
    """A pool of `count` worker processes, which each call `prepare` first and are killed on leaving."""
    from loky import ProcessPoolExecutor

    workers = ProcessPoolExecutor(count, initializer=_start, initargs=(os.getpid(), prepare))
    try:
        yield workers
    finally:
        workers.shutdown(kill_workers=True)


@contextmanager
def _interrupts_held() -> Generator[None, None, None]:
    """Holds back Ctrl-C while a job is submitted.

    A worker that starts meanwhile inherits this, so Ctrl-C cannot strike before it is prepared.
    """
    if sys.platform != "win32":
        before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        if sys.platform != "win32":
            signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _start(parent: int, prepare: Callable[[], object]) -> None:
    """Sets up a new worker: it ignores Ctrl-C, exits when its parent is gone, and calls `prepare`."""

    def end_with_parent() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=end_with_parent, daemon=True).start()
    prepare()
