"""The differences between two stored programs, and what they leave out."""

import pandas as pd

from analyzer._graph.rows import READER_VERSION
from analyzer._store.database import Database


def differences(database: Database, old: int, new: int) -> pd.DataFrame:
    frame = database.frame("SELECT * EXCLUDE (program_id) FROM differences($old, [$new])", old=old, new=new)
    frame.attrs["not_compared"] = database.column(
        "SELECT what FROM _not_compared($old, $new, $reader) ORDER BY position", old=old, new=new, reader=READER_VERSION
    )
    return frame
