"""Writes tables and views as Parquet files."""

import os
import tempfile
from pathlib import Path

import pandas as pd

from analyzer._errors import NotFound, OpgraphError, close_matches
from analyzer._store.database import Database
from analyzer._store.install import identifier

# Bookkeeping that means nothing outside this database.
_LEFT_OUT = {"_library", "_next_ids"}


def export(database: Database, folder: str | os.PathLike[str], names: list[str]) -> pd.DataFrame:
    target = Path(folder).expanduser().absolute()
    names = list(dict.fromkeys(names)) or _default_names(database)
    _check(database, names)
    rows = []
    try:
        target.mkdir(parents=True, exist_ok=True)
        # Nothing is replaced until all are written, so a failure never leaves files of two exports together.
        with tempfile.TemporaryDirectory(dir=target, prefix=".export-") as staging:
            for number, name in enumerate(names):
                (count,) = database.column(
                    f"COPY (FROM main.{identifier(name)}) TO $path (FORMAT parquet, COMPRESSION zstd)",
                    path=str(Path(staging, str(number))),
                )
                rows.append((name, str(target / f"{name}.parquet"), count))
            for number, (_, path, _) in enumerate(rows):
                Path(staging, str(number)).replace(path)
    except OSError as error:
        raise OpgraphError(f"cannot export to {target}: {error}.") from None
    return pd.DataFrame(rows, columns=["table", "path", "rows"])


def _default_names(database: Database) -> list[str]:
    """Other engines lack our views, so they also get the one that makes attributes readable."""
    tables = database.column("SELECT name FROM main._library WHERE type = 'TABLE'")
    return sorted({*tables, "attributes"} - _LEFT_OUT - {"_attribute_sets"})


def _check(database: Database, names: list[str]) -> None:
    known = database.column(
        "SELECT table_name FROM information_schema.tables "
        "WHERE table_catalog = current_database() AND table_schema = 'main'"
    )
    for name in names:
        if name not in known:
            raise NotFound(f"there is no table or view named {name!r}.{close_matches(name, known)}")
        if Path(name).name != name:
            raise OpgraphError(f"{name!r} cannot be the name of a file. Export a view of it with a plain name.")
