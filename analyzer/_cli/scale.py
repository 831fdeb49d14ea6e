"""The commands that join and export databases, and the options of those that can run on a cluster."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import analyzer
from analyzer._cli.options import DEFAULT_DB, Db, FormatOption, Wait, open_for_reading, open_for_writing, progress_bar
from analyzer._model.arguments import DEFAULT_WAIT
from analyzer._model.table import as_table
from analyzer._present.tables import Format, print_table, say

if TYPE_CHECKING:
    from analyzer import ShardedRepository

commands = typer.Typer()

Scheduler = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="Have this Dask scheduler's workers do it, on the shards in FILE.shards."),
]


def open_shards(db: Path, scheduler: str) -> "ShardedRepository":
    return analyzer.ShardedRepository(db, scheduler=scheduler)


@commands.command()
def merge(
    databases: Annotated[list[Path], typer.Argument(metavar="DATABASE", help="Databases, or folders of shards.")],
    db: Db = DEFAULT_DB,
    wait: Wait = DEFAULT_WAIT,
    format: FormatOption = Format.table,
) -> None:
    """Add all that other databases hold to this one. They are not changed.

    Example: opgraph merge vision.duckdb speech.duckdb --db all.duckdb
    """
    with open_for_writing(db, wait) as repository, progress_bar("Merging") as progress:
        merged = as_table(repository.merge)(databases, progress=progress)
    say(*(f"note: {row['database']}: {note}" for row in merged.rows for note in row["notes"]))
    print_table(merged.without("notes") if format == Format.table else merged, format)


@commands.command()
def export(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="Where to write NAME.parquet.")],
    table: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Only this table or view. [default: all tables]")
    ] = None,
    db: Db = DEFAULT_DB,
    wait: Wait = DEFAULT_WAIT,
    format: FormatOption = Format.table,
) -> None:
    """Write the tables as Parquet files, for other engines.

    Example: opgraph export parquet/ --table ops --table dead_ops
    """
    with open_for_reading(db, wait) as repository:
        print_table(as_table(repository.export)(folder, tables=table or ()), format)
