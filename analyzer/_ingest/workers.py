"""Reads groups of files in worker processes."""

from collections import deque
from collections.abc import Callable, Generator
from concurrent.futures.process import BrokenProcessPool
from contextlib import closing
from functools import partial

from analyzer._formats import registry
from analyzer._ingest.batch_reader import Reading, read_files, unreadable
from analyzer._ingest.file_search import Candidate
from analyzer._model import processes
from analyzer._model.errors import OpgraphError
from analyzer._store.batch import Batch, make_batch

Result = tuple[list[Reading], Batch]


def read_in_parallel(groups: list[list[Candidate]], count: int) -> Generator[list[Result], None, None]:
    """Reads the groups in `count` processes, and yields their results in order, so ids do not depend on timing."""
    waiting = deque(groups)
    while waiting:
        try:
            with closing(processes.in_order(read_files, list(waiting), count, _with_formats())) as results:
                for result in results:
                    yield [result]
                    waiting.popleft()
        except BrokenProcessPool:
            yield _read_singly(waiting.popleft())


def _read_singly(group: list[Candidate]) -> list[Result]:
    """Reads a group file by file after a worker has died, so that only a file that is to blame is lost."""
    results: list[Result] = []
    while len(results) < len(group):
        try:
            with processes.pool(1, _with_formats()) as pool:
                if error := pool.submit(int).exception():  # then no file is to blame
                    raise OpgraphError(f"a reading process could not start ({error}). Try `--workers 1`.")
                for file in group[len(results) :]:
                    results.append(pool.submit(read_files, [file]).result())
        except BrokenProcessPool:
            cause = "stopped the process that was reading it, perhaps for lack of memory."
            results.append(([unreadable(group[len(results)].path, cause)], make_batch([])))
    return results


def _with_formats() -> Callable[[], None]:
    """A worker's initializer, which registers this process's formats. By itself it knows only the built-in ones."""
    return partial(registry.register, *registry.FORMATS.values())
