"""Which of many programs are alike, and which files share their weights."""

from contextlib import closing

from analyzer._analyses import program_selection
from analyzer._analyses.weights import weight_scan
from analyzer._ingest.files import warn_if_gone
from analyzer._model.arguments import Progress
from analyzer._model.table import Table
from analyzer._store import derived, kept_graphs
from analyzer._store.database import Database
from analyzer._store.library import query


def similar(database: Database, program: object | None) -> Table:
    """The pairs of stored programs that are alike: all, or those of one program."""
    if program is None:
        return database.table(query("comparing.pairs"), ids="all", program=None)
    program_id = program_selection.find(database, program).program_id
    database = kept_graphs.including(database, [program_id])
    ids = database.column(query("comparing.neighbours"), program=program_id)
    return database.table(query("comparing.pairs"), ids=[program_id, *ids], program=program_id)


def families(database: Database) -> Table:
    """A row for each family, which is a group of stored programs that are linked by high similarity."""
    return database.table(query("comparing.families"))


def lineage(database: Database, progress: Progress | None) -> Table:
    """Scan the weights of all stored files, and list the pairs of files that share some."""
    paths = [path for _, path in program_selection.everything(database).audited if path]
    derived.keep(database, fresh := weight_scan.scan(database, paths, progress))
    with database.held(), closing(database.cursor()) as cursor:
        for name in fresh.rows:
            cursor.execute(f"CREATE TEMP VIEW {name} AS FROM {derived.overlay(cursor, fresh, name, paths)}")
        shared = Table.of_result(cursor.execute(query("comparing.shared_weights")))
        ((repeated_bytes,),) = cursor.execute(query("comparing.repeated_bytes")).fetchall()
        unread = cursor.execute(query("comparing.unread_weights")).fetchall()
    warn_if_gone(paths)
    return shared.with_attrs(repeated_bytes=repeated_bytes, unread=[path for (path,) in unread])
