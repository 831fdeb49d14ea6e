"""Reads a ProgramDesc into rows."""

from functools import lru_cache
from typing import Any, NamedTuple

from google.protobuf.message import DecodeError
from msgspec import Struct

from analyzer._formats.paddle import messages
from analyzer._formats.paddle.conventions import layer_path, leaves_statistics_alone, role_name, true_flags
from analyzer._formats.paddle.messages import text
from analyzer._formats.program_desc import syntax
from analyzer._formats.program_desc.roles import mark_untrained
from analyzer._formats.program_desc.scopes import Declared, Scopes
from analyzer._model import catalog
from analyzer._model.builder import Body, GraphBuilder, Variable
from analyzer._model.catalog.training import training_role
from analyzer._model.errors import UnreadableFile
from analyzer._model.rows import Attribute, Graph, Input, Op, Output, Parameter, Property, Value

WEIGHT_KINDS = {"tensor", "selected_rows", "sparse_coo", "sparse_csr", "tensor_array", "vocab", "strings"}
# Slots through which the parent of a body only passes variables on.
FORWARDING_SLOTS = {"while": "X", "conditional_block": "Input", "conditional_block_infer": "Input"}
# These leave part or all of an output as it was.
_PARTIAL_WRITERS = {"write_to_array", "select_output", "share_buffer"}
_SHARING = (b"share_data", b"share_buffer")


def read(data: bytes) -> Graph:
    try:
        program = messages.Program.FromString(data)
        if not program.blocks:
            raise UnreadableFile("is a ProgramDesc without any block.")
        graph = _Reader(list(program.blocks)).read()
    except DecodeError:
        raise UnreadableFile(
            "starts like a ProgramDesc but is damaged or cut short. Export or copy it again."
        ) from None
    if number := program.version.version or program.old_version.version:
        graph.version = f"{number // 1_000_000}.{number // 1000 % 1000}.{number % 1000}"
    op_types = {op.op_type for op in graph.ops}
    graph.program_properties += [
        Property(f"op_version:{text(pair.op_type)}", str(pair.version.version))
        for pair in program.op_versions.pairs
        if text(pair.op_type) in op_types
    ]
    return graph


class _Attributes(NamedTuple):
    """An op's decoded attributes, with the bodies and variables that they name, and its layer and role."""

    rows: tuple[Attribute, ...]
    values: dict[str, Any]
    blocks: list[int]
    variables: list[bytes]
    layer: str | None
    role: str | None


@lru_cache(1 << 13)
def _attributes(raws: tuple[bytes, ...]) -> _Attributes:
    decoded = sorted(map(syntax.attribute, raws), key=lambda attribute: attribute.row)
    values = {attribute.row.name: attribute.value for attribute in decoded}
    return _Attributes(
        tuple(attribute.row for attribute in decoded if attribute.row.name != "op_namescope"),
        values,
        [index for attribute in decoded for index in attribute.blocks],
        [name for attribute in decoded for name in attribute.variables],
        layer_path(values.get("op_namescope")),
        role_name(values.get("op_role")),
    )


_slot_name = lru_cache(1 << 12)(text)


@lru_cache(1 << 12)
def _info(op_type: bytes) -> catalog.OpInfo:
    return catalog.lookup("program_desc", text(op_type))


class _Listed(Struct, gc=False):
    """A variable in an op's inputs or outputs."""

    variable: Declared
    slot: str
    slot_index: int
    position: int


