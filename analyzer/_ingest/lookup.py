"""Finds the program that a user's text names."""

import os
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from analyzer._formats.format import head_of
from analyzer._formats.registry import format_of, is_claimed
from analyzer._ingest import moves, run
from analyzer._ingest.file_search import find
from analyzer._ingest.history import versions
from analyzer._ingest.history.model_lookup import Models, SeveralModels, Version
from analyzer._ingest.places import home_of
from analyzer._model import archives
from analyzer._model.errors import NotFound, UnreadableFile, close_matches
from analyzer._model.paths import absolute, relative
from analyzer._model.text import first_few, storable
from analyzer._store import open_files
from analyzer._store.database import Database
from analyzer._store.library import query

_SHORTEST_HASH_PREFIX = 4


class Found(NamedTuple):
    """The program that a lookup found, and how it was asked for."""

    program_id: int
    path: str | None = None  # the file that it was asked for by
    is_by_name: bool = False
    is_earlier: bool = False  # whether it is a version that no file holds. Its `path` is then `MODEL@VERSION`


def find_program(database: Database, text: str, keep: Collection[int] = (), as_stored: bool = False) -> Found:
    """Finds a program by path, stored name, `MODEL@VERSION` or hash prefix. A model stands for its latest version.

    A path or a name means what the file holds now, so that is stored first. A hash means what was stored, and with
    `as_stored` a name does too. `keep` has programs that must outlast their file's new content.
    """
    path = storable(absolute(text))
    holds_files = os.path.isdir(absolute(text)) or archives.is_archive(path) or archives.archive_of(path)  # noqa: PTH112
    if holds_files or os.path.isfile(absolute(text)):  # noqa: PTH113
        inside = _model_files(absolute(text)) if holds_files else [text]
        if len(inside) > 1 and len({home_of(file)[0] for file in inside}) == 1:  # the versions of one model
            run.ingest(database, inside, keep=keep)
            _programs_in(database, inside)
            return _of_version([version for version in Models(database).under(path) if version.path in inside][-1])
        if len(inside) > 1:
            names = first_few([relative(file, absolute(text)) for file in inside])
            raise NotFound(f"{text} holds {len(inside):,} programs. Name one, as a path inside it: {names}.")
        run.ingest(database, inside, keep=keep)
        path = storable(absolute(inside[0])) if inside else path
    if program_ids := _programs_in(database, [path]):
        return Found(program_ids[0], path)
    moves.follow(database)
    if found := _as_model(database, text, keep):
        return found
    paths = database.column(query("files.of_name"), name=storable(text))
    if present := list(filter(archives.exists, paths)):
        if not as_stored:
            run.refresh(database, present, keep)
        # A new export may equal a program that is stored under another name.
        held = _programs_in(database, present)
        return Found(_only(database, text, held + _named(database, text, made_here=True)), is_by_name=True)
    return Found(program_id_named(database, text), is_by_name=bool(paths))


def _as_model(database: Database, text: str, keep: Collection[int]) -> Found | None:
    """Finds `MODEL@VERSION`, or a model whose name no program has. None for any other text."""
    if "@" not in text and _named(database, text):
        return None
    try:
        named = Models(database).find(text)
    except SeveralModels:
        if "@" in text:
            raise
        return None
    if not named:
        return None
    present = [version.path for version in named.versions if version.is_current and archives.exists(version.path)]
    run.refresh(database, present, keep)
    versions.record(database, present)
    named = Models(database).require(text)
    latest = next((version for version in named.versions if version.is_latest), named.versions[-1])
    return _of_version(named.chosen or latest)


def _of_version(version: Version) -> Found:
    label = f"{version.model}@{version.version}"
    if version.program_id is None:
        raise NotFound(f"the graph of {label} is no longer kept. `keep` under [history] in opgraph.toml keeps more.")
    return Found(version.program_id, version.path if version.is_current else label, is_earlier=not version.is_current)


def _model_files(place: Path) -> list[str]:
    """The program files in a folder or an archive, or if it has none, the files that were expected to be programs."""
    candidates = [candidate for candidate in find([place]) if not open_files.is_open(candidate.path)]
    files = [archives.located(candidate.path) for candidate in candidates if not candidate.error]
    programs = [str(file) for file in files if file.is_file() and format_of(head_of(file))]
    return programs or [c.path for c in candidates if c.is_named or is_claimed(Path(c.path))]


def _programs_in(database: Database, paths: list[str]) -> list[int]:
    """The ids of the programs that some stored files hold. Raises the error of an unreadable one."""
    rows = database.all(query("files.programs_at_paths"), paths=paths)
    for _, error in rows:
        if error:
            raise UnreadableFile(error)
    return [program_id for program_id, _ in rows]


def _named(database: Database, name: str, made_here: bool = False) -> list[int]:
    """The ids of the programs with this name. `made_here` leaves out the programs that were read from files."""
    return database.column(
        query("files.programs_named"),
        name=storable(name),
        made_here=made_here,
    )


def _only(database: Database, text: str, program_ids: list[int]) -> int:
    """The one program that `text` matched. If it matched several, raises an error that lists them."""
    if len(set(program_ids)) == 1:
        return program_ids[0]
    matches = database.all(
        query("programs.candidates"),
        ids=program_ids,
    )
    listed = ", ".join(f"{sha256[:12]} ({path})" if path else sha256[:12] for sha256, path in matches[:8])
    raise NotFound(f"{text!r} matches {len(matches)} programs. Give a path or a hash prefix: {listed}.")


def program_id_named(database: Database, text: str) -> int:
    """Finds a program by stored name, or else by a prefix of its hash. No file is read."""
    matches = _named(database, text)
    if not matches and len(text) >= _SHORTEST_HASH_PREFIX:
        sql = query("files.programs_with_hash_prefix")
        matches = database.column(sql, prefix=storable(text).lower())
    if matches:
        return _only(database, text, matches)
    if os.path.isdir(text):  # noqa: PTH112 (Path raises for a name that is too long for a file)
        raise NotFound(f"{text} is a folder that holds no program.")
    if os.path.isfile(text):  # noqa: PTH113
        raise NotFound(f"{text} is not stored.")
    names = database.column(query("files.program_names"))
    hint = close_matches(text, names) or f" Nothing is stored in {database.path}; --db names another." * (not names)
    raise NotFound(f"{text!r} is no file, stored name or hash prefix.{hint}")
