"""Writes an edit of a ProgramDesc. Variables keep their names, and fields that opgraph does not know survive."""

from collections.abc import Iterator
from typing import Any

from google.protobuf.message import DecodeError

from analyzer._formats.paddle import messages
from analyzer._formats.paddle import weights as paddle_weights
from analyzer._formats.paddle.messages import text
from analyzer._formats.program_desc import syntax
from analyzer._formats.program_desc.ends import Ends
from analyzer._formats.program_desc.op_changes import Amender
from analyzer._formats.program_desc.reader import FORWARDING_SLOTS
from analyzer._model.edit import Create, Edit, Names, Source
from analyzer._model.errors import OpgraphError
from analyzer._model.layout import Layout
from analyzer._model.rows import Op


def write(source: Source, edit: Edit, create: Create) -> list[str]:
    program = messages.Program.FromString(source.read_bytes())
    try:
        _Writer(source, edit, program).cut_program()
    except DecodeError:  # the reader does not open every attribute
        raise OpgraphError(f"{source.path} has a damaged attribute, so nothing was written.") from None
    create(".pdmodel").write(program.SerializeToString())
    loaded = {text(var.name) for block in program.blocks for var in block.vars if var.persistable}
    return paddle_weights.write(source, loaded & {p.name for p in source.graph.parameters}, create)


class _Writer:
    """Applies an edit to a parsed ProgramDesc, in place."""

    def __init__(self, source: Source, edit: Edit, program: Any) -> None:
        self.graph, self.edit, self.program = source.graph, edit, program
        self.layout = Layout(source.graph)
        kept = [b.position for b in self.graph.blocks if not b.block_id or b.parent_op_id in edit.ops]
        self.new_index = {old: new for new, old in enumerate(sorted(kept))}
        self.whole_blocks: set[int] = set()  # their parents name variables in ways that only Paddle knows
        self.names = Names(text(var.name) for block in program.blocks for var in block.vars)
        self.amender = Amender(source.graph, edit, program, self.names)
        available = edit.values | {end.value.value_id for end in edit.inputs}
        self.unwritten = {
            (use.op_id, use.slot_index) for use in self.graph.uses if use.is_forwarded and use.value_id not in available
        }

    def cut_program(self) -> None:
        """Drops the ops, variables and blocks that are not kept, amends the rest, and adds feeds and fetches."""
        blocks = self.program.blocks
        root = blocks[0]
        saved_ops = dict(zip((op.op_id for op in self.layout.ops[0]), root.ops, strict=True))
        self.amender.retype()
        before = {
            op_id: self.amender.amend(self.graph.ops[op_id], saved)
            for op_id, saved in saved_ops.items()
            if self._is_kept(op_id)
        }
        ends = Ends(self.graph, self.edit, self.program, saved_ops, self.names)
        # `jit.load` ignores the columns, and takes the last feed op for the first input.
        ops = ends.feeds[::-1] + ends.copies.get(None, [])
        for op_id, saved in saved_ops.items():
            if op_id in self.edit.ops and op_id not in ends.hoisted:
                self._cut_bodies(self.graph.ops[op_id], saved)
                ops += [*before[op_id], saved, *self.amender.all_reduces_after(self.graph.ops[op_id], saved)]
            ops += ends.copies.get(op_id, [])
        _replace(root.ops, ops + ends.fetches)
        used = {name for index in self.new_index for saved in blocks[index].ops for name in _names(saved)}
        used |= {row.name.encode() for row in self.graph.parameters if row.value_id in self.edit.values}
        for old, new in self.new_index.items():
            block = blocks[old]
            is_whole = old in self.whole_blocks
            _replace(block.vars, [v for v in block.vars if v.name in used or (is_whole and not v.persistable)])
            block.idx = new
            if new:
                block.parent_idx = self.new_index.get(block.parent_idx, 0)
            if block.HasField("forward_block_idx"):
                block.forward_block_idx = self.new_index.get(block.forward_block_idx, -1)
        _replace(blocks, [blocks[old] for old in self.new_index])
        self.amender.rename(ends.renamed)

    def _is_kept(self, op_id: int) -> bool:
        return op_id in self.edit.ops or self.graph.ops[op_id].category == "output"

    def _cut_bodies(self, op: Op, saved: Any) -> None:
        """Cuts and amends the ops in an op's bodies, and renumbers the blocks that it names."""
        forwarding = FORWARDING_SLOTS.get(op.op_type)
        for body in self.layout.bodies.get(op.op_id, ()):
            block = self.program.blocks[body.position]
            pairs = zip(self.layout.ops[body.block_id], block.ops, strict=True)
            kept = [(inner, message) for inner, message in pairs if inner.op_id in self.edit.ops]
            ops = []
            for inner, message in kept:
                self.amender.amend(inner, message)
                self._cut_bodies(inner, message)
                ops += [message, *self.amender.all_reduces_after(inner, message)]
            _replace(block.ops, ops)
            if forwarding:
                self._narrow_slots(op, saved, forwarding, block)
            else:
                self.whole_blocks.add(body.position)
        if op.op_id in self.layout.bodies:
            _replace(saved.attrs, [self._renumbered(raw) for raw in saved.attrs])

    def _narrow_slots(self, op: Op, saved: Any, forwarding: str, body: Any) -> None:
        """Removes from an op's slots the variables that its cut body no longer reads or writes.

        The parent lists what its body reads and writes, and Paddle expects all of that to exist.
        """
        used = {name for inner in body.ops for name in _names(inner)}
        written = {name for inner in body.ops for slot in inner.outputs for name in slot.variables}
        is_only_forwarding = op.category == "loop" or b"is_scalar_condition" in _true_attributes(saved)
        for slot in saved.inputs:
            if text(slot.name) == forwarding and is_only_forwarding:
                listed = enumerate(slot.variables)
                _replace(slot.variables, [n for i, n in listed if n in used and (op.op_id, i) not in self.unwritten])
        for slot in saved.outputs:
            if slot.name == b"Out":
                _replace(slot.variables, [name for name in slot.variables if name in written])

    def _renumbered(self, raw: bytes) -> bytes:
        """A serialized attribute, with the blocks that it names under their new indices."""
        if not syntax.attribute(raw).blocks:
            return raw
        attribute = messages.Attr.FromString(raw)
        if attribute.HasField("block_idx"):
            attribute.block_idx = self.new_index[attribute.block_idx]
        _replace(attribute.blocks_idx, [self.new_index[old] for old in attribute.blocks_idx if old in self.new_index])
        return bytes(attribute.SerializeToString())


def _true_attributes(saved: Any) -> set[bytes]:
    return {attribute.name for attribute in map(messages.Attr.FromString, saved.attrs) if attribute.b}


def _names(saved: Any) -> Iterator[bytes]:
    """The variables that an op names, in its slots and in its attributes."""
    for slot in (*saved.inputs, *saved.outputs):
        yield from slot.variables
    for raw in saved.attrs:
        if not raw.startswith(syntax.CALL_STACK_PREFIX):
            yield from syntax.attribute(raw).variables


def _replace(repeated: Any, items: list[Any]) -> None:
    del repeated[:]
    repeated.extend(items)
