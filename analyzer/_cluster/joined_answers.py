"""Joins what the shards answer into one result."""

from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager

import duckdb
import pyarrow as pa

from analyzer._cluster.shard_assignment import Entry
from analyzer._model.errors import DatabaseError, QueryError
from analyzer._model.findings import worst_first
from analyzer._model.table import TEXT, Table


def statuses(paths: list[str], before: Mapping[int, list[Entry]], after: Mapping[int, list[Entry]]) -> Table:
    """The status of each file of an ingest, from the shards' listings before and after it.

    The tasks cannot report it, since one that is redone finds its files stored already.
    """
    held = {entry.path: entry.sha256 for entries in before.values() for entry in entries}
    seen = set(held.values())
    now = {entry.path: (shard, entry) for shard, entries in after.items() for entry in entries}
    rows = []
    for shard, entry in (now[path] for path in paths if path in now):
        if entry.sha256 is None:
            status = "unreadable"
        elif held.get(entry.path) == entry.sha256:
            status = "unchanged"
        else:
            status = "duplicate" if entry.sha256 in seen else "stored"
        seen.add(entry.sha256)
        rows.append((entry.path, status, entry.program_id, entry.name, entry.error, shard, entry.other_format))
    dtypes = {"path": TEXT, "status": TEXT, "program_id": "Int32", "name": TEXT, "error": TEXT, "shard": "int64"}
    return Table.of_tuples(dtypes | {"other_format": TEXT}, sorted(rows))


def findings(by_shard: Mapping[int, Table]) -> Table:
    """Joins the shards' findings, in the order of one machine's audit.

    A file's findings are all in one shard, and keep their order.
    """
    rows = [row | {"shard": shard} for shard, found in by_shard.items() for row in found.rows]
    rows.sort(key=lambda row: (worst_first(row), row["rule"], row["path"] is None, row["path"], row["shard"]))
    return Table({**next(iter(by_shard.values())).dtypes, "shard": "int64"}, rows)


@contextmanager
def combined(tables: Mapping[int, pa.Table], combine: str | None) -> Iterator[duckdb.DuckDBPyConnection]:
    """Runs the final query in a database that holds nothing but `results`, and can reach no file."""
    settings: dict[str, str | bool | int | float | list[str]] = {
        "enable_external_access": False,
        "python_enable_replacements": False,
        "lock_configuration": True,
    }
    try:
        with closing(duckdb.connect(config=settings)) as connection:
            parts = [_with_origin(shard, table) for shard, table in tables.items()]
            connection.register("results", pa.concat_tables(parts, promote_options="permissive"))
            if combine is not None and not connection.extract_statements(combine):
                raise DatabaseError("the combining query is empty.")
            yield connection.execute(combine or "FROM results")
    except pa.ArrowException as error:
        raise DatabaseError(f"the shards gave columns of different types: {error}. Cast them to one type.") from None
    except duckdb.Error as error:
        raise QueryError(f"the combining query, which reads only the table `results`, failed: {error}") from error


def _with_origin(shard: int, table: pa.Table) -> pa.Table:
    """The table with a `shard` column in front, and a number added to each column name that repeats."""
    names = ["shard"]
    for name in table.column_names:
        names.append(f"{name}_{len(names)}" if name.lower() in map(str.lower, names) else name)
    return table.add_column(0, "shard", pa.repeat(shard, len(table))).rename_columns(names)
