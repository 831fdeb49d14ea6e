"""Connects to a database file, and creates or upgrades it. A file that is not ours is left untouched."""

import glob
import os
import random
import re
import shutil
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple, NoReturn

import duckdb

from analyzer import migrations
from analyzer._model import catalog
from analyzer._model.errors import DatabaseError, ReadOnlyError
from analyzer._model.processes import scratch_folders
from analyzer._model.stamps import LIBRARY_EDITION
from analyzer._model.text import storable
from analyzer._store import library, template
from analyzer._store.sql_text import literal

IN_MEMORY = ":memory:"
SPILL_FACTOR = 8  # a query may put this many times the memory limit on disk
_HEADER_BYTES = 3 * 4096  # the three headers that every DuckDB file starts with
_BYTES_PER_THREAD = 128_000_000
# The settings that opgraph must still be able to change once the configuration is locked.
_UNLOCKED = ["python_enable_replacements", "enable_progress_bar", "arrow_lossless_conversion", "search_path"]
# What DuckDB says of a file that another process holds: with POSIX locks, and on Windows, where the system's own words
# are in the user's language.
_IS_LOCKED = re.compile(r"Could not set lock|File is already open in|being used by another process")
_HOLDER = re.compile(r"(?:held|already open) in\s+(.*?\(PID \d+\))")


class Opened(NamedTuple):
    connection: duckdb.DuckDBPyConnection
    is_current: bool  # a file is upgraded unless it is opened read-only


def connect(path: str, read_only: bool, cleanup: ExitStack, wait: float = 0) -> Opened:
    """Opens and configures a connection. Unless it is read-only, the file is created or upgraded as needed.

    `cleanup` gets all that must be closed or removed.
    """
    if storable(path) != path:
        raise DatabaseError(
            f"DuckDB cannot open {storable(path)}, whose path is not UTF-8. Put it elsewhere, with --db."
        )
    _check_header(Path(path), read_only)
    if not read_only:
        _make_folder_for_log(path, cleanup)
    connection = cleanup.enter_context(closing(_connect_when_free(path, read_only, wait)))
    if other_connections(connection):
        raise DatabaseError(_held_by_the_user(path))
    was_current = is_current(connection, path)
    spill = _spill_folder(path, read_only)
    scratch_folders.add(spill)
    cleanup.callback(scratch_folders.discard, spill)
    _configure(connection, path, spill)
    if not (was_current or read_only):
        _upgrade(connection, path)
    return Opened(connection, was_current or not read_only)


def log_of(path: str, suffix: str = ".wal") -> str:
    """The path of a database's write-ahead log.

    DuckDB takes a `?` for the start of a URL's query, and puts the suffix before that.
    """
    before, mark, after = path.partition("?")
    return f"{before}{suffix}{mark}{after}"


def _make_folder_for_log(path: str, cleanup: ExitStack) -> None:
    """Creates the folder of the write-ahead log, if that is not the database's own.

    Only a path with a `?` in a folder's name has its log in another folder.
    """
    folder = Path(log_of(path)).parent
    if folder == Path(path).parent:
        return
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise DatabaseError(
            f"cannot make {folder}, where DuckDB keeps the log of {path} because of the `?`: {error.strerror}."
        ) from None
    for made in reversed(list(takewhile(lambda each: "?" in str(each), (folder, *folder.parents)))):
        cleanup.callback(_remove_if_empty, made)


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


def other_connections(connection: duckdb.DuckDBPyConnection) -> int:
    """How many other connections this process has to the same database, cursors included."""
    ((count,),) = connection.execute("FROM duckdb_connection_count()").fetchall()
    return int(count) - 1


def _held_by_the_user(path: str) -> str:
    return (
        f"{path} is open in a DuckDB connection of this process that is not opgraph's, and would take on our settings. "
        "Close that first. `repo.engine()` gives connections that can be used beside a Repository."
    )


