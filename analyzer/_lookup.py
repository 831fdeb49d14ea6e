"""Finds the program or the value that a user's text names."""

import os
import re

from analyzer._errors import NotFound, close_matches
from analyzer._handles import Value, find_values
from analyzer._store.database import Database

_SHORTEST_HASH_PREFIX = 4


def program_id_named(database: Database, text: str) -> int:
    """By stored name, or else by a prefix of the hash."""
    matches = database.all(
        """
        SELECT program_id, sha256, (SELECT min(path) FROM main.files WHERE files.program_id = programs.program_id)
        FROM main.programs
        WHERE name = $text OR (length($text) >= $shortest AND starts_with(sha256, lower($text)))
        QUALIFY (name = $text) = bool_or(name = $text) OVER ()
        ORDER BY program_id
        """,
        text=text,
        shortest=_SHORTEST_HASH_PREFIX,
    )
    if len(matches) == 1:
        return int(matches[0][0])
    if matches:
        listed = ", ".join(f"{sha256[:12]} ({path})" if path else sha256[:12] for _, sha256, path in matches[:8])
        raise NotFound(f"{text!r} matches {len(matches)} programs. Give a path or a hash prefix: {listed}.")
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
