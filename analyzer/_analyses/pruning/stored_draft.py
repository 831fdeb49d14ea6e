"""Stores a draft: the origin's rows, edited so that they are what a reader would give for the edited program."""

import hashlib
import json
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any

from msgspec.structs import asdict

from analyzer._handles.program import StoredProgram, load_program
from analyzer._model import catalog
from analyzer._model.errors import OpgraphError
from analyzer._model.rows import ROW_TYPES, Graph, Use, Value
from analyzer._store.batch import Header
from analyzer._store.database import Database
from analyzer._store.library import query
from analyzer._store.programs import ID_COLUMNS, add_program, stored_graph


@dataclass
class Edits:
    """The changes that a draft has collected, which saving applies. Ops are given by id, and variables by name."""

    removed: set[int] = field(default_factory=set)
    cropped_inputs: Counter[tuple[int, str]] = field(default_factory=Counter)
    cropped_outputs: set[tuple[int, str]] = field(default_factory=set)
    deleted: set[str] = field(default_factory=set)  # variables of the top level
    unowned: set[str] = field(default_factory=set)  # the variables that a sweep was told to leave to other shards


def save(database: Database, origin: StoredProgram, edits: Edits, name: str | None) -> StoredProgram:
    """Store `origin` with the edits applied as a new program, and return that."""
    if name is not None and not name.strip():
        raise OpgraphError("the new program's name is empty.")
    if origin.format == "statements":
        raise OpgraphError(f"{origin.name} is made of statements, which a draft lacks. Edit it in `repo.statements`.")
    with database.transaction():
        load_program(type(origin), database, origin.program_id)  # it may have been removed since
        graph = stored_graph(database, origin.program_id)
        sha256 = _hash(origin, graph, edits)
        editable = _editable(graph)
        _Editor(database, origin, editable, edits).apply()
        _renumber(editable)
        header = Header(
            name or f"{origin.name}_{sha256[:8]}", sha256, origin.format, graph.version, None, origin.sha256
        )
        return load_program(type(origin), database, add_program(database, header, _frozen(editable)))


def _editable(graph: Graph) -> SimpleNamespace:
    """A copy of a graph in which each table is a list of rows that can be assigned to."""
    tables = {name: [SimpleNamespace(**asdict(row)) for row in getattr(graph, name)] for name in ROW_TYPES}
    return SimpleNamespace(format=graph.format, version=graph.version, **tables)


def _frozen(editable: SimpleNamespace) -> Graph:
    graph = Graph(editable.format, editable.version)
    for name, row_type in ROW_TYPES.items():
        getattr(graph, name).extend(row_type(**vars(row)) for row in getattr(editable, name))
    return graph


def _hash(origin: StoredProgram, graph: Graph, edits: Edits) -> str:
    """The hash of the edited program. The same edits of the same program give the same hash in every database."""
    index = {op.op_id: number for number, op in enumerate(graph.ops)}
    content = [
        origin.sha256,
        sorted(index[op_id] for op_id in edits.removed),
        sorted((index[op_id], name) for op_id, name in edits.cropped_inputs.elements() if op_id not in edits.removed),
        sorted((index[op_id], name) for op_id, name in edits.cropped_outputs if op_id not in edits.removed),
        sorted(edits.deleted),
    ]
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()


