"""What all commands share: their options, and how they open the database."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

import analyzer
from analyzer._model import archives
from analyzer._present.tables import Format

if TYPE_CHECKING:
    from analyzer import Program, Repository

DEFAULT_DB = Path("opgraph.duckdb")

Result = TypeVar("Result")

Db = Annotated[Path, typer.Option("--db", envvar="OPGRAPH_DB", metavar="FILE", help="The database.")]
Wait = Annotated[float, typer.Option(min=0, metavar="SECONDS", help="How long to wait for a database that is in use.")]
FormatOption = Annotated[Format, typer.Option("--format", case_sensitive=False, help="How to print the rows.")]
Inputs = Annotated[
    list[str] | None,
    typer.Option("--input", metavar="NAME=DIMS", help="An input's sizes, such as x=batch,3,224,224. Repeatable."),
]
Dims = Annotated[
    list[str] | None, typer.Option("--dim", metavar="NAME=N", help="The size of an open dimension. Repeatable.")
]
Output = Annotated[str | None, typer.Option("-o", "--output", metavar="PREFIX", help="Write the model.")]
Weights = Annotated[
    Path | None, typer.Option(metavar="PATH", help="The source's weight file or folder, if it is not found.")
]
Renames = Annotated[
    list[str] | None, typer.Option(metavar="OLD=NEW", help="Another name for an input or an output. Repeatable.")
]
Verify = Annotated[
    bool, typer.Option("--verify", help="Run the original and the result, and write that only if they agree.")
]
Feed = Annotated[
    Path | None, typer.Option(metavar="FILE.npz", help="An array for each input, by name. [default: seeded inputs]")
]
Rtol = Annotated[float | None, typer.Option(metavar="X", help="The relative tolerance. [default: by type]")]
Atol = Annotated[float | None, typer.Option(metavar="X", help="The absolute tolerance. [default: by type and output]")]
ProgramArgument = Annotated[
    str,
    typer.Argument(metavar="PROGRAM", help="A file, a folder or archive of one model, a stored name or a hash prefix."),
]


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
