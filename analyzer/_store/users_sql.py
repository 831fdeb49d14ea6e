"""Runs a user's SQL. A read-only transaction guards the tables, and the connection's locked settings all else."""

import re
from collections.abc import Iterator, Mapping, Set
from contextlib import contextmanager, suppress
from typing import Any

import duckdb

from analyzer._model.errors import DatabaseError, QueryError, close_matches
from analyzer._store import library
from analyzer._store.sql_text import identifier, words

_READING = {"SELECT", "EXPLAIN", "MULTI"}  # PIVOT parses as MULTI
# Statements that are allowed because they only prepare for a later query, and what they make ends with the cursor.
_PREPARING = re.compile(r"(create( or replace)?( local)? temp(orary)?|set variable) ")
_UNKNOWN = re.compile(r"Catalog Error: [\w ]+ with name \"?([^ \"]+)\"? does not exist!(\s*Did you mean .*\?)?")


@contextmanager
def results(
    cursor: duckdb.DuckDBPyConnection, sql: str, parameters: Any
) -> Iterator[Iterator[duckdb.DuckDBPyConnection]]:
    """Runs the statements in a read-only transaction, and gives the cursor once for each query, to fetch from.

    Each statement takes the named parameters that it mentions.
    """
    statements = cursor.extract_statements(sql)
    is_query = [statement.type.name in _READING for statement in statements]
    for statement, reads in zip(statements, is_query, strict=True):
        if not reads and not (any(is_query) and _PREPARING.match(" ".join(words(statement.query)))):
            raise DatabaseError(f"only queries that read are allowed, not {statement.type.name}.")
    if not statements:
        raise DatabaseError("the query is empty.")
    parameters = _plain_parameters(parameters, statements)
    if isinstance(parameters, Mapping):
        mentioned = {name.lower() for statement in statements for name in statement.named_parameters}
        if unused := [name for name in parameters if name.lower() not in mentioned]:
            raise DatabaseError(f"the query has no ${unused[0]}.{close_matches(unused[0], mentioned)}")

    def run() -> Iterator[duckdb.DuckDBPyConnection]:
        for statement, reads in zip(statements, is_query, strict=True):
            wanted = {name.lower() for name in statement.named_parameters}
            bound = parameters if wanted else None
            if isinstance(bound, Mapping):
                bound = {name: value for name, value in bound.items() if name.lower() in wanted}
            cursor.execute(statement, bound)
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


def add_tables(cursor: duckdb.DuckDBPyConnection, tables: Mapping[str, Any]) -> None:
    """Copies a user's DataFrames or Arrow tables into TEMP tables, which end with the cursor.

    A TEMP table would hide a stored one even inside our views, so a name that is in use is refused.
    """
    from analyzer._store.arrow_rows import incoming

    if not isinstance(tables, Mapping):
        raise DatabaseError('`tables` takes frames by name, as in tables={"teams": frame}.')
    taken = {name.lower() for (name,) in cursor.execute("SELECT table_name FROM information_schema.tables").fetchall()}
    for name, frame in tables.items():
        if not isinstance(name, str) or not name or name.startswith("_") or not name.isprintable():
            raise DatabaseError(f"{name!r} cannot name a table. Give a text that does not start with an underscore.")
        if name.lower() in taken:
            raise DatabaseError(f"there is a table or a view named {name!r} already. Give your frame another name.")
        taken.add(name.lower())
        with incoming(cursor, _as_table(name, frame)):
            cursor.execute(f"CREATE TEMP TABLE {identifier(name)} AS FROM _incoming")


def _as_table(name: str, frame: Any) -> Any:
    """A user's frame as DuckDB should read it. DuckDB ignores a DataFrame's index, so a named one becomes columns."""
    if hasattr(frame, "reset_index") and hasattr(frame, "columns"):
        levels = [level for level in frame.index.names if level is not None and level not in frame.columns]
        return frame.reset_index(levels) if levels else frame
    if hasattr(frame, "__arrow_c_stream__") and not hasattr(frame, "to_frame"):  # a Series has that, and no columns
        return frame
    raise DatabaseError(f"the table {name!r} must be a DataFrame or an Arrow table, and is a {type(frame).__name__}.")


def _plain_parameters(parameters: Any, statements: list[Any]) -> Any:
    """Converts a user's parameters to values that DuckDB can bind.

    A row of a DataFrame fills named placeholders by its labels, and numbered ones in its order.
    """
    has_names = any(not name.isdigit() for statement in statements for name in statement.named_parameters)
    if has_names and hasattr(parameters, "to_dict"):
        wanted = {name.lower() for statement in statements for name in statement.named_parameters}
        parameters = {name: value for name, value in parameters.to_dict().items() if str(name).lower() in wanted}
    return _plain(parameters)


def _plain(value: Any) -> Any:
    """The value with Python's own numbers and lists in place of those of NumPy and pandas."""
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    if getattr(getattr(value, "dtype", None), "kind", None) in ("M", "m"):  # `tolist` would give nanoseconds
        return value
    value = value.tolist() if hasattr(value, "tolist") else value
    return list(map(_plain, value)) if isinstance(value, list | tuple | range | Set) else value


def _with_close_matches(cursor: duckdb.DuckDBPyConnection, message: str) -> str:
    """Rewrites DuckDB's error about an unknown name so that it suggests documented names.

    DuckDB's own guess may be an internal name, or one of PostgreSQL's catalog.
    """
    if not (unknown := _UNKNOWN.search(message)):
        return message
    types = dict(cursor.execute("SELECT lower(name), type FROM _documentation()").fetchall())
    if (name := unknown[1].lower()) in types:
        return message.replace(unknown[0], _how_to_use(name, types[name]))
    hint = close_matches(name, types)
    if not hint and "Function" in unknown[0]:  # probably one of DuckDB's own
        return message
    return message.replace(unknown[0], f"there is no {unknown[1]!r}.{hint or ' `opgraph schema` lists the names.'}")


def _how_to_use(name: str, type_: str) -> str:
    """Says what a name is that a query has used as something else, such as a macro as a table."""
    more = f"`opgraph schema {name}` describes it."
    if type_ != "macro":
        return f"{name!r} is a {type_}, and takes no parentheses: FROM {name}. {more}"
    for ours in library.definitions():
        if ours.name == name:
            clause = "FROM" if ours.type == "MACRO TABLE" else "SELECT"
            return f"{name!r} is a macro. Call it with its arguments: {clause} {ours.signature}. {more}"
    return f"{name!r} is a macro. Call it with its arguments: {name}(...). {more}"
