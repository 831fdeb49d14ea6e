"""`opgraph history` and `opgraph label`."""

from pathlib import Path

import click

from analyzer._cli.options import db_option, format_option, open_for_writing, reading_if_possible, wait_option
from analyzer._model.table import as_table
from analyzer._present.tables import Format, print_table

_BRIEF = ("model", "version", "first_seen", "is_current", "ops", "parameters", "macs", "errors", "warnings", "sha256")


@click.command
@click.argument("model", required=False, help="A model's name, or a file or folder. [default: all]")
@db_option
@wait_option
@format_option
def history(model: str | None, db: Path, wait: float, format: Format) -> None:
    """List the versions of each model, with their sizes and findings.

    `errors` and `warnings` are empty for a version that was never audited.

    Example: opgraph history ranker
    """
    versions = reading_if_possible(db, wait, [model] if model else [], lambda repo: as_table(repo.history)(model))
    if format == Format.table:
        versions = versions.with_mapped("sha256", lambda sha256: sha256[:12]).select(*_BRIEF)
        versions = versions.with_mapped("first_seen", lambda time: f"{time:%Y-%m-%d %H:%M}")
    print_table(versions, format)


@click.command
@click.argument("model", help="MODEL, MODEL@VERSION, or a CSV file with a column `model` and a column for each key.")
@click.argument("labels", nargs=-1, metavar="[KEY=VALUE]...", help="KEY= removes a label. With none, they are listed.")
@db_option
@wait_option
@format_option
def label(model: str, labels: tuple[str, ...], db: Path, wait: float, format: Format) -> None:
    """Label a model, or one version of it.

    Example: opgraph label ranker@3 stage=production
    """
    with open_for_writing(db, wait) as repository:
        print_table(as_table(repository.label)(model, labels), format)
