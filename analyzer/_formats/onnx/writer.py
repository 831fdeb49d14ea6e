"""Writes an edit of an ONNX model.

It changes the parsed model in place, so whatever is not changed stays exactly as its exporter wrote it. The numbers
of large tensors are never parsed, but copied from file to file.
"""

from collections import Counter
from collections.abc import Collection, MutableSequence
from copy import deepcopy
from functools import cache
from graphlib import CycleError
from typing import Any

from onnx import GraphProto, ModelProto, NodeProto, TensorProto, ValueInfoProto, helper

from analyzer._formats.onnx import external_data, node_changes, syntax, without_weights
from analyzer._formats.onnx.control_flow import Lane, lanes
from analyzer._formats.onnx.examination import with_types
from analyzer._formats.onnx.inference import types_in
from analyzer._formats.onnx.normal_form import normalize
from analyzer._model.edit import Create, Edit, End, Names, Source
from analyzer._model.errors import OpgraphError

_LOOPS_NEED_NO_VARIABLE = 11  # the first opset in which a Loop may carry no variable


def write(source: Source, edit: Edit, create: Create) -> list[str]:
    with source.open() as stream:
        skimmed = without_weights.skim(stream, source.path.stat().st_size)
        model = syntax.parse(skimmed)
        notes = _apply(edit, model, source, skimmed, create)
        try:
            without_weights.write_whole(model.SerializeToString(), stream, create(".onnx"))
        except EOFError:
            raise OpgraphError(f"{source.path} was changed while it was read. Ingest it again.") from None
    return notes


def _apply(edit: Edit, model: ModelProto, source: Source, skimmed: bytes, create: Create) -> list[str]:
    """Changes the model, copies its external data, and returns notes for the user.

    `skimmed` holds the unchanged model, without the numbers of its large tensors.
    """
    inputs, outputs = _interface(model, source, skimmed, edit)
    _Cutter(source, edit, syntax.opsets(model).get("", 1)).cut_bodies_and_nodes(model)
    _drop_unused_functions(model)
    loaded = {parameter.name for parameter in source.graph.parameters if parameter.value_id in edit.values}
    _replace_interface(model, inputs, outputs, loaded)
    for block in syntax.blocks(model):
        _drop_unused_declarations(block, loaded)
    node_changes.amend_model(model, source.graph, edit)
    try:
        normalize(model)
    except CycleError:
        raise OpgraphError(
            f"the ops of {source.path} form a cycle, so no slice of them can run. Export it again."
        ) from None
    notes = external_data.copy(model, source, edit.prefix, create)
    if unranked := [end.name for end in inputs + outputs if edit.is_slice and not _is_complete(end)]:
        notes.append(
            f"The rank of {', '.join(unranked)} cannot be inferred, and is left out. Runtimes accept that; "
            "onnx.checker does not."
        )
    if model.training_info:
        del model.training_info[:]
        notes.append("The model's training_info was left out, since it describes the whole graph.")
    return notes


def _interface(
    model: ModelProto, source: Source, skimmed: bytes, edit: Edit
) -> tuple[list[ValueInfoProto], list[ValueInfoProto]]:
    """The declarations of the edited model's inputs and outputs."""
    graph = model.graph
    stated = {info.name: info for info in (*graph.output, *graph.input) if _is_complete(info) or not edit.is_slice}
    definitions = Counter(syntax.names_defined(graph))

    @cache
    def inferred_by_onnx() -> dict[str, ValueInfoProto]:
        """The types that onnx infers, for an input or an output that is no tensor.

        It runs on the whole model, since a slice has lost what its types follow from.
        """
        whole = syntax.parse(skimmed)
        return types_in((with_types(whole) or whole).graph)

    def declare(end: End, is_fed: bool = False) -> ValueInfoProto:
        name, declared = end.value.name, edit.types.get(end.value.value_id) or end.inferred
        if definitions[name] != 1:
            raise OpgraphError(f"{source.path} is not valid ONNX: it must define {name} once. Export it again.")
        # A runtime forgives a stale shape on an output, but not once that is an input.
        is_new = name not in stated or (is_fed and end.name is None)
        if is_new and declared and declared.dtype:
            return node_changes.declaration(name, declared)
        return deepcopy(stated.get(name) or inferred_by_onnx().get(name) or ValueInfoProto(name=name))

    inputs = [declare(end, is_fed=True) for end in edit.inputs]
    for info in inputs:
        if syntax.value_type(info.type).dtype is None and not _is_complete(info):
            raise OpgraphError(
                f"a model can start only at a value of known type, and that of {info.name} cannot be inferred. "
                f"State it, as in --type '{info.name}=float32[1,?,8]', or choose a value before or after it."
            )
    return inputs, list({end.value.name: declare(end) for end in edit.outputs}.values())


