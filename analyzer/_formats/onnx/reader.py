"""Reads an ONNX model into rows. It keeps no weights."""

import re
from collections import defaultdict
from dataclasses import dataclass, field

from onnx import GraphProto, ModelProto, NodeProto, SparseTensorProto, TensorProto

from analyzer._formats.onnx import attributes, constants, definitions, provenance, syntax, validity
from analyzer._formats.onnx.constants import Constant
from analyzer._formats.onnx.control_flow import Lane, lanes
from analyzer._formats.onnx.examination import examine
from analyzer._formats.onnx.syntax import DTYPES, is_float, text
from analyzer._model import catalog
from analyzer._model.builder import GraphBuilder
from analyzer._model.rows import (
    Defect,
    DimensionName,
    Graph,
    Input,
    Op,
    Output,
    Property,
    Value,
    ValueType,
)

_UNTYPED = ValueType()
# Operands that were listed otherwise before some opset. The catalog has today's.
_OLD_SLOTS = {"Resize": (11, ("X", "scales")), "Scan": (9, ("sequence_lens",))}


def read(data: bytes) -> Graph:
    """Reads a model's bytes into rows, with inferred types and the defects that validation finds."""
    model = syntax.parse(data)
    graph = _Reader(model).read()
    graph.version = str(model.ir_version)
    graph.program_properties += provenance.properties(model) + definitions.properties(model)
    typed, report = examine(model)
    if typed is None:
        graph.program_properties.append(Property("shape_inference", "failed"))
    _add_types(graph, typed or model, report.types if report else {})
    _add_defects(graph, report)
    return graph


def _add_defects(graph: Graph, report: validity.Report | None) -> None:
    if report is None:
        graph.defects.append(Defect(None, "unchecked", None, "onnx crashed or stalled on it, so it may be malformed."))
    elif report.defects:
        op_ids = {f"{op.block_id} {op.position}": op.op_id for op in graph.ops}
        graph.defects += [Defect(op_ids.get(found.place), *found[1:]) for found in report.defects]


def _add_types(graph: Graph, model: ModelProto, in_functions: dict[int, dict[str, ValueType]]) -> None:
    """Types each untyped value from the model's declarations or, in a function, from what its calls agree on."""
    declared = [
        {text(name): info.type for name, info in syntax.declarations(block).items()} for block in syntax.blocks(model)
    ]
    for value in graph.ssa_values:
        if value.type == _UNTYPED and value.origin != "undefined":
            if (type_ := declared[value.block_id].get(value.name)) is not None:
                graph.ssa_values.update(value.value_id, type=syntax.value_type(type_))
            elif value.block_id in in_functions:
                graph.ssa_values.update(value.value_id, type=in_functions[value.block_id].get(value.name, _UNTYPED))
    _put_ranks_in_kinds(graph)


def _put_ranks_in_kinds(graph: Graph) -> None:
    """Changes the `2d` in an op's kind to `1d` or `3d` where its operands or its kernel show that.

    One op type serves all ranks, and the catalog names the one for images.
    """
    axes = {
        row.attribute_set_id: row.value.count(",") + 1 for row in graph.attribute_sets if row.name == "kernel_shape"
    }
    waiting = {op.op_id: op for op in graph.ops if "2d" in op.kind and op.category == "compute"}
    for use in graph.uses if waiting else ():
        op = waiting.get(use.op_id)
        if op and use.position < 1 + (op.family == "convolution"):
            shape = graph.ssa_values[use.value_id].type.shape
            count = len(shape) - 2 if shape else axes.get(op.attribute_set_id)
            if count in (1, 3):
                graph.ops.update(op.op_id, kind=waiting.pop(op.op_id).kind.replace("2d", f"{count}d"))


@dataclass(slots=True)
class _Scope:
    """The values of one block by name: those defined so far, and the results of its nodes."""

    defined: dict[str, Value] = field(default_factory=dict)
    # Runtimes accept a graph that is not sorted, where a read comes before its definition.
    to_come: dict[str, Value] = field(default_factory=dict)


@dataclass(slots=True)
class _Ends:
    """The values that enter a block as its inputs, and leave it as its outputs."""

    arguments: list[Value]
    yields: list[Value]


