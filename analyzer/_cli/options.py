"""What all commands share: their options, and how they open the database."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import click

import analyzer
from analyzer._model import archives
from analyzer._model.arguments import DEFAULT_RUN_SECONDS, DEFAULT_WAIT, SETTINGS_NAME
from analyzer._present.tables import Format

if TYPE_CHECKING:
    from analyzer import Program, Repository

DEFAULT_DB = Path("opgraph.duckdb")

Result = TypeVar("Result")

program_argument = click.argument(
    "program", help="A file, a folder or archive of one model, a name, MODEL@VERSION or a hash prefix."
)
db_option = click.option(
    "--db", type=Path, default=DEFAULT_DB, envvar="OPGRAPH_DB", show_envvar=True, metavar="FILE", help="The database."
)
wait_option = click.option(
    "--wait",
    type=click.FloatRange(min=0),
    default=DEFAULT_WAIT,
    metavar="SECONDS",
    help="How long to wait for a database that is in use.",
)
html_option = click.option(
    "--html", type=Path, metavar="FILE", help="Also write a report: one page that works offline."
)
format_option = click.option(
    "--format", type=click.Choice(Format, case_sensitive=False), default=Format.table, help="How to print the rows."
)
inputs_option = click.option(
    "--input",
    "inputs",
    multiple=True,
    metavar="NAME=DIMS",
    help="An input's sizes, such as x=batch,3,224,224. Repeatable.",
)
dims_option = click.option(
    "--dim", "dims", multiple=True, metavar="NAME=N", help="The size of an open dimension. Repeatable."
)
output_option = click.option("-o", "--output", metavar="PREFIX", help="Write the model.")
weights_option = click.option(
    "--weights", type=Path, metavar="PATH", help="The source's weight file or folder, if it is not found."
)
rename_option = click.option(
    "--rename", multiple=True, metavar="OLD=NEW", help="Another name for an input or an output. Repeatable."
)
verify_option = click.option(
    "--verify", is_flag=True, help="Run the original and the result, and write that only if they agree."
)
feed_option = click.option(
    "--feed", type=Path, metavar="FILE.npz", help="An array for each input, by name. [default: seeded inputs]"
)
rtol_option = click.option("--rtol", type=float, metavar="X", help="The relative tolerance. [default: by type]")
atol_option = click.option(
    "--atol", type=float, metavar="X", help="The absolute tolerance. [default: by type and output]"
)
max_seconds_option = click.option(
    "--max-seconds", type=float, default=DEFAULT_RUN_SECONDS, metavar="N", help="The runtime's time limit."
)
max_memory_option = click.option(
    "--max-memory", metavar="SIZE", help="Its memory limit on Linux, such as 4GB. [default: 90% of all]"
)
where_option = click.option(
    "--where", multiple=True, metavar="KEY=VALUE", help="Only the files that have this label. Repeatable."
)
config_option = click.option(
    "--config", type=Path, metavar="FILE", help="The settings. [default: the nearest opgraph.toml, here or above]"
)


def settings_file(config: Path | None) -> Path | None:
    """The file that `--config` names, or else the nearest `opgraph.toml` in the working folder or above it."""
    candidates = (folder / SETTINGS_NAME for folder in (Path.cwd(), *Path.cwd().parents))
    return config or next(filter(Path.is_file, candidates), None)


def open_for_writing(db: Path, wait: float) -> "Repository":
    return analyzer.Repository(db, wait=wait, exclusive=False)


def open_for_storing(db: Path, wait: float) -> "Repository":
    """Opens the database for writing, or a temporary copy of it if it cannot be written.

    It is for a command that stores files only to ask about them, which a copy serves as well.
    """
    return open_for_writing(db, wait) if _is_writable(db) else analyzer.Repository(db, wait=wait, on_copy=True)


def open_for_reading(db: Path, wait: float) -> "Repository":
    """Opens the database read-only, after upgrading it if it needs that and can be written.

    Takes the write lock only for a moment, and only if an older opgraph wrote the file.
    """
    with suppress(analyzer.ReadOnlyError):
        repository = analyzer.Repository(db, read_only=True, wait=wait, cache=_is_writable(db))
        if repository.is_current or not _is_writable(db):
            return repository
        repository.close()
    open_for_writing(db, wait).close()
    return analyzer.Repository(db, read_only=True, wait=wait, cache=True)


def _is_writable(db: Path) -> bool:
    if not db.exists():
        return True
    return bool(db.stat().st_mode & 0o222) and os.access(db, os.W_OK) and os.access(db.resolve().parent, os.W_OK)


def reading_if_possible(db: Path, wait: float, names: Iterable[str], work: Callable[["Repository"], Result]) -> Result:
    """Runs `work` on the database read-only, and again with the write lock if it must store a new or changed file."""
    if db.exists() or not any(map(archives.exists, names)):
        with suppress(analyzer.ReadOnlyError), open_for_reading(db, wait) as repository:
            return work(repository)
    with open_for_storing(db, wait) as repository:
        return work(repository)


@contextmanager
def open_program(db: Path, wait: float, name: str) -> Iterator[tuple["Repository", "Program"]]:
    """Opens the database read-only and finds a program, after storing it if it is a new or changed file."""
    if db.exists() or not archives.exists(name):
        with open_for_reading(db, wait) as repository:
            try:
                program = repository.program(name)
            except analyzer.ReadOnlyError:
                pass
            else:
                yield repository, program
                return
    with open_for_storing(db, wait) as repository:
        stored = repository.program(name)
        if not _is_writable(db) or not db.exists():  # a copy, or in memory
            yield repository, stored
            return
    with open_for_reading(db, wait) as repository:
        yield repository, repository.program(stored.path or stored.program_id)


@contextmanager
def progress_bar(description: str) -> Iterator[Callable[[int, int], None] | None]:
    """A callback for (done, total) that draws on standard error, if that is a terminal."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(description, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
