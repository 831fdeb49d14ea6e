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
from analyzer._model.text import counted
from analyzer._present.tables import Format, print_frame, say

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
        rows = found.cuts(inputs, dims)
    shown = rows
    if format == Format.table:
        shown = rows.assign(tensors=rows["tensors"].map(",".join)).drop(columns=["op_type", "op_id", "value_ids"])
        shown = shown if show_all else shown[:_CUTS_SHOWN]
    print_frame(shown, format)
    if len(shown) < len(rows):
        say(f"Not listed: {counted(len(rows) - len(shown), 'wider cut')}. Add --all.")
    if notes := rows.attrs["notes"]:
        say(*(f"note: {note}" for note in notes))
    elif rows["bytes"].isna().any():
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
            require_the_same(divided.verify(feed=feed, rtol=rtol, atol=atol, weights=weights))
        with progress_bar("Writing stages") as progress:
            rows = divided.stages if output is None else divided.save(output, weights=weights, progress=progress)
        print_frame(rows, format)
        say(*(f"note: {note}" for note in rows.attrs.get("notes", divided.notes)))
        say(f"Wrote {counted(len(rows), 'stage')} and a manifest to {output}." if output else "Add -o to write them.")