def is_current(connection: duckdb.DuckDBPyConnection, path: str) -> bool:
    """Whether the database has this version's schema, SQL library and op catalog.

    Refuses a database that is not opgraph's, or is a newer opgraph's.
    """
    listing = library.library_table(connection)
    revision = _revision(connection, path, is_ours=listing is not None)
    if revision is None:
        return False
    stamps = dict(connection.execute(f"FROM {listing}").fetchall())
    if int(stamps.get("EDITION", 0)) > LIBRARY_EDITION:
        _refuse(connection, f"{path} was written by a newer opgraph (edition {stamps['EDITION']}). Upgrade opgraph.")
    wanted = {library.dialect_entry(dialect): digest for dialect, digest in catalog.outside_dialects().items()}
    wanted["FINGERPRINT"] = library.fingerprint()
    return revision == migrations.revisions()[-1] and wanted.items() <= stamps.items()


def _configure(connection: duckdb.DuckDBPyConnection, path: str, spill_folder: str) -> None:
    """Sets the limits on memory, threads and spilling, and locks the settings so that no query can reach a file."""
    memory = os.environ.get("OPGRAPH_MEMORY", "1GB")
    logs = ", ".join(literal(log_of(path, suffix)) for suffix in (".wal", ".wal.checkpoint", ".wal.recovery"))
    connection.execute(f"SET temp_directory = {literal(spill_folder)}")
    connection.execute(f"SET memory_limit = {literal(memory)}")
    limit = "try(parse_formatted_bytes(current_setting('memory_limit')))"
    connection.execute(
        # Each thread pins buffers that cannot spill, so on many cores a large query would run out of memory.
        f"SET threads = least(current_setting('threads'), 1 + {limit} // {_BYTES_PER_THREAD});"
        f"SET max_temp_directory_size = coalesce((greatest({limit}, 1e8) * {SPILL_FACTOR})::BIGINT || 'B', '90%');"
        # Each checkpoint compresses the last rows of every table again, so an ingest should not make many.
        "SET checkpoint_threshold = '256MB';"
        # A large ingest then compresses its rows while the workers read, and not all at its end.
        "SET write_buffer_row_group_count = 1;"
        # We run our own checkpoints, and a file that was replaced meanwhile must not get one.
        "PRAGMA disable_checkpoint_on_shutdown;"
        "SET autoinstall_known_extensions = false; SET autoload_known_extensions = false;"
        f"SET allowed_paths = [{logs}]; SET allowed_configs = {_UNLOCKED};"
        "SET enable_external_access = false; SET lock_configuration = true;"
        "SET python_enable_replacements = false; SET enable_progress_bar = false"
    )


def _spill_folder(path: str, read_only: bool) -> str:
    """Chooses the folder that queries spill to. For a writer, it also removes abandoned ones.

    Each connection has its own, as readers would overwrite each other's files. DuckDB makes it, and removes it.
    """
    if not os.access(Path(path).parent, os.W_OK):
        return str(Path(tempfile.gettempdir(), f"opgraph-{os.urandom(8).hex()}"))
    # A writer has the database to itself, so what it finds was left by a process that was killed.
    for leftover in () if read_only else glob.glob(f"{glob.escape(path)}.tmp-{'[0-9a-f]' * 16}"):  # noqa: PTH207
        shutil.rmtree(leftover, ignore_errors=True)
    return f"{path}.tmp-{os.urandom(8).hex()}"


def _check_header(path: Path, read_only: bool) -> None:
    """Refuses a file that is no DuckDB database. For a writer, it creates one that is missing or empty.

    Left to itself, DuckDB would open a CSV file as a database, and download an extension for a SQLite one.
    """
    try:
        if not path.exists():
            if read_only:
                raise DatabaseError(
                    f"there is no database at {path}. Make one with `opgraph ingest PATH`, or name another with --db."
                )
            template.copy_to(path, Path(log_of(str(path))))
            return
        if not path.is_file():
            raise DatabaseError(f"{path} is no regular file, so it cannot be a database. It was left as it is.")
        size = path.stat().st_size
        if size and not _starts_like_duckdb(path):
            raise DatabaseError(f"{path} is not an opgraph database. It was left as it is.")
        if size < _HEADER_BYTES:  # its creation was cut short, so it holds nothing
            if read_only:
                raise ReadOnlyError(f"{path} is empty. Fill it with `opgraph ingest PATH`.")
            path.unlink()
            template.copy_to(path, Path(log_of(str(path))))
    except OSError as error:
        raise DatabaseError(f"cannot open {path}: {error.strerror}.") from None


