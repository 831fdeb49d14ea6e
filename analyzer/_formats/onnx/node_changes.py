"""Applies what an edit changes within the nodes, names and declarations of an ONNX model."""

import json
from collections.abc import Sequence
from typing import Any

from onnx import GraphProto, ModelProto, NodeProto, TensorProto, ValueInfoProto, helper

from analyzer._formats.onnx import provenance, syntax
from analyzer._model.edit import Declared, Edit, Inserted, Names, require_free
from analyzer._model.errors import OpgraphError
from analyzer._model.rows import Graph

_CODES = {dtype: code for code, dtype in syntax.DTYPES.items()}
_OP_TYPES = {"shape": "Shape", "gather": "Gather", "multiply": "Mul", "add": "Add", "expand": "Expand"}
# The first opsets that have Expand, a Constant of integers, and Range.
_EXPAND_OPSET, _INTEGER_CONSTANT_OPSET, _RANGE_OPSET = 8, 9, 11


class Amender:
    """Rewrites the operands, results and attributes of nodes as an edit asks, and makes the nodes it inserts."""

    def __init__(self, graph: Graph, edit: Edit, names: Names, opset: int) -> None:
        self._graph, self._edit, self._names, self._opset = graph, edit, names, opset
        self._made: dict[Inserted, str] = {}
        self._operands = edit.by_position(graph)
        self._unlisted = {graph.ssa_values[value_id].name for value_id in edit.unlisted}

    def amend(self, op_id: int, node: NodeProto) -> list[NodeProto]:
        """Changes a node in place, and returns the new nodes that must stand before it."""
        before: list[NodeProto] = []
        operands = self._operands.get(op_id, {})
        for position, operand in operands.items():
            node.input.extend([""] * (position + 1 - len(node.input)))
            node.input[position] = "" if operand is None else self._name(operand, before)
        while operands and not node.input[-1]:
            node.input.pop()
        while node.output and node.output[-1] in self._unlisted:
            node.output.pop()
        for name, _, text in self._edit.attributes.get(op_id, ()):
            others = [attribute for attribute in node.attribute if attribute.name != name]
            del node.attribute[:]
            node.attribute.extend([*others, helper.make_attribute(name, json.loads(text))])
        return before

    def _name(self, operand: int | Inserted, nodes: list[NodeProto]) -> str:
        """The name of an operand. On its first use, the nodes that compute an inserted one are added to `nodes`."""
        if isinstance(operand, int):
            return self._graph.ssa_values[operand].name
        if operand not in self._made:
            kind, (_, dtype, shape), operands, numbers = operand
            inputs = [self._name(inner, nodes) for inner in operands]
            name = self._made[operand] = self._names.new(f"edit_{kind}_{len(self._made)}")
            if kind == "constant":
                nodes += self._constant(name, _CODES[dtype or ""], shape or (), numbers)
            elif kind == "range":
                nodes += self._range(inputs[0], name)
            elif kind == "expand" and self._opset < _EXPAND_OPSET:
                nodes += self._tile(inputs[0], inputs[1], name)
            else:
                attributes: dict[str, Any] = {"axis": numbers[0]} if kind == "gather" else {}
                nodes.append(helper.make_node(_OP_TYPES[kind], inputs, [name], **attributes))
        return self._made[operand]

    def _constant(self, name: str, code: int, shape: Sequence[int], numbers: Sequence[float]) -> list[NodeProto]:
        """The nodes that give a constant. Where the opset has no integer Constant, it is cast from doubles."""
        if self._opset >= _INTEGER_CONSTANT_OPSET or code == TensorProto.FLOAT:
            return [helper.make_node("Constant", [], [name], value=helper.make_tensor("", code, shape, numbers))]
        doubles = helper.make_tensor("", TensorProto.DOUBLE, shape, numbers)
        return [
            helper.make_node("Constant", [], [exact := self._names.new(f"{name}_double")], value=doubles),
            helper.make_node("Cast", [exact], [name], to=code),
        ]

    def _tile(self, data: str, shape: str, name: str) -> list[NodeProto]:
        """The nodes that expand the data to a shape of its own rank, for an opset without Expand."""
        before, repeats = (self._names.new(f"{name}_{part}") for part in ("before", "repeats"))
        return [
            helper.make_node("Shape", [data], [before]),
            helper.make_node("Div", [shape, before], [repeats]),
            helper.make_node("Tile", [data, repeats], [name]),
        ]

    def _range(self, shape: str, name: str) -> list[NodeProto]:
        """The nodes that fill a shape with 0, 1, 2 and so on, up to the size of its first axis."""
        zero, one, count, flat = (self._names.new(f"{name}_{part}") for part in ("zero", "one", "count", "flat"))
        nodes = [*self._constant(zero, TensorProto.INT64, [], [0]), helper.make_node("Gather", [shape, zero], [count])]
        if self._opset >= _RANGE_OPSET:
            nodes += self._constant(one, TensorProto.INT64, [], [1])
            nodes.append(helper.make_node("Range", [zero, count, one], [flat]))
        else:
            nodes.append(self._counting_loop(count, flat))
        return [*nodes, helper.make_node("Reshape", [flat, shape], [name])]

    def _counting_loop(self, count: str, name: str) -> NodeProto:
        """A Loop that gives the number of each of its rounds, for an opset without Range."""
        step, goes, number, goes_on = (self._names.new(f"{name}_{part}") for part in ("step", "goes", "number", "on"))

        def scalar(value_name: str) -> ValueInfoProto:
            code = TensorProto.INT64 if value_name in (step, number) else TensorProto.BOOL
            return helper.make_tensor_value_info(value_name, code, [])

        copies = [helper.make_node("Identity", [goes], [goes_on]), helper.make_node("Identity", [step], [number])]
        body = helper.make_graph(copies, name, [scalar(step), scalar(goes)], [scalar(goes_on), scalar(number)])
        return helper.make_node("Loop", [count, ""], [name], body=body)


