"""Facts that an analysis worked out without the write lock, to be stored afterwards if that is allowed."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

import duckdb

from analyzer._model.table import Row
from analyzer._store.arrow_rows import ArrowRows, incoming
from analyzer._store.database import Database
from analyzer._store.sql_text import identifier, qualified

_HOMES = {"path": "main.files", "program_id": "main.programs"}


class Derived(NamedTuple):
    """New rows for some tables. They replace all whose column `key` has one of the `keys`."""

    key: Literal["path", "program_id"]
    keys: Sequence[Any]
    rows: Mapping[str, list[ArrowRows]]  # by table, in batches


def batches_of(rows: Sequence[Row]) -> list[ArrowRows]:
    """Some rows as `Derived` holds them: one batch, or none if there are no rows."""
    return [ArrowRows.of_dicts(rows)] if rows else []


def keep(database: Database, *facts: Derived) -> None:
    """Stores derived facts, if the database can be written.

    Rows about a file or program that another process has removed meanwhile are left out.
    """

    def write() -> None:
        with database.transaction():
            for derived in facts:
                key = derived.key
                for name in derived.rows if derived.keys else ():
                    stored = qualified(name)
                    database.execute(f"DELETE FROM {stored} WHERE {key} IN (SELECT unnest($keys))", keys=derived.keys)
                    for batch in derived.rows[name]:
                        with database.incoming(batch):
                            database.execute(
                                f"INSERT INTO {stored} BY NAME FROM _incoming SEMI JOIN {_HOMES[key]} USING ({key})"
                            )

    if any(derived.keys for derived in facts):
        database.write_if_free(write)


def overlay(connection: duckdb.DuckDBPyConnection, derived: Derived, name: str, wanted: Sequence[Any]) -> str:
    """Makes a TEMP table with the rows of the wanted keys, fresh or else stored, and gives its name."""
    stored = f"{identifier(connection.execute('SELECT current_database()').fetchall()[0][0])}.{qualified(name)}"
    connection.execute(
        f"CREATE TEMP TABLE _fresh_{name} AS FROM {stored} WHERE {derived.key} IN (SELECT unnest($1))",
        [sorted(set(wanted) - set(derived.keys))],
    )
    for batch in derived.rows[name]:
        with incoming(connection, batch):
            connection.execute(f"INSERT INTO temp._fresh_{name} BY NAME FROM _incoming")
    return f"temp._fresh_{name}"
