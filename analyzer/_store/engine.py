"""SQLAlchemy on a DuckDB connection that is open already."""

from collections.abc import Callable
from typing import Any

import duckdb
import sqlalchemy as sa
from duckdb_engine import ConnectionWrapper, Dialect
from sqlalchemy.dialects import registry
from sqlalchemy.dialects.postgresql.base import PGDDLCompiler
from sqlalchemy.engine.default import DefaultDialect

from analyzer._store.sql_text import identifier, literal

_TYPES: dict[str, Any] = {
    "INTEGER": sa.Integer, "BIGINT": sa.BigInteger, "VARCHAR": sa.Text, "BOOLEAN": sa.Boolean, "DOUBLE": sa.Double,
    "TIMESTAMP": sa.DateTime, "DATE": sa.Date, "FLOAT": sa.Float, "BLOB": sa.LargeBinary, "DECIMAL": sa.Numeric,
    "TINYINT": sa.SmallInteger, "SMALLINT": sa.SmallInteger, "HUGEINT": sa.BigInteger, "UBIGINT": sa.BigInteger,
}  # fmt: skip


class _DDLCompiler(PGDDLCompiler):
    """Writes CREATE TABLE and DROP TABLE for DuckDB.

    DuckDB has no SERIAL, so an integer key counts by a sequence that comes and goes with its table.
    """

    def get_column_specification(self, column: sa.Column[Any], **options: Any) -> str:
        if not _counts_itself(column.table) or column is not column.table.autoincrement_column:
            return str(super().get_column_specification(column, **options))  # type: ignore[no-untyped-call]
        type_ = self.dialect.type_compiler_instance.process(column.type)
        default = f"nextval({literal(self._sequence_of(column.table))})"
        return f"{self.preparer.format_column(column)} {type_} DEFAULT {default} NOT NULL"

    def visit_create_table(self, create: Any, **options: Any) -> str:
        before = f"CREATE SEQUENCE IF NOT EXISTS {self._sequence_of(create.element)};" * _counts_itself(create.element)
        return before + str(super().visit_create_table(create, **options))  # type: ignore[no-untyped-call]

    def visit_drop_table(self, drop: Any, **options: Any) -> str:
        after = f"; DROP SEQUENCE IF EXISTS {self._sequence_of(drop.element)}" * _counts_itself(drop.element)
        return str(super().visit_drop_table(drop, **options)) + after  # type: ignore[no-untyped-call]

    def _sequence_of(self, table: sa.Table) -> str:
        return ".".join(identifier(name) for name in (table.schema, f"{table.name}_key_sequence") if name)


def _counts_itself(table: sa.Table) -> bool:
    """Whether the table has an autoincrement key without a default, which therefore needs a sequence."""
    key = table.autoincrement_column
    return key is not None and key.default is None and key.server_default is None


