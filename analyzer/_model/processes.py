"""Worker processes, which end with their parent and leave Ctrl-C to it.

The pool is loky's. `multiprocessing` would either fork a process in which DuckDB's threads run, or import the user's
script again, which then needs a `__main__` guard.
"""

import os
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


def cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def in_order(
    work: Callable[[Job], Result], jobs: Iterable[Job], count: int, prepare: Callable[[], object] = int
) -> Generator[Result, None, None]:
    """Raises BrokenProcessPool if a worker dies."""
    with pool(count, prepare) as workers:
        started: deque[Future[Result]] = deque()
        for job in jobs:
            with _interrupts_held():
                started.append(workers.submit(work, job))
            if len(started) == 2 * count:  # which bounds the memory of the results that wait
                yield started.popleft().result()
        while started:
            yield started.popleft().result()


@contextmanager
def pool(count: int, prepare: Callable[[], object]) -> Generator[Any, None, None]:
    from loky import ProcessPoolExecutor

    workers = ProcessPoolExecutor(count, initializer=_start, initargs=(os.getpid(), prepare))
    try:
        yield workers
    finally:
        workers.shutdown(kill_workers=True)


@contextmanager
def _interrupts_held() -> Generator[None, None, None]:
    """A worker that starts meanwhile inherits this, so Ctrl-C cannot strike before it is prepared."""
    if sys.platform != "win32":
        before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        if sys.platform != "win32":
            signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _start(parent: int, prepare: Callable[[], object]) -> None:
    def end_with_parent() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=end_with_parent, daemon=True).start()
    prepare()
