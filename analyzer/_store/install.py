"""Puts this version's SQL library, op catalog and column comments into a database."""

import json
from collections.abc import Sequence

import duckdb
import pyarrow as pa

from analyzer import catalog
from analyzer._errors import DatabaseError
from analyzer._store import library
from analyzer.schema import metadata
from analyzer.schema.catalog import op_catalog, op_slots


def refresh(connection: duckdb.DuckDBPyConnection) -> None:
    """Run it in a transaction. It replaces only what `_library` lists."""
    for type_, name in connection.execute("FROM main._library WHERE type SIMILAR TO 'VIEW|MACRO.*'").fetchall():
        kind = {"VIEW": "VIEW", "MACRO": "MACRO"}.get(type_, "MACRO TABLE")
        connection.execute(f"DROP {kind} IF EXISTS main.{identifier(name)}")
    installed = [("FINGERPRINT", library.fingerprint()), *(("TABLE", name) for name in metadata.tables)]
    comments = []
    for definition in library.definitions():
        try:
            connection.execute(definition.sql)
        except duckdb.CatalogException as error:
            if "already exists" not in str(error):
                raise
            raise DatabaseError(
                f"this version of opgraph needs the name {definition.name!r}, which an object of yours has. "
                "Rename yours with DuckDB, then open the database again."
            ) from None
        installed.append((definition.type, definition.name))
        comments.append((definition.type, definition.name, definition.comment))
    for table in metadata.tables.values():
        comments.append(("TABLE", table.name, table.comment or ""))
        comments += [("COLUMN", f'{table.name}."{column.name}"', column.comment or "") for column in table.c]
    connection.execute(";".join(f"COMMENT ON {t} main.{name} IS {literal(text)}" for t, name, text in comments))
    installed += connection.execute("FROM main._library WHERE type = 'FOLDER'").fetchall()
    _replace_rows(connection, "_library", ["type", "name"], installed)
    _replace_rows(connection, "op_catalog", op_catalog.c.keys(), _op_rows())
    _replace_rows(connection, "op_slots", op_slots.c.keys(), _slot_rows())


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(text: str) -> str:
    """COMMENT takes no parameters."""
    return "'" + text.replace("'", "''") + "'"


def _replace_rows(
    connection: duckdb.DuckDBPyConnection, table: str, columns: list[str], rows: Sequence[tuple[object, ...]]
) -> None:
    connection.register("_rows", pa.table([pa.array(column) for column in zip(*rows, strict=True)], columns))
    connection.execute(f"DELETE FROM main.{table}; INSERT INTO main.{table} BY NAME FROM _rows")
    connection.unregister("_rows")


def _op_rows() -> list[tuple[object, ...]]:
    fields = op_catalog.c.keys()[1:]
    return [
        (dialect, *(getattr(info, field) for field in fields))
        for dialect in catalog.dialects()
        for info in catalog.load(dialect).values()
    ]


def _slot_rows() -> list[tuple[object, ...]]:
    return [
        (
            dialect, info.op_type, direction, position, slot.name, slot.canonical, slot.takes_gradient,
            slot.is_list, slot.optional, slot.auxiliary, slot.saved, slot.writes,
            None if slot.default is None else json.dumps(slot.default, separators=(",", ":")),
        )
        for dialect in catalog.dialects()
        for info in catalog.load(dialect).values()
        for direction, slots in (("input", info.inputs), ("output", info.outputs), ("attribute", info.attributes))
        for position, slot in enumerate(slots)
    ]  # fmt: skip
