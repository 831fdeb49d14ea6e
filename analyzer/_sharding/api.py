"""Methods of Program."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from analyzer._errors import DatabaseError, NotFound, OpgraphError
from analyzer._handles import Block, Op
from analyzer._sharding.draft import Draft, new_draft
from analyzer._sharding.names import Names, Variables

if TYPE_CHECKING:
    import pandas as pd

    from analyzer._program import Program


def draft(program: "Program", start: Variables | None = None) -> Draft:
    """An editable copy, with the dependencies that sharding tracks from the `start` variables.

    They default to the all-reduced gradients, or else to the gradients of all parameters.
    """
    return new_draft(program, start)


def shard_drops(
    program: "Program", unowned: Variables, *, start: Variables | None = None, reserved: Variables = ()
) -> "pd.DataFrame":
    """The ops that a shard drops if it does not own these parameters, in program order.

    Columns: `op_id`, `block`, `position`, `op_type`, `writes`, and `is_still_read` if an op that stays reads what it
    wrote. `start` is as for `draft`. Dropping an op leaves `reserved` variables as they are. Names can be globs.
    """
    names = Names(program)
    return program._database.frame(
        "SELECT * EXCLUDE (program_id) FROM shard_drops_of([$program], $unowned, $start, $reserved)",
        program=program.program_id,
        unowned=names.parameters(unowned),
        start=None if start is None else names.variables(start),
        reserved=names.parameters(reserved),
    )


def topological_order(
    program: "Program", ops: Block | Iterable[Op] | None = None, *, reverse: bool = False
) -> list[Op]:
    """The ops of the top level, or of a block, or these ops, each after all that it depends on.

    With `reverse`, each comes before them, as in a backward pass. A cycle raises an error that names its ops.
    """
    ops = program.blocks[0] if ops is None else ops
    given = [ops] if isinstance(ops, Block) else list(ops)
    for thing in given:
        if (thing._database, thing.program_id) != (program._database, program.program_id):
            raise NotFound(f"{thing} belongs to another program than {program.name}.")
    by_id = {op.op_id: op for thing in given for op in (thing.ops if isinstance(thing, Block) else [thing])}
    try:
        ordered = program._database.column(
            "SELECT op_id FROM topological_order_of([$program], $ops) ORDER BY if($reverse, reverse_rank, rank)",
            program=program.program_id,
            ops=list(by_id),
            reverse=reverse,
        )
    except DatabaseError as error:
        message = str(error).removeprefix("Invalid Input Error: ")
        if message.startswith(f"{program.name} has a cycle"):
            raise OpgraphError(message) from None
        raise
    return [by_id[op_id] for op_id in ordered]
