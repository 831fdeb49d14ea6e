"""One ingest: decides what to read, and stores the files a few groups to a transaction."""

from collections.abc import Callable, Collection, Generator, Iterable, Iterator
from contextlib import closing
from functools import partial
from itertools import chain, islice
from pathlib import Path

from analyzer._formats.registry import FORMATS
from analyzer._ingest import files, freshness
from analyzer._ingest.batch_reader import Reading, read_files
from analyzer._ingest.file_search import Candidate, files_on_disk, find
from analyzer._ingest.history import versions
from analyzer._ingest.workers import Result, read_in_parallel
from analyzer._model import archives
from analyzer._model.arguments import Progress
from analyzer._model.paths import PathLike, absolute
from analyzer._model.processes import worker_count
from analyzer._model.stamps import READER_VERSION
from analyzer._model.table import Row, Table
from analyzer._model.text import storable
from analyzer._model.work_batches import batches
from analyzer._store import open_files
from analyzer._store.batch import Batch
from analyzer._store.database import Database
from analyzer._store.library import query
from analyzer._store.programs import add_batches, insert_rows

# Large enough that a group's fixed cost is small, and small enough to keep all workers busy.
_GROUP_BYTES = 12 << 20
# Each transaction retires programs from every table once. DuckDB writes a large one straight into the file.
_GROUPS_PER_TRANSACTION = 16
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
    hashes_weights: bool = False,
) -> dict[str, str]:
    """Stores the programs in the new and changed files under the paths, and returns the status of each file.

    A status is `stored`, `duplicate`, `unchanged` or `unreadable`. A program that no file holds any more is retired,
    unless it is in `keep`. A refresh does not look for more programs in an archive that has not changed. A read-only
    database is fine if the files hold what it has. With `hashes_weights`, new weights under an unchanged program are
    noticed too.
    """
    given = list(map(absolute, paths))
    oldest_reader = 0 if database.read_only else READER_VERSION
    found = find(given, is_excluded, freshness.stored_members(database, oldest_reader, some_will_do=is_refresh))
    # Closing any descriptor of a file drops this process's locks on it, so an open database is never looked into.
    candidates = [candidate for candidate in found if not open_files.is_open(candidate.path)]
    changed = freshness.changed(database, candidates, oldest_reader)
    statuses = dict.fromkeys({c.path for c in candidates} - {c.path for c in changed}, "unchanged")
    folders = list(filter(Path.is_dir, given))
    places = {*folders, *filter(archives.is_archive, given)}
    former = files.former_members(database.all(query("files.all_stamps")) if places else (), places, found)
    if database.read_only:
        if former:
            raise freshness.needs_writing(database, former[0])
        statuses |= (confirmed := freshness.confirm(database, changed))
        if "unchanged" in confirmed.values() or freshness.read_by_older(database, statuses):
            database.write_if_free(partial(ingest, database, given, workers, progress, keep, is_excluded, is_refresh))
            freshness.warn_if_read_by_older(database, statuses)
        return statuses
    if changed:  # what an ingest that was cut short left unrecorded is about to be replaced
        versions.record_missing(database)
    groups = grouped(changed)
    with closing(_read(groups, workers)) as results:
        reported = _with_progress(results, groups, progress)
        for _ in groups[::_GROUPS_PER_TRANSACTION]:
            statuses |= store(database, chain.from_iterable(islice(reported, _GROUPS_PER_TRANSACTION)), keep)
    copies = [path for path, status in statuses.items() if status == "duplicate"]
    read = {candidate.path for candidate in changed}
    if "stored" in statuses.values():
        files.forget_replaced(database, keep)
    is_tidy = versions.record(database, statuses.keys() if hashes_weights else statuses.keys() & read, hashes_weights)
    files.forget(database, former, keep)
    if folders or copies:
        files.forget_departed(database, folders, copies)
    if former or (changed and (folders or copies or not is_tidy)):
        versions.tidy(database)
    return statuses


def with_other_formats(files: Table, named: Iterable[PathLike]) -> Table:
    """Turns the column `other_format` into a status. Such a model is `unreadable` only if it was named itself."""
    named_paths = {storable(absolute(path)) for path in named}

    def status(file: Row) -> str:
        if not file["other_format"]:
            return str(file["status"])
        return "unreadable" if file["path"] in named_paths else "other format"

    return files.with_column("status", map(status, files.rows)).without("other_format")


def refresh(database: Database, paths: Iterable[str], keep: Collection[int] = ()) -> None:
    """Ingests again those of some stored files that have changed."""
    ingest(database, files_on_disk(paths), keep=keep, is_refresh=True)


def _reading_cost(candidate: Candidate) -> int:
    """Estimates the work of reading a file, in bytes. Of a weight file only the first bytes are read."""
    path = candidate.path.lower()
    shares = (share for format in FORMATS.values() for end, share in format.reader.work.items() if path.endswith(end))
    share = next(shares, 1)
    return max(int(candidate.size * share), 4096)


def grouped(candidates: list[Candidate]) -> list[list[Candidate]]:
    """Divides the files into groups that are each read as one batch."""
    return batches(candidates, _reading_cost, _GROUP_BYTES)


def _read(groups: list[list[Candidate]], workers: int | None) -> Generator[list[Result], None, None]:
    """Yields the results of each group, read in worker processes if there is enough work to pay for them."""
    size = sum(_reading_cost(candidate) for group in groups for candidate in group)
    if len(groups) > 1 and size > _PARALLEL_BYTES and (count := worker_count(workers)) > 1:
        return read_in_parallel(groups, min(count, len(groups)))
    return ([read_files(group)] for group in groups)


def _with_progress(
    results: Iterable[list[Result]], groups: list[list[Candidate]], progress: Progress | None
) -> Iterator[list[Result]]:
    """Passes on the results of each group, and reports how many files have been read."""
    done, total = 0, sum(map(len, groups))
    for group, parts in zip(groups, results, strict=True):
        done += len(group)
        if progress:
            progress(done, total)
        yield parts


def store(database: Database, results: Iterable[Result], keep: Collection[int] = ()) -> dict[str, str]:
    """Stores some batches and the rows of their files in one transaction, and returns the status of each file."""
    readings: list[Reading] = []

    def batches_read() -> Iterator[Batch]:
        for batch_readings, batch in results:
            readings.extend(batch_readings)
            yield batch

    with database.transaction():
        (newest,) = database.column(query("files.last_program_id"))
        ids = add_batches(database, batches_read())
        before = _replace_files(database, readings, ids, keep) if readings else {}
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
    """Replaces the files' rows with the new readings, and returns the program that each file held before."""
    before = files.delete_rows(database, [reading.path for reading in readings])
    rows = [
        {
            "path": reading.path,
            "program_id": ids.get(reading.sha256 or ""),
            "error": reading.error,
            "content_sha256": reading.content_sha256,
            "stamp": reading.stamp,
            "other_format": reading.other_format,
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
