"""Connects to a database file, and creates or upgrades it. A file that is not ours is left untouched."""

import os
import random
import re
import shutil
import tempfile
import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import NamedTuple, NoReturn

import duckdb

from analyzer import migrations
from analyzer._model.errors import DatabaseError, ReadOnlyError
from analyzer._model.text import storable
from analyzer._store import library, template
from analyzer._store.quoting import literal

IN_MEMORY = ":memory:"
_HEADER_BYTES = 3 * 4096
_BYTES_PER_THREAD = 128_000_000
_UNLOCKED = ["python_enable_replacements", "enable_progress_bar", "arrow_lossless_conversion", "search_path"]

# The files that this process has open, once for each connection.
open_files: list[Path] = []


class Opened(NamedTuple):
    connection: duckdb.DuckDBPyConnection
    is_current: bool  # if not, the connection is to an upgraded copy


def connect(path: str, read_only: bool, cleanup: ExitStack, wait: float = 0, on_copy: bool = False) -> Opened:
    """`cleanup` gets all that must be closed or removed. With `on_copy`, the file is only read."""
    if path == IN_MEMORY:  # a copy of the template is ready long before a database in memory would be
        path, read_only = str(_scratch(cleanup) / "memory.duckdb"), False
    if storable(path) != path:
        raise DatabaseError(
            f"DuckDB cannot open {storable(path)}, whose path is not UTF-8. Put it elsewhere, with --db."
        )
    _check_header(Path(path), read_only or on_copy)
    connection = cleanup.enter_context(closing(_connect_when_free(path, read_only or on_copy, wait)))
    was_current = is_current(connection, path)
    _configure(connection, path)
    if not on_copy and (was_current or not read_only):
        if not was_current:
            _upgrade(connection, path)
        return Opened(connection, True)
    copy = _scratch(cleanup) / Path(path).name
    for suffix in (".wal", ""):  # the connection keeps writers out, until the copying closes its file
        with suppress(FileNotFoundError):
            shutil.copyfile(f"{path}{suffix}", f"{copy}{suffix}")
    connection.close()
    with ExitStack() as upgrading:
        connect(str(copy), False, upgrading)
    return Opened(connect(str(copy), read_only, cleanup).connection, was_current)


def is_current(connection: duckdb.DuckDBPyConnection, path: str) -> bool:
    """Refuses a database that is not opgraph's, or is a newer opgraph's."""
    listing = library.library_table(connection)
    revision = _revision(connection, path, is_ours=listing is not None)
    if revision is None:
        return False
    stamps = dict(connection.execute(f"FROM {listing} WHERE type IN ('FINGERPRINT', 'EDITION')").fetchall())
    if int(stamps.get("EDITION", 0)) > template.edition():
        _refuse(connection, f"{path} was written by a newer opgraph (edition {stamps['EDITION']}). Upgrade opgraph.")
    return revision == migrations.revisions()[-1] and stamps.get("FINGERPRINT") == library.fingerprint()


def is_open(path: str) -> bool:
    """As a database of this process. Only a file with the same name, or a link, is resolved."""
    name = os.path.basename(path)  # noqa: PTH119 (hot path)
    is_possible = any(name == file.name for file in open_files) or os.path.islink(path)  # noqa: PTH114
    return is_possible and Path(os.path.realpath(path)) in open_files


def _scratch(cleanup: ExitStack) -> Path:
    return Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="opgraph-", ignore_cleanup_errors=True)))


def _configure(connection: duckdb.DuckDBPyConnection, path: str) -> None:
    """Locked, so that no query can reach a file. The connections of one process to one file share the lock."""
    if connection.execute("SELECT current_setting('lock_configuration')").fetchall() == [(False,)]:
        if not os.access(Path(path).parent, os.W_OK):  # DuckDB makes this folder if it must spill, and removes it
            spill = Path(tempfile.gettempdir(), f"opgraph-{os.urandom(8).hex()}")
            connection.execute(f"SET temp_directory = {literal(str(spill))}")
        memory = os.environ.get("OPGRAPH_MEMORY", "1GB")
        # Not as a parameter, since binding one makes DuckDB import pandas.
        connection.execute(f"SET memory_limit = {literal(memory)}")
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
            template.copy_to(path)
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
            template.copy_to(path)
    except OSError as error:
        raise DatabaseError(f"cannot open {path}: {error.strerror}.") from None


def _starts_like_duckdb(path: Path) -> bool:
    # Closing any descriptor of a file drops all of this process's POSIX locks on it, DuckDB's too.
    if is_open(str(path)):
        return True
    with path.open("rb") as file:
        return file.read(12)[8:] == b"DUCK"


def _connect_when_free(path: str, read_only: bool, wait: float) -> duckdb.DuckDBPyConnection:
    deadline = time.monotonic() + wait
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
                    f"{path} is in use by {holder[1] if holder else 'another process'}. Try again when it is done, "
                    "or with a longer --wait."
                ) from None
            time.sleep(random.uniform(0.02, 0.1))  # so that waiting processes do not keep meeting


def _upgrade(connection: duckdb.DuckDBPyConnection, path: str) -> None:
    """Each of the three steps is a transaction, and after a crash the next opening takes those that are left."""
    from analyzer._store import install, name_clashes

    name_clashes.make_room(connection)
    if _revision(connection, path, is_ours=bool(library.library_table(connection))) != migrations.revisions()[-1]:
        migrations.upgrade(connection)
    connection.begin()
    install.refresh(connection)
    connection.commit()


def _revision(connection: duckdb.DuckDBPyConnection, path: str, is_ours: bool) -> str | None:
    """None for a database with nothing in it."""
    found = connection.execute("SELECT version_num FROM main.alembic_version").fetchone() if is_ours else None
    if not found and not connection.execute("FROM information_schema.tables LIMIT 1").fetchone():
        return None
    if found and found[0] in migrations.revisions():
        return str(found[0])
    if found:
        _refuse(connection, f"{path} was written by a newer opgraph (schema {found[0]}). Upgrade opgraph.")
    return _refuse(connection, f"{path} is a DuckDB database, but not opgraph's. It was left as it is.")


def _refuse(connection: duckdb.DuckDBPyConnection, message: str) -> NoReturn:
    connection.execute("PRAGMA disable_checkpoint_on_shutdown")
    raise DatabaseError(message)
