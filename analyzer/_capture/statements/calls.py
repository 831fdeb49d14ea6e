"""Finds the program that each `call` statement runs, or why there is none."""

from collections.abc import Callable
from typing import NamedTuple

from analyzer._capture.statements.arguments import Symbol
from analyzer._capture.statements.ir import StatementIR
from analyzer._capture.statements.statement import Statement
from analyzer._model.builder import MAX_NESTING, MAX_OPS


class Callee(NamedTuple):
    """The program that a call runs, and the symbols that the call's arguments bind to."""

    ir: StatementIR
    parameters: list[Symbol]  # one for each argument of the call


class Linker:
    """Resolves calls to the programs that they name, within limits on depth and size.

    Each call gets its own copy of the callee, so a few small programs could expand beyond any memory.
    """

    def __init__(self, find: Callable[[str], StatementIR | None]) -> None:
        self._find = find
        self._sizes: dict[str, int] = {}
        self._open: list[str] = []

    def resolve(self, call: Statement, callers: list[str], ops_so_far: int) -> Callee | str:
        """Find a call's callee. If it cannot be called, give the reason as the end of a sentence about the call."""
        callee = self._find(call.name)
        if callee is None:
            return "names no program. Create it in `repo.statements`"
        if call.name in callers:
            return "is recursive, and statements have no branch that could end it. Remove the call"
        if len(callers) > MAX_NESTING:
            return f"nests calls more than {MAX_NESTING} deep, which is the limit"
        if ops_so_far + self._size(callee) > MAX_OPS // 2:
            return f"expands to more than {MAX_OPS // 2:,} statements, which is the limit"
        parameters = callee._inputs or (unbound_symbols(callee) if call.args else [])
        if len(call.args) != len(parameters):
            return f"passes {len(call.args)} arguments, and the callee takes {parameters}. Make them agree"
        if len(call.writes) not in (0, len(callee._outputs)):
            return f"takes {len(call.writes)} results, and the callee returns {callee._outputs}. Make them agree"
        return Callee(callee, parameters)

    def _size(self, ir: StatementIR) -> int:
        """The number of statements in a program once its calls are expanded. A recursive call adds none."""
        if ir.name in self._open or len(self._open) > MAX_NESTING:
            return 0
        if ir.name not in self._sizes:
            self._open.append(ir.name)
            callees = [self._find(statement.name) for statement in ir._statements if statement.type == "call"]
            self._sizes[ir.name] = len(ir) + sum(self._size(callee) for callee in callees if callee is not None)
            self._open.pop()
        return self._sizes[ir.name]


def unbound_symbols(ir: StatementIR) -> list[Symbol]:
    """The symbols that a program reads before it writes them, sorted by name.

    Scoping needs them before the program has any rows to query. Users get theirs from `free_inputs`.
    """
    unbound: set[Symbol] = set()
    written: set[Symbol] = set()
    for statement in ir._statements:
        unbound.update(symbol for symbol in statement.reads if symbol not in written)
        written.update(statement.writes)
    return sorted(unbound, key=lambda symbol: symbol.name)
