"""Keeps the table `files`, and the programs that its rows hold, in step with the disk."""

import os
import warnings
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

from analyzer._formats.registry import FORMATS
from analyzer._ingest.file_search import Candidate, member_stamp, stamp_of
from analyzer._ingest.freshness import still_hold
from analyzer._ingest.places import program_name
from analyzer._model import archives
from analyzer._model.errors import StaleWarning
from analyzer._store import kept_graphs
from analyzer._store.database import FILE_TABLES, Database
from analyzer._store.library import query


def forget(database: Database, paths: list[str], keep: Collection[int] = ()) -> None:
    """Removes files from the database, with each program that then has no file and is not in `keep`."""
    if paths:
        with database.transaction():
            settle(database, delete_rows(database, paths).values(), keep)


def delete_rows(database: Database, paths: list[str]) -> dict[str, int | None]:
    """Deletes the rows about some files, and returns the program that each held, for `settle`."""
    held = database.all(query("files.delete_paths"), paths=paths)
    for table in FILE_TABLES if held else ():
        database.execute(f"DELETE FROM main.{table} WHERE path IN (SELECT unnest($paths))", paths=paths)
    return dict(held)


def settle(database: Database, program_ids: Iterable[int | None], keep: Collection[int]) -> None:
    """Retires or renames programs that have lost files.

    One with no file left is retired, unless it is in `keep`. Any other is named after a file that it still has.
    """
    if not (ids := list(filter(None, program_ids))):
        return
    programs = database.all(
        query("files.of_programs"),
        ids=ids,
    )
    kept_graphs.retire(database, [id_ for id_, _, paths in programs if not paths and id_ not in keep])
    for program_id, name, paths in programs:
        names = [program_name(Path(path)) for path in paths or ()]
        if names and name not in names:
            database.execute(query("files.rename_program"), name=names[0], id=program_id)


def name_after_first_version(database: Database) -> None:
    """Names each program that several versions of a model share after the first of their paths.

    Versions that differ only in their weights share a program, whose name must not depend on which was stored first.
    """
    for program_id, name, paths in database.all(query("files.shared_by_versions")):
        first = program_name(Path(paths[0]))
        if first != name and first.startswith(name.rpartition("@")[0] + "@"):
            database.execute(query("files.rename_program"), name=first, id=program_id)


def forget_replaced(database: Database, keep: Collection[int] = ()) -> None:
    """Retires the programs that a comparison or a merge kept after their files had got other content."""
    if not database.read_only:
        kept_graphs.retire(database, sorted(set(database.column(query("programs.replaced"))) - set(keep)))


def forget_departed(database: Database, folders: list[Path], new_paths: list[str]) -> None:
    """Drop the rows of vanished files that say nothing any more: the file was unreadable, or another has its program.

    Only those in `folders`, and those with the content of a new path, are looked at. The last file of a program
    stays, since the database may be all that is left of it.
    """
    rows = database.all(
        query("files.dispensable"),
        folders=[os.path.join(folder, "") for folder in folders],  # noqa: PTH118 (with a final separator)
        new=new_paths,
    )
    if gone := {path: program_id for path, program_id in rows if not archives.exists(path)}:
        twins = database.all(query("files.paths_of_programs"), ids=list(gone.values()))
        held = {program_id for program_id, path in twins if archives.exists(path)}
        forget(database, [path for path, program_id in gone.items() if program_id is None or program_id in held])


def gone_from(database: Database, places: Collection[Path]) -> list[str]:
    """The stored paths in these places whose files are gone. One that only cannot be reached is not among them."""
    starts = tuple(os.path.join(place, "") for place in places)  # noqa: PTH118 (with a final separator)
    gone = []
    for path in database.column(query("files.all_paths")):
        if (path + os.sep).startswith(starts):
            try:
                os.lstat(archives.archive_of(path) or path)
            except (FileNotFoundError, NotADirectoryError):
                gone.append(path)
            except OSError:
                continue
    return sorted(gone)


def former_members(
    stored: Iterable[tuple[str, str | None]], places: Collection[Path], found: Iterable[Candidate]
) -> list[str]:
    """The stored paths that an archive in `places` no longer holds, because it has changed.

    `stored` has paths with their stamps, and `found` is what the search has just found.
    """
    former, current = [], {candidate.path for candidate in found}
    for path, stamp in stored:
        # A damaged archive has a row of its own.
        archive = archives.archive_of(path) or (Path(path) if archives.is_archive(path) else None)
        if archive and path not in current and any(place in places for place in (archive, *archive.parents)):
            with suppress(OSError):  # one that is damaged now keeps its members
                is_unchanged = (stamp or "").startswith(member_stamp(stamp_of([archive.stat()])))
                member = archives.Member(archive) if path == str(archive) else archives.located(path)
                if not (is_unchanged or member.is_file()):
                    former.append(path)
    return former


def warn_if_stale(database: Database, program_id: int, path: str | None, is_refreshed: bool) -> None:
    """Warns if no file is known to hold the program now."""
    sql = query("files.paths_of_program")
    paths = database.column(sql, id=program_id, path=path)
    if not (present := list(filter(archives.exists, paths))):
        warn_if_gone(paths)
    elif not (path or is_refreshed or still_hold(database, program_id, present)):
        message = f"{present[0]} was written since it was stored, and the answer is about what was stored."
        warnings.warn(StaleWarning(message), stacklevel=4)


def warn_if_gone(paths: Iterable[str | None]) -> None:
    if gone := [path for path in paths if path and not archives.exists(path)]:
        subject = f"{gone[0]} is" if len(gone) == 1 else f"{gone[0]} and {len(gone) - 1:,} more are"
        warnings.warn(StaleWarning(f"{subject} gone, so the answer is about what was stored."), stacklevel=5)


def inputs(database: Database) -> list[Path]:
    """The files that no output may replace: the database, the files that it has read, and their weights."""
    stored = database.all(query("files.with_external_data"))
    paths = [archives.archive_of(path) or Path(path) for path, _ in stored]
    external = [Path(path).parent / location for path, locations in stored for location in locations or ()]
    names = set(database.column(query("files.all_parameter_names")))
    weights = [
        file
        for folder in {path.parent for path in paths}
        for format in FORMATS.values()
        for file in format.weights.files_in(folder, names)
    ]
    return [*database.own_files, *paths, *external, *weights]
