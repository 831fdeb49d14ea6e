"""Finds the literals that may depend on an old size, although no shape shows it.

A repair makes a model run at the new sizes. It may still take the old last position, or divide a sum by the old
length. Such an op is in doubt, and the edit is refused unless the user keeps the op.
"""

from analyzer._edit.new_sizes.batch_independence import Doubt
from analyzer._edit.new_sizes.literals import arithmetic, constant_operands, made_axes, positions
from analyzer._edit.new_sizes.literals.facts import Facts
from analyzer._edit.new_sizes.size_repairs import RepairAttempt, Request


def doubts(request: Request, repaired: RepairAttempt) -> list[Doubt]:
    """Runs all checks of literals. Returns a Doubt for each suspect op that the user has not kept, in program order."""
    facts, found = Facts(request, repaired), dict[int, Doubt]()
    for check in (positions, arithmetic, constant_operands, made_axes):
        for doubt in check.doubts(facts):
            found.setdefault(doubt.op.op_id, doubt)
    return [doubt for op_id, doubt in sorted(found.items()) if op_id not in request.kept]
