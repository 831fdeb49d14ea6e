"""What all commands share: their options, and how they open the database."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

import analyzer
from analyzer._present.tables import Format

if TYPE_CHECKING:
    from analyzer import Program, Repository

DEFAULT_DB = Path("opgraph.duckdb")

Result = TypeVar("Result")

Db = Annotated[Path, typer.Option("--db", envvar="OPGRAPH_DB", metavar="FILE", help="The database.")]
FormatOption = Annotated[Format, typer.Option("--format", case_sensitive=False, help="How to print the rows.")]
ProgramArgument = Annotated[
    str,
    typer.Argument(metavar="PROGRAM", help="A file (stored on first use), a stored name or a hash prefix."),
]


def open_for_writing(db: Path) -> "Repository":
    return analyzer.Repository(db)


def open_for_reading(db: Path) -> "Repository":
    """Takes the write lock only for a moment, and only if an older opgraph wrote the file."""
    with suppress(analyzer.ReadOnlyError):
        repository = analyzer.Repository(db, read_only=True)
        if repository.is_current or not _is_writable(db):
            return repository
        repository.close()
    open_for_writing(db).close()
    return analyzer.Repository(db, read_only=True)


def _is_writable(db: Path) -> bool:
    return bool(db.stat().st_mode & 0o222) and os.access(db, os.W_OK)


def reading_if_possible(db: Path, names: Iterable[str], work: Callable[["Repository"], Result]) -> Result:
    """Takes the write lock only if the work meets a new or changed file, which it must store first."""
    if db.exists() or not any(map(os.path.isfile, names)):
        try:
            with open_for_reading(db) as repository:
                return work(repository)
        except analyzer.ReadOnlyError:
            if not _is_writable(db):
                raise
    with open_for_writing(db) as repository:
        return work(repository)


@contextmanager
def open_program(db: Path, name: str) -> Iterator[tuple["Repository", "Program"]]:
    """Read-only, after storing it if it is a new or changed file."""
    if db.exists() or not os.path.isfile(name):  # noqa: PTH113 (Path raises for a name too long for a file)
        with open_for_reading(db) as repository:
            try:
                program = repository.program(name)
            except analyzer.ReadOnlyError:
                pass
            else:
                yield repository, program
                return
    with open_for_writing(db) as repository:
        stored = repository.program(name)
    with open_for_reading(db) as repository:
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
