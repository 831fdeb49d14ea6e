"""The commands that compare programs."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from analyzer._cli.options import (
    db_option,
    format_option,
    progress_bar,
    reading_if_possible,
    wait_option,
)
from analyzer._model.paths import relative
from analyzer._model.table import Table, as_table
from analyzer._model.text import counted, first_few, printable
from analyzer._present.tables import Format, print_table, say
from analyzer._present.text import byte_size

if TYPE_CHECKING:
    from analyzer import Repository


@click.command
@click.argument("old", help="A file, a stored name or a hash prefix.")
@click.argument("new", help="Another.")
@click.option("--weights", is_flag=True, help="Compare the numbers of the weights too.")
@db_option
@wait_option
@format_option
def diff(old: str, new: str, weights: bool, db: Path, wait: float, format: Format) -> None:
    """Compare two programs by structure.

    Renumbered names, the order of ops and call stacks make no difference.

    Example: opgraph diff v1/inference.json v2/inference.json
    """
    differences = reading_if_possible(
        db, wait, [old, new], lambda repository: as_table(repository.diff)(old, new, weights=weights)
    )
    if format != Format.table:
        print_table(differences, format)
    elif differences.rows:
        if len(lines := differences.attrs["summary"]) < len(differences.rows):
            print(*map(printable, lines), "", sep="\n")
        print_table(differences.without("old_op_id", "op_id", "value_id"), format)
    verdict = counted(len(differences.rows), "difference") if differences.rows else "No differences"
    left_out = "; ".join(differences.attrs["not_compared"])
    say(f"{verdict} in what was compared. Not compared: {left_out}." if left_out else f"{verdict}.")


@click.command
@click.argument("program", required=False, help="Only those that are like this one.")
@click.option("--weights", is_flag=True, help="List the files that share weights instead.")
@db_option
@wait_option
@format_option
def similar(program: str | None, weights: bool, db: Path, wait: float, format: Format) -> None:
    """Find the families among the stored programs, and which contain another as a backbone.

    JSON and CSV have a row for each ordered pair.

    Example: opgraph similar det/inference.json
    """
    names = [program] if program else []
    if weights:
        with progress_bar("Reading weights") as progress:

            def lineage(repository: "Repository") -> tuple[str | None, Table]:
                return program and repository.program(program).path, as_table(repository.lineage)(progress=progress)

            path, pairs = reading_if_possible(db, wait, names, lineage)
        _print_shared_weights(pairs, path, format)
    elif program or format != Format.table:
        pairs = reading_if_possible(db, wait, names, lambda repository: as_table(repository.similar)(program))
        pairs = pairs.with_mapped("program", _nearby).with_mapped("other_program", _nearby)
        if format == Format.table:
            pairs = pairs.select("other_program", "similarity", "contained", "other_program_id")
            for share in ("similarity", "contained"):
                pairs = pairs.with_mapped(share, lambda number: round(number, 2))
        print_table(pairs, format)
    else:
        _print_families(reading_if_possible(db, wait, names, lambda repository: as_table(repository.families)()))


def _print_shared_weights(pairs: Table, path: str | None, format: Format) -> None:
    """Prints the pairs of files that share weights: those of `path`, or else all. A table has each pair only once."""
    if path:
        pairs = pairs.where(lambda pair: pair["path"] == path)
    elif format == Format.table:
        pairs = pairs.where(lambda pair: pair["path"] < pair["other_path"])
    print_table(pairs.with_mapped("path", _nearby).with_mapped("other_path", _nearby), format)
    say(f"{byte_size(pairs.attrs['repeated_bytes'])} of weights are stored more than once.")
    if unread := pairs.attrs["unread"]:
        say(f"Not compared, as their weights could not be read: {first_few([*map(_nearby, unread)], 3)}.")


def _print_families(families: Table) -> None:
    """Prints the families that have several programs or a backbone, and counts the others."""
    shown = families.where(lambda family: family["programs"] > 1 or family["backbones"]).without("program_ids")
    for column in ("formats", "names", "backbones"):
        shown = shown.with_mapped(column, lambda names: first_few([*map(_nearby, names)], 3))
    print_table(shown.with_mapped("family", _nearby), Format.table)
    say(f"Not listed: {counted(len(families.rows) - len(shown.rows), 'program')} without a family or a backbone.")


def _nearby(name: str) -> str:
    """A program's name for printing, made relative to the working folder if it is a path.

    A program whose name others share goes by its path.
    """
    return relative(name, Path.cwd()) if Path(name).is_absolute() else name