def _is_complete(info: ValueInfoProto) -> bool:
    """Whether a declaration has a type and, for a tensor, a rank."""
    kind = info.type.WhichOneof("value")
    return kind is not None and (kind != "tensor_type" or info.type.tensor_type.HasField("shape"))


class _Cutter:
    """Removes the nodes, results and loop variables that an edit does not keep, and amends the other nodes."""

    def __init__(self, source: Source, edit: Edit, opset: int) -> None:
        graph, self.opset = source.graph, opset
        self.kept_ops = {(op.block_id, op.position): op.op_id for op in graph.ops if op.op_id in edit.ops}
        self.body_ids = {(block.parent_op_id, block.body_index): block.block_id for block in graph.blocks}
        needed = [graph.ssa_values[value_id] for value_id in edit.values]
        self.results = {(value.op_id, value.position) for value in needed if value.origin == "merge"}
        self.arguments = {(value.block_id, value.position) for value in needed if value.origin == "argument"}
        self.fed = {end.value.name for end in edit.inputs}
        self.names = Names(value.name for value in graph.ssa_values)
        self.amender = node_changes.Amender(graph, edit, self.names, opset)

    def cut_bodies_and_nodes(self, model: ModelProto) -> None:
        """Cuts the main graph and its bodies, and renames what clashes with an input.

        Functions are kept whole or not at all.
        """
        self._cut(model.graph, 0)
        for node in model.graph.node:  # one result of an op can be fed while another is computed
            for position, name in enumerate(node.output):
                if name in self.fed:
                    node.output[position] = self.names.new(f"{name}_replaced")
        blocks = list(syntax.nested(model.graph))
        # A body may have a name of its own that the outer graph defines after it, but not one of an input.
        for body in (body for block in blocks for node in block.node for body in syntax.bodies(node)):
            for name in sorted(self.fed.intersection(syntax.names_defined(body))):
                node_changes.rename(body, {name: self.names.new(f"{name}_inner")})
        if self.opset < _LOOPS_NEED_NO_VARIABLE:
            for block in reversed(blocks):
                self._give_loops_a_variable(block)

    def _give_loops_a_variable(self, block: syntax.Block) -> None:
        """Gives each Loop without a variable one that nothing reads, since old opsets demand one."""
        for place, node in reversed(list(enumerate(block.node))):
            if syntax.node_type(node) == "Loop" and len(node.input) <= 2:
                first, before, after, last = (self.names.new(f"unused_{end}") for end in ("first", "in", "out", "last"))
                (body,) = syntax.bodies(node)
                node.input[:] = [*[*node.input, "", ""][:2], first]
                node.output.insert(0, last)
                body.input.append(helper.make_tensor_value_info(before, TensorProto.FLOAT, []))
                body.output.insert(1, helper.make_tensor_value_info(after, TensorProto.FLOAT, []))
                body.node.append(helper.make_node("Identity", [before], [after]))
                zero = helper.make_tensor(first, TensorProto.FLOAT, [], [0])
                block.node.insert(place, helper.make_node("Constant", [], [first], value=zero))

    def _cut(self, graph: GraphProto, block_id: int) -> None:
        """Deletes a block's dropped nodes, and amends the others and cuts their bodies."""
        replacements: dict[int, list[NodeProto] | None] = {}  # the nodes to put before a node, or None to delete it
        for position, node in enumerate(graph.node):
            op_id = self.kept_ops.get((block_id, position))
            replacements[position] = None if op_id is None else self.amender.amend(op_id, node)
            if op_id is not None and (bodies := syntax.bodies(node)):
                for index, body in enumerate(bodies):
                    self._cut(body, self.body_ids[op_id, index])
                self._narrow(node, op_id, bodies)
                if not node.output:  # it was kept for an effect in its body, but ONNX has no op without results
                    replacements[position] = None
        for position, before in reversed(replacements.items()):
            if before is None:
                del graph.node[position]
            for node in reversed(before or ()):
                graph.node.insert(position, node)

    def _narrow(self, node: NodeProto, op_id: int, bodies: list[GraphProto]) -> None:
        """Take out the results and the loop variables that nothing needs."""
        body_id = self.body_ids[op_id, 0]

        def is_unneeded(lane: Lane) -> bool:
            is_read = (op_id, lane.result) in self.results or (body_id, lane.argument) in self.arguments
            return lane.result is not None and not is_read

        every = lanes(node, bodies) or []
        unneeded = list(filter(is_unneeded, every))
        scanned = [lane for lane in every if lane.argument is None]
        for place, attribute in reversed(list(enumerate(node.attribute))):
            if attribute.name in ("scan_output_axes", "scan_output_directions"):
                _delete(
                    attribute.ints, [k for k, lane in enumerate(scanned[: len(attribute.ints)]) if lane in unneeded]
                )
                _delete(node.attribute, [] if attribute.ints else [place])
        _delete(node.input, [lane.operand for lane in unneeded])
        _delete(node.output, [lane.result for lane in unneeded])
        for body in bodies:
            _delete(body.input, [lane.argument for lane in unneeded])
            _delete(body.output, [lane.yielded for lane in unneeded])
            if syntax.node_type(node) == "If":  # inputs that stand for outer values, which may be gone
                _keep(body.input, {tensor.name for tensor in body.initializer}, [info.name for info in body.input])


