"""What the edits ask of the audit, about one program."""

from collections.abc import Sequence
from contextlib import closing
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from analyzer._analyses.shapes import stored as shapes
from analyzer._analyses.weights import scanning
from analyzer._audit import outcome, running, targets
from analyzer._audit.settings import Settings
from analyzer._audit.workspace import Workspace
from analyzer._handles.program import StoredProgram
from analyzer._model.paths import PathLike
from analyzer._store.database import Database

if TYPE_CHECKING:
    import pandas as pd


def findings_of(
    database: Database,
    program: StoredProgram | int,
    select: Sequence[str] = (),
    ignore: Sequence[str] = (),
    target: Sequence[PathLike] = (),
) -> "pd.DataFrame":
    """No waiver applies, and nothing is saved."""
    options = running.Options(list(select), list(ignore), [], list(target))
    return running.audit(database, [program], options, outcome.Review(Settings(), None, False, False))


def rows_of(
    database: Database, program: StoredProgram, sql: str, target: Sequence[PathLike] = ()
) -> list[dict[str, Any]]:
    """Of a query that reads what rules can, once for each target."""
    settings = [targets.settings(database, each) for each in targets.load(target)] or [{}]
    paths = [program.path] if program.path else []
    with database.errors(), closing(Workspace(database)) as workspace:
        workspace.put("_audited", pa.table({"program_id": [program.program_id], "path": [program.path]}))
        if "main.weights" in sql:
            workspace.overlay(scanning.scan(database, paths, None))
        if "main.size_limits" in sql:
            workspace.overlay(shapes.missing(database, [program.program_id]))
        rows = []
        with workspace.narrowed([program.program_id], []):
            for own in settings:
                workspace.put_all(own)
                rows += pa.table(workspace.connection.sql(sql)).to_pylist()
        return rows
