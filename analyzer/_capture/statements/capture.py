"""Collects the subgraphs that ran, and joins them into one program by the tensors that they pass on."""

import json
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from analyzer._capture.statements.arguments import Symbol, meta_of
from analyzer._capture.statements.ir import StatementIR
from analyzer._model.errors import OpgraphError

if TYPE_CHECKING:
    from analyzer._capture.statements.named_programs import NamedPrograms

# The joined program holds a copy of a subgraph for each run, and a training loop runs without end.
MAX_JOINED_STATEMENTS = 100_000


class Break(NamedTuple):
    """A graph break: a place where SOT ends a subgraph early, or falls back to eager code."""

    kind: str  # `branch`, `call`, `loop` or `fallback`
    source: str | None
    reason: str
    subgraph: str | None  # Paddle's name for the one that ends there


@dataclass
class _Subgraph:
    ir: StatementIR
    runs: int = 0


class _Seen(NamedTuple):
    """A tensor that went into or came out of a subgraph, held weakly, with its in-place version at that time."""

    tensor: Callable[[], Any]
    version: int
    symbol: Symbol


class Capture:
    """Collects the subgraphs and breaks that SOT reports. `whole` is the program that calls them as they ran."""

    def __init__(self, owner: "NamedPrograms", name: str) -> None:
        self.whole = StatementIR(owner, name)
        self.breaks: list[Break] = []
        self._subgraphs: dict[str, _Subgraph] = {}
        self._seen: dict[int, _Seen] = {}
        self._unread: dict[Symbol, None] = {}
        self._size = 0
        self._runs_left_out = 0

    def ran(self, key: str, describe: Callable[[StatementIR], None], inputs: Sequence[Any], outputs: Any) -> None:
        """Note one run of a subgraph, as a call in `whole`. `describe` fills it in the first time that it runs."""
        if key not in self._subgraphs:
            ir = StatementIR(self.whole._owner, f"{self.whole.name}/{len(self._subgraphs)}")
            describe(ir)
            self._subgraphs[key] = _Subgraph(ir)
        subgraph = self._subgraphs[key]
        subgraph.runs += 1
        self._size += len(subgraph.ir)
        if self._size > MAX_JOINED_STATEMENTS:
            self._runs_left_out += 1
            return
        arguments = [self._argument(tensor) for tensor in inputs]
        results = [self._name(tensor) for tensor in outputs]
        self._unread |= dict.fromkeys(results)
        self.whole.call_program(subgraph.ir, arguments, outputs=results)

    def finish(self) -> list[StatementIR]:
        """Return the programs to store: the subgraphs, then the whole, whose outputs are the unread results."""
        if not self._subgraphs and not self.breaks:
            raise OpgraphError(
                f"Paddle ran no subgraph while {self.whole.name!r} was captured, so nothing was stored. In the block, "
                "call a model that `paddle.jit.to_static(model, full_graph=False)` has converted. Paddle runs a "
                "function eagerly if it has a `with` or `try` block."
            )
        self.whole.outputs = self._unread
        names = {key: subgraph.ir.name for key, subgraph in self._subgraphs.items()}
        breaks = dict.fromkeys(found._replace(subgraph=names.get(found.subgraph or "")) for found in self.breaks)
        facts = [("graph_break", {"position": i, **found._asdict()}) for i, found in enumerate(breaks)]
        facts += [
            ("subgraph", {"position": i, "name": subgraph.ir.name, "runs": subgraph.runs})
            for i, subgraph in enumerate(self._subgraphs.values())
        ]
        properties = [(name, json.dumps(fact)) for name, fact in facts]
        if self._runs_left_out:
            properties.append(("runs_left_out", str(self._runs_left_out)))
        self.whole._properties = sorted(properties)
        return [*(subgraph.ir for subgraph in self._subgraphs.values()), self.whole]

    def _argument(self, tensor: Any) -> Symbol:
        """The symbol for a tensor that is passed to a subgraph.

        A tensor that eager code made, or changed in place since it was last seen, is a new input.
        """
        seen = self._seen.get(id(tensor))
        if seen and seen.tensor() is tensor and (tensor.persistable or seen.version == tensor.inplace_version):
            self._unread.pop(seen.symbol, None)
            return seen.symbol
        symbol = self._name(tensor)
        self.whole.add_input(symbol)
        return symbol

    def _name(self, tensor: Any) -> Symbol:
        """Give a tensor a new symbol in the whole program."""
        symbol = Symbol(f"t{len(self.whole.metas)}")
        self.whole.set_meta(symbol, meta_of(tensor))
        self._seen[id(tensor)] = _Seen(weakref.ref(tensor), tensor.inplace_version, symbol)
        return symbol
