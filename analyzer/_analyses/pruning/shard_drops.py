"""What a shard drops, without a draft."""

from typing import TYPE_CHECKING

from analyzer._analyses.pruning.variables import Names
from analyzer._handles.program import StoredProgram, Values
from analyzer._store.database import Database

if TYPE_CHECKING:
    import pandas as pd


def drops(
    database: Database, program: StoredProgram, unowned: Values, start: Values | None, reserved: Values
) -> "pd.DataFrame":
    names = Names(database, program)
    return database.frame(
        "SELECT * EXCLUDE (program_id) FROM shard_drops_of([$program], $unowned, $start, $reserved)",
        program=program.program_id,
        unowned=names.parameters(unowned),
        start=None if start is None else names.variables(start),
        reserved=names.parameters(reserved),
    )
