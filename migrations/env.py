"""Alembic's entry point, for opgraph's own upgrades and for the `alembic` command."""

import os
from contextlib import closing
from typing import Any

import duckdb
from alembic import context
from alembic.ddl.impl import DefaultImpl

from analyzer import schema
from analyzer._store import database_file, engine, name_clashes
from analyzer._store.library import library_table


class DuckDBImpl(DefaultImpl):
    """Alembic registers its support for a dialect when such a class is defined."""

    __dialect__ = "duckdb"
    transactional_ddl = True


def _is_ours(name: str | None, type_: str, parents: Any) -> bool:
    return (
        name in (None, "_internal")
        if type_ == "schema"
        else type_ != "table" or parents["schema_qualified_table_name"] in schema.metadata.tables
    )


def _is_in_the_database(thing: Any, name: str | None, type_: str, *_: Any) -> bool:
    return type_ != "foreign_key_constraint"


def _run(connection: duckdb.DuckDBPyConnection) -> None:
    """In one transaction, so that a crash leaves the old schema whole."""
    with engine.over(connection.cursor).begin() as transaction:
        before = set(transaction.exec_driver_sql("SHOW TABLES").scalars())
        context.configure(
            transaction,
            target_metadata=schema.metadata,
            include_schemas=True,
            include_name=_is_ours,
            include_object=_is_in_the_database,
        )
        context.run_migrations()
        # Listed at once, or after a crash a new table could be taken for the user's.
        listing = library_table(transaction.connection.driver_connection)
        for name in set(transaction.exec_driver_sql("SHOW TABLES").scalars()) - before - {"alembic_version"}:
            transaction.exec_driver_sql(f"INSERT INTO {listing} VALUES ('TABLE', '{name}')")


if given := context.config.attributes.get("connection"):
    _run(given)
else:
    path = context.get_x_argument(as_dictionary=True).get("db") or os.environ.get("OPGRAPH_DB", "opgraph.duckdb")
    with closing(duckdb.connect(path)) as opened:
        database_file.is_current(opened, path)  # refuses a database that is someone else's, or newer
        if "destination_rev" in context._proxy.context_opts:  # type: ignore[attr-defined]
            name_clashes.make_room(opened)
        _run(opened)
