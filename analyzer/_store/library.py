"""The SQL library: the views and macros in `queries/`, which are stored in every database."""

import graphlib
import hashlib
import re
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from analyzer import migrations

# `queries`, `schema` and `migrations` lie side by side, in a wheel and in a checkout.
QUERIES = migrations.FOLDER.with_name("queries")
# An audit puts TEMP objects in the place of its views, which works only for names without a schema.
SEARCH_PATH = "main,_internal"
_CALLS = QUERIES / "calls"

_DEFINITION = re.compile(r'^((?:--.*\n)*+)(CREATE (VIEW|MACRO) (?:_internal\.)?"?(\w+)(?:.*\n)*?.*;)$', re.MULTILINE)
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

    @property
    def signature(self) -> str:
        return " ".join(self.sql.partition(" AS")[0].split()[2:])


def query(name: str) -> str:
    """The statements under `-- name: NAME` in queries/calls/FILE.sql, given as `FILE.NAME`. They are not stored."""
    file, _, section = name.partition(".")
    return _sections(file)[section]


@cache
def _sections(file: str) -> dict[str, str]:
    _, *parts = re.split(r"(?m)^-- name: (\w+)\n", (_CALLS / f"{file}.sql").read_text(encoding="utf-8"))
    return {name: sql.strip().removesuffix(";") for name, sql in zip(parts[::2], parts[1::2], strict=True)}


@cache
def glossary() -> dict[str, Any]:
    """The content of queries/glossary.toml: what views' columns mean, and which question each object answers."""
    import tomllib

    return tomllib.loads((QUERIES / "glossary.toml").read_text(encoding="utf-8"))


@cache
def definitions_by_name() -> dict[str, Definition]:
    """All views and macros of the library, as their files have them."""
    by_name: dict[str, Definition] = {}
    for definition in (definition for path in _sql_files() for definition in _parse(path)):
        if by_name.setdefault(definition.name, definition) is not definition:
            raise ValueError(f"{definition.name} is defined twice, the second time in {definition.path}")
    return by_name


@cache
def definitions() -> list[Definition]:
    """All views and macros of the library, in an order in which they can be created.

    Each comes after all that it mentions, since DuckDB binds a definition when it is created.
    """
    by_name = dict(definitions_by_name())
    for name, view in by_name.items():
        # Such a view is described once, at its macro.
        if (macro := by_name.get(f"{name}_of")) and view.comment.startswith(f"{macro.name} for all"):
            purpose = re.sub(
                r"\bsome(\s+(?:saved training |statement )?programs)", r"all\1", macro.comment.split("\n\n")[0]
            )
            by_name[name] = replace(view, comment=purpose + "\n\n" + view.comment.partition("\n\n")[2])
    needs = {name: sorted(mentions(d.sql) & by_name.keys() - {name}) for name, d in by_name.items()}
    return [by_name[name] for name in graphlib.TopologicalSorter(needs).static_order()]


@cache
def fingerprint() -> str:
    """A hash that changes whenever a database's stored library, catalog or column comments would be out of date."""
    digest = hashlib.sha256()
    for path in (
        *_sql_files(),
        QUERIES / "glossary.toml",
        *sorted(Path(__file__).parents[1].glob("_model/catalog/*.*")),
        *sorted(QUERIES.parent.glob("schema/*.py")),
    ):
        digest.update(path.read_bytes())
    return digest.hexdigest()


def dialect_entry(dialect: str) -> str:
    """The `type` under which `_library` lists the hash of a dialect from outside the package."""
    return f"DIALECT {dialect}"


@cache
def _sql_files() -> list[Path]:
    return sorted(path for path in QUERIES.glob("**/*.sql") if path.parent != _CALLS)


def mentions(sql: str) -> set[str]:
    """The names in a definition that may refer to other definitions.

    Macros are called, and views are written as `main.name` or start with an underscore.
    """
    code = _COMMENT_OR_STRING.sub("", sql)
    return {
        *re.findall(r"\b(\w++)\(", code),
        *re.findall(r"main\.(\w+)", code),
        *re.findall(r"(?:FROM|JOIN) (?:_internal\.)?(_\w+)", code),
    }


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


def library_table(connection: Any) -> str | None:
    """The qualified name of `_library`, which lists what opgraph installed, or None if there is none.

    Its schema differs by revision.
    """
    found = connection.execute(
        "SELECT schema_name FROM duckdb_tables() WHERE database_name = current_database() "
        "AND table_name = '_library' AND schema_name IN ('main', '_internal') ORDER BY schema_name"
    ).fetchone()
    return found and f"{found[0]}._library"
