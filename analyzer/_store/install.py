"""Puts this version's SQL library, op catalog and column comments into a database, and renews derived facts."""

import json
from collections.abc import Sequence

import duckdb
import msgspec
import pyarrow as pa

from analyzer import schema
from analyzer._model import catalog
from analyzer._store import library, template
from analyzer._store.quoting import identifier, literal


def refresh(connection: duckdb.DuckDBPyConnection) -> None:
    """Run it in a transaction. It replaces only what `_library` lists."""
    for type_, name in connection.execute("FROM main._library WHERE type SIMILAR TO 'VIEW|MACRO.*'").fetchall():
        kind = {"VIEW": "VIEW", "MACRO": "MACRO"}.get(type_, "MACRO TABLE")
        connection.execute(f"DROP {kind} IF EXISTS main.{identifier(name)}")
    installed = [("FINGERPRINT", library.fingerprint()), ("EDITION", str(template.edition()))]
    installed += [("TABLE", name) for name in schema.metadata.tables]
    comments = []
    for definition in library.definitions():
        connection.execute(definition.sql)
        installed.append((definition.type, definition.name))
        comments.append((definition.type, definition.name, definition.comment))
    for table in schema.metadata.tables.values():
        comments.append(("TABLE", table.name, table.comment or ""))
        comments += [("COLUMN", f'{table.name}."{column.name}"', column.comment or "") for column in table.c]
    connection.execute(";".join(f"COMMENT ON {t} main.{name} IS {literal(text)}" for t, name, text in comments))
    installed += connection.execute("FROM main._library WHERE type = 'FOLDER'").fetchall()
    _replace_rows(connection, "_library", ["type", "name"], installed)
    connection.execute("CREATE TEMP TABLE _former_catalog AS FROM main.op_catalog")
    _replace_rows(connection, "op_catalog", schema.op_catalog.c.keys(), _op_rows())
    _replace_rows(connection, "op_slots", schema.op_slots.c.keys(), _slot_rows())
    traits = [(dialect, *msgspec.structs.astuple(own)) for dialect, own in catalog.stated_traits().items()]
    _replace_rows(connection, "dialects", schema.dialects.c.keys(), traits)
    connection.execute(library.query("store.follow_catalog"))


def _replace_rows(
    connection: duckdb.DuckDBPyConnection, table: str, columns: list[str], rows: Sequence[tuple[object, ...]]
) -> None:
    connection.register("_rows", pa.table([pa.array(column) for column in zip(*rows, strict=True)], columns))
    connection.execute(f"DELETE FROM main.{table}; INSERT INTO main.{table} BY NAME FROM _rows")
    connection.unregister("_rows")


def _op_rows() -> list[tuple[object, ...]]:
    fields = schema.op_catalog.c.keys()[1:]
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
