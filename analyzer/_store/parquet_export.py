"""Writes tables and views as Parquet files."""

from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
from pyarrow import parquet

from analyzer._model.errors import NotFound, OpgraphError, close_matches
from analyzer._model.kept_tables import KEPT_PREFIX
from analyzer._model.output import Destination, staged
from analyzer._model.paths import PathLike, absolute
from analyzer._model.table import TEXT, Table
from analyzer._store import dependencies, runs
from analyzer._store.database import Database
from analyzer._store.sql_text import identifier

# Bookkeeping that means nothing outside this database.
_LEFT_OUT = {"_library", "_next_ids", *dependencies.TABLES}
_HISTORY_VIEWS = ("history", "finding_history", "labels", "runs", "run_tensors", "run_gradients", "run_ops")
_BEHIND_VIEWS = {"_attribute_sets", "_models", "_versions", "_version_findings", "_labels", *runs.TABLES}
# In each file's metadata, so that a later export can tell which files are its to replace.
_MARK = b"opgraph.table"
_ROW_GROUP = 122_880


def export(database: Database, folder: PathLike, names: list[str]) -> Table:
    """Writes the named tables and views, or else all tables, and returns the rows of `Repository.export`."""
    names = list(dict.fromkeys(names)) or _default_names(database)
    places = _schemas(database, names)
    paths = {name: absolute(folder) / f"{name}.parquet" for name in names}
    with staged([Destination(path, _unless_exported) for path in paths.values()], database.own_files) as create:
        rows = [(name, str(path), _write(database, places[name], name, create(path))) for name, path in paths.items()]
    return Table.of_tuples({"table": TEXT, "path": TEXT, "rows": "int64"}, rows)


def _write(database: Database, place: str, name: str, file: BinaryIO) -> int:
    count = 0
    order = "ORDER BY ALL" if name in _HISTORY_VIEWS else ""  # so that two exports are equal
    select = f"FROM {identifier(place)}.{identifier(name)} {order}"
    with database.held():
        batches = database.connection.sql(select).to_arrow_reader(_ROW_GROUP)
        with parquet.ParquetWriter(file, batches.schema, compression="zstd", store_schema=False) as writer:
            writer.add_key_value_metadata({_MARK: name})
            for batch in batches:
                writer.write_batch(batch)
                count += len(batch)
    return count


def _unless_exported(path: Path) -> str | None:
    """Why the file may not be replaced, or None if an earlier export wrote it."""
    with suppress(pa.ArrowException, OSError):
        if (parquet.read_metadata(path).metadata or {}).get(_MARK) == path.stem.encode():
            return None
    return "it has no mark of an earlier export, so it may be someone's own. Delete it if it is not"


def _default_names(database: Database) -> list[str]:
    """The tables to export if the user names none.

    Other engines lack our views, so they also get those that make attributes, history and runs readable.
    """
    tables = database.column("SELECT name FROM _internal._library WHERE type = 'TABLE'")
    views = {"attributes", *_HISTORY_VIEWS}
    return sorted({name for name in tables if not name.startswith(KEPT_PREFIX)} - _LEFT_OUT - _BEHIND_VIEWS | views)


def _schemas(database: Database, names: list[str]) -> dict[str, str]:
    """The schema of each table and view, by name. Raises if one of `names` is unknown or cannot name a file."""
    known = dict(
        database.all(
            "SELECT table_name, table_schema FROM information_schema.tables "
            "WHERE table_catalog = current_database() AND table_schema IN ('main', '_internal')"
        )
    )
    for name in names:
        if name not in known:
            raise NotFound(f"there is no table or view named {name!r}.{close_matches(name, known)}")
        if Path(name).name != name:
            raise OpgraphError(f"{name!r} cannot be the name of a file. Export a view of it with a plain name.")
    return known
