"""SQLAlchemy on a DuckDB connection that is open already."""

from typing import Any

import duckdb
import sqlalchemy as sa
from duckdb_engine import ConnectionWrapper, Dialect
from sqlalchemy.dialects import registry
from sqlalchemy.engine.default import DefaultDialect

_TYPES: dict[str, Any] = {
    "INTEGER": sa.Integer, "BIGINT": sa.BigInteger, "VARCHAR": sa.Text, "BOOLEAN": sa.Boolean, "DOUBLE": sa.Double,
    "TIMESTAMP": sa.DateTime,
}  # fmt: skip


class ReflectingDialect(Dialect):
    """duckdb-engine reflects through PostgreSQL's catalog, of which DuckDB has too little. This asks DuckDB's own."""

    supports_statement_cache = False
    supports_comments = False  # they are installed with the SQL library, and are no part of a revision

    def get_columns(self, connection: sa.Connection, table_name: str, schema: str | None = None, **_: Any) -> list[Any]:
        rows = connection.exec_driver_sql(
            "SELECT column_name, data_type, is_nullable FROM duckdb_columns() "
            "WHERE (database_name, schema_name, table_name) = (current_database(), $1, $2) ORDER BY column_index",
            (schema or "main", table_name),
        )
        columns = [
            {"name": name, "type": _type(type_), "nullable": null, "default": None} for name, type_, null in rows
        ]
        if not columns:
            raise sa.exc.NoSuchTableError(table_name)
        return columns

    def get_pk_constraint(self, *_: Any, **__: Any) -> Any:
        return {"name": None, "constrained_columns": []}

    def _no_rows(self, *_: Any, **__: Any) -> list[Any]:
        return []

    get_foreign_keys = get_indexes = get_unique_constraints = get_check_constraints = _no_rows

    def get_table_comment(self, *_: Any, **__: Any) -> Any:
        return {"text": None}

    def get_table_options(self, *_: Any, **__: Any) -> dict[str, Any]:
        return {}


# PostgreSQL's dialect asks for all tables at once. The default asks the methods above, table by table.
for _method in filter(lambda name: name.startswith("get_multi_"), vars(DefaultDialect)):
    setattr(ReflectingDialect, _method, getattr(DefaultDialect, _method))


registry.register("duckdb.opgraph", __name__, "ReflectingDialect")


def over(connection: duckdb.DuckDBPyConnection) -> sa.Engine:
    return sa.create_engine(
        "duckdb+opgraph://", creator=lambda: ConnectionWrapper(connection.cursor()), poolclass=sa.NullPool
    )


def _type(name: str) -> Any:
    return sa.ARRAY(_type(name[:-2])) if name.endswith("[]") else _TYPES.get(name, sa.types.NullType)()
