"""An open database: runs statements, and turns DuckDB's failures into our errors."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import duckdb

from analyzer._model.arguments import DEFAULT_WAIT
from analyzer._model.errors import DatabaseError, QueryError, ReadOnlyError
from analyzer._store import opening, users_sql
from analyzer._store.paddle_zlib import refuse_rather_than_crash

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa
    from sqlalchemy import ClauseElement

    Statement = str | ClauseElement

Parameters = Sequence[Any] | Mapping[str, Any] | None

# Their rows belong to a path, and go wherever its row of `files` goes.
FILE_TABLES = ("sidecar_globals", "weight_scans", "weights")


class Rows(NamedTuple):
    """A result as plain tuples, for callers who do not want to import pandas."""

    columns: list[str]
    rows: list[tuple[Any, ...]]


class Database:
    def __init__(
        self,
        path: str | os.PathLike[str],
        read_only: bool = False,
        wait: float = DEFAULT_WAIT,
        exclusive: bool = True,
        on_copy: bool = False,
        cache: bool = False,
    ) -> None:
        self.path = opening.IN_MEMORY if str(path) == opening.IN_MEMORY else str(Path(path).expanduser().resolve())
        self.read_only = read_only
        self._in_transaction = False
        self._is_open = False
        self._deferred: Callable[[], None] | None = None
        refuse_rather_than_crash()
        self._wait = wait
        self._caches = cache
        self._yields = not (exclusive or read_only or on_copy or self.path == opening.IN_MEMORY)
        self._connect(read_only, on_copy)
        self._is_open = True
        opening.open_files.append(Path(self.path))

    def _connect(self, read_only: bool, on_copy: bool = False) -> None:
        with self.errors(), ExitStack() as cleanup:
            self.connection, self.is_current = opening.connect(self.path, read_only, cleanup, self._wait, on_copy)
            self._cleanup = cleanup.pop_all()

    @contextmanager
    def only_reading(self) -> Iterator[None]:
        """Unless it is exclusive, gives up the write lock meanwhile. Others may then write, before and after."""
        if not self._yields:
            yield
            return
        self._cleanup.close()
        self._connect(read_only=True)
        try:
            yield
        finally:
            self._cleanup.close()
            self._connect(read_only=False)

    def write_if_free(self, write: Callable[[], object]) -> None:
        """For what is only a cache. A reader that may keep one takes the lock for a moment, and never waits for it."""
        if not self.read_only:
            write()
        elif self._caches and self.is_current:
            self._cleanup.close()
            wait, self._wait, self.read_only = self._wait, 0, False
            try:
                with suppress(DatabaseError):
                    self._connect(read_only=False)
                    write()
            finally:
                self._cleanup.close()
                self._wait, self.read_only = wait, True
                self._connect(read_only=True)

    @property
    def own_files(self) -> list[Path]:
        return [] if self.path == opening.IN_MEMORY else [Path(self.path), Path(f"{self.path}.wal")]

    def close(self) -> None:
        if not self._is_open:
            return
        try:
            self._write_deferred()
        finally:
            self._is_open = False
            self._deferred = None
            self._cleanup.close()
            opening.open_files.remove(Path(self.path))

    def defer(self, write: Callable[[], None]) -> None:
        """Run `write` before the next statement or on closing, so that many small edits cost one write."""
        self.require_writable()
        if not self._is_open:
            raise DatabaseError(f"{self.path} is closed. Open it again to change it.")
        self._deferred = write

    def _write_deferred(self) -> None:
        if self._deferred and not self._in_transaction:
            write, self._deferred = self._deferred, None
            try:
                write()
            except BaseException:
                self._deferred = write
                raise

    def require_writable(self) -> None:
        if self.read_only:
            raise ReadOnlyError(f"{self.path} is open read-only. Open it without `read_only` to change it.")

    def execute(self, statement: "Statement", /, **parameters: Any) -> None:
        with self.errors():
            self._run(statement, parameters)

    def all(self, statement: "Statement", /, **parameters: Any) -> list[tuple[Any, ...]]:
        with self.errors():
            return self._run(statement, parameters).fetchall()

    def column(self, statement: "Statement", /, **parameters: Any) -> list[Any]:
        return [row[0] for row in self.all(statement, **parameters)]

    def frame(self, statement: "Statement", /, **parameters: Any) -> "pd.DataFrame":
        with self.errors():
            return self._run(statement, parameters).df()

    def arrow(self, statement: str, /, **parameters: Any) -> "pa.Table":
        with self.errors():
            return self.connection.sql(statement, params=parameters).to_arrow_table()

    def _run(self, statement: "Statement", parameters: dict[str, Any]) -> duckdb.DuckDBPyConnection:
        """SQLAlchemy only writes the SQL, so that all statements share this connection and its transaction."""
        if isinstance(statement, str):
            return self.connection.execute(statement, parameters)
        from sqlalchemy.engine.default import DefaultDialect

        compiled: Any = statement.compile(dialect=DefaultDialect("qmark"), compile_kwargs={"render_postcompile": True})
        return self.connection.execute(str(compiled), [compiled.params[name] for name in compiled.positiontup])

    @contextmanager
    def incoming(self, rows: object) -> Iterator[None]:
        """Makes a DataFrame, or an Arrow table or stream, readable as `_incoming`."""
        self.connection.register("_incoming", rows)
        yield
        self.connection.unregister("_incoming")

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All or nothing. Inside another, it is part of that one."""
        self.require_writable()
        self._write_deferred()
        if self._in_transaction:
            yield
            return
        self._in_transaction = True
        try:
            with self.errors():
                self.connection.begin()
                yield
                self.connection.commit()
        except BaseException:
            with suppress(duckdb.Error):  # a failed commit has rolled back already
                self.connection.rollback()
            raise
        finally:
            self._in_transaction = False

    def cursor(self) -> duckdb.DuckDBPyConnection:
        """A connection of its own, whose TEMP objects and variables end with it."""
        self._write_deferred()
        cursor = self.connection.cursor()
        return cursor.execute("SET python_enable_replacements = false; SET enable_progress_bar = false")

    @contextmanager
    def untrusted(self, sql: str, parameters: Parameters = None) -> Iterator[Iterator[duckdb.DuckDBPyConnection]]:
        """Runs a user's statements, and gives the result of each query among them."""
        with self.errors(), closing(self.cursor()) as cursor, users_sql.results(cursor, sql, parameters) as results:
            yield results

    @contextmanager
    def errors(self) -> Iterator[None]:
        self._write_deferred()
        try:
            yield
        except duckdb.Error as error:
            raise QueryError(str(error)) from error
        except RuntimeError as error:
            if str(error) == "Query interrupted":
                raise KeyboardInterrupt from None
            raise