def _starts_like_duckdb(path: Path) -> bool:
    # Closing any descriptor of a file drops all of this process's POSIX locks on it, those of the user's DuckDB too.
    if count_of_descriptors(path):
        return True
    try:
        with path.open("rb") as file:
            return file.read(12)[8:] == b"DUCK"
    except PermissionError:  # which is also how Windows says that it is in use, so DuckDB must tell
        return True


def count_of_descriptors(file: Path | int) -> int:
    """How many descriptors this process has open on a file. It is 0 on a system that does not list them."""
    count = 0
    with suppress(OSError):
        wanted = os.stat(file)  # noqa: PTH116 (it may be a descriptor)
        for name in os.listdir("/dev/fd"):  # noqa: PTH208
            with suppress(OSError):
                count += os.path.samestat(os.fstat(int(name)), wanted)
    return count


def wait_until_free(path: str, wait: float, attempt: Callable[[], str | None]) -> None:
    """Repeats an attempt for as long as it gives the name of a process that holds the file."""
    deadline = time.monotonic() + wait
    while holder := attempt():
        if time.monotonic() > deadline:
            raise DatabaseError(f"{path} is in use by {holder}. Try again when it is done, or with a longer --wait.")
        time.sleep(random.uniform(0.02, 0.1))  # so that waiting processes do not keep meeting


def _connect_when_free(path: str, read_only: bool, wait: float) -> duckdb.DuckDBPyConnection:
    connections = []

    def attempt() -> str | None:
        try:
            connections.append(_connect(path, read_only))
        except duckdb.Error as error:
            if isinstance(error, duckdb.ConnectionException) or "Unique file handle conflict" in str(error):
                raise DatabaseError(_held_by_the_user(path)) from None
            if not _IS_LOCKED.search(str(error)):
                raise DatabaseError(f"cannot open {path}: {error}") from None
            return holder[1] if (holder := _HOLDER.search(str(error))) else "another process"
        return None

    wait_until_free(path, wait, attempt)
    return connections[0]


def _connect(path: str, read_only: bool) -> duckdb.DuckDBPyConnection:
    if not re.match(r"\.*_internal([.?]|$)", Path(path).name, re.IGNORECASE):
        return duckdb.connect(path, read_only=read_only)
    # DuckDB names a database after its file, and `_internal.x` would be ambiguous. So it takes the place of `memory`.
    with ExitStack() as cleanup:
        connection = cleanup.enter_context(duckdb.connect(IN_MEMORY))
        connection.execute(
            "ATTACH ':memory:' AS aside; USE aside; DETACH memory;"
            f"ATTACH {literal(path)} AS memory (READ_ONLY {read_only}); USE memory; DETACH aside"
        )
        cleanup.pop_all()
    return connection


def _upgrade(connection: duckdb.DuckDBPyConnection, path: str) -> None:
    """Brings a database up to date: renames what clashes, runs the migrations, and installs the SQL library.

    Each of the three steps is a transaction, and after a crash the next opening takes those that are left.
    """
    from analyzer._store import install, name_clashes

    name_clashes.make_room(connection)
    if _revision(connection, path, is_ours=bool(library.library_table(connection))) != migrations.revisions()[-1]:
        migrations.upgrade(connection)
    connection.begin()
    install.refresh(connection)
    connection.commit()


def _revision(connection: duckdb.DuckDBPyConnection, path: str, is_ours: bool) -> str | None:
    """The database's Alembic revision, or None if it has nothing in it.

    Refuses a database that is not opgraph's, or is a newer opgraph's.
    """
    found = connection.execute("SELECT version_num FROM main.alembic_version").fetchone() if is_ours else None
    if not found and not connection.execute("FROM information_schema.tables LIMIT 1").fetchone():
        return None
    if found and found[0] in migrations.revisions():
        return str(found[0])
    if found:
        _refuse(connection, f"{path} was written by a newer opgraph (schema {found[0]}). Upgrade opgraph.")
    return _refuse(connection, f"{path} is a DuckDB database, but not opgraph's. It was left as it is.")


def _refuse(connection: duckdb.DuckDBPyConnection, message: str) -> NoReturn:
    """Raises a DatabaseError, having made sure that closing the connection leaves the file as it is."""
    connection.execute("PRAGMA disable_checkpoint_on_shutdown")
    raise DatabaseError(message)