class _Reader:
    """Walks a ProgramDesc's blocks, and builds their rows. An `index` is a block's place in the file."""

    def __init__(self, blocks: list[Any]) -> None:
        self.blocks = blocks
        self.scopes = Scopes(blocks)
        self.builder = GraphBuilder("program_desc", "program_desc")
        self.graph = self.builder.graph
        self.has_feeds = any(op.type == b"feed" for op in blocks[0].ops)
        self.sharing_ops = [(i, op) for i, body in enumerate(blocks) if i for op in body.ops if op.type in _SHARING]
        self.visited = {0}
        # Blocks whose locals are filled by an op that runs them in its own way.
        self.opaque_blocks: set[int] = set()
        self.local_path_bytes = 0

    def read(self) -> Graph:
        graph = self.graph
        self._block(0)
        for index in range(len(self.blocks)):
            if index not in self.visited:
                self._body(None, None, index, is_opaque=True)
        self.builder.number_interface()
        mark_untrained(graph)
        if self.local_path_bytes:
            graph.program_properties.append(Property("local_path_bytes", str(self.local_path_bytes)))
        return graph

    def _block(self, index: int) -> None:
        for name, variable in self.scopes.declared[index].items():
            variable.block_id = self.builder.block_id
            if variable.persistable:
                self._load(index, name, variable)
            elif variable.is_data and not self.has_feeds and not index:
                self._feed(variable)
        for saved in self.blocks[index].ops:
            self._op(index, saved)

    def _load(self, index: int, name: bytes, variable: Declared) -> None:
        """Gives a persistable variable its initial value, and lists it as a parameter if it can be a weight."""
        # Paddle keeps all persistables in the root scope, wherever they are declared.
        if (outer := self.scopes.find_outside(index, name)) and outer.persistable:
            self.scopes.declared[index][name] = outer
            return
        variable.block_id = 0
        value = self._start(variable, "initial")
        if variable.type.kind in WEIGHT_KINDS:
            trainable = variable.is_parameter and _negated(variable.stop_gradient)
            self.graph.parameters.append(Parameter(value.name, value.value_id, variable.is_parameter, trainable))

    def _feed(self, variable: Declared) -> Value:
        """Makes a variable an input. A training program has no feed ops: its caller fills variables by name."""
        value = self._start(variable, "initial")
        self.graph.inputs.append(Input(len(self.graph.inputs), value.name, value.value_id))
        return value

    def _start(self, variable: Declared, origin: str) -> Value:
        """Gives a variable a first value, which no op writes."""
        value = variable.value = self.builder.value(
            variable.name, origin, None, variable.type, variable.stop_gradient, variable.persistable,
            block_id=variable.block_id,
        )  # fmt: skip
        return value

    def _unwritten(self, index: int, name: bytes, variable: Declared) -> Value:
        """The value of a variable that is read before any write: a body's argument, an input, or undefined."""
        if variable.block_id in self.opaque_blocks:
            value = self._start(variable, "argument")
            outer = self.scopes.find_outside(index, name)
            self.builder.flow(value, outer.value if outer else None, "enter")
            return value
        is_fed = not self.has_feeds and variable.is_declared and not variable.block_id
        if is_fed and variable.type.kind == "tensor" and "@GRAD" not in variable.name and not index:
            return self._feed(variable)
        return self._start(variable, "undefined")

    def _op(self, index: int, saved: Any) -> None:
        builder, uses = self.builder, self.graph.uses
        raws, source = [], None
        for raw in saved.attrs[:]:  # a slice is a list, and much faster to go through than protobuf's container
            if raw.startswith(syntax.CALL_STACK_PREFIX):
                source, has_local_path = syntax.call_stack(raw)
                self.local_path_bytes += has_local_path * len(raw)
            else:
                raws.append(raw)
        attributes = _attributes(tuple(raws))
        info = _info(saved.type)
        op = builder.op(info, attributes.rows, attributes.layer, source, attributes.role)

        first_use, position = len(uses), 0
        for slot in saved.inputs[:]:
            slot_name = _slot_name(slot.name)
            for slot_index, name in enumerate(slot.variables[:]):
                if name != syntax.EMPTY:
                    builder.use(op, self._read(index, name), slot_name, slot_index, position)
                position += 1
        for name in attributes.variables:
            builder.implicit_use(op, self._read(index, name), "attribute")

        outputs, position = [], 0
        for slot in saved.outputs[:]:
            slot_name = _slot_name(slot.name)
            for slot_index, name in enumerate(slot.variables[:]):
                if name != syntax.EMPTY:
                    outputs.append(_Listed(self.scopes.find(index, name), slot_name, slot_index, position))
                position += 1

        if attributes.blocks:
            self._control_flow(index, op, saved, attributes, range(first_use, len(uses)), outputs)
            return
        values = [self._write(op, output, attributes) for output in outputs]
        column = attributes.values.get("col")
        column = column if isinstance(column, int) else op.op_id
        if op.op_type == "feed" and values:
            self.graph.inputs.append(Input(column, values[0].name, values[0].value_id))
        elif op.category == "output" and len(uses) > first_use:
            fetched = self.graph.ssa_values[uses[first_use].value_id]
            self.graph.outputs.append(Output(column, fetched.name, fetched.value_id, op.op_id))
        elif saved.type in _SHARING:
            self._share(index, saved)
        elif training_role(op.kind) == "buffer":
            parts = [output.variable for output in outputs if output.slot == "Output"]
            for output in outputs:
                if output.slot == "FusedOutput":
                    builder.place_in(output.variable, parts)

    def _read(self, index: int, name: bytes) -> Value:
        variable = self.scopes.find(index, name)
        return variable.value or self._unwritten(index, name, variable)

    def _write(self, op: Op, output: _Listed, attributes: _Attributes) -> Value:
        """Adds the value that an op writes to one of its outputs, and notes if that changes state."""
        builder, variable = self.builder, output.variable
        previous = variable.value
        value = builder.value(
            variable.name, "result", op.op_id, variable.type, variable.stop_gradient, variable.persistable,
            output.slot, output.slot_index, output.position,
        )  # fmt: skip
        is_partial = op.op_type in _PARTIAL_WRITERS or (op.category == "unknown" and variable.type.kind != "tensor")
        if is_partial or variable.sharers:  # others see the write only if the op that shared the memory has run
            builder.implicit_use(op, previous, "previous")
        if variable.persistable and variable.type.kind != "holder":
            if output.slot in ("MeanOut", "VarianceOut") and leaves_statistics_alone(op.kind, attributes.rows):
                value = self.graph.ssa_values.update(value.value_id, origin="alias")
                builder.flow(value, previous, "alias")
            elif "is_test" not in true_flags(attributes.rows):
                builder.changes_state(op)
        builder.write(variable, value)
        return value

    def _control_flow(
        self, index: int, op: Op, saved: Any, attributes: _Attributes, uses: range, outputs: list[_Listed]
    ) -> None:
        """Reads an op's bodies, and merges their writes into the variables around them."""
        builder = self.builder
        is_understood = op.op_type in FORWARDING_SLOTS
        # Without a scalar condition, a conditional_block runs if its inputs are not empty.
        if op.category == "loop" or attributes.values.get("is_scalar_condition"):
            for use in uses:
                self.graph.uses.update(use, is_forwarded=FORWARDING_SLOTS.get(op.op_type) == self.graph.uses[use].slot)
        merges: dict[Variable, Value] = {}
        inner_writes: dict[str, Value] = {}
        # A pylayer also names its backward block, which only its gradient op runs.
        for body_index, child in enumerate(attributes.blocks[:1] if op.op_type == "pylayer" else attributes.blocks):
            if child in self.visited or not 0 <= child < len(self.blocks):
                raise UnreadableFile(
                    f"is damaged: its {op.op_type} op runs block {child}, which is missing, encloses the op "
                    "or belongs to another."
                )
            body = self._body(op, body_index, child, is_opaque=not is_understood)
            if op.op_type.startswith("conditional_block"):
                merges |= builder.merge_branches(op, [body], exhaustive=False)
            else:
                merges |= builder.merge_loop(op, body)
            if not is_understood:
                for variable, value in body.last_writes.items():
                    builder.implicit_use(op, value, "body")
                    if not body.is_outer(variable):
                        inner_writes[value.name] = value
            elif op.op_type == "while":
                for name in _slot(saved.inputs, b"Condition"):
                    builder.implicit_use(op, body.last_writes.get(self.scopes.find(index, name)), "condition")
        for output in outputs:
            self._control_flow_output(op, saved, output, merges, inner_writes, is_understood, attributes)

    def _control_flow_output(
        self,
        op: Op,
        saved: Any,
        output: _Listed,
        merges: dict[Variable, Value],
        inner_writes: dict[str, Value],
        is_understood: bool,
        attributes: _Attributes,
    ) -> None:
        """Ties an output of an op with bodies to its merge.

        Without a merge, it is a write by the op itself if the op is not understood or the variable is a scope.
        """
        variable = output.variable
        if merged := merges.get(variable):
            self.graph.ssa_values.update(
                merged.value_id, slot=output.slot, slot_index=output.slot_index, position=output.position
            )
        elif not is_understood or variable.type.kind == "scope":
            self.builder.implicit_use(op, variable.value, "previous")
            value = self._write(op, output, attributes)
            # A grad block's local `w@GRAD` reaches the op's outputs by position, under another name.
            forward = _slot(saved.inputs, output.slot.removesuffix("@GRAD").encode())
            if output.slot.endswith("@GRAD") and output.slot_index < len(forward):
                self.builder.flow(value, inner_writes.get(f"{text(forward[output.slot_index])}@GRAD"), "yield")

    def _body(self, op: Op | None, body_index: int | None, index: int, is_opaque: bool) -> Body:
        """Reads a nested block. It is opaque if nothing is known of how it is run."""
        self.visited.add(index)
        with self.builder.body(op, body_index, index) as body:
            if is_opaque:
                self.opaque_blocks.add(body.block.block_id)
            if op and op.category == "loop":
                self._share_ahead(index)
            self._block(index)
        return body

    def _share_ahead(self, loop_index: int) -> None:
        """Applies the sharing ops inside a loop before its body is read.

        Memory that is shared late in one round of a loop is shared all through the next.
        """
        for index, saved in self.sharing_ops:
            if index == loop_index or loop_index in self.scopes.search_order(index):
                self._share(index, saved)

    def _share(self, index: int, saved: Any) -> None:
        """Records that each operand of a `share_data` or a `share_buffer` shares memory with its result."""
        for names in zip(_slot(saved.inputs, b"X"), _slot(saved.outputs, b"Out"), strict=False):
            self.builder.share(*(self.scopes.find(index, name) for name in names))


def _slot(slots: Any, name: bytes) -> list[bytes]:
    """The names of the variables in the slot of this name."""
    return [variable for slot in slots if slot.name == name for variable in slot.variables]


def _negated(flag: bool | None) -> bool | None:
    return None if flag is None else not flag