def declaration(name: str, declared: Declared) -> ValueInfoProto:
    if declared.dtype not in _CODES:
        raise OpgraphError(f"ONNX has no type {declared.dtype}.")
    return helper.make_tensor_value_info(name, _CODES[declared.dtype], declared.dims)


def amend_model(model: ModelProto, graph: Graph, edit: Edit) -> None:
    """Applies an edit's new types and names to the model, and drops call stacks if it asks for that.

    Call it after the model's nodes, inputs and outputs are in place.
    """
    blocks = [block for block in syntax.nested(model.graph) if isinstance(block, GraphProto)]
    types = {graph.ssa_values[value_id].name: declared for value_id, declared in edit.types.items()}
    for info in (info for block in blocks for info in (*block.input, *block.output, *block.value_info)):
        if (declared := types.get(info.name)) and info.type.WhichOneof("value") in ("tensor_type", None):
            dtype = declared.dtype or syntax.value_type(info.type).dtype
            if dtype:
                info.type.CopyFrom(declaration(info.name, declared._replace(dtype=dtype)).type)
        for dim in info.type.tensor_type.shape.dim if edit.dimension_names else ():
            if dim.dim_param in edit.dimension_names:
                dim.dim_param = edit.dimension_names[dim.dim_param]
    renamed = {end.value.name: end.new_name for end in (*edit.inputs, *edit.outputs) if end.new_name}
    if renamed:
        others = {name for block in blocks for name in syntax.names_defined(block)} - renamed.keys()
        for name in renamed.values():
            require_free(name, others)
        rename(model.graph, renamed)
    if edit.drops_call_stacks:
        provenance.drop_local_paths(model)


def rename(graph: GraphProto, names: dict[str, str]) -> None:
    """Renames values in a graph, and in the bodies inside it."""
    for block in syntax.nested(graph):
        assert isinstance(block, GraphProto)
        sparse = (tensor.values for tensor in block.sparse_initializer)
        declared: list[Any] = [*block.input, *block.output, *block.value_info, *block.initializer, *sparse]
        for named in declared:
            if named.name in names:
                named.name = names[named.name]
        for annotation in block.quantization_annotation:
            annotation.tensor_name = names.get(annotation.tensor_name, annotation.tensor_name)
        for listed in (listed for node in block.node for listed in (node.input, node.output)):
            if not names.keys().isdisjoint(listed):
                listed[:] = [names.get(name, name) for name in listed]
