"""The graphs of earlier versions. They lie in tables of their own, so a query sees one only if it was asked for."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager

import duckdb

from analyzer._model.errors import ReadOnlyError
from analyzer._model.kept_tables import KEPT_PREFIX, KEPT_TABLES
from analyzer._store import dependencies
from analyzer._store.database import Database
from analyzer._store.library import query
from analyzer._store.programs import delete_rows, remove_programs

DEFAULT_COUNT = 10
_STAYING = "_attribute_sets"


def retire(database: Database, program_ids: Sequence[int]) -> None:
    """Moves programs out of the tables that queries read. `prune` later drops those that no recent version has."""
    if not program_ids:
        return
    with database.transaction():
        _drop(database, database.column(query("history.kept_twice")))
        for table in KEPT_TABLES:
            database.execute(
                f"INSERT INTO _internal.{KEPT_PREFIX}{table} BY NAME FROM main.{table} WHERE _chosen(program_id, $ids)",
                ids=list(program_ids),
            )
        remove_programs(database, program_ids, sparing=_STAYING)


def prune(database: Database) -> None:
    """Drops the kept graphs that a file holds again, or that are none of a model's last versions."""
    _drop(database, database.column(query("history.needless_graphs"), count=count(database)))


def count(database: Database) -> int:
    """Of how many versions of each model the graphs are kept."""
    return next(map(int, database.column(query("history.kept_count"))), DEFAULT_COUNT)


def set_count(database: Database, wanted: int | None) -> None:
    """Stores how many graphs to keep, so that it also holds for commands that read no settings. None leaves it."""

    def write() -> None:
        with database.transaction():
            database.execute(query("store.unlist"), type="KEPT")
            database.execute(query("history.set_kept_count"), count=wanted)
            prune(database)

    if wanted is not None and wanted != count(database):
        database.write_if_free(write)


def _drop(database: Database, program_ids: Sequence[int]) -> None:
    if program_ids:
        with database.transaction():
            for table in (_STAYING, *(KEPT_PREFIX + table for table in KEPT_TABLES)):
                delete_rows(database, table, program_ids)


def including(database: Database, program_ids: Iterable[int] | None) -> Database:
    """The database, or if some of these programs are kept ones, a view of it that has them too. None is for all."""
    wanted = "all" if program_ids is None else list(program_ids)
    kept = database.column(query("history.kept_among"), ids=wanted)
    return _WithKeptGraphs(database, kept) if kept else database


class _WithKeptGraphs(Database):
    """A read-only view of a database, in which some kept programs stand beside the current ones."""

    def __init__(self, base: Database, kept_ids: list[int]) -> None:
        self.path, self.read_only, self.is_current = base.path, True, base.is_current
        self._base, self._kept_ids, self._file = base, kept_ids, base._file
        self._cursor: duckdb.DuckDBPyConnection | None = None  # while it is held

    def rows_of(self, table: str, columns: str = "*") -> str:
        stored = self._base.rows_of(table, columns)
        if table not in KEPT_TABLES:
            return stored
        kept = self._base.rows_of(KEPT_PREFIX + table, columns)
        return f"({stored} UNION ALL BY NAME FROM {kept} WHERE _chosen(program_id, {self._kept_ids}))"

    def cursor(self) -> duckdb.DuckDBPyConnection:
        """A connection in which TEMP views hide the stored tables, even inside stored views and macros."""
        views = (f"CREATE TEMP VIEW {table} AS FROM {self.rows_of(table)}" for table in KEPT_TABLES)
        return self._base.cursor().execute(";".join([*views, dependencies.WITHOUT_STORED_ROWS]))

    @property
    def connection(self) -> duckdb.DuckDBPyConnection:
        assert self._cursor
        return self._cursor

    @contextmanager
    def held(self) -> Iterator[None]:
        with self._base.held():
            if self._cursor:
                yield
                return
            try:
                with closing(self.cursor()) as self._cursor:
                    yield
            finally:
                self._cursor = None

    def write_if_free(self, write: Callable[[], object]) -> None:
        """Stores nothing, as derived facts are only kept of current programs."""

    def require_writable(self) -> None:
        raise ReadOnlyError("an earlier version can be looked at and compared, but nothing can be stored of it.")
