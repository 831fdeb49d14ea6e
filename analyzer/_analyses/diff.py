"""The differences between two programs, and what they leave out."""

import os
from typing import TYPE_CHECKING

from analyzer._analyses import choosing
from analyzer._ingest.files import warn_if_stale
from analyzer._model.rows import READER_VERSION
from analyzer._store.database import Database

if TYPE_CHECKING:
    import pandas as pd


def differences(database: Database, old: object, new: object) -> "pd.DataFrame":
    earlier = choosing.find(database, old, as_stored=True)
    later = choosing.find(database, new, keep=[earlier.program_id])
    if earlier.is_by_name:
        choosing.refuse_to_compare_with_itself(database, earlier, [choosing.Audited(later.program_id, later.path)])
    for given, found in ((old, earlier), (new, later)):
        if isinstance(given, str | os.PathLike):
            warn_if_stale(database, found.program_id, found.path, is_refreshed=found is later and found.is_by_name)
    ids = {"old": earlier.program_id, "new": later.program_id}
    frame = database.frame("SELECT * EXCLUDE (program_id) FROM differences($old, [$new])", **ids)
    frame.attrs["not_compared"] = database.column(
        "SELECT what FROM _not_compared($old, $new, $reader) ORDER BY position", **ids, reader=READER_VERSION
    )
    return frame
