"""Reads groups of files in worker processes.

They are plain subprocesses. `multiprocessing` would either fork a process in which DuckDB's threads run, or
import the user's script again, which then needs a `__main__` guard. A worker ends when its input closes, so
none outlives a killed parent. Pickle carries only our own tuples over our own pipes.
"""

import os
import pickle
import subprocess
import sys
from collections import deque
from collections.abc import Generator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from queue import SimpleQueue

from analyzer._ingest.finding import Candidate
from analyzer._ingest.reading import Reading, read_files, unreadable
from analyzer._store.batch import Batch, make_batch

Result = tuple[list[Reading], Batch]

_START = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"


def read_in_parallel(groups: list[list[Candidate]], count: int) -> Generator[list[Result], None, None]:
    """The results of each group, in order, so that ids do not depend on timing."""
    workers = [_Worker() for _ in range(count)]
    idle: SimpleQueue[_Worker] = SimpleQueue()
    for worker in workers:
        idle.put(worker)

    def read(group: list[Candidate]) -> list[Result]:
        worker = idle.get()
        try:
            return worker.read(group)
        finally:
            idle.put(worker)

    threads = ThreadPoolExecutor(count)
    pending: deque[Future[list[Result]]] = deque()
    try:
        for group in groups:
            pending.append(threads.submit(read, group))
            if len(pending) > 2 * count:  # bounds the memory of batches that wait to be stored
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for worker in workers:
            worker.is_dismissed = True
            if worker.process:
                worker.process.kill()
        threads.shutdown(cancel_futures=True)
        for worker in workers:
            worker.stop()


class _Worker:
    def __init__(self) -> None:
        self.process: subprocess.Popen[bytes] | None = None
        self.is_dismissed = False

    def read(self, group: list[Candidate]) -> list[Result]:
        """If the process dies, each file gets a second try alone, so that only a culprit is lost."""
        if result := self._try(group):
            return [result]
        cause = "stopped the process that was reading it, perhaps for lack of memory."
        return [self._try([file]) or ([unreadable(file.path, cause)], make_batch([])) for file in group]

    def _try(self, group: list[Candidate]) -> Result | None:
        if self.is_dismissed:
            return None
        process = self.process = self.process or subprocess.Popen(
            [sys.executable, "-c", _START, *sys.path],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,  # Ctrl-C is for the parent to handle
        )
        assert process.stdin and process.stdout
        try:
            pickle.dump(group, process.stdin)
            process.stdin.flush()
            result: Result = pickle.load(process.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            self.stop()
            return None
        return result

    def stop(self) -> None:
        if self.process:
            with suppress(OSError), self.process:
                self.process.kill()
            self.process = None


def serve() -> None:
    with suppress(EOFError, BrokenPipeError):
        while True:
            pickle.dump(read_files(pickle.load(sys.stdin.buffer)), sys.stdout.buffer, pickle.HIGHEST_PROTOCOL)
            sys.stdout.buffer.flush()
    os._exit(0)  # without flushing into a pipe that is gone
