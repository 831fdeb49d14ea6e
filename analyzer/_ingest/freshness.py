"""Compares the files on disk with what is stored of them, and stores nothing."""

import os
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial

from analyzer._ingest.batch_reader import Reading, read_files
from analyzer._ingest.file_search import Candidate, files_on_disk, find, member_stamp
from analyzer._model.errors import ReadOnlyError, StaleWarning
from analyzer._model.stamps import READER_VERSION
from analyzer._model.text import first_few, storable
from analyzer._store.database import Database
from analyzer._store.library import query


def changed(database: Database, candidates: list[Candidate], oldest_reader: int = 0) -> list[Candidate]:
    """The candidates that are new or have changed, judged by their stamps.

    A file that was read by a reader older than `oldest_reader` counts too.
    """
    paths = [storable(candidate.path) for candidate in candidates]
    stamps = dict(database.all(query("files.stamps"), version=oldest_reader, paths=paths))
    return [
        # A stored file counts as named, so that if it is no program now, it is reported and loses its old row.
        candidate._replace(is_named=True) if candidate.path in stamps else candidate
        for candidate in candidates
        if not candidate.is_unchanged(stamps.get(candidate.path))
    ]


def stored_members(
    database: Database, oldest_reader: int = 0, some_will_do: bool = False
) -> Callable[[Candidate], list[Candidate]]:
    """Makes the callback by which `find` lists an unchanged archive's members without opening it.

    The callback gives none unless all members are stored, or `some_will_do`.
    """

    def of_archive(archive: Candidate) -> list[Candidate]:
        rows = database.all(query("files.of_archive"), prefix=storable(archive.path) + os.sep, version=oldest_reader)
        start = member_stamp(archive.stamp)
        is_whole = {stamp for _, stamp in rows} == {member_stamp(archive.stamp, len(rows))}
        will_do = is_whole or (some_will_do and all((stamp or "").startswith(start) for _, stamp in rows))
        return [Candidate(path, 0, stamp) for path, stamp in rows] if will_do else []

    return of_archive


def readable(database: Database, paths: Collection[str]) -> set[str]:
    """Those of the paths whose files hold a readable program now."""
    found = [file for file in find(files_on_disk(paths), stored_members=stored_members(database)) if file.path in paths]
    unsure = changed(database, found)
    read = {reading.path for reading in _readings(unsure) if not reading.error}
    stored = database.column(query("files.readable_paths"))
    return ({file.path for file in found} - {file.path for file in unsure}).intersection(stored) | read


def confirm(database: Database, candidates: list[Candidate]) -> dict[str, str]:
    """Reads the files to confirm that they hold what is stored, whatever their stamps say.

    Returns their statuses, or raises ReadOnlyError if one would have to be stored.
    """
    as_stored = partial(database.all, query("files.as_stored"))
    for candidate in candidates:
        if candidate.is_named and not as_stored(path=storable(candidate.path)):
            raise needs_writing(database, candidate.path)
    statuses = {}
    for reading in _readings(candidates):
        scanned = reading.sidecar_globals or [(None, None, None)]
        if set(as_stored(path=reading.path)) != {(reading.sha256, reading.error, *found) for found in scanned}:
            raise needs_writing(database, reading.path)
        statuses[reading.path] = "unreadable" if reading.error else "unchanged"
    return statuses


def still_hold(database: Database, program_id: int, paths: list[str]) -> bool:
    """Whether any of the files still holds the program.

    Changed stamps do not settle it: a checkout or a `chmod` changes a stamp and nothing else.
    """
    found = find(paths)
    if len(changed(database, found)) < len(found):
        return True
    (sha256,) = database.column(query("files.program_hash"), id=program_id)
    return any(reading.sha256 == sha256 for reading in _readings(found))


def _readings(candidates: list[Candidate]) -> Iterator[Reading]:
    return (reading for candidate in candidates for reading in read_files([candidate])[0])


def read_by_older(database: Database, paths: Iterable[str]) -> list[str]:
    """Those of the paths whose programs were stored by an older version of the reader."""
    return database.column(query("files.read_by_older"), paths=list(paths), version=READER_VERSION)


def warn_if_read_by_older(database: Database, paths: Iterable[str]) -> None:
    if older := read_by_older(database, paths):
        message = f"the answer about {first_few(older, 1)} rests on how an older opgraph read it. Ingest it again."
        warnings.warn(StaleWarning(message), stacklevel=7)


def needs_writing(database: Database, path: str) -> ReadOnlyError:
    return ReadOnlyError(
        f"{path} is new or has changed, and {database.path} is open read-only. Open it without `read_only` to store it."
    )
