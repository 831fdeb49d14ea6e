"""The commands that join and export databases, and the options of those that can run on a cluster."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

import analyzer
from analyzer._cli.options import (
    db_option,
    format_option,
    open_for_reading,
    open_for_writing,
    progress_bar,
    wait_option,
)
from analyzer._model.table import as_table
from analyzer._present.tables import Format, print_table, say

if TYPE_CHECKING:
    from analyzer import ShardedRepository


scheduler_option = click.option(
    "--scheduler", metavar="ADDRESS", help="Have this Dask scheduler's workers do it, on the shards in FILE.shards."
)


def open_shards(db: Path, scheduler: str) -> "ShardedRepository":
    return analyzer.ShardedRepository(db, scheduler=scheduler)


@click.command
@click.argument(
    "databases", type=Path, nargs=-1, required=True, metavar="DATABASE...", help="Databases, or folders of shards."
)
@db_option
@wait_option
@format_option
def merge(databases: tuple[Path, ...], db: Path, wait: float, format: Format) -> None:
    """Add all that other databases hold to this one. They are not changed.

    Example: opgraph merge vision.duckdb speech.duckdb --db all.duckdb
    """
    with open_for_writing(db, wait) as repository, progress_bar("Merging") as progress:
        merged = as_table(repository.merge)(databases, progress=progress)
    say(*(f"note: {row['database']}: {note}" for row in merged.rows for note in row["notes"]))
    print_table(merged.without("notes") if format == Format.table else merged, format)


@click.command
@click.argument("folder", type=Path, help="Where to write NAME.parquet.")
@click.option("--table", multiple=True, metavar="NAME", help="Only this table or view. [default: all tables]")
@db_option
@wait_option
@format_option
def export(folder: Path, table: tuple[str, ...], db: Path, wait: float, format: Format) -> None:
    """Write the tables as Parquet files, for other engines.

    Example: opgraph export parquet/ --table ops --table dead_ops
    """
    with open_for_reading(db, wait) as repository:
        print_table(as_table(repository.export)(folder, tables=table), format)
