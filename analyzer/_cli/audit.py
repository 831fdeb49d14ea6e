"""The `audit` commands."""

from pathlib import Path
from typing import Annotated

import typer

from analyzer._cli.options import DEFAULT_DB, Db, FormatOption, open_for_reading, open_for_writing, progress_bar
from analyzer._cli.output import Format, print_frame
from analyzer._cli.store import report_ingest

commands = typer.Typer()


@commands.command()
def audit(
    paths: Annotated[list[Path] | None, typer.Argument(metavar="[PATH]...", help="Files or folders.")] = None,
    select: Annotated[list[str] | None, typer.Option(metavar="RULE", help="Run only these rules.")] = None,
    db: Db = DEFAULT_DB,
    format: FormatOption = Format.table,
) -> None:
    """Store the paths, then audit them. With no path, audit all stored programs.

    Example: opgraph audit models/
    """
    status, chosen = 0, []
    with open_for_writing(db) if paths else open_for_reading(db) as repository:
        if paths:
            with progress_bar("Reading") as progress:
                chosen.append(repository.ingest(paths, progress=progress))
            status = report_ingest(chosen[0])
        with progress_bar("Auditing") as progress:
            findings = repository.audit(*chosen, select=select or (), progress=progress)
    print_frame(findings[["rule", "severity", "program", "message"]] if format == Format.table else findings, format)
    raise typer.Exit(status)
