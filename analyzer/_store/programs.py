"""Adds programs to the tables and removes them."""

import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import chain, groupby, islice
from typing import Any, NamedTuple

import duckdb

from analyzer._model.rows import ROW_TYPES, Graph, Value, ValueType
from analyzer._model.stamps import READER_VERSION
from analyzer._store import dependencies
from analyzer._store.arrow_rows import ArrowRows
from analyzer._store.batch import Batch, Header, make_batch, table_of
from analyzer._store.database import FILE_TABLES, Database
from analyzer._store.library import query
from analyzer._store.sql_text import qualified

# The kind of id that each id column of a Graph's rows holds. This repeats the keys of `schema/`, so that an ingest
# need not import SQLAlchemy. A test compares them.
ID_COLUMNS = {
    "block_id": "block_id",
    "op_id": "op_id",
    "parent_op_id": "op_id",
    "value_id": "value_id",
    "source_id": "value_id",
    "attribute_set_id": "attribute_set_id",
}


def add_program(database: Database, header: Header, graph: Graph) -> int:
    """Stores a program, and returns its id. One with the same hash is not stored again."""
    return add_batches(database, [make_batch([(header, graph)])])[header.sha256]


def add_batches(database: Database, batches: Iterable[Batch]) -> dict[str, int]:
    """Stores some batches in one transaction, and returns the id of each of their programs by hash.

    A program that is stored already is skipped, unless an older reader read it.
    """
    ids: dict[str, int] = {}
    with database.transaction():
        next_ids = read_next_ids(database)
        first_new_id = next_ids["program_id"]
        for batch in batches:
            ids |= _add_batch(database, batch, next_ids) if batch.headers else {}
        if new_ids := range(first_new_id, next_ids["program_id"]):
            write_next_ids(database, next_ids)
            dependencies.add(database.connection, new_ids)
    return ids


def _add_batch(database: Database, batch: Batch, next_ids: dict[str, int]) -> dict[str, int]:
    """Inserts the new programs of a batch, and advances `next_ids` past the ids that they take."""
    stored = database.all(query("programs.by_hashes"), digests=[header.sha256 for header in batch.headers])
    ids = {sha256: program_id for sha256, program_id, version in stored if version >= READER_VERSION}
    stale = {program_id: sha256 for sha256, program_id, _ in stored if sha256 not in ids}
    firsts: dict[str, list[int | None]] = {name: [] for name in next_ids}
    added = []
    for header, counts in zip(batch.headers, batch.id_counts, strict=True):
        is_new = header.sha256 not in ids
        if is_new:
            ids[header.sha256] = next_ids["program_id"]
            added.append({**header._asdict(), "program_id": ids[header.sha256]})
        for name, count in (counts | {"program_id": 1}).items():
            firsts[name].append(next_ids[name] if is_new else None)
            next_ids[name] += count * is_new
    if added:
        insert_rows(database, "programs", [row | {"reader_version": READER_VERSION} for row in added])
        for name, table in batch.tables.items():
            _insert_renumbered(database, name, table, firsts)
    supersede(database, {old_id: ids[sha256] for old_id, sha256 in stale.items()})
    return ids


def supersede(database: Database, new_ids: dict[int, int]) -> None:
    """Replaces programs with newer readings of them, which take over their files.

    `new_ids` maps each old id to the new one.
    """
    for old, new in new_ids.items():
        database.execute("UPDATE main.files SET program_id = $new WHERE program_id = $old", new=new, old=old)
    remove_programs(database, list(new_ids))


def read_next_ids(database: Database) -> dict[str, int]:
    """The next unused id of each kind, by the name of its column."""
    return dict.fromkeys(("program_id", *ID_COLUMNS.values()), 1) | dict(database.all("FROM _internal._next_ids"))


def write_next_ids(database: Database, next_ids: dict[str, int]) -> None:
    database.execute("DELETE FROM _internal._next_ids")
    insert_rows(database, "_next_ids", [{"name": name, "next_id": id_} for name, id_ in next_ids.items()])


def insert_rows(database: Database, table: str, rows: list[dict[str, Any]]) -> None:
    """Insert through Arrow, by column name. `table` must be one of our own names."""
    if rows:
        _insert(database, table, ArrowRows.of_dicts(rows), "FROM _incoming")


