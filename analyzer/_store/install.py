"""Puts this version's SQL library, op catalog and column comments into a database, and renews derived facts."""

import json
from collections.abc import Iterator, Sequence

import duckdb

from analyzer import schema
from analyzer._model import catalog
from analyzer._model.catalog import families
from analyzer._model.catalog.training import training_role
from analyzer._model.kept_tables import KEPT_PREFIX
from analyzer._model.stamps import LIBRARY_EDITION
from analyzer._store import dependencies, library
from analyzer._store.arrow_rows import ArrowRows, incoming
from analyzer._store.sql_text import identifier, literal, qualified


def refresh(connection: duckdb.DuckDBPyConnection) -> None:
    """Installs the SQL library and the op catalog anew, and updates stored ops to match the catalog.

    Run it in a transaction. It replaces only what `_library` lists.
    """
    listed = set(connection.execute("FROM _internal._library").fetchall())
    if ("FINGERPRINT", library.fingerprint()) not in listed:
        _install_library(connection)
    _install_catalog(connection)
    dependencies.renew(connection, [id_ for (id_,) in connection.execute(library.query("programs.all_ids")).fetchall()])


def _install_library(connection: duckdb.DuckDBPyConnection) -> None:
    """Replaces the views and macros, and the comments on all tables and columns."""
    connection.execute(f"SET search_path = '{library.SEARCH_PATH}'")
    listed = "FROM _internal._library WHERE type SIMILAR TO 'VIEW|MACRO.*'"
    for type_, name in connection.execute(listed).fetchall():
        kind = {"VIEW": "VIEW", "MACRO": "MACRO"}.get(type_, "MACRO TABLE")
        connection.execute(f"DROP {kind} IF EXISTS {identifier(name)}")  # in whichever of our schemas it is
    installed = [("FINGERPRINT", library.fingerprint()), ("EDITION", str(LIBRARY_EDITION))]
    installed += [("TABLE", table.name) for table in schema.metadata.tables.values()]
    for definition in library.definitions():
        connection.execute(definition.sql)
        installed.append((definition.type, definition.name))
    connection.execute(";".join(f"COMMENT ON {thing} IS {literal(text)}" for thing, text in _comments(connection)))
    connection.execute("RESET search_path")
    connection.execute(library.query("store.unlist_library"))
    _insert(connection, "_library", ["type", "name"], installed)


def _install_catalog(connection: duckdb.DuckDBPyConnection) -> None:
    """Replaces the catalog's rows of the dialects that this process knows. Those of other frameworks stay."""
    known = catalog.stated_traits()
    connection.execute(library.query("store.keep_former_catalog"))
    for table in ("op_catalog", "op_slots", "dialects"):
        connection.execute(f"DELETE FROM main.{table} WHERE list_contains($1, dialect)", [list(known)])
    _insert(connection, "op_catalog", schema.op_catalog.c.keys(), _op_rows())
    _insert(connection, "op_slots", schema.op_slots.c.keys(), _slot_rows())
    columns = schema.dialects.c.keys()
    traits = [(dialect, *(getattr(known[dialect], name) for name in columns[1:])) for dialect in known]
    _insert(connection, "dialects", columns, traits)
    for dialect, digest in catalog.outside_dialects().items():
        connection.execute(library.query("store.unlist"), {"type": library.dialect_entry(dialect)})
        _insert(connection, "_library", ["type", "name"], [(library.dialect_entry(dialect), digest)])
    for ops in ("main.ops", f"_internal.{KEPT_PREFIX}ops AS ops"):
        connection.execute(library.query("store.follow_catalog").replace("UPDATE main.ops", f"UPDATE {ops}"))
    connection.execute("DROP TABLE _former_catalog")


def _comments(connection: duckdb.DuckDBPyConnection) -> Iterator[tuple[str, str]]:
    """Yields each object and column to describe, as `COMMENT ON` names it, with its description."""
    for table in schema.metadata.tables.values():
        yield f"TABLE {qualified(table.name)}", table.comment or ""
        yield from ((f"COLUMN {qualified(table.name)}.{identifier(c.name)}", c.comment or "") for c in table.c)
    meanings = library.glossary()["columns"]
    for definition in library.definitions():
        yield f"{definition.type} {identifier(definition.name)}", definition.comment
        if definition.type == "VIEW" and not definition.name.startswith("_"):
            for column in connection.sql(f"FROM main.{definition.name}").columns:
                meaning = meanings.get(definition.name, {}).get(column) or meanings["any"][column]
                yield f"COLUMN main.{definition.name}.{identifier(column)}", meaning


def _insert(
    connection: duckdb.DuckDBPyConnection, table: str, columns: list[str], rows: Sequence[tuple[object, ...]]
) -> None:
    with incoming(connection, ArrowRows.of_columns(dict(zip(columns, zip(*rows, strict=True), strict=True)))):
        connection.execute(f"INSERT INTO {qualified(table)} BY NAME FROM _incoming")


def _op_rows() -> list[tuple[object, ...]]:
    """The rows of `op_catalog`."""
    fields = schema.op_catalog.c.keys()[1:-2]
    return [
        (
            dialect,
            *(getattr(info, field) for field in fields),
            families.family_of(info.kind, info.category),
            training_role(info.kind),
        )
        for dialect in catalog.dialects()
        for info in catalog.load(dialect).values()
    ]


def _slot_rows() -> list[tuple[object, ...]]:
    """The rows of `op_slots`."""
    slots = [named for dialect in catalog.dialects() for named in _named_slots(dialect)]
    # What one format keeps as a flag, another may keep as a number.
    flags = {role for *_, slot, role in slots if isinstance(slot.default, bool)}
    typed = (named for named in slots if catalog.traits(named[0]).has_typed_defaults)
    flags -= {role for *_, slot, role in typed if type(slot.default) in (int, float)}
    return [
        (
            dialect, info.op_type, direction, position, slot.name, slot.canonical, slot.takes_gradient,
            slot.is_list, slot.optional, slot.auxiliary, slot.saved, slot.writes,
            None if slot.default is None else json.dumps(slot.default, separators=(",", ":")),
            role, families.form(info, catalog.traits(dialect), role, role in flags), slot.variadic,
        )
        for dialect, info, direction, position, slot, role in slots
    ]  # fmt: skip


def _named_slots(dialect: str) -> Iterator[tuple[str, catalog.OpInfo, str, int, catalog.Slot, str]]:
    """Yields each input, output and attribute of each op of a dialect, with its role in the op's family."""
    for info in catalog.load(dialect).values():
        family = families.family_of(info.kind, info.category)
        former = set(families.described(family).former_slots.get(dialect, ())) - {slot.name for slot in info.inputs}
        inputs = (*info.inputs, *(catalog.Slot(name, optional=True) for name in sorted(former)))
        for direction, slots_of_direction in (
            ("input", inputs),
            ("output", info.outputs),
            ("attribute", info.attributes),
        ):
            for position, slot in enumerate(slots_of_direction):
                name = slot.canonical or slot.name
                role = (
                    families.role(family, info.kind, name) if direction == "input" else families.argument(family, name)
                )
                yield dialect, info, direction, position, slot, role
