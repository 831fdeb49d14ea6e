"""`opgraph cuts` and `opgraph split`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from analyzer._cli.options import (
    DEFAULT_DB,
    Atol,
    Db,
    Dims,
    Feed,
    FormatOption,
    Inputs,
    ProgramArgument,
    Rtol,
    Verify,
    Wait,
    Weights,
    open_program,
    progress_bar,
)
from analyzer._cli.saved_models import check_verify_options, require_the_same
from analyzer._model.arguments import DEFAULT_WAIT
from analyzer._model.table import as_table
from analyzer._model.text import counted
from analyzer._present.tables import Format, print_table, say

commands = typer.Typer()
_CUTS_SHOWN = 30


class Balance(StrEnum):
    macs = "macs"
    weights = "weights"


@commands.command()
def cuts(
    program: ProgramArgument,
    inputs: Inputs = None,
    dims: Dims = None,
    show_all: Annotated[bool, typer.Option("--all", help="Do not shorten the table.")] = False,
    db: Db = DEFAULT_DB,
    wait: Wait = DEFAULT_WAIT,
    format: FormatOption = Format.table,
) -> None:
    """List the places where a program falls into two, narrowest first.

    Example: opgraph cuts bert.onnx --dim batch=1 --dim length=128
    """
    with open_program(db, wait, program) as (_, found):
        places = as_table(found.cuts)(inputs, dims)
    shown = places
    if format == Format.table:
        shown = places.with_mapped("tensors", ",".join).without("op_type", "op_id", "value_ids")
        shown = shown if show_all else shown.with_rows(shown.rows[:_CUTS_SHOWN])
    print_table(shown, format)
    if left_out := len(places.rows) - len(shown.rows):
        say(f"Not listed: {counted(left_out, 'wider cut')}. Add --all.")
    if notes := places.attrs["notes"]:
        say(*(f"note: {note}" for note in notes))
    elif None in places.column("bytes"):
        say(
            "note: Some sizes are open, or depend on data. `opgraph shapes` names them, and --dim or --input sets them."
        )


@commands.command()
def split(
    program: ProgramArgument,
    at: Annotated[
        list[str] | None, typer.Option(metavar="NAME[,NAME]", help="The tensors of a cut. Repeatable.")
    ] = None,
    parts: Annotated[int | None, typer.Option(metavar="N", help="So many balanced stages.")] = None,
    balance: Annotated[Balance, typer.Option(case_sensitive=False, help="What --parts balances.")] = Balance.macs,
    max_bytes: Annotated[
        str | None, typer.Option(metavar="SIZE", help="The most weights in a stage, such as 2GB.")
    ] = None,
    target: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Keep apart the ops that this target does not take.")
    ] = None,
    inputs: Inputs = None,
    dims: Dims = None,
    output: Annotated[Path | None, typer.Option("-o", "--output", metavar="FOLDER", help="Write the stages.")] = None,
    weights: Weights = None,
    verify: Verify = False,
    feed: Feed = None,
    rtol: Rtol = None,
    atol: Atol = None,
    db: Db = DEFAULT_DB,
    wait: Wait = DEFAULT_WAIT,
    format: FormatOption = Format.table,
) -> None:
    """Write a program as stages that run one after another.

    Example: opgraph split bert.onnx --parts 2 -o stages --verify
    """
    from analyzer._api import listings

    check_verify_options(verify, output, feed, rtol, atol)
    with open_program(db, wait, program) as (_, found):
        divided = found.split(
            at=at or (),
            parts=parts,
            balance=balance.value,
            max_bytes=max_bytes,
            target=target or (),
            inputs=inputs,
            dims=dims,
        )
        if verify:
            require_the_same(as_table(divided.verify)(feed=feed, rtol=rtol, atol=atol, weights=weights))
        stages = listings.stages(divided)
        if output is not None:
            with progress_bar("Writing stages") as progress:
                stages = as_table(divided.save)(output, weights=weights, progress=progress)
        print_table(stages, format)
        say(*(f"note: {note}" for note in stages.attrs.get("notes", divided.notes)))
        written = f"Wrote {counted(len(stages.rows), 'stage')} and a manifest to {output}."
        say(written if output else "Add -o to write them.")
