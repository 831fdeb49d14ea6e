"""Checks a model node by node, as onnxruntime does when it loads one.

onnx's checker stops at the first fault and often cannot say where it is. Here each cause is noted once: what a broken
node gives has an unknown type, and nothing is held against an unknown type. Cycles, unsorted nodes and names that
nothing defines show in the rows, and are left to SQL.
"""

from collections import ChainMap, Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from graphlib import CycleError
from typing import NamedTuple

import onnx
from msgspec import Struct
from onnx import AttributeProto, FunctionProto, GraphProto, ModelProto, NodeProto, TensorProto, TypeProto, defs, helper

from analyzer._formats.onnx import defects, syntax
from analyzer._formats.onnx.attributes import is_elsewhere
from analyzer._formats.onnx.defects import Broken
from analyzer._formats.onnx.normal_form import normalize
from analyzer._formats.onnx.syntax import text
from analyzer._model.rows import ValueType

_NEWEST_OPSETS = {"": defs.onnx_opset_version(), "ai.onnx.ml": defs.onnx_ml_opset_version()}


class Found(NamedTuple):
    """A defect, and the place of the node that has it."""

    place: str  # a block_id and a position in that block, or empty
    kind: str
    is_fatal: bool | None
    problem: str


class Report(Struct):
    """What checking a model gives: its defects, and the types of the values in its functions."""

    defects: list[Found] = []
    # By block_id and name, in functions: what the calls have in common. Only a call gives such a value a type.
    types: dict[int, dict[str, ValueType]] = {}


class _Known(NamedTuple):
    """What the checker knows of a value: its type and, for a constant, its tensor."""

    type: TypeProto | None = None
    constant: TensorProto | None = None


class _Context(NamedTuple):
    """What a block is checked under: the opsets in force, and the function calls that lead to it."""

    opsets: Mapping[str, int]
    calls: tuple[str, ...] = ()
    attributes: Mapping[str, AttributeProto] = {}  # of the innermost call


def check(model: ModelProto) -> Report:
    """Checks a model against the rules of ONNX, and reports its defects. It changes the model."""
    for block_id, block in enumerate(syntax.blocks(model)):
        block.doc_string = str(block_id)
        for position, node in enumerate(block.node):
            node.doc_string = f"{block_id} {position}"
    checker = _Checker(model)
    try:
        normalize(model)
    except CycleError:
        return checker.report
    checker.check_model()
    return checker.report