def _insert_renumbered(database: Database, name: str, table: ArrowRows, firsts: dict[str, list[int | None]]) -> None:
    """Inserts one table of a batch, adding each program's first ids to those that count from 0.

    `firsts` has None for a program to skip. It uses list lookups, as a join would not keep the rows in program order.
    """
    counters = {column: ID_COLUMNS.get(column) for column in table.column_names if column != "member"}
    columns = [f'"{c}" + ${counter}[member + 1] AS {c}' if counter else f'"{c}"' for c, counter in counters.items()]
    _insert(
        database,
        name,
        table,
        f"SELECT $program_id[member + 1] AS program_id, {', '.join(columns)} FROM _incoming "
        "WHERE program_id IS NOT NULL",
        **{counter: firsts[counter] for counter in ("program_id", *counters.values()) if counter},
    )


def _insert(database: Database, name: str, table: ArrowRows, select: str, **parameters: Any) -> None:
    with database.incoming(table):
        database.execute(f"INSERT INTO {qualified(name)} BY NAME {select}", **parameters)


def program_tables(database: Database) -> list[str]:
    """Our tables whose rows belong to a program."""
    return database.column(query("store.program_tables"))


def show_only(
    cursor: duckdb.DuckDBPyConnection, sources: Mapping[str, str], program_ids: Collection[int], among: Iterable[int]
) -> None:
    """Hides tables from a cursor behind TEMP views of only some programs, which also holds inside stored views.

    `sources` has the SQL for the rows of each table, and `among` the ids of all programs.
    """
    first, last = min(program_ids, default=0), max(program_ids, default=0)
    condition = f"program_id BETWEEN {first} AND {last}"
    if sum(first <= id_ <= last for id_ in among) > len(program_ids):
        condition += f" AND program_id IN (SELECT unnest({list(program_ids)}))"
    for table, source in sources.items():
        cursor.execute(f"CREATE OR REPLACE TEMP VIEW {table} AS FROM {source} WHERE {condition}")


def delete_rows(database: Database, table: str, program_ids: Sequence[int]) -> None:
    """Deletes the rows that some programs have in one of our own tables."""
    database.execute(f"DELETE FROM {qualified(table)} WHERE _chosen(program_id, $ids)", ids=list(program_ids))


def remove_programs(database: Database, program_ids: Sequence[int], sparing: str = "") -> None:
    """Deletes all rows of some programs, apart from those in the table that it is `sparing`."""
    if program_ids:
        with database.transaction():
            for table in sorted(set(program_tables(database)) - {sparing}):
                delete_rows(database, table, program_ids)
            for table in (*FILE_TABLES, "_rule_results"):
                database.execute(f"DELETE FROM {qualified(table)} WHERE path NOT IN (SELECT path FROM main.files)")


def stored_graph(database: Database, program_id: int) -> Graph:
    """Loads a stored program as a Graph, with the database's ids."""
    return graphs_of(graph_rows(database, [program_id]))[program_id]


class GraphRows(NamedTuple):
    """The stored rows of some programs, in a form that is cheap to send to another process."""

    headers: list[tuple[int, str, str | None]]
    tables: dict[str, ArrowRows]


def graph_rows(database: Database, program_ids: Sequence[int]) -> GraphRows:
    chosen, ids, tables = "WHERE _chosen(program_id, $ids)", list(program_ids), {}
    for name, row_type in ROW_TYPES.items():
        table = database.rows_of(table_of(name), "rowid AS place, *")
        # As text, equal types are cheap to fetch and to tell apart.
        fields = [
            "to_json([kind, dtype, shape::VARCHAR])::VARCHAR"
            if (row_type, field_name) == (Value, "type")
            else f'"{field_name}"'
            for field_name in row_type.__struct_fields__
        ]
        sql = f"SELECT program_id, {', '.join(fields)} FROM {table} {chosen} ORDER BY place"
        with database.held():
            tables[name] = ArrowRows(database.connection.sql(sql, params={"ids": ids}))
    sql = f"SELECT program_id, format, version FROM main.programs {chosen} ORDER BY program_id"
    return GraphRows(database.all(sql, ids=ids), tables)


def graphs_of(rows: GraphRows) -> dict[int, Graph]:
    """Builds a Graph for each program in the rows, by program id."""
    graphs = {program_id: Graph(format, version) for program_id, format, version in rows.headers}
    for name, row_type in ROW_TYPES.items():
        owners, *columns = rows.tables[name].columns()
        if row_type is Value:
            place = Value.__struct_fields__.index("type")
            columns[place] = list(map(_value_type, columns[place]))
        cells = chain.from_iterable(zip(*columns, strict=True))
        for program_id, run in groupby(owners):
            getattr(graphs[program_id], name).cells += islice(cells, len(list(run)) * len(columns))
    return graphs


@lru_cache(1 << 12)
def _value_type(text: str) -> ValueType:
    kind, dtype, shape = json.loads(text)
    return ValueType(kind, dtype, shape and tuple(json.loads(shape)))
