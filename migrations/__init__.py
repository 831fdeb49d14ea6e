"""Alembic revisions. Each file in `versions/` starts with its revision, and they apply in that order."""

import logging
import threading
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import duckdb

# Importing Paddle lowers the root logger's level, and Alembic would then narrate to the user.
logging.getLogger("alembic").setLevel(logging.WARNING)

FOLDER = Path(__file__).parent

_one_at_a_time = threading.Lock()  # Alembic keeps its state in globals


def revisions() -> list[str]:
    """Read off the file names, since importing Alembic takes longer than most commands do."""
    return sorted(path.name.partition("_")[0] for path in (FOLDER / "versions").glob("[0-9]*.py"))


def upgrade(connection: "duckdb.DuckDBPyConnection", revision: str = "head") -> None:
    from alembic import command
    from alembic.config import Config
    from sqlalchemy.exc import DBAPIError

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(FOLDER).replace("%", "%%"))
    try:
        with _one_at_a_time:
            command.upgrade(config, revision)
    except DBAPIError as error:
        raise error.orig or error from None
