"""The feeds and fetches of a cut of a ProgramDesc, and the copies that they need where names are reused."""

from typing import Any

from analyzer._formats.paddle import messages
from analyzer._formats.paddle.messages import text
from analyzer._formats.program_desc import syntax
from analyzer._model.edit import Edit, End, Names, require_tensor
from analyzer._model.errors import OpgraphError
from analyzer._model.rows import Graph, Value

_HOLDER_TYPES = {b"feed": 9, b"fetch": 10}


class Ends:
    """Makes the feed and fetch ops of an edited program, and the copies that they need.

    It declares new variables in the root block. The caller puts the ops in place.
    """

    def __init__(self, graph: Graph, edit: Edit, program: Any, saved_ops: dict[int, Any], names: Names) -> None:
        self._graph, self._edit, self._program, self._saved_ops = graph, edit, program, saved_ops
        self._root = program.blocks[0]
        self._declared = {text(var.name): var for var in self._root.vars}
        self._names = names
        self._versions: dict[str, list[Value]] = {end.value.name: [] for end in (*edit.inputs, *edit.outputs)}
        for value in graph.ssa_values:
            if value.name in self._versions:
                self._versions[value.name].append(value)
        self._fed = {end.value.value_id for end in edit.inputs if end.name is None}
        self.hoisted = {end.value.op_id for end in edit.inputs if end.name is not None}
        self.copies: dict[int | None, list[Any]] = {}  # by the op that they follow
        feeds = [self._feed(end, column) for column, end in enumerate(edit.inputs)]
        self.feeds = [
            op for op, end in zip(feeds, edit.inputs, strict=True) if edit.is_slice or end.value.op_id is not None
        ]
        self.fetches = [self._fetch(end, column) for column, end in enumerate(edit.outputs)]
        names_now = [op.outputs[0].variables[0] for op in feeds]
        names_now += [op.inputs[0].variables[0] for op in self.fetches]
        ends = zip(names_now, (*edit.inputs, *edit.outputs), strict=True)
        self.renamed = {name: end.new_name.encode() for name, end in ends if end.new_name}

    def _feed(self, end: End, column: int) -> Any:
        """The feed op for an input. If another write has the name first, a new variable is fed and copied later."""
        value = end.value
        var = self._var(value)
        if end.name is not None:
            saved = None if value.op_id is None else self._saved_ops[value.op_id]
            return _with_column(saved or _op(b"feed", self._holder(b"feed"), var.name), column)
        require_tensor(value)
        if any(self._comes_first(other, value) for other in self._versions[value.name]):
            fed = self._declare_copy(value)
            self.copies.setdefault(value.op_id, []).append(_op(b"assign", fed.name, var.name))
            var = fed
        else:
            for block in self._program.blocks:
                for other in block.vars:
                    if other.name == var.name and other.persistable:
                        _make_temporary(other)
        return _with_column(_op(b"feed", self._holder(b"feed"), var.name), column)

    def _comes_first(self, other: Value, fed: Value) -> bool:
        """Whether the slice gives the name to another write before, or instead of, the fed one."""
        if other.value_id in self._edit.values and other.origin != "undefined":
            return other.value_id <= fed.value_id
        return other.value_id in self._fed and other.value_id < fed.value_id

    def _fetch(self, end: End, column: int) -> Any:
        """The fetch op for an output. If a later write takes the name, a copy made before that is fetched."""
        value = end.value
        outputs = (o for o in self._graph.outputs if (o.name, o.value_id) == (end.name, value.value_id))
        saved = next((self._saved_ops.get(output.op_id or 0) for output in outputs), None)
        if saved is None and value.type.kind != "tensor_array":
            require_tensor(value)
            self._require_written(value)
        name = self._var(value).name
        if any(self._overwrites(other, value) for other in self._versions[value.name]):
            copy = self._declare_copy(value).name
            self.copies.setdefault(value.op_id, []).append(_op(b"assign", name, copy))
            name, saved = copy, None
        return _with_column(saved or _op(b"fetch", name, self._holder(b"fetch")), column)

    def _require_written(self, value: Value) -> None:
        """Raises OpgraphError for a value that exists only if its branch runs.

        A `cond` is two ops, and each leaves its own variables empty when the other runs.
        """
        is_conditional = value.origin == "merge" and self._graph.ops[value.op_id or 0].category == "branch"
        if is_conditional and not any(f.value_id == value.value_id and f.kind == "bypass" for f in self._graph.flows):
            raise OpgraphError(
                f"{value.name} is written only if its branch runs, so a model cannot end there. "
                "Choose a value before the branch, or where its two sides are joined."
            )

    def _overwrites(self, other: Value, target: Value) -> bool:
        """Whether the slice writes `other` over the target, so that a fetch at its end would miss the target."""
        is_written = other.value_id in self._fed or (other.op_id in self._edit.ops and other.origin != "merge")
        return is_written and other.value_id > target.value_id and other.op_id != target.op_id

    def _var(self, value: Value) -> Any:
        if value.name not in self._declared:
            raise OpgraphError(f"the program does not declare {value.name}, so a model cannot start or end there.")
        return self._declared[value.name]

    def _declare_copy(self, value: Value) -> Any:
        """Declares a temporary variable like the value's own, under a new name."""
        var = self._root.vars.add()
        var.CopyFrom(self._var(value))
        var.name = self._names.new(f"{value.name}.v{value.version}").encode()
        _make_temporary(var)
        return var

    def _holder(self, op_type: bytes) -> bytes:
        """The variable that all feeds read, or all fetches write."""
        type_ = _HOLDER_TYPES[op_type]
        for var in self._root.vars:
            if syntax.value_type(var.type).kind == "holder" and messages.VarType.FromString(var.type).type == type_:
                return bytes(var.name)
        name = self._names.new(op_type.decode()).encode()
        self._root.vars.add(name=name, type=messages.VarType(type=type_).SerializeToString(), persistable=True)
        return name


def _make_temporary(var: Any) -> None:
    var.persistable = False
    var.ClearField("is_parameter")


def _op(op_type: bytes, source: bytes, target: bytes) -> Any:
    op = messages.Op(type=op_type)
    op.inputs.add(name=b"X", variables=[source])
    op.outputs.add(name=b"Out", variables=[target])
    return op


def _with_column(saved: Any, column: int) -> Any:
    """A copy of a feed or fetch op, with `col`, its place among the inputs or outputs, set."""
    op = messages.Op()
    op.CopyFrom(saved)
    others = [raw for raw in op.attrs if messages.Attr.FromString(raw).name != b"col"]
    op.attrs[:] = [messages.Attr(name=b"col", type=0, i=column).SerializeToString(), *others]
    return op
