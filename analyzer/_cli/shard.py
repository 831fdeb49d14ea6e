"""The `shard` and `order` commands."""

from typing import Annotated

import typer

from analyzer._cli.options import (
    DEFAULT_DB,
    Db,
    FormatOption,
    Output,
    ProgramArgument,
    Wait,
    Weights,
    open_for_writing,
    open_program,
)
from analyzer._cli.saved_models import say_saved
from analyzer._model.arguments import DEFAULT_WAIT
from analyzer._model.table import as_table
from analyzer._model.text import counted
from analyzer._present.tables import Format, print_rows, print_table, say

commands = typer.Typer()


@commands.command()
def shard(
    program: ProgramArgument,
    unowned: Annotated[
        list[str], typer.Option(metavar="PARAMETER", help="A parameter that another shard owns, or a glob. Repeatable.")
    ],
    start: Annotated[
        list[str] | None,
        typer.Option(
            metavar="VARIABLE",
            help="Where dependencies start. Repeatable. [default: the all-reduced gradients, or else all gradients]",
        ),
    ] = None,
    reserved: Annotated[
        list[str] | None, typer.Option(metavar="VARIABLE", help="Leave this variable as it is. Repeatable.")
    ] = None,
    save: Annotated[str | None, typer.Option(metavar="NAME", help="Store what is left as a new program.")] = None,
    output: Output = None,
    weights: Weights = None,
    db: Db = DEFAULT_DB,
    wait: Wait = DEFAULT_WAIT,
    format: FormatOption = Format.table,
) -> None:
    """List the ops that a shard drops, if it does not own some parameters.

    Example: opgraph shard train/main_program --unowned 'fc_0.*' --save shard_1
    """
    with open_program(db, wait, program) as (_, found):
        drops = as_table(found.shard_drops)(unowned, start=start or None, reserved=reserved or ())
        if output is not None:
            draft = found.draft(start or None)
            draft.sweep(unowned, reserved or ())
            written = found.with_draft(draft, weights=weights).save(output)
    if save is not None:
        with open_for_writing(db, wait) as repository:
            draft = repository.program(found.program_id).draft(start or None)
            draft.sweep(unowned, reserved or ())
            saved = draft.save(save)
    print_table(drops, format)
    say(f"The shard drops {counted(len(drops.rows), 'op')} of {found.name}.")
    if still_read := drops.column("is_still_read").count(True):
        say(f"warning: ops that stay read the results of {counted(still_read, 'dropped op')}: see is_still_read.")
    if output is not None:
        say_saved(written)
    if save is not None:
        say(f"Stored as {saved.name} ({saved.sha256[:12]}).")


@commands.command()
def order(
    program: ProgramArgument,
    reverse: Annotated[bool, typer.Option("--reverse", help="Consumers first, as in a backward pass.")] = False,
    block: Annotated[int, typer.Option(min=0, metavar="INDEX", help="The block, as `show --ops` numbers it.")] = 0,
    db: Db = DEFAULT_DB,
    wait: Wait = DEFAULT_WAIT,
    format: FormatOption = Format.table,
) -> None:
    """List the ops of a block in topological order, or name a cycle.

    Example: opgraph order det/inference.json --reverse
    """
    from analyzer._api import listings

    with open_program(db, wait, program) as (repository, found):
        ops = found.topological_order(listings.block(repository, found, block), reverse=reverse)
    rows = [(op.op_id, op.position, op.op_type, op.layer, op.source) for op in ops]
    print_rows(["op_id", "position", "op_type", "layer", "source"], rows, format)
