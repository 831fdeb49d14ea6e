"""Which of many programs are alike, and which files share their weights."""

from contextlib import closing
from typing import TYPE_CHECKING

from analyzer._analyses import program_selection
from analyzer._analyses.weights import weight_scan
from analyzer._ingest.files import warn_if_gone
from analyzer._model.arguments import Progress
from analyzer._store import derived
from analyzer._store.database import Database
from analyzer._store.library import query

if TYPE_CHECKING:
    import pandas as pd


def similar(database: Database, program: object | None) -> "pd.DataFrame":
    """The pairs of stored programs that are alike: all, or those of one program."""
    if program is None:
        return database.frame(query("comparing.pairs"), ids="all", program=None)
    program_id = program_selection.find(database, program).program_id
    ids = database.column(query("comparing.neighbours"), program=program_id)
    return database.frame(query("comparing.pairs"), ids=[program_id, *ids], program=program_id)


def families(database: Database) -> "pd.DataFrame":
    """A row for each family, which is a group of stored programs that are linked by high similarity."""
    frame = database.frame(query("comparing.families"))
    for column in ("formats", "names", "backbones", "program_ids"):
        frame[column] = [array.tolist() for array in frame[column]]
    return frame


def lineage(database: Database, progress: Progress | None) -> "pd.DataFrame":
    """Scan the weights of all stored files, and list the pairs of files that share some."""
    paths = [path for _, path in program_selection.everything(database).audited if path]
    derived.keep(database, fresh := weight_scan.scan(database, paths, progress))
    with database.held(), closing(database.cursor()) as cursor:
        for name in fresh.rows:
            cursor.execute(f"CREATE TEMP VIEW {name} AS FROM {derived.overlay(cursor, fresh, name, paths)}")
        frame = cursor.execute("FROM shared_weights ORDER BY bytes DESC, path, other_path").df()
        ((frame.attrs["repeated_bytes"],),) = cursor.execute(query("comparing.repeated_bytes")).fetchall()
        unread = cursor.execute("SELECT path FROM weight_scans WHERE fault IS NOT NULL ORDER BY path").fetchall()
    frame.attrs["unread"] = [path for (path,) in unread]
    warn_if_gone(paths)
    return frame
