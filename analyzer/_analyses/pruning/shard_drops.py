"""Lists the ops that a shard drops, in one query and without making a draft."""

from analyzer._analyses.pruning.variables import Names
from analyzer._handles.program import StoredProgram, Values
from analyzer._model.table import Table
from analyzer._store.database import Database
from analyzer._store.library import query


def drops(database: Database, program: StoredProgram, unowned: Values, start: Values | None, reserved: Values) -> Table:
    """A row for each op that a shard drops if it does not own the parameters `unowned`."""
    names = Names(database, program)
    return database.table(
        query("sharding.drops"),
        program=program.program_id,
        unowned=names.parameters(unowned),
        start=None if start is None else names.variables(start),
        reserved=names.parameters(reserved),
    )
