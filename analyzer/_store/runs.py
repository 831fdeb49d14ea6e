"""Adds and removes runs and comparisons. They name things as the file does, so they outlast a program's ids."""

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

# Each table, with the one that lists its runs. Those come last.
TABLES = {
    "_run_tensors": "_runs",
    "_run_ops": "_runs",
    "_compared_tensors": "_comparisons",
    "_runs": "_runs",
    "_comparisons": "_comparisons",
}


def add_run(database: Database, header: Row, tensors: Sequence[Row], ops: Sequence[Row] = ()) -> str:
    """Stores a run, whole or not at all, and returns its new id. `header` is its row of `_runs`."""
    kept = [{name: fact for name, fact in row.items() if name != "value_id"} for row in tensors]
    return _add(database, header, "_runs", _run_tensors=kept, _run_ops=ops)


def add_comparison(database: Database, header: Row, pairs: Sequence[Row]) -> str:
    """Stores a comparison, whole or not at all, and returns its new id. `header` is its row of `_comparisons`."""
    placed = [row | {"position": position} for position, row in enumerate(pairs)]
    return _add(database, header, "_comparisons", _compared_tensors=placed)


def _add(database: Database, header: Row, header_table: str, **rows_by_table: Sequence[Row]) -> str:
    run = secrets.token_hex(6)
    with database.transaction():
        insert_rows(database, header_table, [header | {"run": run, "ran_at": datetime.now(UTC).replace(tzinfo=None)}])
        for table, rows in rows_by_table.items():
            insert_rows(database, table, [row | {"run": run} for row in rows])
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
