"""An open database: runs statements, and turns DuckDB's failures into our errors."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import duckdb

from analyzer._model.arguments import DEFAULT_WAIT
from analyzer._model.errors import DatabaseError, OutOfMemory, QueryError, ReadOnlyError
from analyzer._model.table import Row, Table
from analyzer._model.text import storable
from analyzer._store import database_file, open_files, users_sql
from analyzer._store.paddle_zlib import refuse_rather_than_crash
from analyzer._store.sql_text import identifier, qualified

if TYPE_CHECKING:
    from sqlalchemy import ClauseElement

    Statement = str | ClauseElement

Parameters = Sequence[Any] | Mapping[str, Any] | None
Frames = Mapping[str, Any] | None  # DataFrames or Arrow tables, by the names that a query reads them under

# Tables whose rows belong to a path, and are moved or deleted with its row of `files`.
FILE_TABLES = ("sidecar_globals", "weight_scans", "weights")


class Rows(NamedTuple):
    """A result as plain tuples, for callers who do not want to import pandas."""

    columns: list[str]
    rows: list[tuple[Any, ...]]


class Database:
    """One user's handle on a database file. Any number of them, in any threads, may share a file."""

    def __init__(
        self,
        path: str | os.PathLike[str],
        read_only: bool = False,
        wait: float = DEFAULT_WAIT,
        exclusive: bool = True,
        on_copy: bool = False,
        cache: bool = False,
    ) -> None:
        self.path = (
            database_file.IN_MEMORY if str(path) == database_file.IN_MEMORY else str(Path(path).expanduser().resolve())
        )
        self.read_only, self.wait, self.is_current = read_only, wait, True
        self.is_writing = not (read_only or on_copy)  # whether it needs the write lock now
        self._caches = cache
        self._yields = not (exclusive or read_only or on_copy or self.path == database_file.IN_MEMORY)
        self._scratch: tempfile.TemporaryDirectory[str] | None = None
        self._is_open = True
        refuse_rather_than_crash()
        with translated_errors():
            if self.path == database_file.IN_MEMORY:
                # A copy of the template is ready long before a database in memory would be.
                self._open_temporary(self._scratch_path("memory.duckdb"))
                return
            self._file = open_files.acquire(self.path, self)
            self.is_current = self._file.is_current
            if on_copy or not self.is_current:
                self._open_temporary(self._copied())

    def _scratch_path(self, name: str) -> str:
        self._scratch = tempfile.TemporaryDirectory(prefix="opgraph-", ignore_cleanup_errors=True)
        return str(Path(self._scratch.name, name).resolve())

    def _copied(self) -> str:
        """Copies the file and its log to a scratch folder, releases the original, and returns the copy's path."""
        copy = self._scratch_path("copy.duckdb")
        try:
            with self.held():  # the lock keeps writers out, until the copying closes the file
                with suppress(FileNotFoundError):
                    shutil.copyfile(database_file.log_of(self.path), database_file.log_of(copy))
                shutil.copyfile(self.path, copy)
        finally:
            self._file.release(self)
        return copy

    def _open_temporary(self, path: str) -> None:
        """Opens a scratch file as the database. It is created or upgraded first, which takes writing."""
        self.is_writing = True
        self._file = open_files.acquire(path, self)
        self._file.is_temporary = True
        self._set_writing(not self.read_only, self.wait)

    def _set_writing(self, is_writing: bool, wait: float) -> None:
        self.is_writing = is_writing
        self._file.connect(wait)

    @property
    def connection(self) -> duckdb.DuckDBPyConnection:
        """The DuckDB connection. All users of the file share it, so use it only inside `held`."""
        return self._file.connection

    @contextmanager
    def held(self) -> Iterator[None]:
        """Keeps this process's other threads out, and gives DuckDB's errors as ours.

        When the outermost such block ends, all that it wrote is in the database's file.
        """
        self._require_open()
        with translated_errors(), self._file.held(self.wait):
            yield

    @contextmanager
    def held_with(self, other: "Database") -> Iterator[None]:
        """Holds this database and another, in an order that all threads agree on.

        Otherwise two merges in opposite directions would wait for each other.
        """
        first, second = sorted((self, other), key=lambda database: database._file.path)
        with first.held(), second.held():
            yield

    @contextmanager
    def only_reading(self) -> Iterator[None]:
        """Gives up the write lock for the block, unless the database was opened as `exclusive`.

        Other processes may then write just before and after the block.
        """
        with self.held():
            if not self._yields:
                yield
                return
            try:
                self._set_writing(False, self.wait)
                yield
            finally:
                self._set_writing(True, self.wait)

    def write_if_free(self, write: Callable[[], object]) -> None:
        """Runs a write that only fills a cache, and so may be skipped.

        A writer always runs it. A reader that was opened with `cache` takes the lock for a moment, and never waits for
        it.
        """
        with self.held():
            if not self.read_only:
                write()
            elif self._scratch or (self._caches and self.is_current):
                self.read_only = False
                try:
                    with suppress(DatabaseError), translated_errors():
                        self._set_writing(True, wait=0)
                        write()
                finally:
                    self.read_only = True
                    self._set_writing(False, self.wait)

    def rows_of(self, table: str, columns: str = "*") -> str:
        """SQL for the rows of one of our tables, which no TEMP object of that name hides."""
        return f"(SELECT {columns} FROM {self._catalog}.{qualified(table)})"

    @cached_property
    def _catalog(self) -> str:
        return identifier(self.column("SELECT current_database()")[0])

    @property
    def own_files(self) -> list[Path]:
        """The database's file and its write-ahead log; none if it is in memory."""
        return [] if self.path == database_file.IN_MEMORY else [Path(self.path), Path(database_file.log_of(self.path))]

    def close(self) -> None:
        with self._file.lock:
            if not self._is_open:
                return
            try:
                if self._file.deferred:
                    with self.held():
                        pass
            finally:
                self._is_open = False
                self._file.release(self)
                if self._scratch and not self._file.is_inherited:
                    self._scratch.cleanup()

    def compact(self) -> int:
        """Rewrites the file without its free space, and returns how many bytes smaller it is."""
        from analyzer._store import compaction

        self.require_writable()
        with self.held():
            path = Path(self._file.path)
            before, memory = path.stat().st_size, self.column("SELECT current_setting('memory_limit')")[0]
            with self._file.closed(self.wait):
                compaction.rewrite(str(path), memory)
            return before - path.stat().st_size

    def checkpoint(self) -> None:
        """Moves what a cursor has committed from the log into the file, unless a transaction is in the way."""
        with suppress(DatabaseError), self.held():
            pass

    @contextmanager
    def deferring(self, write: Callable[[], None]) -> Iterator[None]:
        """Guards a change in memory, and has `write` store it before the next call on the database.

        Many small edits thus cost one write.
        """
        self.require_writable()
        self._require_open()
        with self._file.lock:
            self._file.defer(write)
            yield

    def _require_open(self) -> None:
        if not self._is_open:
            raise DatabaseError(f"{self.path} is closed. Open it again.")

    def require_writable(self) -> None:
        if self.read_only:
            raise ReadOnlyError(f"{self.path} is open read-only. Open it without `read_only` to change it.")

    def execute(self, statement: "Statement", /, **parameters: Any) -> None:
        with self.held():
            self._run(statement, parameters)

    def execute_on(self, rows: Sequence[Row], statement: str, /, **parameters: Any) -> None:
        """Runs a statement that reads these rows as `_incoming`. If there are none, it is not run."""
        from analyzer._store.arrow_rows import ArrowRows

        if rows:
            with self.incoming(ArrowRows.of_dicts(rows)):
                self.execute(statement, **parameters)

    def all(self, statement: "Statement", /, **parameters: Any) -> list[tuple[Any, ...]]:
        with self.held():
            return self._run(statement, parameters).fetchall()

    def column(self, statement: "Statement", /, **parameters: Any) -> list[Any]:
        return [row[0] for row in self.all(statement, **parameters)]

    def table(self, statement: "Statement", /, **parameters: Any) -> Table:
        with self.held():
            return Table.of_result(self._run(statement, parameters))

    def _run(self, statement: "Statement", parameters: dict[str, Any]) -> duckdb.DuckDBPyConnection:
        """Executes SQL text or a SQLAlchemy statement.

        SQLAlchemy only writes the SQL, so that all statements share this connection and its transaction.
        """
        if isinstance(statement, str):
            return self.connection.execute(statement, parameters)
        from sqlalchemy.engine.default import DefaultDialect

        compiled: Any = statement.compile(dialect=DefaultDialect("qmark"), compile_kwargs={"render_postcompile": True})
        return self.connection.execute(str(compiled), [compiled.params[name] for name in compiled.positiontup])

    @contextmanager
    def incoming(self, rows: object) -> Iterator[None]:
        """Makes `ArrowRows`, or any other Arrow data, readable as the table `_incoming` during the block."""
        from analyzer._store.arrow_rows import incoming

        with self.held(), incoming(self.connection, rows):
            yield

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Runs the block as one transaction. Inside another, it is part of that one."""
        self.require_writable()
        with self.held():
            if self._file.in_transaction:
                yield
                return
            self._file.in_transaction = True
            try:
                self.connection.begin()
                yield
                self.connection.commit()
            except BaseException:
                with suppress(duckdb.Error):  # a failed commit has rolled back already
                    self.connection.rollback()
                raise
            finally:
                self._file.in_transaction = False

    def cursor(self) -> duckdb.DuckDBPyConnection:
        """A new connection to the same database, whose TEMP objects and variables end with it."""
        with self.held():
            cursor = self.connection.cursor()
        return cursor.execute("SET python_enable_replacements = false; SET enable_progress_bar = false")

    @contextmanager
    def untrusted(
        self,
        sql: str,
        parameters: Parameters = None,
        tables: Frames = None,
        prepare: Callable[[duckdb.DuckDBPyConnection], None] | None = None,
    ) -> Iterator[Iterator[duckdb.DuckDBPyConnection]]:
        """Runs a user's statements on a cursor, and gives the result of each query among them.

        `prepare` is called with the cursor first.
        """
        if storable(sql) != sql:
            raise QueryError("the query must be a string that is valid UTF-8.")
        with translated_errors(), closing(self.cursor()) as cursor:
            if tables is not None:
                users_sql.add_tables(cursor, tables)
            if prepare:
                prepare(cursor)
            with users_sql.results(cursor, sql, parameters) as found:
                yield found


@contextmanager
def translated_errors() -> Iterator[None]:
    """Raises DuckDB's errors as ours, and an interrupted query as KeyboardInterrupt."""
    try:
        yield
    except duckdb.OutOfMemoryException as error:
        raise OutOfMemory(
            "the query needs more memory than DuckDB may take, or more disk than it may spill to. "
            f"Raise OPGRAPH_MEMORY, which is {os.environ.get('OPGRAPH_MEMORY', '1GB')}, or ask about less at once."
        ) from error
    except duckdb.Error as error:
        raise QueryError(str(error)) from error
    except RuntimeError as error:
        if str(error) == "Query interrupted":
            raise KeyboardInterrupt from None
        raise
