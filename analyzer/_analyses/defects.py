"""Looks for the defects of stored programs again, when another version of their format's checker is installed.

A file never changes, but what onnx makes of it does. So `defects` has a stamp, as the tables of shapes have.
"""

import io
from collections.abc import Sequence
from contextlib import suppress

from msgspec.structs import asdict

from analyzer._formats.registry import FORMATS
from analyzer._model import archives
from analyzer._model.errors import OpgraphError
from analyzer._model.files import open_unchanged
from analyzer._model.table import Row
from analyzer._store.database import Database
from analyzer._store.derived import Derived, batches_of
from analyzer._store.library import query
from analyzer._store.stored_ids import StoredIds


def check_outdated(database: Database, paths: Sequence[str]) -> Derived:
    """Checks again those of some stored files that another checker judged, and returns their rows without storing them.

    A file that is gone or has changed keeps what was found in it.
    """
    defects: list[Row] = []
    checkers: dict[int, str] = {}
    for path, sha256, program_id, format, stored in database.all(query("files.with_checkers"), paths=list(paths)):
        reader = FORMATS[format].reader if format in FORMATS else None
        if not reader or not (installed := reader.checker()) or installed == stored or program_id in checkers:
            continue
        file = archives.located(path)
        with suppress(OpgraphError), open_unchanged(file, sha256) as stream:
            completed = reader.surroundings(stream, file, ()).completed
            stream.seek(0)
            found = reader.read(io.BytesIO(completed) if completed else stream).defects
            ids = StoredIds.of(database, program_id)
            defects += [ids.stored_row(asdict(defect)) | {"program_id": program_id} for defect in found]
            checkers[program_id] = installed
    checks = [{"program_id": program_id, "checker": checker} for program_id, checker in checkers.items()]
    return Derived("program_id", list(checkers), {"defects": batches_of(defects), "_defect_checks": batches_of(checks)})
