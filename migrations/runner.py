"""Runs Alembic on an open DuckDB connection."""

import threading

import duckdb
import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.ddl.impl import DefaultImpl
from duckdb_engine import ConnectionWrapper

from . import FOLDER

_one_at_a_time = threading.Lock()  # Alembic keeps its state in globals


class DuckDBImpl(DefaultImpl):
    """Alembic registers its support for a dialect when such a class is defined."""

    __dialect__ = "duckdb"
    transactional_ddl = True


def upgrade(connection: duckdb.DuckDBPyConnection, revision: str = "head") -> None:
    """Apply all missing revisions in one transaction, so that a crash leaves the old schema whole."""
    config = Config()
    config.set_main_option("script_location", str(FOLDER).replace("%", "%%"))
    engine = sa.create_engine(
        "duckdb://", creator=lambda: ConnectionWrapper(connection.cursor()), poolclass=sa.NullPool
    )
    try:
        with _one_at_a_time, engine.begin() as transaction:
            config.attributes["connection"] = transaction
            command.upgrade(config, revision)
    except sa.exc.DBAPIError as error:
        raise error.orig or error from None
