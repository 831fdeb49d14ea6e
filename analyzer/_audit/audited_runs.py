"""Which runs an audit goes by: those on the user's own inputs, of the files as they are now."""

from collections.abc import Sequence

from analyzer._analyses.program_selection import Audited
from analyzer._ingest.history.sightings import look_at
from analyzer._model.table import Row
from analyzer._store.database import Database
from analyzer._store.library import query


def runs_that_count(database: Database, audited: Sequence[Audited]) -> list[Row]:
    """The rows of `_audited_runs`.

    The weights are looked at here, since an audit that cannot write has not recorded a change to them.
    """
    if not database.all(query("runs.any_fed")):
        return []
    wanted = set(audited)
    rows = [row for row in database.table(query("runs.fed")).rows if Audited(row["program_id"], row["path"]) in wanted]
    recorded, changed = {row["path"]: row for row in rows if row["path"]}, set()
    for seen in look_at(database, recorded) if recorded else ():
        if seen.weights_stamp not in (None, recorded[seen.path]["weights_stamp"]):
            seen.hash_weights()
            if seen.weights_sha256 != recorded[seen.path]["weights_sha256"]:
                changed.add(seen.path)
    columns = ("run", "program_id", "path", "ran_at")
    return [{name: row[name] for name in columns} for row in rows if row["path"] not in changed]
