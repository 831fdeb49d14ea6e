"""Removes models, versions, files and programs, with all that the database says of them."""

import os
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain

from analyzer._ingest import files
from analyzer._ingest.history import versions
from analyzer._ingest.history.model_lookup import Models, SeveralModels, Version
from analyzer._ingest.lookup import program_id_named
from analyzer._model.errors import NotFound
from analyzer._model.paths import PathLike, absolute
from analyzer._model.table import Table
from analyzer._model.text import storable
from analyzer._store import runs
from analyzer._store.database import Database
from analyzer._store.library import query
from analyzer._store.programs import remove_programs


def remove(database: Database, given: Sequence[PathLike | int]) -> Table:
    """Removes what is named, and returns a row for each file or program that went.

    A path stands for all that was ever stored at or below it, a model's name for all its versions, and any other text
    or an id for a program with all its files.
    """
    models, stored = Models(database), database.column(query("files.all_paths"))
    program_ids, paths, doomed = [], list[str](), list[Version]()
    for thing in given:
        if isinstance(thing, int):
            program_ids.append(thing)
            continue
        if not (text := os.fspath(thing)):
            raise NotFound("an empty name stands for nothing. For all below the working folder, give `.`")
        place = storable(absolute(text))
        below = [path for path in stored if (path + os.sep).startswith(place.rstrip(os.sep) + os.sep)]
        if below or models.under(place):
            paths += below
            doomed += models.under(place)
        elif named := _versions_named(database, models, text):
            doomed += named
        else:
            program_ids.append(program_id_named(database, text))
    paths += [version.path for version in doomed if version.is_current]
    with database.transaction():
        removed = database.table(query("programs.to_remove"), ids=program_ids, paths=paths)
        paths += [row["path"] for row in removed.rows if row["path"]]
        emptied = set(paths)
        for version in chain.from_iterable(models.versions.values()):
            if version.program_id in program_ids or (version.is_current and version.path in emptied):
                doomed.append(version)
        files.forget(database, paths)
        remove_programs(database, program_ids)
        database.execute_on([{"version_key": version.version_key} for version in doomed], query("history.note_removed"))
        if doomed:
            database.execute(query("history.remove_versions"))
        left = {version.path for version in set(chain.from_iterable(models.versions.values())) - set(doomed)}
        gone = sorted({*paths, *(version.path for version in doomed if version.path not in left)})
        for table in ("main.findings", "_internal._audit_coverage", "_internal._written_files"):
            database.execute(f"DELETE FROM {table} WHERE path IN (SELECT unnest($paths::VARCHAR[]))", paths=gone)
        versions.tidy(database)
        runs.remove_orphans(database)
    earlier = [{"name": f"{v.model}@{v.version}", "path": v.path} for v in dict.fromkeys(doomed) if not v.is_current]
    return removed.with_rows(removed.rows + earlier)


def _versions_named(database: Database, models: Models, text: str) -> list[Version]:
    """The versions that a model's name or `MODEL@VERSION` stands for, with those of all copies of that name."""
    with suppress(SeveralModels):
        if named := models.find(text):
            if named.chosen:
                return [named.chosen]
            copies = database.column(query("files.of_name"), name=text)
            return named.versions + [version for path in copies for version in models.under(path)]
    return []
