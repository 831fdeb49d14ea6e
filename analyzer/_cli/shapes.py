"""`opgraph shapes` and `opgraph cost`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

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
from analyzer._present.tables import Format, print_frame, say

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
        rows = found.shapes(inputs, dims)
    notes = rows.attrs["notes"]
    if format == Format.table:
        rows["dims"] = [
            "?" if shape is None else f"[{', '.join(dim or '?' for dim in shape)}]" for shape in rows["dims"]
        ]
        rows = rows.drop(columns="value_id")
    print_frame(rows, format)
    say(*(f"note: {note}" for note in notes))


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
        rows = reading_if_possible(
            db,
            wait,
            names,
            lambda repository: repository.cost(*names, inputs=inputs, dims=dims, by=by.value, progress=progress),
        )
    notes, unreadable = rows.attrs["notes"], rows.attrs["unreadable"]
    if names and rows.empty and not unreadable:
        raise NotFound(f"there is no program file in {', '.join(names)}.")
    rows["path"] = [relative(path, Path.cwd()) if isinstance(path, str) else None for path in rows["path"]]
    if format == Format.table:
        unwanted = ["program_id", "uncounted_types", "unsure_bodies"]
        unwanted += ["formula"] * bool(rows["macs"].notna().all()) + ["program"] * bool(rows["path"].notna().all())
        rows = rows.drop(
            columns=unwanted + ["path"] * (by != By.program and rows["path"].nunique() < 2), errors="ignore"
        )
    print_frame(rows, format)
    say(*(f"note: {note}" for note in notes), *(f"error: {error}" for error in unreadable.values()))
    raise typer.Exit(int(bool(unreadable)))
