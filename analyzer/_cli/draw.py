"""The command that draws a program."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import analyzer
from analyzer._cli.options import DEFAULT_DB, Db, ProgramArgument, Wait, open_program
from analyzer._model.arguments import DEFAULT_WAIT
from analyzer._model.errors import OpgraphError
from analyzer._present.tables import say

if TYPE_CHECKING:
    from analyzer import Gradients, Slice

commands = typer.Typer()


class Picture(StrEnum):
    svg = "svg"
    dot = "dot"
    model_explorer = "model-explorer"


@commands.command()
def draw(
    program: ProgramArgument,
    output: Annotated[
        Path | None,
        typer.Option("-o", "--output", metavar="FILE", help="A .svg, .dot or .json file. [default: standard output]"),
    ] = None,
    to: Annotated[list[str] | None, typer.Option(metavar="VALUE", help="Colour the slice up to this.")] = None,
    from_: Annotated[
        list[str] | None, typer.Option("--from", metavar="VALUE", help="Colour the slice from this.")
    ] = None,
    grad: Annotated[bool, typer.Option("--grad", help="Colour the gradient path.")] = False,
    loss: Annotated[list[str] | None, typer.Option(metavar="VALUE", help="Colour the gradient path of this.")] = None,
    stages: Annotated[Path | None, typer.Option(metavar="FOLDER", help="Colour the stages that `split` wrote.")] = None,
    against: Annotated[
        str | None, typer.Option(metavar="PROGRAM", help="For Model Explorer: mark what changed since this.")
    ] = None,
    max_boxes: Annotated[int, typer.Option(min=1, metavar="N", help="Fold down to about so many boxes.")] = 200,
    db: Db = DEFAULT_DB,
    wait: Wait = DEFAULT_WAIT,
    format: Annotated[
        Picture | None,
        typer.Option("--format", case_sensitive=False, help="What to print without -o. [default: svg]"),
    ] = None,
) -> None:
    """Draw a program, a slice of it or its gradient path, as SVG or DOT, or for Model Explorer.

    Example: opgraph draw det/inference.json --to %412 -o backbone.svg
    """
    if sum(map(bool, (to or from_, grad or loss, stages))) > 1:
        raise OpgraphError(
            "a picture shows only one of a slice (--to, --from), a gradient path (--grad, --loss) and --stages."
        )
    is_for_explorer = format == Picture.model_explorer or (not format and output and output.suffix.lower() == ".json")
    if against and not is_for_explorer:
        raise OpgraphError("--against needs --format model-explorer.")
    if output and format and not is_for_explorer and output.suffix.lower().replace(".gv", ".dot") != f".{format}":
        raise OpgraphError(f"--format {format} does not go with {output}. End the name in .{format}.")
    earlier = None
    if against:
        with open_program(db, wait, against) as (_, found):
            earlier = found.program_id
    with open_program(db, wait, program) as (_, found):
        highlight: Slice | Gradients | Path | None = stages
        if to or from_:
            highlight = found.prune(to or [], from_ or [])
        elif grad or loss:
            highlight = found.gradients(loss or None)
        drawn = (
            found.model_explorer(highlight, against=earlier)
            if is_for_explorer
            else found.draw(highlight, max_boxes=max_boxes)
        )
    if output:
        say(f"Wrote {drawn.save(output)}.")
    elif isinstance(drawn, analyzer.ExplorerGraph):
        print(drawn.json)
    else:
        sys.stdout.buffer.write((drawn.dot if format == Picture.dot else drawn.svg).encode())
