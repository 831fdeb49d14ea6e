"""Which write a PIR id refers to. Ids look like SSA, but after an in-place op the old id sees the write too."""

from analyzer._model.builder import GraphBuilder, Variable
from analyzer._model.rows import Op, Value, ValueType


class Memory:
    """Tracks, while a program is read, the current write of each id and which ids share memory.

    An id is the number by which the file names an op's result or a block's argument. A vector is a list of tensors
    that is packed into one id.
    """

    def __init__(self, builder: GraphBuilder) -> None:
        self.builder = builder
        self.defined: dict[int, Value] = {}  # by id, its first write
        # Only ids that are written or shared get a variable. Ids of the very same tensor have the same one.
        self.variables: dict[int, Variable] = {}
        # A vector refers to its elements' memory.
        self.elements: dict[int, list[int]] = {}
        self.keyword_arguments: list[Value] = []
        self.share_log: list[int] = []  # one id of each pair that `share` has joined, in order
        self._buffers: dict[int, int] = {}  # by vector, the id of the tensor that its elements are parts of
        self._first_ids: dict[Variable, int] = {}
        self._aliases: dict[int, tuple[Value, Value]] = {}

    def is_visible(self, id_: int) -> bool:
        """Whether the id is defined in the current block or in one around it."""
        return id_ in self.defined and self.defined[id_].block_id in self.builder.open_blocks

    def read(self, id_: int) -> Value:
        """The write that a read of the id sees now."""
        value = self.defined.get(id_)
        if value is None or value.block_id not in self.builder.open_blocks:
            return self._undefined(id_)
        variable = self.variables.get(id_)
        if variable is None:
            return value
        current = variable.value
        assert current is not None
        return current if current.name == value.name else self._alias(id_, current)

    def read_elements(self, op: Op, vector: int) -> None:
        """Make an op that reads a vector also read those of its elements that may have changed.

        An element may have been written since it was packed, or may be by a loop's earlier round.
        """
        packed = self.defined[vector]
        for element in filter(self.is_visible, self.elements[vector]):
            if element in self.variables or packed.block_id != op.block_id:
                self.builder.implicit_use(op, self.read(element), "element")

    def variable(self, id_: int) -> Variable:
        """The id's variable, which is made on first use."""
        variable = self.variables.get(id_)
        if variable is None:
            value = self.defined[id_]
            variable = self.variables[id_] = Variable(value.block_id, value)
            self._first_ids[variable] = id_
        return variable

    def share(self, first: int, second: int) -> None:
        """Record that two ids may share memory, if both are defined."""
        if first in self.defined and second in self.defined:
            self.builder.share(self.variable(first), self.variable(second))
            self.share_log.append(first)

    def place_vector_in(self, buffer: int, vector: int) -> None:
        """Make the vector's elements parts of the buffer. Those that have no id yet get one when it is unpacked."""
        self._buffers[vector] = buffer
        self.place_elements(vector, self.elements.get(vector, []))

    def place_elements(self, vector: int, elements: list[int]) -> None:
        """Make these ids parts of the vector's buffer, if it has one."""
        if (buffer := self._buffers.get(vector)) is None:
            return
        whole, parts = self.variable(buffer), list(map(self.variable, elements))
        self.builder.place_in(whole, parts)
        if whole.value is not None and whole.value is not self.defined[buffer]:  # it was written in the meantime
            for part in parts:
                self.builder.write_through(part, whole.value)

    def lasting_sharers(self, since: int, arguments: list[int]) -> list[list[int]]:
        """The groups of ids that a loop made share memory, and that outlive one of its rounds.

        Call it right after the loop. `since` is the length that `share_log` had before the loop's ops.
        """
        touched = (self.variable(id_).sharers or [] for id_ in self.share_log[since:])
        groups = [[self._first_ids[v] for v in sharers] for sharers in {id(s): s for s in touched}.values()]
        return [[id_ for id_ in group if id_ in arguments or self.is_visible(id_)] for group in groups]

    def overwrite(self, op: Op, target: int, value: Value, result: int | None = None) -> None:
        """Record that the op writes `value` over `target`.

        If it has a result for that, the two ids become one tensor.
        """
        variable = self.variable(target)
        if variable.value is not None and variable.value.persistable:
            value = self.builder.graph.ssa_values.update(value.value_id, persistable=True)
            self.builder.changes_state(op)
        self.builder.write(variable, value)
        for element in self.elements.get(target, ()):
            packed = self.variable(element)
            for sharer in (packed, *packed.others_in_memory()):
                self.builder.write_through(sharer, value)
        if result is not None:
            self.variables[result] = variable
            if target in self.elements:
                self.elements[result] = self.elements[target]

    def overwrite_silently(self, op: Op, target: int) -> None:
        """Record that the op changes an operand, and has no result that stands for it."""
        self.overwrite(op, target, self.builder.next_version(self.defined[target], "result", op.op_id))

    def finish(self) -> None:
        """Give every overwritten id its last version, read or not, since a user can ask for it by name."""
        for id_ in self.variables:
            if self.is_visible(id_) and self.defined[id_].type.kind != "stack":
                self.read(id_)

    def _alias(self, id_: int, current: Value) -> Value:
        """The version of an id that shows a write made through another id.

        It is made when first read: n in-place ops in a row would otherwise make n squared versions.
        """
        source, alias = self._aliases.get(id_, (None, None))
        if alias is None or source is not current or alias.block_id != self.builder.block_id:
            alias = self.builder.next_version(self.defined[id_], "alias", current.op_id)
            self.builder.flow(alias, current, "alias")
            self._aliases[id_] = current, alias
        return alias

    def _undefined(self, id_: int) -> Value:
        """Make a value for an id that has no visible definition: a keyword argument, or else an undefined one."""
        # Paddle saves the uses of a block's keyword arguments but not their declarations.
        is_keyword = id_ < 0 and id_ not in self.defined
        origin, block_id = ("initial", 0) if is_keyword else ("undefined", None)
        value = self.builder.value(f"%{id_}", origin, None, ValueType(), block_id=block_id)
        if is_keyword:
            self.keyword_arguments.append(value)
        self.defined[id_] = value
        self.variables.pop(id_, None)
        return value