class _Editor:
    """Applies a draft's edits to the rows of an editable copy of a graph."""

    def __init__(self, database: Database, origin: StoredProgram, graph: SimpleNamespace, edits: Edits) -> None:
        chosen = {"program": origin.program_id}
        self.graph = graph
        self.edits = edits
        self.values = {value.value_id: value for value in graph.ssa_values}
        self.variables: dict[int, str] = dict(database.all(query("sharding.variables_of_values"), **chosen))
        self.targets: dict[int, int] = dict(database.all(query("sharding.in_place_targets"), **chosen))
        self.sources: defaultdict[tuple[int, str], list[int]] = defaultdict(list)
        for flow in graph.flows:
            self.sources[flow.value_id, flow.kind].append(flow.source_id)
        self.removed_ops = set(edits.removed)
        self.removed_blocks = {
            block_id
            for block_id, op_id in database.all(query("sharding.enclosing_ops"), **chosen)
            if op_id in edits.removed
        }
        self.removed_ops.update(op.op_id for op in graph.ops if op.block_id in self.removed_blocks)
        # Each write that no longer happens, and what a read sees instead: itself, undefined, if nothing came before.
        self.erased: dict[int, int] = {}

    def apply(self) -> None:
        """Drop the removed ops and the cropped reads and writes, and point each read at the write it now sees."""
        graph = self.graph
        graph.uses = [use for use in self._uncropped_uses() if use.op_id not in self.removed_ops]
        graph.implicit_uses = [use for use in graph.implicit_uses if use.op_id not in self.removed_ops]
        graph.outputs = [output for output in graph.outputs if output.op_id not in self.removed_ops]
        for value in graph.ssa_values:
            if self._is_erased(value):
                self.erased[value.value_id] = self._seen_instead(value)
        self._unlist_cropped_outputs()

        reads: list[Any] = [*graph.uses, *graph.implicit_uses, *graph.outputs]
        for read in reads:
            read.value_id = self._now(read.value_id)
        needed = {read.value_id for read in reads}
        for flow in graph.flows:
            flow.source_id = self._now(flow.source_id)
        graph.flows = [
            flow
            for flow in graph.flows
            if flow.value_id not in self.erased and (flow.source_id not in self.erased or flow.source_id in needed)
        ]
        needed.update(flow.source_id for flow in graph.flows)
        self._erase_deleted_weights(needed)

        for value_id in needed & self.erased.keys():
            self._make_undefined(self.values[value_id])
        graph.ssa_values = [v for v in graph.ssa_values if v.value_id in needed or v.value_id not in self.erased]
        graph.inputs = [end for end in graph.inputs if end.value_id not in self.erased]
        graph.parameters = [weight for weight in graph.parameters if weight.value_id not in self.erased]
        graph.ops = [op for op in graph.ops if op.op_id not in self.removed_ops]
        graph.blocks = [block for block in graph.blocks if block.block_id not in self.removed_blocks]

    def _now(self, value_id: int) -> int:
        """The value that a read of `value_id` sees after the edits."""
        return self.erased.get(value_id, value_id)

    def _is_cropped(self, value: Value) -> bool:
        return (value.op_id, self.variables[value.value_id]) in self.edits.cropped_outputs

    def _is_erased(self, value: Value) -> bool:
        """Whether the edits take away the write that makes this value.

        Call in the order of the values, which puts a write before its aliases and merges.
        """
        id_ = value.value_id
        if value.op_id in self.removed_ops or value.block_id in self.removed_blocks:
            return True
        if value.origin == "alias":
            shown = self.sources[id_, "alias"] + self.sources[id_, "view"]
            return any(source in self.erased for source in shown) if value.position is None else self._is_cropped(value)
        if value.origin != "merge" or value.op_id is None:
            return self._is_cropped(value)
        writes = self.sources[id_, "yield"]
        if not any(self.variables[write] == self.variables[id_] for write in writes):
            return self._is_cropped(value)  # a result of its own, and no merge of an outer variable
        # A body's ops come right after their parent.
        return all(
            write in self.erased and (self._now(write) in self.erased or self._writer(write) < value.op_id)
            for write in writes
        )

    def _writer(self, value_id: int) -> int:
        return self.values[self._now(value_id)].op_id or 0

    def _seen_instead(self, value: Value) -> int:
        """The earlier write of the variable that a read of an erased value sees; the value itself if there is none."""
        id_ = value.value_id
        earlier = [self.targets.get(id_), *(s for kind in ("bypass", "alias") for s in self.sources[id_, kind])]
        earlier += [write for write in self.sources[id_, "yield"] if self._now(write) not in self.erased]
        for candidate in earlier:
            if candidate is not None and self.variables[candidate] == self.variables[id_]:
                return self._now(candidate)
        return id_

    def _uncropped_uses(self) -> list[Use]:
        """The uses that are left after cropping.

        Of several reads of a variable, the forwarded ones are cropped first, and then the last.
        """
        left = self.edits.cropped_inputs.copy()
        cropped_ops = {op_id for op_id, _ in left}
        by_op: defaultdict[int, list[Use]] = defaultdict(list)
        for use in self.graph.uses:
            if use.op_id in cropped_ops:
                by_op[use.op_id].append(use)
        gone: set[int] = set()
        for op_id, uses in by_op.items():
            cropped = []
            for use in sorted(uses, key=lambda use: (use.is_forwarded, use.position), reverse=True):
                if left[op_id, self.variables[use.value_id]] > 0:
                    left[op_id, self.variables[use.value_id]] -= 1
                    cropped.append(use)
            gone.update(map(id, cropped))
            self._close_gaps(uses, cropped)
        return [use for use in self.graph.uses if id(use) not in gone]

    def _unlist_cropped_outputs(self) -> None:
        """Take the cropped outputs out of their ops' lists of results.

        A branch whose body still writes a cropped output keeps the merge, but no longer lists it.
        """
        by_op: defaultdict[int | None, list[Any]] = defaultdict(list)
        for value in self.graph.ssa_values:
            if value.position is not None:
                by_op[value.op_id].append(value)
        for op_id in {op_id for op_id, _ in self.edits.cropped_outputs}:
            cropped = [value for value in by_op[op_id] if self._is_cropped(value)]
            self._close_gaps(by_op[op_id], cropped)
            for value in cropped:
                value.slot = value.slot_index = value.position = None

    def _close_gaps(self, listed: list[Any], cropped: list[Any]) -> None:
        """Renumber an op's operands or results without the cropped ones, if the format has named slots.

        A named slot is a list that gets shorter. Elsewhere the position tells the slot, so it must stay.
        """
        if not catalog.traits(self.graph.format).has_named_slots:
            return
        gone, gaps, total = set(map(id, cropped)), Counter[str](), 0
        for row in sorted(listed, key=lambda row: row.position):
            if id(row) in gone:
                gaps[row.slot] += 1
                total += 1
            else:
                row.position -= total
                row.slot_index -= gaps[row.slot]

    def _erase_deleted_weights(self, needed: set[int]) -> None:
        """Stop loading each deleted weight that nothing reads. One that the forward pass reads has to stay."""
        loaders = {op.op_id for op in self.graph.ops if op.category in ("parameter", "input")}
        for weight in self.graph.parameters:
            value = self.values[weight.value_id]
            if self.variables[value.value_id] in self.edits.deleted and value.value_id not in needed:
                self.erased[value.value_id] = value.value_id
                self.removed_ops |= loaders & {value.op_id}

    def _make_undefined(self, value: SimpleNamespace) -> None:
        value.origin = "undefined"
        value.op_id = value.slot = value.slot_index = value.position = None
        if value.block_id in self.removed_blocks:
            value.block_id = self.graph.blocks[0].block_id


