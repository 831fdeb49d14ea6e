"""What Dask's workers run. Any task may be cut short, or run twice at once, so none changes a shard in place."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pyarrow as pa

from analyzer._analyses import program_selection
from analyzer._analyses.program_selection import Audited
from analyzer._audit import whole_audit
from analyzer._audit.options import Options
from analyzer._audit.outcome import Review
from analyzer._audit.settings import Settings
from analyzer._cluster.shard_assignment import Change, Entry
from analyzer._formats.format import head_of
from analyzer._formats.registry import format_of, is_claimed, other_format
from analyzer._ingest.batch_reader import read_files
from analyzer._ingest.file_search import Candidate
from analyzer._ingest.files import forget, forget_departed
from analyzer._ingest.run import grouped, store
from analyzer._model import archives, extensions
from analyzer._model.errors import OpgraphError
from analyzer._model.files import sha256_of
from analyzer._model.stamps import READER_VERSION
from analyzer._model.table import TEXT, Table
from analyzer._model.text import storable
from analyzer._store import kept_graphs, library
from analyzer._store.database import Database, Parameters
from analyzer._store.database_file import log_of
from analyzer._store.programs import read_next_ids, write_next_ids

STAGING = ".staging"
# Each shard numbers its programs from a multiple of this, so that gathered rows do not confuse two programs.
_PROGRAM_IDS_PER_SHARD = 100_000


def version() -> tuple[str, int]:
    """What the client and its workers must agree on: the library's fingerprint and the reader's version."""
    return library.fingerprint(), READER_VERSION


@dataclass(frozen=True)
class Call:
    """A task with its arguments, and what a worker must check and load before it runs it.

    It is one object, because Dask would search lists and tuples of arguments for the names of its own tasks.
    """

    version: tuple[str, int]
    folder: Path
    task: Callable[..., Any]
    arguments: tuple[Any, ...]
    extensions: list[str] = field(default_factory=extensions.LOADED.copy)


def run(call: Call) -> Any:
    """Runs a call on a worker, after checking that the worker has the same version and can see the shards."""
    if version() != call.version:
        raise OpgraphError("a worker has another version of opgraph. Install the same one on every machine.")
    if not call.folder.is_dir():
        raise OpgraphError(f"a worker cannot see {call.folder}. It must be on storage that all mount at the same path.")
    extensions.load(*call.extensions)
    return call.task(*call.arguments)


def keys(candidates: list[Candidate]) -> list[str | None]:
    """The key that decides each file's shard: the hash of a program's bytes, or else the path.

    It is None for a file that is plainly no program.
    """
    return list(map(_key, candidates))


def _key(candidate: Candidate) -> str | None:
    path = archives.located(candidate.path)
    if not candidate.error:
        with suppress(OSError):
            if format_of(head := head_of(path)):
                return sha256_of(path)
            if other_format(path, head):
                return candidate.path
    return candidate.path if candidate.is_named or is_claimed(path) else None


def listing(shard: Path) -> list[Entry]:
    with _reading(shard) as database:
        return _entries(database)


def _entries(database: Database) -> list[Entry]:
    rows = database.all(
        library.query("files.shard_entries"),
        version=READER_VERSION,
    )
    return [Entry(*row) for row in rows]


def fill(shard: Path, change: Change, empty: Path) -> list[Entry]:
    """Applies a change to a copy of the shard, puts that in its place, and returns the shard's new listing."""
    with _copy(shard, shard if shard.exists() else empty, publish=True) as database:
        with database.transaction():
            next_ids = read_next_ids(database)
            next_ids["program_id"] = max(next_ids["program_id"], int(shard.stem) * _PROGRAM_IDS_PER_SHARD)
            write_next_ids(database, next_ids)
        for group in grouped(change.ingest):
            store(database, [read_files(group)])
        forget(database, change.forget)
        forget_departed(database, [], [storable(candidate.path) for candidate in change.ingest])
        kept_graphs.prune(database)  # a shard has no history
        return _entries(database)


def audit(shard: Path, paths: list[str] | None, options: Options) -> tuple[Table, program_selection.Scope]:
    """Audits some files of a shard, or all if `paths` is None, and returns the findings and their scope.

    The earlier program of a comparison has to be stored beside the others, so that takes a copy of the shard.
    """
    with _reading(shard) if options.against is None else _copy(shard, shard, publish=False) as database:
        files = Table.of_tuples({"path": TEXT}, [(path,) for path in paths or ()])
        scope = program_selection.everything(database) if paths is None else program_selection.named(database, [files])
        if options.against:
            earlier = program_selection.find(database, options.against)
            options = options._replace(against=Audited(earlier.program_id, earlier.path))
        # Named one by one, so that the earlier program is not among them.
        audited = Table.of_tuples({"program_id": "int32", "path": TEXT}, scope.audited)
        return whole_audit.audit(database, [audited], options, Review(Settings(), is_part=True)), scope


def query(shard: Path, sql: str, parameters: Parameters) -> pa.Table:
    with _reading(shard) as database:
        database.execute("SET GLOBAL arrow_lossless_conversion = true")  # or a sum would come back as a decimal
        with database.untrusted(sql, parameters) as results:
            return [result.to_arrow_table() for result in results][-1]


@contextmanager
def _reading(shard: Path) -> Iterator[Database]:
    """Opens a shard read-only under a private name. An outdated shard is upgraded afterwards, if that is allowed."""
    with _private_name(shard) as path:
        _bring_in_log(shard, path)
        # DuckDB caches open files by path, so under its own name a replaced shard could show what it used to hold.
        try:
            path.hardlink_to(shard)
        except OSError:  # not every file system has links
            shutil.copyfile(shard, path)
        with closing(Database(path, read_only=True)) as database:
            yield database
    if not database.is_current and os.access(shard.parent, os.W_OK):
        with _copy(shard, shard, publish=True):  # so that it is upgraded only once more
            pass


@contextmanager
def _copy(shard: Path, original: Path, publish: bool) -> Iterator[Database]:
    """Opens a private, writable copy of `original`. With `publish`, it then takes the shard's place in one step."""
    with _private_name(shard) as path:
        _bring_in_log(original, path)
        shutil.copyfile(original, path)
        with closing(Database(path)) as database, database.held():
            yield database
        if publish:
            path.replace(shard)


def _bring_in_log(shard: Path, private: Path) -> None:
    """Moves a leftover write-ahead log into the shard, or if that is read-only, copies it beside `private`.

    A shard has a log if someone wrote to it directly and was killed. Its rows belong to the shard.
    """
    log = Path(log_of(str(shard)))
    if log.exists() and os.access(shard.parent, os.W_OK) and os.access(shard, os.W_OK):
        Database(shard).close()
    elif log.exists():
        shutil.copyfile(log, log_of(str(private)))


@contextmanager
def _private_name(shard: Path) -> Iterator[Path]:
    """Gives an unused path with the shard's file name, in a temporary folder."""
    staging = None
    if os.access(shard.parent, os.W_OK):
        (staging := shard.parent / STAGING).mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=staging, ignore_cleanup_errors=True) as folder:
        yield Path(folder, shard.name)
