"""Adds runs to the tables, and removes them. They name things as the file does, so they outlast a program's ids."""

import os
import secrets
from collections.abc import Sequence
from datetime import UTC, datetime

from analyzer._model.errors import NotFound
from analyzer._model.paths import PathLike, absolute
from analyzer._model.table import Row, Table
from analyzer._model.text import storable
from analyzer._store.database import Database
from analyzer._store.library import query
from analyzer._store.programs import insert_rows

TABLES = ("_run_tensors", "_run_ops", "_runs")


def add_run(database: Database, header: Row, tensors: Sequence[Row], ops: Sequence[Row] = ()) -> str:
    """Stores a run, whole or not at all, and returns its new id. `header` is its row of `_runs`."""
    run = secrets.token_hex(6)
    with database.transaction():
        insert_rows(database, "_runs", [header | {"run": run, "ran_at": datetime.now(UTC).replace(tzinfo=None)}])
        kept = ({name: fact for name, fact in row.items() if name != "value_id"} for row in tensors)
        insert_rows(database, "_run_tensors", [row | {"run": run} for row in kept])
        insert_rows(database, "_run_ops", [row | {"run": run} for row in ops])
    return run


def remove_named(database: Database, given: Sequence[PathLike]) -> Table:
    """Removes runs by their ids, or all those of a model, a version, a file or a folder. Returns their rows."""
    found = []
    for text in (os.fspath(name) for name in given):
        below = storable(absolute(text)).rstrip(os.sep) + os.sep
        found.append(database.table(query("runs.named"), text=storable(text), below=below, separator=os.sep))
        if not text or not found[-1].rows:
            raise NotFound(f"there is no run named {text!r}, and none of such a model. The view `runs` lists them.")
    if not found:
        raise NotFound("name the runs to remove, or their models.")
    removed = found[0].with_rows({row["run"]: row for table in found for row in table.rows}.values())
    _delete(database, removed.column("run"))
    return removed


def remove_orphans(database: Database) -> None:
    """Removes the runs whose version or trace is no longer stored."""
    _delete(database, database.column(query("runs.orphans")))


def _delete(database: Database, run_ids: Sequence[str]) -> None:
    with database.transaction():
        for table in TABLES if run_ids else ():
            database.execute(f"DELETE FROM _internal.{table} WHERE run IN (SELECT unnest($ids))", ids=list(run_ids))
