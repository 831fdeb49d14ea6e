"""One ingest: decides what to read, and stores each group of files in a transaction of its own."""

import os
from collections.abc import Callable, Generator, Iterable
from contextlib import closing

from analyzer._graph.rows import READER_VERSION
from analyzer._ingest.finding import Candidate, PathLike, find
from analyzer._ingest.reading import Reading, read_files
from analyzer._ingest.workers import Result, read_in_parallel
from analyzer._store.database import Database
from analyzer._store.programs import add_batch, insert_rows, remove_programs
from analyzer._text import storable

Progress = Callable[[int, int], None]

# Large enough that a transaction's fixed cost is small, and small enough to keep all workers busy.
_GROUP_BYTES = 12 << 20
# Below this, starting workers takes longer than reading.
_PARALLEL_BYTES = 32 << 20


def ingest(
    database: Database,
    paths: Iterable[PathLike],
    workers: int | None = None,
    progress: Progress | None = None,
) -> dict[str, str]:
    """What became of each file: `stored`, `duplicate`, `unchanged` or `unreadable`."""
    candidates = find(paths)
    current = dict(
        database.all(
            "SELECT path, stamp FROM main.files JOIN main.programs USING (program_id) "
            "WHERE reader_version >= $version AND path IN (SELECT unnest($paths::VARCHAR[]))",
            version=READER_VERSION,
            paths=[storable(candidate.path) for candidate in candidates],
        )
    )
    statuses, changed = {}, []
    for candidate in candidates:
        if candidate.stamp and current.get(candidate.path) == candidate.stamp:
            statuses[candidate.path] = "unchanged"
        else:
            # What was a program and is none now must not keep its row in silence.
            changed.append(candidate._replace(is_named=True) if candidate.path in current else candidate)
    groups, done = _group(changed), 0
    with closing(_read(groups, workers or _cores())) as results:
        for group, parts in zip(groups, results, strict=True):
            for readings, batch in parts:
                statuses |= _store(database, (readings, batch))
            done += len(group)
            if progress:
                progress(done, len(changed))
    return statuses


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _weight(candidate: Candidate) -> int:
    """How much work a file is. Of weights only the first bytes are read, and a ProgramDesc is mostly call stacks."""
    path = candidate.path.lower()
    if path.endswith((".pdiparams", ".pdparams", ".pdopt")):
        return 4096
    return max(candidate.size // (3 if path.endswith(".pdmodel") else 1), 4096)


def _group(candidates: list[Candidate]) -> list[list[Candidate]]:
    groups: list[list[Candidate]] = []
    room = 0
    for candidate in candidates:
        if room <= 0:
            groups.append([])
            room = _GROUP_BYTES
        groups[-1].append(candidate)
        room -= _weight(candidate)
    return groups


def _read(groups: list[list[Candidate]], workers: int) -> Generator[list[Result], None, None]:
    size = sum(_weight(candidate) for group in groups for candidate in group)
    if workers > 1 and len(groups) > 1 and size > _PARALLEL_BYTES:
        return read_in_parallel(groups, min(workers, len(groups)))
    return ([read_files(group)] for group in groups)


def _store(database: Database, result: Result) -> dict[str, str]:
    readings, batch = result
    if not readings:
        return {}
    with database.transaction():
        (newest,) = database.column("SELECT coalesce(max(program_id), 0) FROM main.programs")
        ids = add_batch(database, batch)
        before = _replace_files(database, readings, ids)
    statuses = {}
    for reading in readings:
        program_id = ids.get(reading.sha256 or "")
        if program_id is None:
            statuses[reading.path] = "unreadable"
        elif program_id > newest:
            statuses[reading.path], newest = "stored", program_id
        else:
            statuses[reading.path] = "unchanged" if before.get(reading.path) == program_id else "duplicate"
    return statuses


def _replace_files(database: Database, readings: list[Reading], ids: dict[str, int]) -> dict[str, int | None]:
    """Gives the programs that the files held before. One that no file holds any more is removed."""
    paths = [reading.path for reading in readings]
    before = dict(
        database.all("DELETE FROM main.files WHERE list_contains($paths, path) RETURNING path, program_id", paths=paths)
    )
    files = [
        {
            "path": reading.path,
            "program_id": ids.get(reading.sha256 or ""),
            "error": reading.error,
            "content_sha256": reading.content_sha256,
            "stamp": reading.stamp,
        }
        for reading in readings
    ]
    insert_rows(database, "files", files)
    if before:
        database.execute("DELETE FROM main.sidecar_globals WHERE list_contains($paths, path)", paths=paths)
        orphans = database.column(
            "SELECT unnest($ids::INTEGER[]) EXCEPT SELECT program_id FROM main.files",
            ids=[program_id for program_id in before.values() if program_id],
        )
        remove_programs(database, orphans)
    scanned = [
        {"path": reading.path, "sidecar": sidecar, "name": name, "error": error}
        for reading in readings
        for sidecar, name, error in reading.sidecar_globals
    ]
    insert_rows(database, "sidecar_globals", scanned)
    return before
