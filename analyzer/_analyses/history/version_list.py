"""The rows of `opgraph history`."""

from analyzer._analyses.shapes.stored import cursor_with_shapes
from analyzer._ingest import run
from analyzer._ingest.history.model_lookup import Models, Named, SeveralModels
from analyzer._model import archives
from analyzer._model.paths import absolute
from analyzer._model.table import Row, Table
from analyzer._store import kept_graphs
from analyzer._store.database import Database
from analyzer._store.library import query


def find_model(database: Database, text: str, models: Models | None = None) -> Named:
    """Finds `MODEL` or `MODEL@VERSION`. A path that is not stored yet is stored first."""
    if found := (models or Models(database)).find(text):
        return found
    if archives.exists(absolute(text)):
        run.ingest(database, [text], hashes_weights=True)
    return Models(database).require(text)


def history(database: Database, model: str | None) -> Table:
    """A row for each version of one model, of those in a folder, or of all."""
    try:
        versions = None if model is None else _chosen(find_model(database, model))
    except SeveralModels:
        if not (
            versions := {(each.model, each.version) for each in Models(database).under(str(absolute(model or "")))}
        ):
            raise
    rows = database.table(query("history.listing"))
    rows = rows.where(lambda row: versions is None or (row["model"], row["version"]) in versions)
    costs = _count_costs(database, [row["sha256"] for row in rows.rows if row["macs_formula"] is None])
    return rows.with_rows(row | costs.get(row["sha256"], {}) for row in rows.rows)


def _chosen(named: Named) -> set[tuple[str, str]]:
    return {(each.model, each.version) for each in ([named.chosen] if named.chosen else named.versions)}


def _count_costs(database: Database, hashes: list[str]) -> dict[str, Row]:
    """Counts the MACs of those programs whose graphs are still there, and records them with their versions."""
    if not (program_ids := database.column(query("history.stored_or_kept"), digests=hashes)):
        return {}
    with cursor_with_shapes(kept_graphs.including(database, program_ids), program_ids) as cursor:
        costs = Table.of_result(cursor.execute(query("history.costs"), {"ids": program_ids})).rows
    database.write_if_free(lambda: database.execute_on(costs, query("history.set_costs")))
    return {row["sha256"]: row for row in costs}
