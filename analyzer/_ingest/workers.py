"""Reads groups of files in worker processes.

The pool is loky's. `multiprocessing` would either fork a process in which DuckDB's threads run, or import the user's
script again, which then needs a `__main__` guard.
"""

import os
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Generator
from concurrent.futures import Future
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from itertools import islice
from typing import Any

from analyzer._formats import registry
from analyzer._formats.format import Format
from analyzer._ingest.finding import Candidate
from analyzer._ingest.reading import Reading, read_files, unreadable
from analyzer._model.errors import OpgraphError
from analyzer._store.batch import Batch, make_batch

Result = tuple[list[Reading], Batch]


def read_in_parallel(groups: list[list[Candidate]], count: int) -> Generator[list[Result], None, None]:
    """The results of each group, in order, so that ids do not depend on timing."""
    waiting = deque(groups)
    while waiting:
        try:
            with _pool(count) as pool:
                started: deque[Future[Result]] = deque()
                while waiting:
                    # No more than these are under way, which bounds the memory of batches that wait to be stored.
                    with _interrupts_held():
                        started.extend(pool.submit(read_files, g) for g in islice(waiting, len(started), 2 * count))
                    yield [started.popleft().result()]
                    waiting.popleft()
        except BrokenProcessPool:
            yield _read_singly(waiting.popleft())


def _read_singly(group: list[Candidate]) -> list[Result]:
    """After a worker has died, so that only a file that is to blame is lost."""
    results: list[Result] = []
    while len(results) < len(group):
        try:
            with _pool(1) as pool:
                if error := pool.submit(int).exception():  # then no file is to blame
                    raise OpgraphError(f"a reading process could not start ({error}). Try `--workers 1`.")
                for file in group[len(results) :]:
                    results.append(pool.submit(read_files, [file]).result())
        except BrokenProcessPool:
            cause = "stopped the process that was reading it, perhaps for lack of memory."
            results.append(([unreadable(group[len(results)].path, cause)], make_batch([])))
    return results


@contextmanager
def _pool(count: int) -> Generator[Any, None, None]:
    from loky import ProcessPoolExecutor

    pool = ProcessPoolExecutor(count, initializer=_prepare, initargs=(os.getpid(), list(registry.FORMATS.values())))
    try:
        yield pool
    finally:
        pool.shutdown(kill_workers=True)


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


def _prepare(parent: int, formats: list[Format]) -> None:
    def end_with_parent() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to handle
    threading.Thread(target=end_with_parent, daemon=True).start()
    registry.register(*formats)
