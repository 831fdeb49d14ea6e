"""The SQL library: the views and macros in `queries/`, which are stored in every database."""

import graphlib
import hashlib
import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from analyzer import migrations

# `queries`, `schema` and `migrations` lie side by side, in a wheel and in a checkout.
QUERIES = migrations.FOLDER.with_name("queries")
_CALLS = QUERIES / "calls"

_DEFINITION = re.compile(r"((?:^--.*\n)*)^(CREATE (VIEW|MACRO) (\w+)(?s:.*?);)$", re.MULTILINE)
_TABLE_MACRO = re.compile(r"CREATE MACRO \w+\((?s:[^;]*?)\) AS TABLE\b")
_COMMENT_OR_STRING = re.compile(r"--.*|'[^']*'")


@dataclass(frozen=True)
class Definition:
    """A `CREATE VIEW` or `CREATE MACRO` at the start of a line, with the comment right above it."""

    name: str
    type: str
    sql: str
    comment: str
    path: Path


def query(name: str) -> str:
    """The statements under `-- name: NAME` in queries/calls/FILE.sql, given as `FILE.NAME`. They are not stored."""
    file, _, section = name.partition(".")
    return _sections(file)[section]


@cache
def _sections(file: str) -> dict[str, str]:
    _, *parts = re.split(r"(?m)^-- name: (\w+)\n", (_CALLS / f"{file}.sql").read_text(encoding="utf-8"))
    return {name: sql.strip() for name, sql in zip(parts[::2], parts[1::2], strict=True)}


@cache
def definitions() -> list[Definition]:
    """Each comes after all that it mentions, since DuckDB binds a definition when it is created."""
    by_name: dict[str, Definition] = {}
    for definition in (definition for path in _sql_files() for definition in _parse(path)):
        if by_name.setdefault(definition.name, definition) is not definition:
            raise ValueError(f"{definition.name} is defined twice, the second time in {definition.path}")
    mentions = {name: sorted(_mentions(d.sql) & by_name.keys() - {name}) for name, d in by_name.items()}
    return [by_name[name] for name in graphlib.TopologicalSorter(mentions).static_order()]


@cache
def fingerprint() -> str:
    """Changes whenever a database's stored library, catalog or column comments would be out of date."""
    digest = hashlib.sha256()
    for path in (
        *_sql_files(),
        *sorted(Path(__file__).parents[1].glob("_model/catalog/*.json*")),
        *sorted(QUERIES.parent.glob("schema/*.py")),
    ):
        digest.update(path.read_bytes())
    return digest.hexdigest()


def _sql_files() -> list[Path]:
    return sorted(path for path in QUERIES.glob("**/*.sql") if path.parent != _CALLS)


def _mentions(sql: str) -> set[str]:
    """Macros are called, and views are always written as `main.name`."""
    code = _COMMENT_OR_STRING.sub("", sql)
    return {*re.findall(r"(\w+)\(", code), *re.findall(r"\bmain\.(\w+)", code)}


def _parse(path: Path) -> list[Definition]:
    return [
        Definition(
            name,
            "MACRO TABLE" if _TABLE_MACRO.match(sql) else type_,
            sql,
            re.sub(r"(?m)^-- ?", "", comment).strip(),
            path,
        )
        for comment, sql, type_, name in _DEFINITION.findall(path.read_text(encoding="utf-8"))
    ]
