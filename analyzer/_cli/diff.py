"""The commands that compare programs."""

from pathlib import Path
from typing import Annotated

import typer

from analyzer._cli.options import DEFAULT_DB, Db, FormatOption, Wait, progress_bar, reading_if_possible
from analyzer._model.arguments import DEFAULT_WAIT
from analyzer._model.paths import relative
from analyzer._model.text import counted, first_few, printable
from analyzer._present.tables import Format, print_frame, say
from analyzer._present.text import byte_size

commands = typer.Typer()


@commands.command()
def diff(
    old: Annotated[str, typer.Argument(metavar="OLD", help="A file, a stored name or a hash prefix.")],
    new: Annotated[str, typer.Argument(metavar="NEW", help="Another.")],
    weights: Annotated[bool, typer.Option("--weights", help="Compare the numbers of the weights too.")] = False,
    db: Db = DEFAULT_DB,
    wait: Wait = DEFAULT_WAIT,
    format: FormatOption = Format.table,
) -> None:
    """Compare two programs by structure.

    Renumbered names, the order of ops and call stacks make no difference.

    Example: opgraph diff v1/inference.json v2/inference.json
    """
    differences = reading_if_possible(
        db, wait, [old, new], lambda repository: repository.diff(old, new, weights=weights)
    )
    if format != Format.table:
        print_frame(differences, format)
    elif len(differences):
        if len(lines := differences.attrs["summary"]) < len(differences):
            print(*map(printable, lines), "", sep="\n")
        print_frame(differences.drop(columns=["old_op_id", "op_id", "value_id"]), format)
    verdict = counted(len(differences), "difference") if len(differences) else "No differences"
    left_out = "; ".join(differences.attrs["not_compared"])
    say(f"{verdict} in what was compared. Not compared: {left_out}." if left_out else f"{verdict}.")


@commands.command()
def similar(
    program: Annotated[
        str | None, typer.Argument(metavar="[PROGRAM]", help="Only those that are like this one.")
    ] = None,
    weights: Annotated[bool, typer.Option("--weights", help="List the files that share weights instead.")] = False,
    db: Db = DEFAULT_DB,
    wait: Wait = DEFAULT_WAIT,
    format: FormatOption = Format.table,
) -> None:
    """Find the families among the stored programs, and which contain another as a backbone.

    JSON and CSV have a row for each ordered pair.

    Example: opgraph similar det/inference.json
    """
    names = [program] if program else []
    if weights:
        with progress_bar("Reading weights") as progress:
            path, rows = reading_if_possible(
                db, wait, names, lambda repo: (program and repo.program(program).path, repo.lineage(progress=progress))
            )
        shown = (
            rows[rows["path"] == path] if path else rows[(rows["path"] < rows["other_path"]) | (format != Format.table)]
        )
        print_frame(
            shown.assign(
                **{key: [relative(file, Path.cwd()) for file in shown[key]] for key in ("path", "other_path")}
            ),
            format,
        )
        say(f"{byte_size(rows.attrs['repeated_bytes'])} of weights are stored more than once.")
        if unread := rows.attrs["unread"]:
            say(f"Not compared, as their weights could not be read: {first_few([*map(_nearby, unread)], 3)}.")
    elif program or format != Format.table:
        rows = reading_if_possible(db, wait, names, lambda repository: repository.similar(program))
        if format == Format.table:
            rows = rows[["other_program", "similarity", "contained", "other_program_id"]].round(2)
        named = {key: rows[key].map(_nearby) for key in ("program", "other_program") if key in rows}
        print_frame(rows.assign(**named), format)
    else:
        rows = reading_if_possible(db, wait, names, lambda repository: repository.families())
        is_alone = (rows["programs"] == 1) & (rows["backbones"].map(len) == 0)
        texts = {
            key: [first_few([*map(_nearby, entries)], 3) for entries in rows[key]]
            for key in ("formats", "names", "backbones")
        }
        print_frame(
            rows.assign(**texts, family=rows["family"].map(_nearby))[~is_alone].drop(columns="program_ids"), format
        )
        say(f"Not listed: {counted(int(is_alone.sum()), 'program')} without a family or a backbone.")


def _nearby(name: str) -> str:
    """A program's name for printing, made relative to the working folder if it is a path.

    A program whose name others share goes by its path.
    """
    return relative(name, Path.cwd()) if Path(name).is_absolute() else name
