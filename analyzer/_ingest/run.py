"""One ingest: decides what to read, and stores each group of files in a transaction of its own."""

import os
import warnings
from collections.abc import Callable, Collection, Generator, Iterable
from contextlib import closing
from functools import partial
from pathlib import Path

from analyzer._formats.registry import FORMATS
from analyzer._ingest import files
from analyzer._ingest.finding import Candidate, find, holders, member_stamp
from analyzer._ingest.reading import Reading, read_files
from analyzer._ingest.workers import Result, read_in_parallel
from analyzer._model import archives
from analyzer._model.arguments import Progress
from analyzer._model.errors import ReadOnlyError, StaleWarning
from analyzer._model.paths import PathLike, absolute
from analyzer._model.processes import cores
from analyzer._model.rows import READER_VERSION
from analyzer._model.text import first_few, storable
from analyzer._store import opening
from analyzer._store.database import Database
from analyzer._store.library import query
from analyzer._store.programs import add_batch, insert_rows

# Large enough that a transaction's fixed cost is small, and small enough to keep all workers busy.
_GROUP_BYTES = 12 << 20
# Below this, starting workers takes longer than reading.
_PARALLEL_BYTES = 32 << 20


def ingest(
    database: Database,
    paths: Iterable[PathLike],
    workers: int | None = None,
    progress: Progress | None = None,
    keep: Collection[int] = (),
    is_excluded: Callable[[str], bool] = lambda _: False,
    is_refresh: bool = False,
) -> dict[str, str]:
    """What became of each file: `stored`, `duplicate`, `unchanged` or `unreadable`.

    A program that no file holds any more is removed, unless it is in `keep`. A refresh does not look for more
    programs in an archive that has not changed. A read-only database is fine if the files hold what it has.
    """
    given = list(map(absolute, paths))
    oldest_reader = 0 if database.read_only else READER_VERSION
    found = find(given, is_excluded, partial(_stored_members, database, oldest_reader, is_refresh))
    # Closing any descriptor of a file drops this process's locks on it, so an open database is never looked into.
    candidates = [candidate for candidate in found if not opening.is_open(candidate.path)]
    changed = _changed(database, candidates, oldest_reader)
    statuses = dict.fromkeys({c.path for c in candidates} - {c.path for c in changed}, "unchanged")
    folders = list(filter(Path.is_dir, given))
    places = {*folders, *filter(archives.is_archive, given)}
    former = files.former_members(database.all("SELECT path, stamp FROM main.files") if places else (), places, found)
    if database.read_only:
        if former:
            raise _needs_writing(database, former[0])
        statuses |= (confirmed := _confirm(database, changed))
        if "unchanged" in confirmed.values() or _read_by_older(database, statuses):
            database.write_if_free(partial(ingest, database, given, workers, progress, keep, is_excluded, is_refresh))
            _warn_if_read_by_older(database, statuses)
        return statuses
    groups, done = grouped(changed), 0
    with closing(_read(groups, workers or cores())) as results:
        for group, parts in zip(groups, results, strict=True):
            for readings, batch in parts:
                statuses |= store(database, (readings, batch), keep)
            done += len(group)
            if progress:
                progress(done, len(changed))
    copies = [path for path, status in statuses.items() if status == "duplicate"]
    files.forget(database, former, keep)
    if folders or copies:
        files.forget_departed(database, folders, copies)
    return statuses


def refresh(database: Database, paths: Iterable[str], keep: Collection[int] = ()) -> None:
    """Read again those of some stored files that have changed."""
    ingest(database, holders(paths), keep=keep, is_refresh=True)


def readable(database: Database, paths: Collection[str]) -> list[str]:
    """Those of some files that hold a program now. Nothing is stored."""
    found = find(holders(paths), stored_members=partial(_stored_members, database, 0, False))
    changed = _changed(database, [candidate for candidate in found if candidate.path in paths], 0)
    read = {reading.path for group in grouped(changed) for reading in read_files(group)[0] if not reading.error}
    failed = {candidate.path for candidate in changed} - read
    return [candidate.path for candidate in found if candidate.path in paths and candidate.path not in failed]


