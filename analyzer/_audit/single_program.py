"""Audits one program, or runs one query as a rule would, for edits, pictures and other internal callers."""

from collections.abc import Sequence
from contextlib import closing

from analyzer._analyses.program_selection import Audited
from analyzer._audit import outcome, targets, whole_audit
from analyzer._audit.options import Options
from analyzer._audit.settings import Settings
from analyzer._audit.workspace import Workspace, names_reached
from analyzer._handles.program import StoredProgram
from analyzer._model.paths import PathLike
from analyzer._model.table import Row, Table
from analyzer._store.database import Database


def findings_of(
    database: Database,
    program: StoredProgram | int | PathLike,
    select: Sequence[str] = (),
    ignore: Sequence[str] = (),
    target: Sequence[PathLike] = (),
) -> Table:
    """Audits one program with the built-in rules. No waiver applies, and nothing is saved."""
    options = Options(list(select), list(ignore), [], list(target))
    return whole_audit.audit(database, [program], options, outcome.Review(Settings(), None, False, False))


def rows_of(
    database: Database, audited: Sequence[Audited], sql: str, target: Sequence[PathLike] = (), works_out: bool = True
) -> list[Row]:
    """Runs a query that reads what rules can, once for each target.

    Unless it `works_out` the shapes and the scans of weights that it reads, it sees only the stored ones.
    """
    settings = [targets.rows_of(database, each) for each in targets.load(target)] or [{}]
    with database.held(), closing(Workspace(database)) as workspace:
        workspace.put("_audited", [each._asdict() for each in audited])
        for fresh in whole_audit.work_out(database, audited, names_reached([sql]), None) if works_out else ():
            workspace.overlay(fresh)
        rows = []
        with workspace.narrowed(sorted({each.program_id for each in audited}), []):
            for target_rows in settings:
                workspace.put_all(target_rows)
                rows += Table.of_result(workspace.connection.execute(sql)).rows
        return rows
