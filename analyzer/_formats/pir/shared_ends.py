"""Works out how the inputs and outputs of a cut of a PIR program can be fed and fetched where memory is shared."""

from analyzer._formats.pir.memory import Memory
from analyzer._model import catalog
from analyzer._model.builder import Variable
from analyzer._model.edit import Edit
from analyzer._model.errors import OpgraphError
from analyzer._model.rows import Graph, Op, Value


def id_of(value: Value) -> int:
    """The PIR id of a value: 12 for `%12`."""
    return int(value.name.removeprefix("%"))


class SharedEnds:
    """Tells the writer which ids a new input replaces, and which outputs it must copy before they change."""

    def __init__(self, memory: Memory, graph: Graph, edit: Edit) -> None:
        self.memory, self.graph, self.edit = memory, graph, edit
        self._ids: dict[Variable, list[int]] = {}
        for id_, variable in memory.variables.items():
            self._ids.setdefault(variable, []).append(id_)
        # The last kept op that may write to each id, or hand it to a body, after which Paddle may free it.
        self._last_risk: dict[int, int] = {}
        for use in graph.uses:
            if use.op_id in edit.ops and (use.is_forwarded or _may_write(graph.ops[use.op_id], use.position)):
                id_ = id_of(graph.ssa_values[use.value_id])
                self._last_risk |= dict.fromkeys([id_, *memory.elements.get(id_, ())], use.op_id)

    def top_level_id(self, value: Value) -> int:
        """The id by which the top level knows a value's tensor.

        What a branch or loop leaves in a tensor can be named after an in-place result inside its body.
        """
        id_ = id_of(value)
        return self._ids[self.memory.variables[id_]][0] if self.memory.defined[id_].block_id else id_

    def ids_to_feed(self, value: Value) -> list[int]:
        """The ids that mean this very tensor when it is written, which a new input must all replace.

        A feed cannot stand in for any wider sharing, so it raises OpgraphError if the slice depends on that.
        """
        id_, values = id_of(value), self.graph.ssa_values
        variable = self.memory.variables.get(id_)
        same = [i for i in (self._ids[variable] if variable else [id_]) if self._defined_by(i, value)]
        sharers = set(self._sharers(id_))
        # Sharing that begins after the feed is made again by the slice's own ops.
        is_shared = not self._is_fresh(value) and any(self._defined_by(i, value) for i in sharers - set(same))
        seen_elsewhere = [
            values[flow.value_id]
            for flow in (self.graph.flows if is_shared else ())
            if flow.kind == "view"
            and flow.value_id > value.value_id
            and flow.value_id in self.edit.values
            and id_of(values[flow.value_id]) in sharers
        ]
        seen_elsewhere += [
            self.memory.defined[vector]
            for vector, elements in self.memory.elements.items()
            if not self._is_fresh(value) and set(elements) & set(same) and self._is_packed_before(vector, value)
        ]
        if seen_elsewhere:
            raise OpgraphError(
                f"{value.name}#{value.version} cannot be fed: it may share memory with other values, and the slice "
                f"reads an in-place write through {seen_elsewhere[0].name}. Cut earlier, or after that read."
            )
        return same

    def is_at_risk_after(self, value: Value) -> bool:
        """Whether a fetch at the end of the slice might no longer see this write."""
        writer = self.graph.ops[value.op_id] if value.op_id is not None else None
        last = max(self._last_risk.get(id_, -1) for id_ in self._sharers(id_of(value)))
        return last >= self._op_after(writer)

    def _op_after(self, op: Op | None) -> int:
        """The id of the next op in the same block, or the number of ops if there is none. 0 without an op."""
        if op is None:
            return 0
        later = (o.op_id for o in self.graph.ops[op.op_id + 1 :] if o.block_id == op.block_id)
        return next(later, len(self.graph.ops))

    def _sharers(self, id_: int) -> list[int]:
        """The ids that may share memory with this one, itself included."""
        variable = self.memory.variables.get(id_)
        if variable is None:
            return [id_]
        return [i for v in (variable, *variable.others_in_memory()) for i in self._ids.get(v, ())]

    def _defined_by(self, id_: int, value: Value) -> bool:
        """Whether the id is defined by the time that the value is written."""
        made = self.memory.defined[id_]
        if value.origin == "alias" and value.op_id is not None:  # numbered when first read, which can be long after
            return made.value_id <= value.value_id and (made.op_id or 0) < self._op_after(self.graph.ops[value.op_id])
        return made.value_id <= value.value_id

    def _is_packed_before(self, vector: int, value: Value) -> bool:
        """Whether a kept op reads the value through a vector that was made before it."""
        return self._defined_by(vector, value) and any(
            use.op_id in self.edit.ops
            and use.op_id > (value.op_id or 0)
            and id_of(self.graph.ssa_values[use.value_id]) == vector
            and self.graph.ops[use.op_id].category != "unpack"
            for use in self.graph.uses
        )

    def _is_fresh(self, value: Value) -> bool:
        """Whether the value is written to memory that nothing shares yet."""
        if value.origin != "result" or value.op_id is None or value.position is None:
            return False
        op = self.graph.ops[value.op_id]
        slots = catalog.lookup("pir", op.op_type).outputs[value.position : value.position + 1]
        return op.category not in ("unpack", "unknown") and all(s.writes is None and s.shares is None for s in slots)


def _may_write(op: Op, position: int) -> bool:
    """Whether the op may overwrite its operand at this position."""
    if op.category == "unknown":
        return op.op_type.endswith("_")
    return any(slot.writes == position for slot in catalog.lookup("pir", op.op_type).outputs)
