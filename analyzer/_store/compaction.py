"""Gives a database's free space back. DuckDB reuses the blocks of deleted rows, but hardly ever shrinks its file."""

import shutil
import tempfile
from contextlib import closing
from pathlib import Path

import duckdb

from analyzer._store.library import SEARCH_PATH
from analyzer._store.sql_text import literal
from analyzer._store.template import STORAGE_VERSION


def rewrite(path: str, memory_limit: str) -> None:
    """Copies all that a closed database holds, the user's own objects too, into a new file that takes its place.

    The old file stays locked until then, and stays as it is if anything fails.
    """
    with (
        tempfile.TemporaryDirectory(dir=Path(path).parent, prefix=".opgraph-") as folder,
        closing(duckdb.connect(config={"temp_directory": folder, "memory_limit": memory_limit})) as connection,
    ):
        fresh = Path(folder, "fresh.duckdb")
        connection.execute(
            f"ATTACH {literal(path)} AS old; ATTACH {literal(str(fresh))} AS new (STORAGE_VERSION '{STORAGE_VERSION}');"
            f"CREATE SCHEMA new._internal; USE new; SET search_path = '{SEARCH_PATH}';"
            "COPY FROM DATABASE old TO new; USE memory; DETACH new"
        )
        shutil.copymode(path, fresh)
        fresh.replace(path)
