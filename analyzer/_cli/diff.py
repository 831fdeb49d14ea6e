"""The command that compares two programs."""

from typing import Annotated

import typer

from analyzer._cli.options import DEFAULT_DB, Db, FormatOption, Wait, reading_if_possible
from analyzer._model.arguments import DEFAULT_WAIT
from analyzer._model.text import counted
from analyzer._present.tables import Format, print_frame, say

commands = typer.Typer()


@commands.command()
def diff(
    old: Annotated[str, typer.Argument(metavar="OLD", help="A file, a stored name or a hash prefix.")],
    new: Annotated[str, typer.Argument(metavar="NEW", help="Another.")],
    db: Db = DEFAULT_DB,
    wait: Wait = DEFAULT_WAIT,
    format: FormatOption = Format.table,
) -> None:
    """Compare two programs by structure.

    Renumbered names, the order of ops and call stacks make no difference. Weights are not read.

    Example: opgraph diff v1/inference.json v2/inference.json
    """
    differences = reading_if_possible(db, wait, [old, new], lambda repository: repository.diff(old, new))
    if format != Format.table:
        print_frame(differences, format)
    elif len(differences):
        print_frame(differences.loc[:, :"location"], format)
    verdict = counted(len(differences), "difference") if len(differences) else "No differences"
    left_out = "; ".join(differences.attrs["not_compared"])
    say(f"{verdict} in what was compared. Not compared: {left_out}." if left_out else f"{verdict}.")