class _Reader:
    """Walks a model's graph, bodies and functions, and builds their rows."""

    def __init__(self, model: ModelProto) -> None:
        self.model = model
        self.builder = GraphBuilder("onnx", "onnx")
        self.graph = self.builder.graph
        self.scopes: list[_Scope] = []
        self.undefined: dict[str, Value] = {}
        self.opset = syntax.opsets(model).get("", 1)
        self.constants: list[Constant] = []
        self.functions = {syntax.function_type(function) for function in model.functions}

    def read(self) -> Graph:
        graph = self.graph
        ends = self._block(self.model.graph, [info.name for info in self.model.graph.input], "initial")
        loaded = {constant.value_id for constant in self.constants}
        graph.inputs += [Input(0, v.name, v.value_id) for v in ends.arguments if v.value_id not in loaded]
        graph.outputs += [Output(0, value.name, value.value_id) for value in ends.yields]
        self.builder.number_interface()
        named = zip([*self.model.graph.input, *self.model.graph.output], ends.arguments + ends.yields, strict=True)
        for value_id, info in {value.value_id: info for info, value in reversed(list(named))}.items():
            for axis, dim in enumerate(info.type.tensor_type.shape.dim):
                if re.match(r"(?!None$)[^\W\d]|\(|\d+\D", text(dim.dim_param)):  # not `?`, `-1` and the like
                    graph.dimension_names.append(DimensionName(value_id, axis, text(dim.dim_param)))
        self._functions()
        constants.add_parameters(graph, self.constants)
        return graph

    def _functions(self) -> None:
        """Reads the model's functions, and gives each call the effects of the ops in its function.

        Each is stored once, as an unattached block. A call needs all its operands and the whole function.
        """
        builder, ops = self.builder, self.graph.ops
        yields: dict[str, list[Value]] = {}
        owners: dict[int, str] = {}
        for function in self.model.functions:
            name, first_op = syntax.function_type(function), len(ops)
            self.undefined = {}
            self.opset = (syntax.opsets(self.model) | syntax.opsets(function)).get("", 1)
            with builder.body(None, None) as body:
                yields[name] = self._block(function, list(function.input), "argument").yields
            self.graph.program_properties.append(Property(f"function:{name}", str(body.block.position)))
            self.graph.program_properties += [
                Property(f"returns:{name}:{place}", f"{value.name}#{value.version}")
                for place, value in enumerate(yields[name])
            ]
            for op in ops[first_op:]:
                ops.update(op.op_id, layer=op.layer or f"/{name}/")
                owners[op.op_id] = name
        calls = defaultdict(list)
        for op in ops if yields else ():
            if op.op_type in yields:
                calls[op.op_type].append(op)
                for value in yields[op.op_type]:
                    builder.implicit_use(op, value, "body")
        effectful = [ops[op_id] for op_id in owners if ops[op_id].effect]
        spread = set()
        while effectful:
            op = effectful.pop()
            if op.op_id in owners and (owners[op.op_id], op.effect) not in spread:
                spread.add((owners[op.op_id], op.effect))
                for call in calls[owners[op.op_id]]:
                    effect = max(ops[call.op_id].effect, op.effect, key=catalog.EFFECTS.index)
                    effectful.append(ops.update(call.op_id, effect=effect))

    def _block(self, block: syntax.Block, inputs: list[str], origin: str) -> _Ends:
        """Reads a graph or a function into the current block. Its inputs become values of the given origin."""
        scope = _Scope()
        self.scopes.append(scope)
        outputs = [end if isinstance(end, str | bytes) else end.name for end in block.output]
        arguments = [self.builder.value(text(n), origin, None, _UNTYPED, position=k) for k, n in enumerate(inputs)]
        scope.defined |= zip(inputs, arguments, strict=True)
        if isinstance(block, GraphProto):
            self._initializers(block, scope)
        results = [self._declare_results(node, scope) for node in block.node]
        annotations = self._annotations(block) if isinstance(block, GraphProto) else {}
        for node, values in zip(block.node, results, strict=True):
            op = self._node(node, values)
            for name in dict.fromkeys([*node.input, *node.output]) if annotations else ():
                for value in annotations.get(name, ()):
                    self.builder.implicit_use(op, value, "annotation")
        yields = list(map(self._read, outputs))
        self.scopes.pop()
        return _Ends(arguments, yields)

    def _initializers(self, block: GraphProto, scope: _Scope) -> None:
        tensors: list[TensorProto | SparseTensorProto] = [*block.initializer, *block.sparse_initializer]
        for tensor in tensors:
            kind, dense = ("tensor", tensor) if isinstance(tensor, TensorProto) else ("sparse_coo", tensor.values)
            listed = scope.defined.get(dense.name)
            if listed and (listed.origin == "argument" or listed.persistable):
                continue
            value = listed or self.builder.value(text(dense.name), "initial", None, _UNTYPED)
            type_ = ValueType(kind, DTYPES.get(dense.data_type), tuple(tensor.dims))
            scope.defined[dense.name] = self.graph.ssa_values.update(value.value_id, type=type_, persistable=True)
            # Since IR 4, one that is listed as an input is only a default, which a caller may override.
            is_overridable = listed is not None and self.model.ir_version >= 4
            self.constants.append(Constant(value.value_id, tensor, is_overridable))

    def _annotations(self, block: GraphProto) -> dict[str, list[Value]]:
        """The initializers that hold a tensor's scale and zero point, by the tensor's name."""
        loaded = self.scopes[-1].defined
        return {
            entry.tensor_name: [loaded[p.value] for p in entry.quant_parameter_tensor_names if p.value in loaded]
            for entry in block.quantization_annotation
        }

    def _declare_results(self, node: NodeProto, scope: _Scope) -> dict[int, Value]:
        """Makes the values of a node's results, by position. An omitted result has no value."""
        values = {}
        for position, name in enumerate(node.output):
            if name:
                values[position] = self.builder.value(text(name), "result", None, _UNTYPED, position=position)
                scope.to_come.setdefault(name, values[position])
        return values

    def _read(self, name: str) -> Value:
        """The value that a name refers to: one defined already, or else one defined later, or else an undefined one."""
        for scope in reversed(self.scopes):
            if name in scope.defined:
                return scope.defined[name]
        for scope in reversed(self.scopes):
            if name in scope.to_come:
                return scope.to_come[name]
        if name not in self.undefined:
            self.undefined[name] = self.builder.value(text(name), "undefined", None, _UNTYPED)
        return self.undefined[name]

    def _node(self, node: NodeProto, results: dict[int, Value]) -> Op:
        info = catalog.lookup("onnx", syntax.node_type(node))
        if info.category == "unknown" and info.op_type in self.functions:
            info = catalog.OpInfo(info.op_type, info.op_type, category="call")
        op = self.builder.op(info, attributes.of_node(node), provenance.layer(node), provenance.source(node))
        since, old_names = _OLD_SLOTS.get(op.op_type, (0, ()))
        old_names = old_names if self.opset < since else ()
        uses: dict[int, int] = {}  # by position, the index in `graph.uses`
        first_use = len(self.graph.uses)
        for position, name in enumerate(node.input):
            if name:
                slot = (
                    (old_names[position], 0) if position < len(old_names) else _slot(info.inputs, position, old_names)
                )
                uses[position] = first_use + len(uses)
                self.builder.use(op, self._read(name), *slot, position)
        if node.attribute:
            self._bodies(op, node, uses, results)
        for position, value in results.items():
            slot_name, slot_index = _slot(info.outputs, position)
            value = self.graph.ssa_values.update(value.value_id, op_id=op.op_id, slot=slot_name, slot_index=slot_index)
            self.scopes[-1].defined[node.output[position]] = value
        if op.category == "constant" and 0 in results:
            self._constant(node, results[0])
        return op

    def _constant(self, node: NodeProto, value: Value) -> None:
        """Types the result of a Constant, and lists it as a parameter if it has several floats.

        Paddle2ONNX stores a model's weights as Constant ops.
        """
        for tensor in (attribute.t for attribute in node.attribute if attribute.HasField("t")):
            type_ = ValueType("tensor", DTYPES.get(tensor.data_type), tuple(tensor.dims))
            self.graph.ssa_values.update(value.value_id, type=type_)
            if is_float(tensor) and all(tensor.dims) and any(dim > 1 for dim in tensor.dims):
                self.constants.append(Constant(value.value_id, tensor))
            return

    def _bodies(self, op: Op, node: NodeProto, uses: dict[int, int], results: dict[int, Value]) -> None:
        """Reads a node's bodies, and connects them to its operands and results."""
        bodies = syntax.bodies(node)
        known = lanes(node, bodies)
        for index, body in enumerate(bodies):
            with self.builder.body(op, index):
                ends = self._block(body, syntax.arguments(node, body), "argument")
            if known is None:  # nothing is known of how the op runs its bodies, so it needs all that they yield
                for value in ends.yields:
                    self.builder.implicit_use(op, value, "body")
            for lane in known or ():
                self._connect(op, lane, ends, uses, results)

    def _connect(self, op: Op, lane: Lane, ends: _Ends, uses: dict[int, int], results: dict[int, Value]) -> None:
        """Adds the flows of one lane: into the body, on to its next round, and out to the op's result."""
        builder = self.builder
        use = None if lane.operand is None else uses.get(lane.operand)
        initial = None if use is None else self.graph.ssa_values[self.graph.uses[use].value_id]
        yielded = None if lane.yielded is None else ends.yields[lane.yielded]
        if lane.argument is not None:
            builder.flow(ends.arguments[lane.argument], initial, "enter")
            builder.flow(ends.arguments[lane.argument], yielded, "repeat")
        if lane.is_condition:
            builder.implicit_use(op, yielded, "condition")
        if lane.result is not None:
            # A condition and a scanned input decide the number of rounds, so the op needs those itself.
            if use is not None:
                self.graph.uses.update(use, is_forwarded=True)
            if result := results.get(lane.result):
                self.graph.ssa_values.update(result.value_id, origin="merge")
                builder.flow(result, initial, "bypass")
                builder.flow(result, yielded, "yield")


def _slot(slots: tuple[catalog.Slot, ...], position: int, before: tuple[str, ...] = ()) -> tuple[str | None, int]:
    """The name of the slot at a position, and the place within it. Only the last slot can be a list."""
    position -= len(before)
    if slots and slots[-1].is_list and position >= len(slots):
        return slots[-1].name, position - len(slots) + 1
    return slots[position].name if position < len(slots) else None, 0
