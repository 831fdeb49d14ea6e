"""`opgraph prune`."""

from enum import StrEnum
from typing import Annotated, Any

import typer

from analyzer._cli.options import (
    DEFAULT_DB,
    Atol,
    Db,
    Dims,
    Feed,
    FormatOption,
    Inputs,
    Output,
    ProgramArgument,
    Renames,
    Rtol,
    Verify,
    Wait,
    Weights,
    open_program,
)
from analyzer._cli.saved_models import check_verify_options, require_the_same, say_saved
from analyzer._model.arguments import DEFAULT_WAIT
from analyzer._model.table import as_table
from analyzer._model.text import counted
from analyzer._present.tables import Format, print_rows, print_table, say

commands = typer.Typer()


class Effects(StrEnum):
    state = "state"
    all = "all"
    none = "none"


@commands.command()
def prune(
    program: ProgramArgument,
    to: Annotated[
        list[str] | None, typer.Option(metavar="VALUE", help="A target, a glob, or layer:PATH. [default: the outputs]")
    ] = None,
    from_: Annotated[list[str] | None, typer.Option("--from", metavar="VALUE", help="A new input, likewise.")] = None,
    complete: Annotated[bool, typer.Option("--complete", help="Add the new inputs that the cut still lacks.")] = False,
    output: Output = None,
    types: Annotated[
        list[str] | None, typer.Option("--type", metavar="NAME=TYPE", help="An end's type, such as h=float32[1,?,8].")
    ] = None,
    rename: Renames = None,
    weights: Weights = None,
    verify: Verify = False,
    feed: Feed = None,
    rtol: Rtol = None,
    atol: Atol = None,
    inputs: Inputs = None,
    dims: Dims = None,
    effects: Annotated[
        Effects, typer.Option(help="Side effects to keep; `state` is updates of the weights that the slice reads.")
    ] = Effects.state,
    why: Annotated[
        str | None, typer.Option(metavar="VALUE", help="Show why the op that writes this value is kept.")
    ] = None,
    db: Db = DEFAULT_DB,
    wait: Wait = DEFAULT_WAIT,
    format: FormatOption = Format.table,
) -> None:
    """List the ops that some values need, and write them as a model that runs.

    Example: opgraph prune det/inference.json --to %412 -o backbone
    """
    from analyzer._api import listings

    check_verify_options(verify, output, feed, rtol, atol)
    with open_program(db, wait, program) as (_, found):
        part = found.prune(to or [], from_ or [], effects=effects.value, complete=complete)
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
