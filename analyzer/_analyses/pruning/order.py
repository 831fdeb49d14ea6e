"""Sorts ops topologically, by their reads and writes."""

from analyzer._handles.graph import Block, Op
from analyzer._handles.program import StoredProgram
from analyzer._model.errors import DatabaseError, NotFound, OpgraphError
from analyzer._store.database import Database
from analyzer._store.library import query


def topological(database: Database, program: StoredProgram, given: list[Block | Op], reverse: bool) -> list[Op]:
    """Sort the given ops, and those of the given blocks, so that each follows all that it depends on.

    With `reverse`, each comes before them. A cycle raises an error.
    """
    for thing in given:
        if (thing if isinstance(thing, Block) else thing.block) != Block(database, program.program_id, thing.block_id):
            raise NotFound(f"{thing} belongs to another program than {program.name}.")
    by_id = {op.op_id: op for thing in given for op in (thing.ops if isinstance(thing, Block) else [thing])}
    try:
        ordered = database.column(
            query("pruning.topological_order"),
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
