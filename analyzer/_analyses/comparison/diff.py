"""Lists the differences between two programs, and what the comparison leaves out."""

import os
from contextlib import closing

import duckdb

from analyzer._analyses import program_selection
from analyzer._ingest.files import forget_replaced, warn_if_stale
from analyzer._model.stamps import READER_VERSION
from analyzer._model.table import Table
from analyzer._model.text import counted, first_few
from analyzer._store import kept_graphs, pipelines
from analyzer._store.arrow_rows import ArrowRows
from analyzer._store.database import Database
from analyzer._store.library import query


def differences(database: Database, old: object, new: object, weights: bool = False) -> Table:
    """A row for each difference between two programs, and with `weights` for each weight whose numbers changed.

    Its `attrs` has a `summary`, and what was `not_compared`.
    """
    earlier = program_selection.find(database, old, as_stored=True)
    later = program_selection.find(database, new, keep=[earlier.program_id])
    if earlier.is_by_name:
        program_selection.refuse_to_compare_with_itself(
            database, earlier, [program_selection.Audited(later.program_id, later.path)]
        )
    for given, found in ((old, earlier), (new, later)):
        if isinstance(given, str | os.PathLike):
            warn_if_stale(database, found.program_id, found.path, is_refreshed=found is later and found.is_by_name)
    if isinstance(old, str | os.PathLike):
        forget_replaced(database)
    database = kept_graphs.including(database, [earlier.program_id, later.program_id])
    ids = {"old": earlier.program_id, "new": later.program_id}
    with database.held(), closing(database.cursor()) as cursor:
        cursor.execute(query("comparing.sides"), ids)
        arguments = {"compared": "_compared", "program_ids": list(ids.values()), "pairs_parameters": weights}
        changes = Table.of_result(pipelines.run(cursor, "diff/differences", arguments)).without("program_id")
    left_out = database.all(query("comparing.not_compared"), **ids, reader=READER_VERSION)
    not_compared = [what for _, what, is_about_weights in left_out if not (weights and is_about_weights)]
    if weights:
        from analyzer._analyses.comparison.weights import with_weight_rows

        changes, names = with_weight_rows(database, changes, earlier, later)
        if names:
            reason = "for want of a counterpart or of a known way to decode it"
            not_compared.append(f"{counted(len(names), 'quantized weight')}, each {reason}: {first_few(names)}")
    summary = []
    if changes.rows:
        with database.incoming(ArrowRows.of_dicts(changes.rows)):
            summary = database.column(query("comparing.summary"), **ids)
    return changes.with_attrs(summary=summary, not_compared=not_compared)


def match_structure(cursor: duckdb.DuckDBPyConnection, old_id: int, new_id: int) -> None:
    """Leaves the nodes that a diff pairs in the cursor's table `_diff_pairs`. One program has none with itself."""
    cursor.execute(query("comparing.sides"), {"old": old_id, "new": new_id})
    arguments = {"compared": "_compared", "program_ids": [old_id, new_id]}
    pipelines.run_until(cursor, "diff/differences", arguments, "_diff_pairs")
