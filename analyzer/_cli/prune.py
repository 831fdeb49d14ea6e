"""`opgraph prune`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from analyzer._cli.options import DEFAULT_DB, Db, FormatOption, ProgramArgument, Wait, open_program
from analyzer._model.arguments import DEFAULT_WAIT
from analyzer._model.text import counted
from analyzer._present.tables import Format, print_frame, print_rows, say

commands = typer.Typer()


class Effects(StrEnum):
    state = "state"
    all = "all"
    none = "none"


@commands.command()
def prune(
    program: ProgramArgument,
    to: Annotated[list[str] | None, typer.Option(metavar="VALUE", help="A target. [default: the outputs]")] = None,
    from_: Annotated[list[str] | None, typer.Option("--from", metavar="VALUE", help="A new input.")] = None,
    output: Annotated[str | None, typer.Option("-o", "--output", metavar="PREFIX", help="Write the model.")] = None,
    weights: Annotated[
        Path | None, typer.Option(metavar="PATH", help="The source's weight file or folder, if it is not found.")
    ] = None,
    effects: Annotated[
        Effects, typer.Option(help="Side effects to keep; `state` is updates of the weights that the slice reads.")
    ] = Effects.state,
    why: Annotated[
        str | None, typer.Option(metavar="VALUE", help="Show why the op that writes this value is kept.")
    ] = None,
    db: Db = DEFAULT_DB,
    wait: Wait = DEFAULT_WAIT,
    format: FormatOption = Format.table,
) -> None:
    """List the ops that some values need, and write them as a model that runs.

    Example: opgraph prune det/inference.json --to %412 -o backbone
    """
    with open_program(db, wait, program) as (_, found):
        part = found.prune(to or [], from_ or [], effects=effects.value)
        rows = part.ops if why is None else part.why(why)
        saved = None if output is None else part.save(output, weights=weights)
        if saved and why is None and format == Format.table:
            print_rows(["file", "bytes"], [(str(path), path.stat().st_size) for path in saved.files], format)
        else:
            print_frame(rows, format)
        say(f"Kept {counted(len(part.ops), 'op')} of {found.name}.")
        for note in saved.notes if saved else part.notes:
            say(f"note: {note}")
        if saved:
            say(f"Wrote {', '.join(map(str, saved.files))}.")
            say(f"Inputs: {', '.join(saved.inputs) or 'none'}. Outputs: {', '.join(saved.outputs)}.")
