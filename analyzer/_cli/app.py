"""The commands, put together, and what happens around any of them."""

import warnings
from functools import cache
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from analyzer._cli import audit, diff, draw, edit, grad, prune, scale, shapes, shard, split, store
from analyzer._cli.pipes import spooled_output
from analyzer._model.errors import ErrorStays, OpgraphError, QueryError, UnreadableWarning
from analyzer._present.tables import say

_TASKS = {
    "Find and fix faults": ("audit", "rules", "edit", "grad"),
    "Look at a model": ("show", "shapes", "cost", "draw", "order"),
    "Cut a model": ("cuts", "split", "prune", "shard"),
    "Compare models": ("diff", "similar"),
    "Query": ("sql", "schema", "ls"),
    "Keep the database": ("ingest", "rm", "check", "merge", "export"),
}


class _ByTask(TyperGroup):
    """Lists the commands in `--help` under the tasks that they serve."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        for task, names in _TASKS.items():
            with formatter.section(task):
                formatter.write_dl([(name.ljust(7), self.commands[name].get_short_help_str(200)) for name in names])


app = typer.Typer(
    cls=_ByTask,
    help="Audit, fix, cut and compare saved deep-learning programs, which it keeps in DuckDB.\n\n"
    "Exit status: 0 done; 1 done, but a file was unreadable, --fail-on was reached, --fix left an error or "
    "--verify found a difference; 2 could not run.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for _module in (store, audit, shapes, edit, prune, split, shard, grad, diff, draw, scale):
    app.add_typer(_module.commands)


def _print_version(is_wanted: bool) -> None:
    if is_wanted:
        from importlib.metadata import version

        print(f"opgraph {version('opgraph-analyzer')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    pass


def run() -> int | str | None:
    """Runs the command that the arguments name, prints its warnings and errors, and returns the exit status."""
    warnings.simplefilter("ignore", UnreadableWarning)  # the commands report these files as errors
    warnings.showwarning = lambda message, *_: _warn(str(message))
    try:
        with spooled_output():
            app(prog_name="opgraph")
    except SystemExit as end:
        return end.code
    except (OpgraphError, OSError) as error:
        # DuckDB shows a query's fault on further lines.
        say(*f"error: {error}".split("\n") if isinstance(error, QueryError) else [f"error: {error}"])
        return 1 if isinstance(error, ErrorStays) else 2
    return 0


@cache
def _warn(message: str) -> None:
    """Prints a warning, once for each distinct message."""
    say(f"warning: {message}")
