"""`opgraph prune`."""

from enum import StrEnum
from pathlib import Path
from typing import Any

import click

from analyzer._cli.options import (
    atol_option,
    db_option,
    dims_option,
    feed_option,
    format_option,
    inputs_option,
    open_program,
    output_option,
    program_argument,
    rename_option,
    rtol_option,
    verify_option,
    wait_option,
    weights_option,
)
from analyzer._cli.saved_models import check_verify_options, require_the_same, say_saved
from analyzer._model.table import as_table
from analyzer._model.text import counted
from analyzer._present.tables import Format, print_rows, print_table, say


class Effects(StrEnum):
    state = "state"
    all = "all"
    none = "none"


@click.command
@program_argument
@click.option("--to", multiple=True, metavar="VALUE", help="A target, a glob, or layer:PATH. [default: the outputs]")
@click.option("--from", "from_", multiple=True, metavar="VALUE", help="A new input, likewise.")
@click.option("--complete", is_flag=True, help="Add the new inputs that the cut still lacks.")
@output_option
@click.option("--type", "types", multiple=True, metavar="NAME=TYPE", help="An end's type, such as h=float32[1,?,8].")
@rename_option
@weights_option
@verify_option
@feed_option
@rtol_option
@atol_option
@inputs_option
@dims_option
@click.option(
    "--effects",
    type=click.Choice(Effects, case_sensitive=False),
    default=Effects.state,
    help="Side effects to keep; `state` is updates of the weights that the slice reads.",
)
@click.option("--why", metavar="VALUE", help="Show why the op that writes this value is kept.")
@db_option
@wait_option
@format_option
def prune(
    program: str,
    to: tuple[str, ...],
    from_: tuple[str, ...],
    complete: bool,
    output: str | None,
    types: tuple[str, ...],
    rename: tuple[str, ...],
    weights: Path | None,
    verify: bool,
    feed: Path | None,
    rtol: float | None,
    atol: float | None,
    inputs: tuple[str, ...],
    dims: tuple[str, ...],
    effects: Effects,
    why: str | None,
    db: Path,
    wait: float,
    format: Format,
) -> None:
    """List the ops that some values need, and write them as a model that runs.

    Example: opgraph prune det/inference.json --to %412 -o backbone
    """
    from analyzer._api import listings

    check_verify_options(verify, output, feed, rtol, atol)
    with open_program(db, wait, program) as (_, found):
        part = found.prune(to, from_, effects=effects.value, complete=complete)
        kept = listings.kept_ops(part)
        rows = kept if why is None else as_table(part.why)(why)
        if verify:
            written_as: dict[str, Any] = {"weights": weights, "types": types, "rename": rename}
            require_the_same(as_table(part.verify)(inputs, dims, feed=feed, rtol=rtol, atol=atol, **written_as))
        saved = None if output is None else part.save(output, weights=weights, types=types, rename=rename)
        if saved and why is None and format == Format.table:
            print_rows(["file", "bytes"], [(str(path), path.stat().st_size) for path in saved.files], format)
        else:
            print_table(rows, format)
        say(f"Kept {counted(len(kept.rows), 'op')} of {found.name}.")
        if saved:
            say_saved(saved)
        else:
            say(*(f"note: {note}" for note in part.notes))
