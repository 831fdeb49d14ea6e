"""The `shard` and `order` commands."""

from pathlib import Path

import click

from analyzer._cli.options import (
    db_option,
    format_option,
    open_for_writing,
    open_program,
    output_option,
    program_argument,
    wait_option,
    weights_option,
)
from analyzer._cli.saved_models import say_saved
from analyzer._model.table import as_table
from analyzer._model.text import counted
from analyzer._present.tables import Format, print_rows, print_table, say


@click.command
@program_argument
@click.option(
    "--unowned",
    multiple=True,
    required=True,
    metavar="PARAMETER",
    help="A parameter that another shard owns, or a glob. Repeatable.",
)
@click.option(
    "--start",
    multiple=True,
    metavar="VARIABLE",
    help="Where dependencies start. Repeatable. [default: the all-reduced gradients, or else all gradients]",
)
@click.option("--reserved", multiple=True, metavar="VARIABLE", help="Leave this variable as it is. Repeatable.")
@click.option("--save", metavar="NAME", help="Store what is left as a new program.")
@output_option
@weights_option
@db_option
@wait_option
@format_option
def shard(
    program: str,
    unowned: tuple[str, ...],
    start: tuple[str, ...],
    reserved: tuple[str, ...],
    save: str | None,
    output: str | None,
    weights: Path | None,
    db: Path,
    wait: float,
    format: Format,
) -> None:
    """List the ops that a shard drops, if it does not own some parameters.

    Example: opgraph shard train/main_program --unowned 'fc_0.*' --save shard_1
    """
    with open_program(db, wait, program) as (_, found):
        drops = as_table(found.shard_drops)(unowned, start=start or None, reserved=reserved)
        if output is not None:
            draft = found.draft(start or None)
            draft.sweep(unowned, reserved)
            written = found.with_draft(draft, weights=weights).save(output)
    if save is not None:
        with open_for_writing(db, wait) as repository:
            draft = repository.program(found.program_id).draft(start or None)
            draft.sweep(unowned, reserved)
            saved = draft.save(save)
    print_table(drops, format)
    say(f"The shard drops {counted(len(drops.rows), 'op')} of {found.name}.")
    if still_read := drops.column("is_still_read").count(True):
        say(f"warning: ops that stay read the results of {counted(still_read, 'dropped op')}: see is_still_read.")
    if output is not None:
        say_saved(written)
    if save is not None:
        say(f"Stored as {saved.name} ({saved.sha256[:12]}).")


@click.command
@program_argument
@click.option("--reverse", is_flag=True, help="Consumers first, as in a backward pass.")
@click.option(
    "--block", type=click.IntRange(min=0), default=0, metavar="INDEX", help="The block, as `show --ops` numbers it."
)
@db_option
@wait_option
@format_option
def order(program: str, reverse: bool, block: int, db: Path, wait: float, format: Format) -> None:
    """List the ops of a block in topological order, or name a cycle.

    Example: opgraph order det/inference.json --reverse
    """
    from analyzer._api import listings

    with open_program(db, wait, program) as (repository, found):
        ops = found.topological_order(listings.block(repository, found, block), reverse=reverse)
    rows = [(op.op_id, op.position, op.op_type, op.layer, op.source) for op in ops]
    print_rows(["op_id", "position", "op_type", "layer", "source"], rows, format)
