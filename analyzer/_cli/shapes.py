"""`opgraph shapes` and `opgraph cost`."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING

import click

from analyzer._cli.options import (
    db_option,
    dims_option,
    format_option,
    inputs_option,
    open_program,
    program_argument,
    progress_bar,
    reading_if_possible,
    wait_option,
)
from analyzer._model.errors import NotFound
from analyzer._model.paths import relative
from analyzer._model.table import Table, as_table
from analyzer._present.tables import Format, print_table, say

if TYPE_CHECKING:
    from analyzer import Repository


class By(StrEnum):
    program = "program"
    layer = "layer"
    op = "op"


@click.command
@program_argument
@inputs_option
@dims_option
@db_option
@wait_option
@format_option
def shapes(program: str, inputs: tuple[str, ...], dims: tuple[str, ...], db: Path, wait: float, format: Format) -> None:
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


@click.command
@click.argument("programs", nargs=-1, metavar="[PROGRAM]...", help="Files, folders or stored programs. [default: all]")
@inputs_option
@dims_option
@click.option("--by", type=click.Choice(By, case_sensitive=False), default=By.program, help="What a row is.")
@db_option
@wait_option
@format_option
def cost(
    programs: tuple[str, ...],
    inputs: tuple[str, ...],
    dims: tuple[str, ...],
    by: By,
    db: Path,
    wait: float,
    format: Format,
) -> None:
    """Count multiply-accumulates, parameters, weight bytes and the peak of live activations.

    Example: opgraph cost bert.onnx --dim batch=1 --dim length=128 --by layer
    """
    with progress_bar("Counting") as progress:

        def count(repository: "Repository") -> Table:
            return as_table(repository.cost)(*programs, inputs=inputs, dims=dims, by=by.value, progress=progress)

        costs = reading_if_possible(db, wait, programs, count)
    notes, unreadable = costs.attrs["notes"], costs.attrs["unreadable"]
    if programs and not costs.rows and not unreadable:
        raise NotFound(f"there is no program file in {', '.join(programs)}.")
    costs = costs.with_mapped("path", lambda path: relative(path, Path.cwd()))
    print_table(_for_a_person(costs, by) if format == Format.table else costs, format)
    say(*(f"note: {note}" for note in notes), *(f"error: {error}" for error in unreadable.values()))
    sys.exit(int(bool(unreadable)))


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
