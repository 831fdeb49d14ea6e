"""Write the SQL reference from the schema and the SQL library, and that of the commands from their help.

Usage: python -m scripts.reference
"""

import textwrap
from pathlib import Path

import click

from analyzer import Repository
from analyzer._api import listings
from analyzer._cli.app import COMMANDS, app, command_named
from analyzer._store import library

DOCS = Path(__file__).resolve().parents[1] / "docs/reference"

_SQL_INTRODUCTION = """\
# SQL reference

<!-- Generated from schema/ and queries/ by `make generated`. -->

Every database holds these tables, views and macros, so [other clients](../guides/sql.md#other-clients) can use them.
One that attaches the file must `USE` it before calling a macro. `opgraph schema NAME` prints an entry of this page.

- Ids are unique in a database, so a join on one id column is always right. They change when a file is read again
  or merged: key what must last by `sha256` and position.
- NULL means unknown, never false.
- A view covers all programs. Its `_of(program_ids)` macro walks only some, which is much faster than filtering.
  It takes a list of ids, or `'all'`. A list of no rows means none.
- The schema `_internal`, and macros that start with `_`, may change.
"""
_COMMANDS_INTRODUCTION = """\
# Commands

<!-- Generated from the help of each command by `make generated`. -->

PROGRAM is a file (stored on first use), a stored name or a hash prefix.
[Cutting a model](../guides/pruning.md#naming-values)
tells how to name a VALUE. Rows go to standard output and all else to standard error; `--format json` prints one
array of objects. The exit status is 0 when done; 1 when done, but a file was unreadable, `--fail-on` was reached,
`--fix` left an error, `--verify` found a difference or `check` a problem; 2 when the command could not run.
"""


def sql_page() -> str:
    definitions = {definition.name: definition for definition in library.definitions()}
    lines = [_SQL_INTRODUCTION]
    with Repository(":memory:") as repository:
        for question, names in library.glossary()["questions"].items():
            lines.append(f"## {question}\n")
            for name in names:
                about, columns = listings.described(repository, name)
                lines.append(_entry(definitions[name]) if name in definitions else f"### {name}\n\n{about}\n")
                if columns.rows:
                    lines += ["| Column | Type | Meaning |", "|---|---|---|"]
                    lines += [f"| `{column}` | {type_} | {meaning} |" for column, type_, meaning in columns.rows] + [""]
    return "\n".join(lines)


def _entry(definition: library.Definition) -> str:
    about, _, example = definition.comment.partition("Example:\n")
    purpose, _, details = about.strip().partition("\n\n")
    parts = [
        f"### {definition.name}",
        f"`{definition.signature}`" if definition.type != "VIEW" else "",
        purpose,
        details and f"```text\n{details}\n```",
        f"```sql\n{textwrap.dedent(example)}\n```\n",
    ]
    return "\n\n".join(filter(None, parts))


def commands_page() -> str:
    root = click.Context(app, info_name="opgraph", terminal_width=110, max_content_width=110, show_default=True)
    commands = {name: command_named(name) for name in COMMANDS}
    sections = [
        f"## {name}\n\n```text\n{command.get_help(click.Context(command, root, name))}\n```\n"
        for name, command in commands.items()
    ]
    return "\n".join([_COMMANDS_INTRODUCTION, *sections])


if __name__ == "__main__":
    (DOCS / "sql.md").write_text(sql_page(), encoding="utf-8")
    (DOCS / "commands.md").write_text(commands_page(), encoding="utf-8")
