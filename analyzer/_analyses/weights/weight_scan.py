"""Fills `weights` and `weight_scans` for the files whose weights have changed since they were last read."""

import hashlib
import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from analyzer._formats.registry import FORMATS
from analyzer._ingest.file_search import stamp_of
from analyzer._ingest.weight_files import names_beside, needs_of, present
from analyzer._model import archives
from analyzer._model.arguments import Progress
from analyzer._model.errors import OpgraphError
from analyzer._model.processes import cores
from analyzer._model.stamps import WEIGHT_SCAN_VERSION
from analyzer._model.table import Row
from analyzer._model.text import storable
from analyzer._model.weights import Needs, WeightsFault
from analyzer._store import derived
from analyzer._store.database import Database
from analyzer._store.derived import Derived
from analyzer._store.library import query

_LARGE_ELEMENTS = 1 << 26  # from which one file is worth all cores


class _Job(NamedTuple):
    format: str
    needs: Needs
    stamp: str


def scan(database: Database, paths: Sequence[str], progress: Progress | None = None) -> Derived:
    """Read the weights that are new or have changed, and return their rows without storing them.

    `paths` are those of stored files. One that is gone keeps what was found in it.
    """
    groups: dict[Path, list[_Job]] = {}
    stamps = _new_stamps(database, paths)
    for path, format, _, _, needs in needs_of(database, list(stamps)) if stamps else ():
        # One thread takes all of an archive, so that few are open at once.
        groups.setdefault(archives.on_disk(needs.path), []).append(_Job(format, needs, stamps[path]))
    scans: list[Row] = []
    weights: list[Row] = []
    # Reading, hashing and NumPy all let other threads run.
    pool = ThreadPoolExecutor(cores() if len(groups) > 1 else 1)
    try:
        for results in pool.map(lambda jobs: list(map(_scan, jobs)), groups.values()):
            for outcome, tensors in results:
                scans.append(outcome)
                weights += tensors
            if progress:
                progress(len(scans), sum(map(len, groups.values())))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
    rows = {"weight_scans": derived.batches_of(scans), "weights": derived.batches_of(weights)}
    return Derived("path", [row["path"] for row in scans], rows)


def rescan_changed(database: Database, paths: Sequence[str]) -> None:
    """Renews the scans that some files have, where their weights have changed since."""
    if scanned := _scanned(database, paths):
        derived.keep(database, scan(database, scanned))


def forget_changed(database: Database, paths: Sequence[str]) -> None:
    """Removes the scans that no longer hold, for a caller who has asked that no weights be read."""
    if scanned := _scanned(database, paths):
        derived.keep(
            database, Derived("path", list(_new_stamps(database, scanned)), {"weight_scans": [], "weights": []})
        )


def _scanned(database: Database, paths: Sequence[str]) -> list[str]:
    return sorted(set(paths).intersection(database.column(query("weights.scanned_paths"))))


def _new_stamps(database: Database, paths: Sequence[str]) -> dict[str, str]:
    """The current stamp, by path, of each file whose weights have changed or were never scanned."""
    # Fetching the types of all weights takes longer than all else, so that waits until a file is known to have changed.
    return {
        path: stamp
        for path, format, sha256, stored, needs in needs_of(database, paths, names_beside(paths))
        if not (stored and not archives.exists(path)) and (stamp := _stamp(format, sha256, needs)) != stored
    }


def _stamp(format: str, sha256: str, needs: Needs) -> str:
    """A hash of all that a scan depends on: its version, the program, and the state on disk of the model's files."""
    try:
        files = [needs.path, *present(format, needs)]
        folder = str(needs.path.parent)  # which may move
        state = [(str(path).removeprefix(folder), stamp_of([path.stat()])) for path in files if path.is_file()]
    except (OSError, OpgraphError, KeyError):
        state = []
    return hashlib.sha256(ascii((WEIGHT_SCAN_VERSION, sha256, state)).encode()).hexdigest()


def _scan(job: _Job) -> tuple[Row, list[Row]]:
    """Scan one model's weights, and return its row of `weight_scans` and its rows of `weights`."""
    from analyzer._analyses.weights.summary import summarize

    path = str(job.needs.path)
    outcome: Row = {"path": path, "stamp": job.stamp, "fault": None, "problem": None, "name": None}
    try:
        tensors = FORMATS[job.format].weights.tensors(job.needs)
        is_large = sum(math.prod(weight.shape) for weight in tensors) > _LARGE_ELEMENTS
        with ThreadPoolExecutor(cores() if is_large else 1) as pool:
            summaries = list((pool.map if is_large else map)(summarize, tensors))
        return outcome, [
            {"path": path, "name": tensor.name, "dtype": tensor.dtype, "shape": tensor.shape} | summary._asdict()
            for tensor, summary in zip(tensors, summaries, strict=True)
        ]
    except WeightsFault as fault:
        outcome |= {"fault": fault.kind, "problem": storable(f"{fault.file.name} {fault.problem}"), "name": fault.name}
    except (OSError, OpgraphError, KeyError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        # Without a stamp it is tried again.
        outcome |= {"stamp": "", "fault": "unknown", "problem": storable(f"The weights could not be read: {cause}")}
    return outcome, []
