"""Runs a user's SQL. The read-only transaction guards the tables, and the settings that `opening` locks all else."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import duckdb

from analyzer._model.errors import DatabaseError, QueryError, close_matches

_READING = {"SELECT", "EXPLAIN", "MULTI"}  # PIVOT parses as MULTI
# These prepare for a later query, and are gone when the cursor is.
_PREPARING = re.compile(
    r"(\s|--.*\n|/\*.*?\*/)*(CREATE(\s+OR\s+REPLACE)?\s+TEMP(ORARY)?|SET\s+VARIABLE)\s", re.IGNORECASE
)
_UNKNOWN = re.compile(r"Catalog Error: [\w ]+ with name \"?([^ \"]+)\"? does not exist!(\s*Did you mean .*\?)?")


@contextmanager
def results(
    cursor: duckdb.DuckDBPyConnection, sql: str, parameters: Any
) -> Iterator[Iterator[duckdb.DuckDBPyConnection]]:
    """Gives the cursor once for each query, to fetch from. Each takes the named parameters that it mentions."""
    statements = cursor.extract_statements(sql)
    is_query = [statement.type.name in _READING for statement in statements]
    for statement, reads in zip(statements, is_query, strict=True):
        if not reads and not (any(is_query) and _PREPARING.match(statement.query)):
            raise DatabaseError(f"only queries that read are allowed, not {statement.type.name}.")
    if not statements:
        raise DatabaseError("the query is empty.")
    if isinstance(parameters, Mapping):
        mentioned = {name.lower() for statement in statements for name in statement.named_parameters}
        if unused := [name for name in parameters if name.lower() not in mentioned]:
            raise DatabaseError(f"the query has no ${unused[0]}.{close_matches(unused[0], mentioned)}")

    def run() -> Iterator[duckdb.DuckDBPyConnection]:
        for statement, reads in zip(statements, is_query, strict=True):
            wanted = {name.lower() for name in statement.named_parameters}
            own = parameters if wanted else None
            if isinstance(own, Mapping):
                own = {name: value for name, value in own.items() if name.lower() in wanted}
            cursor.execute(statement, own)
            if reads:
                yield cursor

    cursor.execute("BEGIN TRANSACTION READ ONLY")
    try:
        yield run()
    except duckdb.CatalogException as error:
        cursor.rollback()
        raise QueryError(_with_close_matches(cursor, str(error))) from error
    finally:
        with suppress(duckdb.Error):
            cursor.rollback()


def _with_close_matches(cursor: duckdb.DuckDBPyConnection, message: str) -> str:
    """DuckDB's own guess may be an internal name, or one of PostgreSQL's catalog."""
    if not (unknown := _UNKNOWN.search(message)):
        return message
    names = [name for (name,) in cursor.execute("SELECT name FROM _documentation()").fetchall()]
    hint = close_matches(unknown[1].lower(), names)
    if not hint and "Function" in unknown[0]:  # probably one of DuckDB's own
        return message
    return message.replace(unknown[0], f"there is no {unknown[1]!r}.{hint or ' `opgraph schema` lists the names.'}")
