"""`opgraph shapes` and `opgraph cost`."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from analyzer._cli.options import (
    DEFAULT_DB,
    Db,
    Dims,
    FormatOption,
    Inputs,
    ProgramArgument,
    Wait,
    open_program,
    progress_bar,
    reading_if_possible,
)
from analyzer._model.arguments import DEFAULT_WAIT
from analyzer._model.errors import NotFound
from analyzer._model.paths import relative
from analyzer._model.table import Table, as_table
from analyzer._present.tables import Format, print_table, say

if TYPE_CHECKING:
    from analyzer import Repository

commands = typer.Typer()


class By(StrEnum):
    program = "program"
    layer = "layer"
    op = "op"


@commands.command()
def shapes(
    program: ProgramArgument,
    inputs: Inputs = None,
    dims: Dims = None,
    db: Db = DEFAULT_DB,
    wait: Wait = DEFAULT_WAIT,
    format: FormatOption = Format.table,
) -> None:
    """List the shape of every tensor, in terms of the inputs' open dimensions.

    Example: opgraph shapes det/inference.json --input x=batch,3,640,640
    """
    with open_program(db, wait, program) as (_, found):
        tensors = as_table(found.shapes)(inputs, dims)
    if format == Format.table:
        tensors = tensors.with_column("dims", map(_shape_text, tensors.column("dims"))).without("value_id")
    print_table(tensors, format)
    say(*(f"note: {note}" for note in tensors.attrs["notes"]))


def _shape_text(dims: list[str | None] | None) -> str:
    return "?" if dims is None else f"[{', '.join(dim or '?' for dim in dims)}]"


@commands.command()
def cost(
    programs: Annotated[
        list[str] | None, typer.Argument(metavar="[PROGRAM]...", help="Files, folders or stored names. [default: all]")
    ] = None,
    inputs: Inputs = None,
    dims: Dims = None,
    by: Annotated[By, typer.Option(case_sensitive=False, help="What a row is.")] = By.program,
    db: Db = DEFAULT_DB,
    wait: Wait = DEFAULT_WAIT,
    format: FormatOption = Format.table,
) -> None:
    """Count multiply-accumulates, parameters, weight bytes and the peak of live activations.

    Example: opgraph cost bert.onnx --dim batch=1 --dim length=128 --by layer
    """
    names = programs or []
    with progress_bar("Counting") as progress:

        def count(repository: "Repository") -> Table:
            return as_table(repository.cost)(*names, inputs=inputs, dims=dims, by=by.value, progress=progress)

        costs = reading_if_possible(db, wait, names, count)
    notes, unreadable = costs.attrs["notes"], costs.attrs["unreadable"]
    if names and not costs.rows and not unreadable:
        raise NotFound(f"there is no program file in {', '.join(names)}.")
    costs = costs.with_mapped("path", lambda path: relative(path, Path.cwd()))
    print_table(_for_a_person(costs, by) if format == Format.table else costs, format)
    say(*(f"note: {note}" for note in notes), *(f"error: {error}" for error in unreadable.values()))
    raise typer.Exit(int(bool(unreadable)))


def _for_a_person(costs: Table, by: By) -> Table:
    """The costs without the columns that say nothing new in a table."""
    paths = set(costs.column("path"))
    unwanted = ["program_id", "uncounted_types", "unsure_bodies"]
    if None not in costs.column("macs"):
        unwanted.append("formula")
    if None not in paths:
        unwanted.append("program")
    if by != By.program and len(paths - {None}) < 2:
        unwanted.append("path")
    return costs.without(*unwanted)
