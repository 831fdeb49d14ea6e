"""Writes an edit of a PIR program. Ids keep their numbers, and all that is not changed stays the source's text."""

from collections.abc import Iterable
from copy import deepcopy
from typing import Any

import msgspec
from msgspec import Raw

from analyzer._formats.paddle import weights as paddle_weights
from analyzer._formats.pir import new_ops, reader, syntax
from analyzer._formats.pir.op_changes import Amender, Object, opened, set_attribute
from analyzer._formats.pir.shared_ends import SharedEnds, id_of
from analyzer._model.edit import Create, Edit, End, Names, Source, require_free, require_tensor
from analyzer._model.layout import Layout
from analyzer._model.rows import Op, Value

_object = msgspec.json.Decoder(dict[str, Raw]).decode
_objects = msgspec.json.Decoder(list[dict[str, Raw]]).decode


def write(source: Source, edit: Edit, create: Create) -> list[str]:
    file: Object = _object(syntax.without_bom(source.read_bytes()))
    program = file["program"] = _object(file["program"])
    (root,) = _blocks(program)
    root["ops"] = _Writer(source, edit, root).cut_ops()
    create(".json").write(msgspec.json.encode(file))
    values = source.graph.ssa_values
    kept = {p.name for p in source.graph.parameters if values[p.value_id].op_id in edit.ops}
    return paddle_weights.write(source, kept, create)


def _blocks(owner: Object) -> list[Object]:
    """Decodes the blocks of an op in place, so that changes to them show in it."""
    regions: list[Object] = _objects(owner["regions"])
    owner["regions"] = regions
    for region in regions:
        region["blocks"] = _objects(region.get("blocks", b"[]"))
    return [block for region in regions for block in region["blocks"]]


