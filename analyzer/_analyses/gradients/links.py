"""The links between a program's forward and backward values and ops, held by id and searchable in both directions."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, TypeVar

from analyzer._handles.graph import Value
from analyzer._store.database import Database
from analyzer._store.library import query

Note = TypeVar("Note")


class ValueLink(NamedTuple):
    """How a gradient belongs to its forward value: as a term of the sums `summed_by`, or as the whole gradient."""

    is_partial: bool | None
    is_final: bool | None
    summed_by: frozenset[int]


class OpLink(NamedTuple):
    """The forward op that a backward op was made for, and its role. `reason` says why the role is `unknown`."""

    op_id: int | None
    role: str
    reason: str | None = None


class Pairs(Generic[Note]):
    """Pairs of a forward id and a gradient id, each with a note. The two directions cannot disagree."""

    def __init__(self) -> None:
        self._by_forward: dict[int, dict[int, Note]] = {}
        self._by_gradient: dict[int, dict[int, Note]] = {}

    def __iter__(self) -> Iterator[tuple[int, int, Note]]:
        for forward in sorted(self._by_forward):
            for gradient, note in self.gradients(forward).items():
                yield forward, gradient, note

    def gradients(self, forward: int) -> dict[int, Note]:
        return dict(sorted(self._by_forward.get(forward, {}).items()))

    def forwards(self, gradient: int) -> dict[int, Note]:
        return dict(sorted(self._by_gradient.get(gradient, {}).items()))

    def add(self, forward: int, gradient: int, note: Note) -> None:
        self._by_forward.setdefault(forward, {})[gradient] = note
        self._by_gradient.setdefault(gradient, {})[forward] = note

    def drop_gradient(self, gradient: int) -> None:
        for forward in self._by_gradient.pop(gradient, ()):
            del self._by_forward[forward][gradient]

    def drop_forward(self, forward: int) -> None:
        for gradient in self._by_forward.pop(forward, ()):
            del self._by_gradient[gradient][forward]


@dataclass
class Links:
    """The contents of a gradient map: the gradients of values, and the forward op of each backward op."""

    values: Pairs[ValueLink] = field(default_factory=Pairs)
    # Every backward op, also one that has no forward op, is unknown or is removed.
    ops: dict[int, OpLink] = field(default_factory=dict)
    _gradient_ops: dict[int | None, set[int]] = field(default_factory=dict)

    @property
    def removed(self) -> list[int]:
        return [op_id for op_id, link in self.ops.items() if link.role == "removed"]

    def gradient_ops(self, op_id: int) -> list[int]:
        return sorted(self._gradient_ops.get(op_id, ()))

    def set_op(self, gradient_op_id: int, link: OpLink) -> None:
        if old := self.ops.get(gradient_op_id):
            self._gradient_ops[old.op_id].remove(gradient_op_id)
        self.ops[gradient_op_id] = link
        self._gradient_ops.setdefault(link.op_id, set()).add(gradient_op_id)


def recover(database: Database, program_id: int, losses: list[Value]) -> Links:
    """Work out the links of a saved training program from its stored graph."""
    links = Links()
    for value_id, gradient_id, is_partial, is_final, summed_by, gradient_op_id, *op_link in database.all(
        query("gradients.recovered_links"),
        program=program_id,
        losses=[loss.value_id for loss in losses],
    ):
        if gradient_op_id is None:
            links.values.add(value_id, gradient_id, ValueLink(is_partial, is_final, frozenset(summed_by)))
        else:
            links.set_op(gradient_op_id, OpLink(*op_link))
    return links
