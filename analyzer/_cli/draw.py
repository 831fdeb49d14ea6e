"""The command that draws a program."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

import analyzer
from analyzer._cli.options import (
    db_option,
    open_program,
    program_argument,
    wait_option,
)
from analyzer._model.errors import OpgraphError
from analyzer._present.tables import say

if TYPE_CHECKING:
    from analyzer import Gradients, Slice


@click.command
@program_argument
@click.option(
    "-o", "--output", type=Path, metavar="FILE", help="A .svg, .dot or .json file. [default: standard output]"
)
@click.option("--to", multiple=True, metavar="VALUE", help="Colour the slice up to this.")
@click.option("--from", "from_", multiple=True, metavar="VALUE", help="Colour the slice from this.")
@click.option("--grad", is_flag=True, help="Colour the gradient path.")
@click.option("--loss", multiple=True, metavar="VALUE", help="Colour the gradient path of this.")
@click.option("--stages", type=Path, metavar="FOLDER", help="Colour the stages that `split` wrote.")
@click.option("--against", metavar="PROGRAM", help="For Model Explorer: mark what changed since this.")
@click.option(
    "--max-boxes", type=click.IntRange(min=1), default=200, metavar="N", help="Fold down to about so many boxes."
)
@db_option
@wait_option
@click.option(
    "--format",
    type=click.Choice(["svg", "dot", "model-explorer"], case_sensitive=False),
    help="What to print without -o. [default: svg]",
)
def draw(
    program: str,
    output: Path | None,
    to: tuple[str, ...],
    from_: tuple[str, ...],
    grad: bool,
    loss: tuple[str, ...],
    stages: Path | None,
    against: str | None,
    max_boxes: int,
    db: Path,
    wait: float,
    format: str | None,
) -> None:
    """Draw a program, a slice of it or its gradient path, as SVG or DOT, or for Model Explorer.

    Example: opgraph draw det/inference.json --to %412 -o backbone.svg
    """
    if sum(map(bool, (to or from_, grad or loss, stages))) > 1:
        raise OpgraphError(
            "a picture shows only one of a slice (--to, --from), a gradient path (--grad, --loss) and --stages."
        )
    is_for_explorer = format == "model-explorer" or (not format and output and output.suffix.lower() == ".json")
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
            highlight = found.prune(to, from_)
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
        sys.stdout.buffer.write((drawn.dot if format == "dot" else drawn.svg).encode())