class _Checker:
    """Walks a model in order, inferring each node's types and noting its defects in `report`."""

    def __init__(self, model: ModelProto) -> None:
        self.model = model
        self.report = Report()
        self.functions = {syntax.function_type(function): function for function in model.functions}
        self.noted: set[tuple[str, str]] = set()
        self.calls: dict[object, list[_Known]] = {}

    def check_model(self) -> None:
        model, opsets = self.model, syntax.opsets(self.model)
        if not opsets:
            return self._note("", Broken("opset", "The model imports no opset. Add the one that it was written for."))
        newest = [("IR version", model.ir_version, int(onnx.IR_VERSION))]
        newest += [(f"{domain} opset".strip(), opsets.get(domain, 0), last) for domain, last in _NEWEST_OPSETS.items()]
        for what, version, last in newest:
            if version > last:
                problem = f"Its {what} {version} is newer than {last}, the newest in onnx {onnx.__version__}."
                self._note("", Broken(what, f"{problem} Upgrade onnx to have it checked.", None))
        loaded = {tensor.name for tensor in model.graph.initializer}
        for info in model.graph.input:
            if not syntax.value_type(info.type).kind and info.name not in loaded:
                self._note("", Broken("input type", f"The input {text(info.name)} has no type. Declare one."))
        self._block(model.graph, [], ChainMap(), _Context(opsets))
        return None

    def _note(self, place: str, broken: Broken) -> None:
        """Records a defect, once for each node and kind. One of the whole file is recorded once for each message."""
        if (key := (place, broken.kind if place else broken.problem)) not in self.noted:
            self.noted.add(key)
            self.report.defects.append(Found(place, broken.kind, broken.is_fatal, broken.problem))

    @contextmanager
    def _noting(self, place: str) -> Iterator[None]:
        try:
            yield
        except Broken as broken:
            self._note(place, broken)

    def _block(
        self, block: syntax.Block, arguments: Sequence[_Known], outer: ChainMap[str, _Known], context: _Context
    ) -> list[_Known]:
        """Checks a graph or a function, and returns what is known of its outputs."""
        scope = outer.new_child()
        declared = {name: info.type for name, info in syntax.declarations(block).items()}
        inputs = [end if isinstance(end, str | bytes) else end.name for end in block.input]
        for name, count in Counter(inputs).items():
            if count > 1:
                self._note("", Broken("name defined twice", f"Two inputs are named {text(name)}. Rename one."))
        scope.update({name: _Known(declared.get(name)) for name in inputs})
        scope.update({name: known for name, known in zip(inputs, arguments, strict=False) if known.type})
        if isinstance(block, GraphProto):
            self._initializers(block, declared, scope)
        names: set[str] = set()
        for node in block.node:
            if node.name in names:
                problem = f"Two nodes are named {text(node.name)}. Rename one, or leave it without a name."
                self._note(node.doc_string, Broken("node name", problem))
            names.update(filter(None, [node.name]))
            results: Sequence[_Known] = ()
            with self._noting(node.doc_string):
                results = self._node(_bound(node, context.attributes), scope, context)
            for place, name in enumerate(node.output):
                if name:
                    self._define(node, name, results[place] if place < len(results) else _Known(), declared, scope)
        if context.calls:
            self._keep_types(int(block.doc_string), scope.maps[0])
        return [scope.get(end if isinstance(end, str | bytes) else end.name, _Known()) for end in block.output]

    def _initializers(self, graph: GraphProto, declared: Mapping[str, TypeProto], scope: ChainMap[str, _Known]) -> None:
        """Puts a graph's initializers in scope, and checks them against their declarations."""
        inputs = {info.name for info in graph.input}
        for sparse in graph.sparse_initializer:
            scope[sparse.values.name] = _Known(helper.make_tensor_type_proto(sparse.values.data_type, sparse.dims))
        for name, count in Counter(tensor.name for tensor in graph.initializer).items():
            if count > 1:
                problem = f"Two initializers are named {text(name)}. Remove or rename one."
                self._note("", Broken("name defined twice", problem, is_fatal=False))
        for tensor in graph.initializer:
            type_ = helper.make_tensor_type_proto(tensor.data_type, tensor.dims)
            scope[tensor.name] = _Known(type_, None if is_elsewhere(tensor) else tensor)
            if tensor.name in declared:
                try:
                    defects.merged(tensor.name, declared[tensor.name], type_, "its initializer")
                except Broken as broken:
                    self._note("", Broken(broken.kind, broken.problem, is_fatal=tensor.name in inputs))
                    if tensor.name in inputs:
                        scope[tensor.name] = _Known()
                else:
                    if tensor.name in inputs and self.model.ir_version >= 4:  # a caller may override it
                        scope[tensor.name] = _Known(declared[tensor.name])

    def _define(
        self, node: NodeProto, name: str, made: _Known, declared: Mapping[str, TypeProto], scope: ChainMap[str, _Known]
    ) -> None:
        """Puts a node's result in scope, and checks that its name is new and its declaration fits."""
        if name in scope:
            problem = f"{text(node.op_type)} defines {text(name)} a second time. Give its result a name of its own."
            self._note(node.doc_string, Broken("name defined twice", problem))
            scope[name] = _Known()
            return
        try:
            type_ = made.type
            if name in declared:
                type_ = defects.merged(name, declared[name], type_, text(node.op_type)) if type_ else declared[name]
            scope[name] = made._replace(type=type_)
        except Broken as broken:
            self._note(node.doc_string, broken)
            scope[name] = _Known()
            if made.type and not broken.is_fatal:
                scope[name] = _Known(helper.make_tensor_type_proto(made.type.tensor_type.elem_type, None))

    def _node(self, node: NodeProto, scope: ChainMap[str, _Known], context: _Context) -> Sequence[_Known]:
        """Checks a node and its bodies, and returns what is known of its results. Raises Broken for a defect."""
        operands = [scope.get(name, _Known()) if name else _Known() for name in node.input]
        if (op_type := syntax.node_type(node)) in self.functions and node.domain not in defects.STANDARD_DOMAINS:
            return self._call(node, op_type, operands, context)
        noted = len(self.noted)
        for body in syntax.bodies(node):
            self._block(body, [], scope, context)
        opset = context.opsets.get(node.domain)
        if opset is None:
            problem = f"The model imports no opset for the domain {text(node.domain) or 'ai.onnx'}. Add one."
            self._note("", Broken("opset", problem, is_fatal=False))
        if opset is None or not 0 < opset <= _NEWEST_OPSETS.get(node.domain, 0):
            return ()
        schema, types = defects.schema_of(node, opset), [operand.type for operand in operands]
        defects.check_form(node, schema, opset)
        defects.check_types(node, schema, types)
        read = {name: scope.get(name, _Known()) for name in syntax.operands(node) if name}
        if len(self.noted) > noted or not all(known.type and known.type.ByteSize() for known in read.values()):
            return ()
        return self._inferred(node, schema, read, context)

    def _inferred(
        self, node: NodeProto, schema: defs.OpSchema, read: Mapping[str, _Known], context: _Context
    ) -> list[_Known]:
        """Infers a node's results with onnx, and raises Broken if that refuses the node."""
        types = {name: known.type for name, known in read.items() if known.type}
        constants = {name: known.constant for name, known in read.items() if known.constant}
        imports = [helper.make_opsetid(*opset) for opset in context.opsets.items()]
        try:
            made = onnx.shape_inference.infer_node_outputs(schema, node, types, constants, None, imports)
        except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError) as error:
            if "external" in str(error) or (syntax.bodies(node) and "existing shape differ" in str(error)):
                return []  # it wanted numbers that were left out, or is stricter with a body than runtimes are
            raise defects.from_inference(node, error, [types.get(name) for name in node.input]) from None
        return [_Known(made.get(name), _constant(node)) for name in node.output]

    def _call(self, node: NodeProto, name: str, operands: list[_Known], context: _Context) -> list[_Known]:
        """Checks a function as this node calls it, once for each distinct set of operands and attributes."""
        function: FunctionProto = self.functions[name]
        if name in context.calls:
            raise Broken("recursion", f"The function {name} calls itself. Write it as a Loop.")
        if len(node.input) > len(function.input) or len(node.output) > len(function.output):
            raise Broken("extra input", f"The call has more inputs or outputs than the function {name}. Remove them.")
        given = {attribute.name: attribute for attribute in (*function.attribute_proto, *node.attribute)}
        parts = (*(part for known in operands for part in known), *given.values())
        key = name, *(part and part.SerializeToString() for part in parts)
        if key not in self.calls:
            inside = _Context({**context.opsets, **syntax.opsets(function)}, (*context.calls, name), given)
            self.calls[key] = self._block(function, operands, ChainMap(), inside)
        return self.calls[key]

    def _keep_types(self, block_id: int, values: Mapping[str, _Known]) -> None:
        """Merges one call's types into the report, which keeps what all calls of a function have in common."""
        kept = self.report.types.setdefault(block_id, {})
        for name, known in values.items():
            new = syntax.value_type(known.type or TypeProto())
            old = kept.setdefault(text(name), new)
            if old != new:
                kept[text(name)] = new._replace(shape=None) if old[:2] == new[:2] else ValueType()


def _bound(node: NodeProto, given: Mapping[str, AttributeProto]) -> NodeProto:
    """A function's node, with the call's attributes in place of the references to them."""
    if not any(attribute.ref_attr_name for attribute in node.attribute):
        return node
    copy = NodeProto()
    copy.CopyFrom(node)
    del copy.attribute[:]
    for attribute in node.attribute:
        if source := given.get(attribute.ref_attr_name) if attribute.ref_attr_name else attribute:
            copy.attribute.append(source)
            copy.attribute[-1].name = attribute.name
    return copy


def _constant(node: NodeProto) -> TensorProto | None:
    """The tensor that a Constant node gives, if the node holds it as `value` or `value_ints`."""
    for attribute in node.attribute if node.op_type == "Constant" else ():
        if attribute.name == "value" and not is_elsewhere(attribute.t):
            return attribute.t
        if attribute.name == "value_ints":
            return helper.make_tensor("", TensorProto.INT64, [len(attribute.ints)], attribute.ints)
    return None
