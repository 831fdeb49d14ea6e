"""Connects to a database file, and creates or upgrades it. A file that is not ours is left untouched."""

import os
import re
import time
from pathlib import Path

import duckdb

from analyzer import migrations
from analyzer._errors import DatabaseError, ReadOnlyError
from analyzer._store import library

IN_MEMORY = ":memory:"
LOCK_WAIT_SECONDS = 3.0
_HEADER_BYTES = 3 * 4096
_BYTES_PER_THREAD = 128_000_000
_UNLOCKED = ["python_enable_replacements", "enable_progress_bar", "arrow_lossless_conversion"]

# The files that this process has open, once for each connection.
open_files: list[Path] = []


def connect(path: str, read_only: bool) -> duckdb.DuckDBPyConnection:
    if path != IN_MEMORY:
        _check_header(Path(path), read_only)
    connection = _connect_when_free(path, read_only)
    try:
        revision = _revision(connection, path)
        _configure(connection)
        _bring_up_to_date(connection, path, revision, read_only)
    except BaseException:
        connection.close()
        raise
    return connection


def is_current(connection: duckdb.DuckDBPyConnection) -> bool:
    stored = connection.execute("SELECT name FROM main._library WHERE type = 'FINGERPRINT'").fetchall()
    return stored == [(library.fingerprint(),)]


def _configure(connection: duckdb.DuckDBPyConnection) -> None:
    """Locked, so that no query can reach a file. The connections of one process to one file share the lock."""
    if connection.execute("SELECT current_setting('lock_configuration')").fetchall() == [(False,)]:
        memory = os.environ.get("OPGRAPH_MEMORY", "1GB").replace("'", "''")
        # Not as a parameter, since binding one makes DuckDB import pandas.
        connection.execute(f"SET memory_limit = '{memory}'")
        connection.execute(
            # Each thread pins buffers that cannot spill, so on many cores a large query would run out of memory.
            "SET threads = least(current_setting('threads'), "
            f"1 + try(parse_formatted_bytes(current_setting('memory_limit'))) // {_BYTES_PER_THREAD});"
            # Each checkpoint compresses the last rows of every table again, so an ingest should not make many.
            "SET checkpoint_threshold = '256MB';"
            "SET autoinstall_known_extensions = false; SET autoload_known_extensions = false;"
            f"SET allowed_configs = {_UNLOCKED}; SET enable_external_access = false; SET lock_configuration = true"
        )
    connection.execute("SET python_enable_replacements = false; SET enable_progress_bar = false")


def _check_header(path: Path, read_only: bool) -> None:
    """DuckDB would open a CSV file as a database, and download an extension for a SQLite one."""
    try:
        if not path.exists():
            if read_only:
                raise DatabaseError(f"there is no database at {path}. Make one with `opgraph ingest PATH`.")
            path.parent.mkdir(parents=True, exist_ok=True)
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
    except OSError as error:
        raise DatabaseError(f"cannot open {path}: {error.strerror}.") from None


def _starts_like_duckdb(path: Path) -> bool:
    # Closing any descriptor of a file drops all of this process's POSIX locks on it, DuckDB's too.
    if path.resolve() in open_files:
        return True
    with path.open("rb") as file:
        return file.read(12)[8:] == b"DUCK"


def _connect_when_free(path: str, read_only: bool) -> duckdb.DuckDBPyConnection:
    deadline = time.monotonic() + LOCK_WAIT_SECONDS
    while True:
        try:
            return duckdb.connect(path, read_only=read_only)
        except duckdb.ConnectionException:
            raise DatabaseError(
                f"{path} is already open in this process in another mode. Close that connection first."
            ) from None
        except duckdb.Error as error:
            if "Could not set lock" not in str(error):
                raise DatabaseError(f"cannot open {path}: {error}") from None
            if time.monotonic() > deadline:
                holder = re.search(r"held in (.*?\(PID \d+\))", str(error))
                raise DatabaseError(
                    f"{path} is in use by {holder[1] if holder else 'another process'}. Try again when it is done."
                ) from None
            time.sleep(0.05)


def _bring_up_to_date(connection: duckdb.DuckDBPyConnection, path: str, revision: str | None, read_only: bool) -> None:
    if revision != migrations.revisions()[-1]:
        if read_only:
            raise ReadOnlyError(f"{path} needs an upgrade. Open it once without `read_only`.")
        from analyzer.migrations import runner

        runner.upgrade(connection)
    if not read_only and not is_current(connection):
        from analyzer._store import install

        connection.begin()
        install.refresh(connection)
        connection.commit()


def _revision(connection: duckdb.DuckDBPyConnection, path: str) -> str | None:
    """None for a database with nothing in it."""
    try:
        found = connection.execute(
            "SELECT version_num FROM main.alembic_version WHERE NOT EXISTS (FROM main._next_ids WHERE false)"
        ).fetchone()
    except duckdb.CatalogException:
        found = None
        if not connection.execute("FROM information_schema.tables LIMIT 1").fetchone():
            return None
    if found and found[0] in migrations.revisions():
        return str(found[0])
    connection.execute("PRAGMA disable_checkpoint_on_shutdown")
    if found:
        raise DatabaseError(f"{path} was written by a newer opgraph (schema {found[0]}). Upgrade opgraph.")
    raise DatabaseError(f"{path} is a DuckDB database, but not opgraph's. It was left as it is.")
