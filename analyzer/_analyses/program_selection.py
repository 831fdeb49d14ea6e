"""Turns what a caller names into stored programs and their files."""

import operator
import os
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, NamedTuple

from analyzer._handles.program import StoredProgram, load_program, path_in
from analyzer._ingest import moves, run
from analyzer._ingest.lookup import Found, find_program
from analyzer._model import archives
from analyzer._model.arguments import Progress, listed
from analyzer._model.errors import NotFound, OpgraphError
from analyzer._model.paths import PathLike, absolute
from analyzer._model.table import Table
from analyzer._model.text import storable
from analyzer._store import kept_graphs
from analyzer._store.database import Database
from analyzer._store.library import query


class Audited(NamedTuple):
    """One thing to analyse: a stored file with its program, or a program that has no file."""

    program_id: int
    path: str | None


class Scope(NamedTuple):
    """What a selection covers: the programs to analyse, and the files that could not be read."""

    audited: list[Audited]
    unreadable: dict[str, str]  # the error of each file that was asked for and holds no program
    other_formats: Mapping[str, str] = {}  # the error of each model in its folders whose format opgraph does not read

    def without(self, is_excluded: Callable[[str], bool]) -> "Scope":
        audited = [item for item in self.audited if not (item.path and is_excluded(item.path))]
        errors = ({path: error for path, error in by_path.items() if not is_excluded(path)} for by_path in self[1:])
        return Scope(audited, *errors)

    def only(self, is_wanted: Callable[[str | None], bool]) -> "Scope":
        """Like `without`, but it also asks about the programs that have no file."""
        audited = [item for item in self.audited if is_wanted(item.path)]
        return self._replace(audited=audited).without(lambda path: not is_wanted(path))

    def naming(self, paths: Iterable[PathLike]) -> "Scope":
        """Count the models in other formats that are among `paths` as unreadable, since the user named them."""
        named = {storable(absolute(path)) for path in paths}
        others = self.other_formats.items()
        unreadable = self.unreadable | {path: error for path, error in others if path in named}
        return Scope(self.audited, unreadable, {path: error for path, error in others if path not in named})


def find(database: Database, program: Any, keep: Collection[int] = (), as_stored: bool = False) -> Found:
    """Find one stored program by its handle or id, or by a path, name or hash as `find_program` takes it."""
    if isinstance(program, str | os.PathLike):
        return find_program(database, os.fspath(program), keep, as_stored)
    if not isinstance(program, StoredProgram):
        if not hasattr(program, "__index__"):
            raise OpgraphError(f"a {type(program).__name__} names no program. Save the model, and give its path.")
        program_id = operator.index(program)
        return Found(load_program(StoredProgram, kept_graphs.including(database, [program_id]), program_id).program_id)
    held = database.column(query("programs.id_by_hash"), hash=program.sha256)
    if not held:
        raise NotFound(f"{program.name} is not in {database.path}: it was removed, replaced or never stored.")
    if program.path and not os.path.isabs(program.path):  # noqa: PTH117
        return Found(held[0], program.path, is_earlier=True)
    return Found(held[0], path_in(database, program))


def everything(database: Database, keep: Collection[int] = ()) -> Scope:
    """Select what the stored files hold now, and the programs that never had a file, but no replaced trace."""
    moves.follow(database)
    run.refresh(database, database.column(query("programs.all_paths")), keep)
    replaced = set(database.column(query("programs.ids_read_from_files")))
    replaced.update(database.column(query("programs.replaced_traces")))
    return Scope(
        [item for item in stored(database) if item.path or item.program_id not in replaced],
        *_errors(database, archives.exists),
    )


def stored(database: Database) -> list[Audited]:
    """Every stored program, once for each of its files, or once without a path if it has none."""
    sql = query("programs.with_files")
    return [Audited(*row) for row in database.all(sql)]


