"""`opgraph edit`."""

from typing import Annotated

import typer

from analyzer._cli.options import (
    DEFAULT_DB,
    Db,
    Dims,
    FormatOption,
    Inputs,
    Output,
    ProgramArgument,
    Renames,
    Verify,
    Wait,
    Weights,
    open_program,
)
from analyzer._cli.writing import end_with_verdict, require_output, say_saved
from analyzer._model.arguments import DEFAULT_WAIT
from analyzer._model.text import counted
from analyzer._present.tables import Format, print_frame, say

commands = typer.Typer()


@commands.command()
def edit(
    program: ProgramArgument,
    inputs: Inputs = None,
    dims: Dims = None,
    rename: Renames = None,
    fix: Annotated[
        list[str] | None, typer.Option(metavar="RULE", help="Repair a rule's findings, or `all`. Repeatable.")
    ] = None,
    target: Annotated[list[str] | None, typer.Option(metavar="NAME", help="The target that a fix is for.")] = None,
    output: Output = None,
    weights: Weights = None,
    verify: Verify = False,
    db: Db = DEFAULT_DB,
    wait: Wait = DEFAULT_WAIT,
    format: FormatOption = Format.table,
) -> None:
    """Change a model's sizes or names, or repair what the audit found.

    Example: opgraph edit model.onnx --input x=batch,3,224,224 --fix all -o fixed --verify
    """
    require_output(verify, output)
    with open_program(db, wait, program) as (_, found):
        edited = found.edit(
            inputs=inputs, dims=dims, rename=rename, fix=fix or (), target=target or (), weights=weights
        )
        saved = None if output is None else edited.save(output)
        print_frame(edited.changes, format)
        if saved:
            say_saved(saved)
        else:
            say(*(f"note: {note}" for note in edited.notes))
            say(f"{counted(len(edited.changes), 'change')}. Nothing was written: -o PREFIX does that.")
        if verify:
            end_with_verdict(edited.verify())
