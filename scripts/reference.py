"""Write the SQL reference from the schema and the SQL library, and that of the commands from their help.

Usage: python -m scripts.reference
"""

import textwrap
from pathlib import Path

import typer
from duckdb_engine import Dialect

from analyzer import schema
from analyzer._cli import app
from analyzer._store import library

DOCS = Path(__file__).resolve().parents[1] / "docs/reference"

_SQL_INTRODUCTION = """\
# SQL reference

<!-- Generated from schema/ and queries/ by `make docs`. -->

Every database holds these tables, views and macros, so any DuckDB 2 client can use them without opgraph. A client
that attaches the file must `USE` it before calling a macro. `opgraph schema NAME` prints an entry of this page.

- Ids are unique in a database, so a join on one id column is always right. They change when a file is read again
  or merged: key what must last by `sha256` and position.
- NULL means unknown, never false.
- A view covers all programs. Its `_of(program_ids)` macro walks only some, which is much faster than filtering.
- Names that start with `_` are internal, and may change.
"""
_COMMANDS_INTRODUCTION = """\
# Commands

<!-- Generated from the help of each command by `make docs`. -->

PROGRAM is a file (stored on first use), a stored name or a hash prefix.
[Cutting a model](../guides/pruning.md#naming-values)
tells how to name a VALUE. Rows go to standard output and all else to standard error; `--format json` prints one
array of objects. The exit status is 0 when done; 1 when done, but a file was unreadable, `--fail-on` was reached or
`check` found a problem; 2 when the command could not run.
"""


def sql_page() -> str:
    lines = [_SQL_INTRODUCTION, "## Tables\n"]
    for name, table in sorted(schema.metadata.tables.items()):
        if not name.startswith("_"):
            lines += [f"### {name}\n", f"{table.comment}\n", "| Column | Type | Meaning |", "|---|---|---|"]
            lines += [f"| `{c.name}` | {c.type.compile(Dialect())} | {c.comment} |" for c in table.c] + [""]
    public = [definition for definition in library.definitions() if not definition.name.startswith("_")]
    subject = None
    for definition in sorted(public, key=lambda definition: (definition.path.parent.name, definition.name)):
        if definition.path.parent.name != subject:
            subject = definition.path.parent.name
            lines.append(f"## Views and macros: {subject}\n")
        lines.append(_entry(definition))
    return "\n".join(lines)


def _entry(definition: library.Definition) -> str:
    about, _, example = definition.comment.partition("Example:\n")
    purpose, _, details = about.strip().partition("\n\n")
    signature = " ".join(definition.sql.partition(" AS")[0].split()[2:])
    parts = [
        f"### {definition.name}",
        f"`{signature}`" if "(" in signature else "",
        purpose,
        f"```text\n{details}\n```",
    ]
    return "\n\n".join(filter(None, parts[: 3 + bool(details)])) + f"\n\n```sql\n{textwrap.dedent(example)}\n```\n"


def commands_page() -> str:
    group = typer.main.get_group(app)
    root = group.context_class(group, info_name="opgraph", terminal_width=110, max_content_width=110)
    sections = [
        f"## {name}\n\n```text\n{command.get_help(command.context_class(command, root, name))}\n```\n"
        for name, command in group.commands.items()
    ]
    return "\n".join([_COMMANDS_INTRODUCTION, *sections])


if __name__ == "__main__":
    (DOCS / "sql.md").write_text(sql_page(), encoding="utf-8")
    (DOCS / "commands.md").write_text(commands_page(), encoding="utf-8")