def _renumber(graph: SimpleNamespace) -> None:
    """Close the gaps in positions and versions, and count ids from 0."""
    in_use = {op.attribute_set_id for op in graph.ops}
    graph.attribute_sets = [row for row in graph.attribute_sets if row.attribute_set_id in in_use]
    _count_within(graph.ops, "block_id", "position")
    _count_within(sorted(graph.ssa_values, key=lambda value: value.version), "name", "version")
    for ends in (graph.inputs, graph.outputs):
        for position, end in enumerate(ends):
            end.position = position
    ids = {
        "block_id": _numbers(block.block_id for block in graph.blocks),
        "op_id": _numbers(op.op_id for op in graph.ops),
        "value_id": _numbers(value.value_id for value in graph.ssa_values),
        "attribute_set_id": _numbers(in_use),
    }
    for table, row_type in ROW_TYPES.items():
        for column in ID_COLUMNS.keys() & row_type.__struct_fields__:
            numbers = ids[ID_COLUMNS[column]]
            for row in getattr(graph, table):
                if (old := getattr(row, column)) is not None:
                    setattr(row, column, numbers[old])


def _numbers(ids: Iterable[int]) -> dict[int, int]:
    return {id_: number for number, id_ in enumerate(sorted(ids))}


def _count_within(rows: Iterable[Any], group: str, column: str) -> None:
    """Number the rows from 0 in `column`, separately for each value of `group`."""
    counts: Counter[Any] = Counter()
    for row in rows:
        setattr(row, column, counts[getattr(row, group)])
        counts[getattr(row, group)] += 1
