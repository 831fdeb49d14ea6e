"""The commands, put together, and what happens around any of them."""

import warnings
from functools import cache
from importlib import import_module

import click

from analyzer._cli.pipes import spooled_output
from analyzer._model.errors import ErrorStays, OpgraphError, QueryError, RuleWarning, UnreadableWarning
from analyzer._present.tables import say

# The commands under the tasks that they serve, each with the module of this folder that has it.
_TASKS = {
    "Find and fix faults": {"audit": "audit", "rules": "audit", "edit": "edit", "grad": "grad", "run": "run"},
    "Look at a model": {"show": "store", "shapes": "shapes", "cost": "shapes", "draw": "draw", "order": "shard"},
    "Cut a model": {"cuts": "split", "split": "split", "prune": "prune", "shard": "shard"},
    "Compare models": {"compare": "compare", "diff": "diff", "similar": "diff", "history": "history"},
    "Query": {"sql": "store", "schema": "store", "ls": "store"},
    "Keep the database": {
        "ingest": "store",
        "label": "history",
        "rm": "store",
        "compact": "store",
        "check": "store",
        "merge": "scale",
        "export": "scale",
    },
}
COMMANDS = {name: module for modules in _TASKS.values() for name, module in modules.items()}


def command_named(name: str) -> click.Command:
    command: click.Command = getattr(import_module(f"{__package__}.{COMMANDS[name]}"), name)
    return command


class _ByTask(click.Group):
    """Imports only the command that is asked for, and lists the commands in `--help` by task."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            self.commands = {name: command_named(name) for name in COMMANDS}  # for click to suggest one
            return None
        return command_named(cmd_name)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for task, names in _TASKS.items():
            with formatter.section(task):
                formatter.write_dl([(name.ljust(7), command_named(name).get_short_help_str(200)) for name in names])


@click.group(cls=_ByTask, context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(package_name="opgraph-analyzer", message="opgraph %(version)s", help="Print the version.")
def app() -> None:
    """Audit, fix, cut and compare saved deep-learning programs, which it keeps in DuckDB.

    Exit status: 0 done; 1 done, but a file was unreadable, --fail-on was reached, --fix left an error, --verify or
    `compare` found a difference, or `run` a NaN; 2 could not run.
    """


def run() -> int | str | None:
    """Runs the command that the arguments name, prints its warnings and errors, and returns the exit status."""
    warnings.simplefilter("ignore", UnreadableWarning)  # the commands report these files as errors
    warnings.simplefilter("ignore", RuleWarning)  # and these failures too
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