class ReflectingDialect(Dialect):
    """A SQLAlchemy dialect that reflects tables and views through DuckDB's own catalog.

    duckdb-engine reflects through PostgreSQL's catalog, of which DuckDB has too little.
    """

    supports_statement_cache = False
    supports_comments = False  # they are installed with the SQL library, and are no part of a revision
    ddl_compiler = _DDLCompiler
    read_only = False  # the file may be open for writing all the same, by another Repository of this process
    after_commit: Callable[[], None]

    def do_begin(self, connection: Any) -> None:
        connection.execute("BEGIN TRANSACTION READ ONLY" if self.read_only else "BEGIN")

    def do_commit(self, connection: Any) -> None:
        connection.commit()
        self.after_commit()

    def get_schema_names(self, connection: sa.Connection, **_: Any) -> list[str]:
        return [name for (name,) in _about(connection, "SELECT schema_name FROM duckdb_schemas() WHERE TRUE", None)]

    def get_table_names(self, connection: sa.Connection, schema: str | None = None, **_: Any) -> list[str]:
        return [
            name
            for (name,) in _about(connection, "SELECT table_name FROM duckdb_tables() WHERE TRUE", schema or "main")
        ]

    def get_view_names(self, connection: sa.Connection, schema: str | None = None, *_: Any, **__: Any) -> list[str]:
        views = _about(connection, "SELECT view_name FROM duckdb_views() WHERE NOT internal", schema or "main")
        return [name for (name,) in views]

    def get_view_definition(
        self, connection: sa.Connection, view_name: str, schema: str | None = None, **_: Any
    ) -> str:
        sql = "SELECT sql FROM duckdb_views() WHERE view_name = $1"
        for (definition,) in _about(connection, sql, schema or "main", view_name):
            return str(definition)
        raise sa.exc.NoSuchTableError(view_name)

    def has_table(self, connection: sa.Connection, table_name: str, schema: str | None = None, **_: Any) -> bool:
        return table_name in self.get_table_names(connection, schema) + self.get_view_names(connection, schema)

    def get_columns(self, connection: sa.Connection, table_name: str, schema: str | None = None, **_: Any) -> list[Any]:
        sql = "SELECT column_name, data_type, is_nullable, comment FROM duckdb_columns() WHERE table_name = $1"
        if not (rows := _about(connection, sql, schema or "main", table_name, order="column_index")):
            raise sa.exc.NoSuchTableError(table_name)
        return [
            {"name": name, "type": _type(type_), "nullable": null, "default": None, "comment": comment}
            for name, type_, null, comment in rows
        ]

    def get_pk_constraint(self, connection: sa.Connection, table_name: str, schema: str | None = None, **_: Any) -> Any:
        sql = "SELECT constraint_column_names FROM duckdb_constraints() WHERE (table_name, constraint_type) = ($1, $2)"
        keys = _about(connection, sql, schema or "main", table_name, "PRIMARY KEY")
        return {"name": None, "constrained_columns": [name for (names,) in keys for name in names]}

    def _no_rows(self, *_: Any, **__: Any) -> list[Any]:
        return []

    get_foreign_keys = get_indexes = get_unique_constraints = get_check_constraints = _no_rows

    get_materialized_view_names = get_temp_table_names = get_temp_view_names = _no_rows

    def get_table_comment(self, *_: Any, **__: Any) -> Any:
        return {"text": None}

    def get_table_options(self, *_: Any, **__: Any) -> dict[str, Any]:
        return {}


# PostgreSQL's dialect asks for all tables at once. The default asks the methods above, table by table.
for _method in filter(lambda name: name.startswith("get_multi_"), vars(DefaultDialect)):
    setattr(ReflectingDialect, _method, getattr(DefaultDialect, _method))


registry.register("duckdb.opgraph", __name__, "ReflectingDialect")


def over(
    cursor: Callable[[], duckdb.DuckDBPyConnection],
    after_commit: Callable[[], None] = lambda: None,
    read_only: bool = False,
) -> sa.Engine:
    """A SQLAlchemy engine that gets each of its connections by calling `cursor`."""
    engine = sa.create_engine("duckdb+opgraph://", creator=lambda: ConnectionWrapper(cursor()), poolclass=sa.NullPool)
    assert isinstance(engine.dialect, ReflectingDialect)
    engine.dialect.after_commit, engine.dialect.read_only = after_commit, read_only
    return engine


def _type(name: str) -> Any:
    return (
        sa.ARRAY(_type(name[:-2])) if name.endswith("[]") else _TYPES.get(name.partition("(")[0], sa.types.NullType)()
    )


def _about(connection: sa.Connection, sql: str, schema: str | None, *values: str, order: str = "1") -> list[Any]:
    """Runs a query of DuckDB's catalog, narrowed to this database and to the schema, if one is given."""
    within = "" if schema is None else f"AND schema_name = {literal(schema)}"
    return list(
        connection.exec_driver_sql(f"{sql} AND database_name = current_database() {within} ORDER BY {order}", values)
    )