def named(
    database: Database,
    things: Iterable[Any],
    keep: Collection[int] = (),
    progress: Progress | None = None,
    is_excluded: Callable[[str], bool] = lambda _: False,
) -> Scope:
    """Select the given files, folders, programs and DataFrame rows.

    Files and folders are stored first. A program stands for all its files, unless it was got by one.
    """
    paths, others, earlier = [], [], []
    wanted_paths: set[str] = set()
    wanted_ids: set[int] = set()
    for thing in listed(things):
        if hasattr(thing, "columns"):  # a DataFrame or a Table
            rows = Table.of_frame(thing).rows
            pathless = [row for row in rows if row.get("path") is None]
            if pathless and "program_id" not in thing.columns:
                raise NotFound("a DataFrame of things to audit needs a `path` or a `program_id` in every row.")
            wanted_paths.update(row["path"] for row in rows if isinstance(row.get("path"), str))
            wanted_ids.update(row["program_id"] for row in pathless)
        elif not isinstance(thing, str | os.PathLike):
            others.append(thing)
        elif archives.exists(absolute(thing)):
            paths.append(thing)
        else:
            _refuse_if_deleted(database, thing)
            others.append(thing)
    for found in (find(database, thing, keep) for thing in others):
        if found.is_earlier or kept_graphs.including(database, [found.program_id]) is not database:
            earlier.append(Audited(found.program_id, None))
        elif found.path:
            wanted_paths.add(found.path)
        else:
            wanted_ids.add(found.program_id)
        keep = [*keep, found.program_id] if not (found.path or found.is_by_name) else keep
    if paths:
        wanted_paths.update(run.ingest(database, paths, progress=progress, keep=keep, is_excluded=is_excluded))
    wanted_paths = {storable(absolute(path)) for path in wanted_paths}
    current = [item for item in stored(database) if item.path in wanted_paths or item.program_id in wanted_ids]
    return Scope(
        list(dict.fromkeys([*current, *earlier])),
        *_errors(database, wanted_paths.__contains__),
    ).naming(paths)


def refuse_to_compare_with_itself(database: Database, earlier: Found, later: list[Audited]) -> None:
    """Raise if both sides of a comparison are the same file as it is now.

    A name or a path follows its file, so after an export in place both sides would be the new program.
    """
    if not (earlier.path or earlier.is_by_name) or {item.program_id for item in later} != {earlier.program_id}:
        return
    holders = [item.path for item in stored(database) if item.program_id == earlier.program_id and item.path]
    files = {os.path.realpath(path) for path in ([earlier.path] if earlier.path else holders)}
    if files <= {os.path.realpath(path) for item in later for path in ([item.path] if item.path else holders)}:
        replaced = database.column(
            query("programs.replaced_namesakes"),
            id=earlier.program_id,
        )
        raise OpgraphError(
            f"both sides of the comparison are {earlier.path or holders[0]} as it is now. "
            + (f"The export that it replaced is stored as {replaced[0]}." if replaced else "Name an earlier export.")
        )


def _refuse_if_deleted(database: Database, thing: str | os.PathLike[str]) -> None:
    """Raise if programs were stored from this missing path. A gate must not pass on what it used to hold."""
    path = storable(absolute(thing))
    for (sha256,) in database.all(
        query("programs.one_under"),
        path=path,
        folder=path + os.sep,
    ):
        raise NotFound(f"{path} is gone. To audit what was stored from it, give its hash, such as {sha256}.")


def _errors(database: Database, is_wanted: Callable[[str], bool]) -> tuple[dict[str, str], dict[str, str]]:
    """The stored errors by path: those of the unreadable files, and those of the models in other formats."""
    rows = database.all(query("programs.unreadable_files"))
    wanted = [row for row in rows if is_wanted(row[0])]
    return (
        {path: error for path, error, other_format in wanted if not other_format},
        {path: error for path, error, other_format in wanted if other_format},
    )
