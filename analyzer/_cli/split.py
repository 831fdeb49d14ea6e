"""`opgraph cuts` and `opgraph split`."""

from enum import StrEnum
from pathlib import Path

import click

from analyzer._cli.options import (
    atol_option,
    db_option,
    dims_option,
    feed_option,
    format_option,
    inputs_option,
    open_program,
    program_argument,
    progress_bar,
    rtol_option,
    verify_option,
    wait_option,
    weights_option,
)
from analyzer._cli.saved_models import check_verify_options, require_the_same
from analyzer._model.table import as_table
from analyzer._model.text import counted
from analyzer._present.tables import Format, print_table, say

_CUTS_SHOWN = 30


class Balance(StrEnum):
    macs = "macs"
    weights = "weights"


@click.command
@program_argument
@inputs_option
@dims_option
@click.option("--all", "show_all", is_flag=True, help="Do not shorten the table.")
@db_option
@wait_option
@format_option
def cuts(
    program: str, inputs: tuple[str, ...], dims: tuple[str, ...], show_all: bool, db: Path, wait: float, format: Format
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


@click.command
@program_argument
@click.option("--at", multiple=True, metavar="NAME[,NAME]", help="The tensors of a cut. Repeatable.")
@click.option("--parts", type=int, metavar="N", help="So many balanced stages.")
@click.option(
    "--balance", type=click.Choice(Balance, case_sensitive=False), default=Balance.macs, help="What --parts balances."
)
@click.option("--max-bytes", metavar="SIZE", help="The most weights in a stage, such as 2GB.")
@click.option("--target", multiple=True, metavar="NAME", help="Keep apart the ops that this target does not take.")
@inputs_option
@dims_option
@click.option("-o", "--output", type=Path, metavar="FOLDER", help="Write the stages.")
@weights_option
@verify_option
@feed_option
@rtol_option
@atol_option
@db_option
@wait_option
@format_option
def split(
    program: str,
    at: tuple[str, ...],
    parts: int | None,
    balance: Balance,
    max_bytes: str | None,
    target: tuple[str, ...],
    inputs: tuple[str, ...],
    dims: tuple[str, ...],
    output: Path | None,
    weights: Path | None,
    verify: bool,
    feed: Path | None,
    rtol: float | None,
    atol: float | None,
    db: Path,
    wait: float,
    format: Format,
) -> None:
    """Write a program as stages that run one after another.

    Example: opgraph split bert.onnx --parts 2 -o stages --verify
    """
    from analyzer._api import listings

    check_verify_options(verify, output, feed, rtol, atol)
    with open_program(db, wait, program) as (_, found):
        divided = found.split(
            at=at,
            parts=parts,
            balance=balance.value,
            max_bytes=max_bytes,
            target=target,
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
