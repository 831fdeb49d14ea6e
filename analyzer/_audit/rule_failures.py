"""Finds the programs on which a user's rule fails, so that it can still judge the others."""

from collections.abc import Callable
from typing import TypeVar

from analyzer._model.errors import DatabaseError

# Each takes several runs of the rule to find, and a rule that fails on more needs mending before it is of any use.
MOST_FAILURES = 100

_Answer = TypeVar("_Answer")


def isolate(
    run: Callable[[list[int]], _Answer], program_ids: list[int], error: DatabaseError
) -> tuple[dict[int, str], _Answer]:
    """The cause for each program on which a rule fails alone, and the rule's answer on all the others together.

    `run` runs the rule on some programs, and has raised `error` on all of `program_ids`. This raises if the fault is
    the rule's own: if it fails without any program, on too many, or on the others together.
    """
    try:
        run([])
    except DatabaseError:
        raise error from None
    causes: dict[int, str] = {}

    def search(suspects: list[int], their_error: DatabaseError) -> None:
        if len(suspects) == 1:
            # DuckDB's message goes on to quote the query.
            causes[suspects[0]] = " ".join(str(their_error).partition("\n\nLINE ")[0].split())
            if len(causes) > MOST_FAILURES:
                raise DatabaseError(f"on more than {MOST_FAILURES} programs. {their_error}")
            return
        middle = len(suspects) // 2
        for half in (suspects[:middle], suspects[middle:]):
            try:
                run(half)
            except DatabaseError as half_error:
                search(half, half_error)

    search(program_ids, error)
    # A rule may compare programs with each other, so the answers for the halves do not add up to its answer.
    return causes, run([program_id for program_id in program_ids if program_id not in causes])