class _Writer:
    """Builds the ops of an edited program from those of its source."""

    def __init__(self, source: Source, edit: Edit, root: Object) -> None:
        self.graph, self.edit = source.graph, edit
        self.layout = Layout(source.graph)
        self.shared_ends = SharedEnds(reader.read_memory(source.read_bytes()), source.graph, edit)
        self.last_id = max(self.shared_ends.memory.defined, default=0)
        self.renamed: dict[int, int] = {}  # from the write that is fed on, reads of these ids go to the new input
        named = (self.graph.inputs, self.graph.outputs, self.graph.parameters)
        self.names = Names(row.name for rows in named for row in rows)
        self.amender = Amender(source.graph, edit, self._new_id)
        self.saved = dict(zip((op.op_id for op in self.layout.ops[0]), _objects(root.get("ops", b"[]")), strict=True))
        for saved in self.saved.values():
            self.amender.retype(saved)

    def cut_ops(self) -> list[Object]:
        """The new ops of the root block: its inputs, the kept and inserted ops, and its outputs."""
        ends = (*self.edit.inputs, *self.edit.outputs)
        taken = {end.name for end in ends if end.name and not end.new_name} | {p.name for p in self.graph.parameters}
        for end in ends:
            if end.new_name:
                require_free(end.new_name, taken)
            if end.name is None:
                require_tensor(end.value)
        fed = {end.value.value_id: self._fed_id(end.value) for end in self.edit.inputs if end.name is None}
        ops = [op for column, end in enumerate(self.edit.inputs) if (op := self._input(end, column, fed))]
        hoisted = {end.value.op_id for end in self.edit.inputs if end.name is not None}
        fetched: dict[int, int] = {}
        new_inputs = _by_writer(end.value for end in self.edit.inputs if end.name is None)
        targets = _by_writer(end.value for end in self.edit.outputs)
        for op_id in (None, *self.saved):
            if op_id in self.edit.ops and op_id not in hoisted:
                ops += self._cut_op(self.graph.ops[op_id], dict(self.saved[op_id]))
            for value in new_inputs.get(op_id, ()):
                self.renamed |= dict.fromkeys(self.shared_ends.ids_to_feed(value), fed[value.value_id])
            for value in targets.get(op_id, ()):
                id_ = self.shared_ends.top_level_id(value)
                fetched[value.value_id] = id_ = self.renamed.get(id_, id_)
                if self.shared_ends.is_at_risk_after(value):
                    fetched[value.value_id] = self._new_id()
                    ops.append(new_ops.copy(id_, fetched[value.value_id], self._type(value)))
        for column, end in enumerate(self.edit.outputs):
            ops.append(self._output(end, column, fetched[end.value.value_id]))
        return ops

    def _new_id(self) -> int:
        self.last_id += 1
        return self.last_id

    def _fed_id(self, value: Value) -> int:
        """The id for a new input: the value's own if it is a first write whose op is dropped, and else a new one."""
        return id_of(value) if value.version == 0 and value.op_id not in self.edit.ops else self._new_id()

    def _type(self, value: Value) -> Any:
        """The JSON type of a value, from the op that defines its id at the top level."""
        defined = self.shared_ends.memory.defined[self.shared_ends.top_level_id(value)]
        assert defined.op_id is not None and defined.position is not None
        results = opened(self.saved[defined.op_id], "O")
        return (results if isinstance(results, dict) else results[defined.position])["TT"]

    def _name(self, value: Value) -> str:
        """A name for a new input or output. It is the same on both sides of a cut, so that the halves fit together."""
        return self.names.new(f"v{id_of(value)}" + (f"_{value.version}" if value.version else ""))

    def _input(self, end: End, column: int, fed: dict[int, int]) -> Object | None:
        """The op that declares an input: a new `data` op, or the source's own if it has one."""
        value = end.value
        if end.name is None:
            return new_ops.data(end.new_name or self._name(value), fed[value.value_id], self._type(value), value)
        return None if value.op_id is None else _as_end(self.saved[value.op_id], end, column)

    def _output(self, end: End, column: int, id_: int) -> Object:
        """The op that fetches an output from the id: a new `fetch` op, or the source's own."""
        value = end.value
        if end.name is None:
            return new_ops.fetch(end.new_name or self._name(value), column, id_, self._new_id(), self._type(value))
        op_id = next(o.op_id for o in self.graph.outputs if (o.name, o.value_id) == (end.name, value.value_id))
        assert op_id is not None
        return _as_end(self.saved[op_id], end, column) | {"I": [{"%": id_}]}

    def _cut_op(self, op: Op, saved: Object) -> list[Object]:
        """Amends a kept op and cuts its bodies. Returns the new ops that it needs, and then the op."""
        ops = [*self.amender.amend(op, saved), saved]
        for saved_op in ops if self.renamed else ():
            if "I" in saved_op:
                saved_op["I"] = [read | {"%": self.renamed.get(read["%"], read["%"])} for read in opened(saved_op, "I")]
        if op.op_id not in self.layout.bodies:
            return ops
        blocks = _blocks(saved)
        body_ids = [body.block_id for body in self.layout.bodies[op.op_id]]
        for block, block_id in zip(blocks, body_ids, strict=True):
            pairs = list(zip(self.layout.ops[block_id], _objects(block.get("ops", b"[]")), strict=True))
            for typed in (block, *(text for _, text in pairs)):
                self.amender.retype(typed)
            kept = [(inner, text) for inner, text in pairs if inner.op_id in self.edit.ops]
            block["ops"] = [saved_op for inner, text in kept for saved_op in self._cut_op(inner, text)]
        if unused := self._unused_slots(op, body_ids):
            _drop_slots(saved, blocks, unused, is_loop=op.category == "loop")
        return ops

    def _unused_slots(self, op: Op, body_ids: list[int]) -> set[int]:
        """The positions of the results of a branch or a loop that nothing needs.

        A loop variable stays if either its result or its argument is needed.
        """
        results = self.layout.results.get(op.op_id, [])
        arguments = self.layout.arguments.get(body_ids[0], []) if op.category == "loop" else []
        needed = {value.position for value in results + arguments if value.value_id in self.edit.values}
        return {position for position in range(len(results)) if position not in needed}


def _by_writer(values: Iterable[Value]) -> dict[int | None, list[Value]]:
    """Groups the distinct values by the id of the op that writes them."""
    groups: dict[int | None, list[Value]] = {}
    for value in {value.value_id: value for value in values}.values():
        groups.setdefault(value.op_id, []).append(value)
    return groups


def _drop_slots(saved: Object, blocks: list[Object], unused: set[int], is_loop: bool) -> None:
    """Removes the unused results of a branch or a loop, with their flags, yields, operands and arguments."""

    def drop(owner: Object, key: str, first: int = 0) -> None:
        owner[key] = [item for index, item in enumerate(opened(owner, key), -first) if index not in unused]

    drop(saved, "O")
    if "OA" in saved:
        for flag in opened(saved, "OA"):
            if flag["N"] in ("stop_gradient", "persistable"):
                drop(flag["AT"], "D")
    # A loop's operands and yields start with its condition.
    if is_loop:
        drop(saved, "I", 1)
        drop(blocks[0], "args")
    for block in blocks:
        if block["ops"] and syntax.op_type(opened(block["ops"][-1], "#")) == "cf.yield":
            drop(block["ops"][-1], "I", int(is_loop))


def _as_end(source_op: Object, end: End, column: int) -> Object:
    """A copy of one of the source's input or output ops, with its new position and any new name."""
    saved = source_op | {"A": deepcopy(opened(source_op, "A"))}
    set_attribute(saved, "col", column)
    for name in ("name", "output_name") if end.new_name else ():
        set_attribute(saved, name, end.new_name)
    return saved