def _confirm(database: Database, changed: list[Candidate]) -> dict[str, str]:
    """Raises ReadOnlyError unless the files hold what is stored of them, whatever their stamps say."""
    as_stored = partial(database.all, query("files.as_stored"))
    for candidate in changed:
        if candidate.is_named and not as_stored(path=storable(candidate.path)):
            raise _needs_writing(database, candidate.path)
    statuses = {}
    for reading in (reading for group in grouped(changed) for reading in read_files(group)[0]):
        scanned = reading.sidecar_globals or [(None, None, None)]
        if set(as_stored(path=reading.path)) != {(reading.sha256, reading.error, *found) for found in scanned}:
            raise _needs_writing(database, reading.path)
        statuses[reading.path] = "unreadable" if reading.error else "unchanged"
    return statuses


def _read_by_older(database: Database, paths: Iterable[str]) -> list[str]:
    return database.column(query("files.read_by_older"), paths=list(paths), version=READER_VERSION)


def _warn_if_read_by_older(database: Database, paths: Iterable[str]) -> None:
    if older := _read_by_older(database, paths):
        message = f"the answer about {first_few(older, 1)} rests on how an older opgraph read it. Ingest it again."
        warnings.warn(StaleWarning(message), stacklevel=6)


def _needs_writing(database: Database, path: str) -> ReadOnlyError:
    return ReadOnlyError(
        f"{path} is new or has changed, and {database.path} is open read-only. Open it without `read_only` to store it."
    )


def _stored_members(database: Database, oldest_reader: int, some_will_do: bool, archive: Candidate) -> list[Candidate]:
    rows = database.all(query("files.of_archive"), prefix=storable(archive.path) + os.sep, version=oldest_reader)
    stamps = {stamp or "" for _, stamp in rows}
    is_unchanged = all(stamp.startswith(member_stamp(archive.stamp)) for stamp in stamps)
    is_whole = stamps == {member_stamp(archive.stamp, len(rows))}
    return [Candidate(path, 0, stamp) for path, stamp in rows] if is_whole or (is_unchanged and some_will_do) else []


def _changed(database: Database, candidates: list[Candidate], oldest_reader: int) -> list[Candidate]:
    stamps = dict(
        database.all(
            query("files.stamps"),
            version=oldest_reader,
            paths=[storable(candidate.path) for candidate in candidates],
        )
    )
    return [
        # What was a program and is none now must not keep its row in silence.
        candidate._replace(is_named=True) if candidate.path in stamps else candidate
        for candidate in candidates
        if not candidate.is_unchanged(stamps.get(candidate.path))
    ]


def _weight(candidate: Candidate) -> int:
    """How much work a file is. Of weights only the first bytes are read."""
    path = candidate.path.lower()
    share = next((share for format in FORMATS.values() for end, share in format.work.items() if path.endswith(end)), 1)
    return max(int(candidate.size * share), 4096)


def grouped(candidates: list[Candidate]) -> list[list[Candidate]]:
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


def store(database: Database, result: Result, keep: Collection[int] = ()) -> dict[str, str]:
    readings, batch = result
    if not readings:
        return {}
    with database.transaction():
        (newest,) = database.column("SELECT coalesce(max(program_id), 0) FROM main.programs")
        ids = add_batch(database, batch)
        before = _replace_files(database, readings, ids, keep)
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


def _replace_files(
    database: Database, readings: list[Reading], ids: dict[str, int], keep: Collection[int]
) -> dict[str, int | None]:
    """Gives the programs that the files held before."""
    before = files.delete_rows(database, [reading.path for reading in readings])
    rows = [
        {
            "path": reading.path,
            "program_id": ids.get(reading.sha256 or ""),
            "error": reading.error,
            "content_sha256": reading.content_sha256,
            "stamp": reading.stamp,
        }
        for reading in readings
    ]
    insert_rows(database, "files", rows)
    files.settle(database, before.values(), keep)
    scanned = [
        {"path": reading.path, "sidecar": sidecar, "name": name, "error": error}
        for reading in readings
        for sidecar, name, error in reading.sidecar_globals
    ]
    insert_rows(database, "sidecar_globals", scanned)
    return before
