"""Finds the program or the value that a user's text names."""

import os
import re
from collections.abc import Collection
from typing import NamedTuple

from analyzer._errors import NotFound, UnreadableFile, close_matches
from analyzer._handles import Value, find_values
from analyzer._paths import absolute
from analyzer._store.database import Database
from analyzer._text import storable

_SHORTEST_HASH_PREFIX = 4


class Found(NamedTuple):
    program_id: int
    path: str | None = None  # the file that it was asked for by
    is_by_name: bool = False


def find_program(database: Database, text: str, keep: Collection[int] = (), as_stored: bool = False) -> Found:
    """A path or a name means what the file holds now, so that is stored first; a hash means what was stored.

    With `as_stored`, a name does too. `keep` has programs that must outlast their file's new content.
    """
    from analyzer._ingest import moves, run

    path = storable(absolute(text))
    if os.path.isfile(absolute(text)):  # noqa: PTH113
        run.ingest(database, [text], keep=keep)
    if program_ids := _programs_in(database, [path]):
        return Found(program_ids[0], path)
    moves.follow(database)
    paths = database.column(
        "SELECT path FROM main.files JOIN main.programs USING (program_id) WHERE name = $name", name=storable(text)
    )
    if present := list(filter(os.path.lexists, paths)):
        if not as_stored:
            run.refresh(database, present, keep)
        # A new export may equal a program that is stored under another name.
        held = _programs_in(database, present)
        return Found(_only(database, text, held + _named(database, text, made_here=True)), is_by_name=True)
    return Found(program_id_named(database, text), is_by_name=bool(paths))


def _programs_in(database: Database, paths: list[str]) -> list[int]:
    rows = database.all("SELECT program_id, error FROM main.files WHERE list_contains($paths, path)", paths=paths)
    for _, error in rows:
        if error:
            raise UnreadableFile(error)
    return [program_id for program_id, _ in rows]


def _named(database: Database, name: str, made_here: bool = False) -> list[int]:
    """`made_here` leaves out the programs that were read from files."""
    return database.column(
        "SELECT program_id FROM main.programs WHERE name = $name AND (size_bytes IS NULL OR NOT $made_here)",
        name=storable(name),
        made_here=made_here,
    )


def _only(database: Database, text: str, program_ids: list[int]) -> int:
    if len(set(program_ids)) == 1:
        return program_ids[0]
    matches = database.all(
        "SELECT sha256, min(path) FROM main.programs LEFT JOIN main.files USING (program_id) "
        "WHERE list_contains($ids, program_id) GROUP BY program_id, sha256 ORDER BY program_id",
        ids=program_ids,
    )
    listed = ", ".join(f"{sha256[:12]} ({path})" if path else sha256[:12] for sha256, path in matches[:8])
    raise NotFound(f"{text!r} matches {len(matches)} programs. Give a path or a hash prefix: {listed}.")


def program_id_named(database: Database, text: str) -> int:
    """By stored name, or else by a prefix of the hash. No file is looked at."""
    matches = _named(database, text)
    if not matches and len(text) >= _SHORTEST_HASH_PREFIX:
        sql = "SELECT program_id FROM main.programs WHERE starts_with(sha256, $prefix)"
        matches = database.column(sql, prefix=storable(text).lower())
    if matches:
        return _only(database, text, matches)
    if os.path.isdir(text):  # noqa: PTH112 (Path raises for a name that is too long for a file)
        raise NotFound(f"{text} is a folder. Name a program file in it, or store them all with `opgraph ingest`.")
    if os.path.isfile(text):  # noqa: PTH113
        raise NotFound(f"{text} is not stored.")
    names = database.column("SELECT DISTINCT name FROM main.programs")
    raise NotFound(f"{text!r} is no file, stored name or hash prefix.{close_matches(text, names)}")


def value_named(database: Database, program_id: int, program_name: str, text: str) -> Value:
    """`NAME` is the last write, and `NAME#k` version k."""
    versioned = re.fullmatch(r"(.+)#(\d{1,9})", text, re.DOTALL)
    for name, version in [(text, None), *([(versioned[1], int(versioned[2]))] if versioned else [])]:
        best = "value_id IN (SELECT value_id FROM _values_named($program, $name, $version::INTEGER) WHERE rank = 1)"
        if found := find_values(database, program_id, best, name=name, version=version):
            return found[0]
    if versioned:
        sql = "SELECT max(version) FROM _values_named($program, $name, NULL)"
        (last,) = database.column(sql, program=program_id, name=versioned[1])
        if last is not None:
            raise NotFound(f"{versioned[1]!r} in {program_name} has versions 0 to {last}, not {versioned[2]}.")
    tables = ("ssa_values", "inputs", "outputs", "parameters")
    names = database.column(
        " UNION ".join(f"SELECT name FROM main.{table} WHERE program_id = $program" for table in tables),
        program=program_id,
    )
    raise NotFound(
        f"no value named {text!r} in {program_name}."
        + (close_matches(text, names) or " `opgraph show PROGRAM --values` lists them.")
    )
