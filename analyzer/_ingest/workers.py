"""Reads groups of files in worker processes."""

from collections import deque
from collections.abc import Generator
from contextlib import closing

from analyzer._ingest.batch_reader import Reading, read_files, unreadable
from analyzer._ingest.file_search import Candidate
from analyzer._model import processes
from analyzer._model.child_process import Child, ChildEnded
from analyzer._model.errors import OpgraphError
from analyzer._store.batch import Batch, make_batch

Result = tuple[list[Reading], Batch]


def read_in_parallel(groups: list[list[Candidate]], count: int) -> Generator[list[Result], None, None]:
    """Reads the groups in `count` processes, and yields their results in order, so ids do not depend on timing."""
    waiting = deque(groups)
    while waiting:
        try:
            with closing(processes.in_order(read_files, list(waiting), count)) as results:
                for result in results:
                    yield [result]
                    waiting.popleft()
        except ChildEnded:
            yield _read_singly(waiting.popleft())


def _read_singly(group: list[Candidate]) -> list[Result]:
    """Reads a group file by file after a worker has died, so that only a file that is to blame is lost."""
    results: list[Result] = []
    while len(results) < len(group):
        try:
            with closing(Child()) as child:
                _require_started(child)
                for file in group[len(results) :]:
                    results.append(child.call(read_files, [file]))
        except ChildEnded:
            cause = "stopped the process that was reading it, perhaps for lack of memory."
            results.append(([unreadable(group[len(results)].path, cause)], make_batch([])))
    return results


def _require_started(child: Child) -> None:
    """Raises if a child cannot even read no files, as then no file is to blame."""
    try:
        child.call(read_files, [])
    except ChildEnded as error:
        raise OpgraphError(f"a reading process could not start ({error}). Try `--workers 1`.") from None