def _delete(items: MutableSequence[Any] | Any, places: Collection[int | None]) -> None:
    for place in sorted((place for place in places if place is not None), reverse=True):
        del items[place]


def _keep(items: Any, wanted: Collection[str], names: list[str]) -> None:
    """Deletes the items whose names are not wanted. `names` has the name of each item."""
    _delete(items, [place for place, name in enumerate(names) if name not in wanted])


def _replace_interface(
    model: ModelProto, inputs: list[ValueInfoProto], outputs: list[ValueInfoProto], kept: set[str]
) -> None:
    """Sets the main graph's inputs and outputs, and drops the initializers that are fed or no longer needed."""
    graph = model.graph
    del graph.output[:]
    graph.output.extend(outputs)
    weights = (_names_needed(graph) | kept) - {info.name for info in inputs}
    _keep(graph.initializer, weights, [tensor.name for tensor in graph.initializer])
    _keep(graph.sparse_initializer, weights, [tensor.values.name for tensor in graph.sparse_initializer])
    # Initializers that were listed as inputs stay so: IR 3 demands it, and later it makes them overridable.
    loaded = {tensor.name for tensor in graph.initializer} | {t.values.name for t in graph.sparse_initializer}
    listed = [info for info in graph.input if info.name in loaded]
    del graph.input[:]
    graph.input.extend(inputs + listed)


def _names_needed(graph: GraphProto) -> set[str]:
    """The names that a graph reads, and the scales and zero points that annotate a tensor that is still there."""
    read = syntax.names_read(graph)
    present = read | {name for node in graph.node for name in node.output}
    annotations = (entry for entry in graph.quantization_annotation if entry.tensor_name in present)
    return read | {pair.value for entry in annotations for pair in entry.quant_parameter_tensor_names}


def _drop_unused_declarations(block: syntax.Block, kept: set[str]) -> None:
    if isinstance(block, GraphProto):
        read = _names_needed(block) | kept
        _keep(block.initializer, read | {info.name for info in block.input}, [t.name for t in block.initializer])
        _keep(block.sparse_initializer, read, [tensor.values.name for tensor in block.sparse_initializer])
        present = read | {name for node in block.node for name in node.output}
        _keep(block.value_info, present, [info.name for info in block.value_info])
        annotations = block.quantization_annotation
        _keep(annotations, present, [annotation.tensor_name for annotation in annotations])


def _drop_unused_functions(model: ModelProto) -> None:
    names = [syntax.function_type(function) for function in model.functions]
    functions = dict(zip(names, model.functions, strict=True))
    pending: list[syntax.Block] = [model.graph]
    while pending:
        called = {syntax.node_type(node) for block in syntax.nested(pending.pop()) for node in block.node}
        pending += [functions.pop(name) for name in called & functions.keys()]
    _keep(model.functions, set(names) - functions.keys(), names)
