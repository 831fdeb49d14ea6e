"""Builds the rows of a program for a reader.

It turns reassigned names into one value for each write, through branches, loops and shared memory.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any, TypeVar

from msgspec.structs import replace

from analyzer._model.catalog import OpInfo
from analyzer._model.catalog.families import family_of
from analyzer._model.columns import Columns
from analyzer._model.errors import UnreadableFile
from analyzer._model.rows import (
    Attribute,
    Block,
    Flow,
    Graph,
    ImplicitUse,
    Input,
    Op,
    Output,
    Value,
    ValueType,
)

MAX_OPS = 2_000_000
MAX_NESTING = 64
# Writes to shared memory and loop merges add values that no file lists, so a small file could make very many.
MAX_VALUES = 5 * MAX_OPS

_End = TypeVar("_End", Input, Output)


@dataclass(slots=True, eq=False)
class Variable:
    """A name or a tensor that can be written more than once. Each write is a `Value`."""

    block_id: int  # where it is declared
    value: Value | None = None  # the write that a read would see now
    sharers: "list[Variable] | None" = None  # all that may use the same memory, itself included
    overlapping: "list[Variable] | None" = None  # the parts of a buffer, or the buffer of a part

    def others_in_memory(self) -> "list[Variable]":
        """The other variables that a write to this one may change. One part of a buffer leaves the others alone."""
        same = self.sharers or [self]
        overlapping = [other for variable in same for other in variable.overlapping or ()]
        found = [*same, *(sharer for other in overlapping for sharer in other.sharers or [other])]
        return [variable for variable in dict.fromkeys(found) if variable is not self]


@dataclass(slots=True)
class Body:
    """A nested block that is being read, and the writes that it makes to variables.

    Each `first_` field is the index at which the block's rows start. `before` has the value that each written variable
    had on entry, and `last_writes`, once the block is read, the one that it had at the end.
    """

    block: Block
    first_value: int
    first_use: int
    first_implicit_use: int
    first_flow: int
    before: dict[Variable, Value | None] = field(default_factory=dict)
    last_writes: dict[Variable, Value] = field(default_factory=dict)

    def is_outer(self, variable: Variable) -> bool:
        """Whether the variable is declared outside this block."""
        return variable.block_id < self.block.block_id


class GraphBuilder:
    """Collects the rows of one program in `graph`, in program order. It starts inside the root block.

    The ops and values that it returns are frozen. To correct one later, call `update` on its table in `graph`.
    """

    def __init__(self, format: str, dialect: str) -> None:
        self.graph = Graph(format)
        self.graph.blocks.append(Block(0, None, 0, None))
        self.dialect = dialect
        self.block_id = 0
        self.open_blocks = {0}
        self._bodies: list[Body] = []
        self._op_counts = [0]  # by block
        self._op_count = self._value_count = 0
        self._versions: dict[str, int] = {}
        self._attribute_sets: dict[tuple[Attribute, ...], int] = {}

    def op(
        self,
        info: OpInfo,
        attributes: tuple[Attribute, ...] = (),
        layer: str | None = None,
        source: str | None = None,
        role: str | None = None,
        dialect: str | None = None,
    ) -> Op:
        """Append an op to the current block. `dialect` is for one that is not in the program's own."""
        op_id = self._op_count
        if op_id == MAX_OPS:
            raise UnreadableFile(f"has more than {MAX_OPS:,} ops, which is the limit.")
        self._op_count = op_id + 1
        set_id = self._attribute_sets.get(attributes)
        if set_id is None:
            set_id = self._attribute_sets[attributes] = len(self._attribute_sets)
            for attribute in attributes:
                self.graph.attribute_sets.cells += set_id, *attribute
        block_id = self.block_id
        position = self._op_counts[block_id]
        self._op_counts[block_id] = position + 1
        cells = (
            op_id, block_id, position, dialect or self.dialect, info.op_type, info.kind, info.category, info.effect,
            role, set_id, layer, source, None, family_of(info.kind, info.category),
        )  # fmt: skip
        self.graph.ops.cells += cells
        return Op(*cells)

    def use(
        self, op: Op, value: Value, slot: str | None, slot_index: int, position: int, is_forwarded: bool = False
    ) -> None:
        """Record that the op lists the value as an operand."""
        self.graph.uses.cells += op.op_id, value.value_id, slot, slot_index, position, is_forwarded

    def value(
        self,
        name: str,
        origin: str,
        op_id: int | None,
        type_: ValueType,
        stop_gradient: bool | None = None,
        persistable: bool | None = None,
        slot: str | None = None,
        slot_index: int | None = None,
        position: int | None = None,
        block_id: int | None = None,
    ) -> Value:
        """Add the next version of a name to the current block, or to another that is open."""
        value_id = self._value_count
        self._value_count = value_id + 1
        version = self._versions[name] = self._versions.get(name, -1) + 1
        cells = (
            value_id, op_id, self.block_id if block_id is None else block_id, name, version, origin, type_,
            stop_gradient, persistable, slot, slot_index, position,
        )  # fmt: skip
        self.graph.ssa_values.cells += cells
        return Value(*cells)

    def next_version(self, like: Value, origin: str, op_id: int | None, block_id: int | None = None) -> Value:
        """Add a write that the file does not list, with the name, type and flags that `like` has now."""
        if self._value_count >= MAX_VALUES:
            raise UnreadableFile(f"has more than {MAX_VALUES:,} values, which is the limit.")
        like = self.graph.ssa_values[like.value_id]
        return self.value(like.name, origin, op_id, like.type, like.stop_gradient, like.persistable, block_id=block_id)

    def flow(self, value: Value, source: Value | None, kind: str) -> None:
        """Record that `source`, if there is one, becomes `value` without being computed."""
        if source is not None:
            self.graph.flows.append(Flow(value.value_id, source.value_id, kind))

    def implicit_use(self, op: Op, value: Value | None, kind: str) -> None:
        """Record that the op reads the value, if there is one, without listing it as an operand."""
        if value is not None:
            self.graph.implicit_uses.append(ImplicitUse(op.op_id, value.value_id, kind))

    def number_interface(self) -> None:
        """Sort inputs and outputs by the positions that the file gave them, and close the gaps."""
        self.graph.inputs = Columns(Input, _renumbered(self.graph.inputs))
        self.graph.outputs = Columns(Output, _renumbered(self.graph.outputs))

    def bind(self, variable: Variable, value: Value) -> None:
        """Make later reads of the variable see the value."""
        if self._bodies:
            self._bodies[-1].before.setdefault(variable, variable.value)
        variable.value = value

    def write(self, variable: Variable, value: Value) -> None:
        """Bind the variable to the value, and make a new version of all that may share its memory."""
        self.bind(variable, value)
        if variable.sharers or variable.overlapping:
            for other in variable.others_in_memory():
                self.write_through(other, value)

    def write_through(self, variable: Variable, written: Value) -> None:
        """Record that a write to something else may have changed this variable."""
        previous = variable.value
        if previous is None or variable.block_id not in self.open_blocks:
            return
        changed = self.next_version(previous, "alias", written.op_id)
        self.flow(changed, written, "view")
        self.flow(changed, previous, "bypass")
        self.bind(variable, changed)
        if previous.persistable and written.op_id is not None:
            self.changes_state(self.graph.ops[written.op_id])

    def share(self, first: Variable, second: Variable) -> None:
        """Record that two variables may share memory: from now on, a write to either may change the other."""
        larger, smaller = sorted((v.sharers or [v] for v in (first, second)), key=len, reverse=True)
        if first is second or larger is smaller:
            return
        larger += smaller
        for variable in (larger[0], *smaller):
            variable.sharers = larger

    @staticmethod
    def place_in(buffer: Variable, parts: Sequence[Variable]) -> None:
        """Record that the parts lie in the buffer's memory.

        From now on, a write to a part changes the buffer, and a write to the buffer changes every part.
        """
        for part in parts:
            part.overlapping = [*(part.overlapping or ()), buffer]
        buffer.overlapping = [*(buffer.overlapping or ()), *parts]

    def changes_state(self, op: Op) -> None:
        """Mark the op as one that writes something that outlives the run."""
        effect = self.graph.ops[op.op_id].effect
        self.graph.ops.update(op.op_id, own_effect="state", effect="state" if effect in (None, "random") else effect)

    @contextmanager
    def body(self, parent: Op | None, body_index: int | None, position: int | None = None) -> Iterator[Body]:
        """Read a nested block. Its writes to outer variables are undone on leaving, until they are merged."""
        graph = self.graph
        if len(self._bodies) == MAX_NESTING:
            raise UnreadableFile(f"nests blocks more than {MAX_NESTING} deep, which is the limit.")
        outer_id, block_id = self.block_id, len(graph.blocks)
        block = Block(
            block_id, parent.op_id if parent else None, block_id if position is None else position, body_index
        )
        graph.blocks.append(block)
        body = Body(block, len(graph.ssa_values), len(graph.uses), len(graph.implicit_uses), len(graph.flows))
        self._bodies.append(body)
        self._op_counts.append(0)
        self.block_id = block_id
        self.open_blocks.add(block_id)
        yield body
        self.open_blocks.remove(block_id)
        self.block_id = outer_id
        self._bodies.pop()
        for variable, before in body.before.items():
            assert variable.value is not None
            body.last_writes[variable] = variable.value
            if body.is_outer(variable):
                variable.value = before

    def merge_branches(self, op: Op, bodies: Sequence[Body], exhaustive: bool) -> dict[Variable, Value]:
        """Give each outer variable that a body writes a value that is any of those writes, or the old one."""
        merges = {}
        for variable in dict.fromkeys(v for body in bodies for v in body.last_writes if body.is_outer(v)):
            writes = [body.last_writes[variable] for body in bodies if variable in body.last_writes]
            merged = merges[variable] = self.next_version(writes[0], "merge", op.op_id)
            for write in writes:
                self.flow(merged, write, "yield")
            if not exhaustive or len(writes) < len(bodies):
                self.flow(merged, variable.value, "bypass")
            self.bind(variable, merged)
        return merges

    def merge_loop(self, op: Op, body: Body) -> dict[Variable, Value]:
        """Merge at the loop's head, where the next round reads a body's writes, and again after the loop."""
        graph = self.graph
        inner_values = graph.ssa_values[body.first_value :]
        heads: dict[int, Value] = {}
        carried = []
        for variable, before in body.before.items():
            if before is None or (before.value_id >= body.first_value and before.origin != "undefined"):
                continue
            head = heads[before.value_id] = self.next_version(before, "merge", None, body.block.block_id)
            carried.append((head, before, body.last_writes[variable]))
        if heads:
            self._redirect_reads(body, heads)
            self._number_heads_first(list(heads.values()), inner_values)
        for head, before, last in carried:
            self.flow(head, before, "enter")
            self.flow(head, last, "repeat")
        return self.merge_branches(op, [body], exhaustive=False)

    def _redirect_reads(self, body: Body, heads: dict[int, Value]) -> None:
        """Point the body's reads of values from before the loop at the merges at the loop's head."""
        graph = self.graph
        reads: list[tuple[Columns[Any], str, int]] = [
            (graph.uses, "value_id", body.first_use),
            (graph.implicit_uses, "value_id", body.first_implicit_use),
            (graph.flows, "source_id", body.first_flow),
        ]
        for table, column, first in reads:
            for index, value_id in enumerate(table.column(column, first), first):
                if head := heads.get(value_id):
                    table.update(index, **{column: head.value_id})

    def _number_heads_first(self, heads: list[Value], inner_values: list[Value]) -> None:
        """Renumber versions so that a merge at a loop's head precedes the body's writes, though it is made later."""
        by_name: dict[str, list[Value]] = {}
        for head in heads:
            by_name.setdefault(head.name, []).append(head)
        for value in inner_values:
            if value.name in by_name and value.origin != "undefined":
                by_name[value.name].append(value)
        for values in by_name.values():
            for value, version in zip(values, sorted(v.version for v in values), strict=True):
                self.graph.ssa_values.update(value.value_id, version=version)


def _renumbered(ends: Iterable[_End]) -> list[_End]:
    """Inputs or outputs in the order of their positions, numbered from 0."""
    return [replace(end, position=position) for position, end in enumerate(sorted(ends, key=attrgetter("position")))]
