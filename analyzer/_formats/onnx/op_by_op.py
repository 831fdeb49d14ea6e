"""Runs an ONNX model one op at a time, and steps through its branches, loops and functions itself.

So every tensor is seen, and only the live ones are held. It also shows an overflow of float16, which onnxruntime's CPU
hides by keeping float32 from one op to the next.
"""

import graphlib
import itertools
from collections import ChainMap, Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from onnx import AttributeProto, FunctionProto, GraphProto, NodeProto, SparseTensorProto, TensorProto, helper

from analyzer._formats.onnx import blocked_layout, syntax
from analyzer._formats.onnx.control_flow import lanes
from analyzer._formats.onnx.runtime import linked_model, set_seed, unseeded_nodes
from analyzer._formats.onnx.single_op import Held, SingleOps, type_of
from analyzer._formats.runtime import SEED, Job
from analyzer._model.observations import Watcher


class _Scope(NamedTuple):
    """What a node can see where it runs."""

    values: ChainMap[str, Held]
    opsets: Mapping[str, int]
    attributes: Mapping[str, AttributeProto]  # of the call, inside a function
    is_in_loop: bool = False


def observe(job: Job, watcher: Watcher) -> list[Any]:
    """Runs the job's model, shows the watcher each tensor, and returns the outputs."""
    return _Interpreter(job, watcher).run()


class _Interpreter:
    def __init__(self, job: Job, watcher: Watcher) -> None:
        self._job, self._watcher = job, watcher
        self._model, folder = linked_model(job.path)
        for node in unseeded_nodes(self._model):
            set_seed(node, SEED)
        self._ops = SingleOps(self._model, folder, job.provider)
        self._functions = {syntax.function_type(function): function for function in self._model.functions}
        self._blocks = syntax.blocks(self._model)  # protobuf keeps a message's identity only while it is held
        self._block_ids = {id(block): block_id for block_id, block in enumerate(self._blocks)}
        self._value_ids = {(value.block_id, value.name): value.value_id for value in job.graph.ssa_values}
        self._plans = [_in_order(block) for block in self._blocks]

    def run(self) -> list[Any]:
        fed = {name: Held(array) for name, array in self._job.feeds.items()}
        scope = _Scope(ChainMap(fed), syntax.opsets(self._model), {})
        return [held.content for held in self._block(self._model.graph, {}, scope)]

    def _block(self, block: syntax.Block, arguments: Mapping[str, Held], outer: _Scope) -> list[Held]:
        """Runs a graph or a function on its arguments, and returns its outputs."""
        block_id, scope = self._block_ids[id(block)], outer._replace(values=outer.values.new_child())
        own, plan = scope.values.maps[0], self._plans[block_id]
        outputs = [end if isinstance(end, str) else end.name for end in block.output]
        reads_left = Counter(itertools.chain(outputs, *(operands for _, operands in plan)))
        blocked: set[str] = set()

        def define(name: str, held: Held) -> None:
            value_id = self._value_ids[block_id, name]
            if name in blocked and blocked_layout.is_image(held.content):
                replacement = self._show(value_id, blocked_layout.plain(held.content))
                replacement = None if replacement is None else blocked_layout.in_blocks(replacement)
            else:
                replacement = self._show(value_id, held.content)
            if reads_left[name]:
                own[name] = held if replacement is None else Held(replacement)

        for name, held in {**_weights(block), **arguments}.items():
            define(name, held)
        for node, operands in plan:
            blocked_layout.note_results(node, operands, blocked)
            for name, held in zip(filter(None, node.output), self._node(node, operands, scope), strict=True):
                define(name, held)
            reads_left.subtract(operands)
            for name in operands:
                if not reads_left[name]:
                    own.pop(name, None)
        return [scope.values[name] for name in outputs]

    def _show(self, value_id: int, content: Any) -> Any:
        """Shows the watcher a tensor, or each one in a sequence or a map. Only a plain array can get a replacement."""
        if not self._watcher.wants(value_id):
            return None
        if isinstance(content, list):
            for item in content:
                self._show(value_id, item)
        elif isinstance(content, dict):
            self._watcher.see(value_id, np.array(list(content.values())))
        elif isinstance(content, TensorProto):
            self._watcher.see(value_id, self._ops.array(content), syntax.DTYPES[content.data_type])
        elif content is not None and not isinstance(content, SparseTensorProto):
            return self._watcher.see(value_id, content)
        return None

    def _node(self, stated: NodeProto, operands: Sequence[str], scope: _Scope) -> list[Held]:
        """Runs a node, and returns the results that it names."""
        node = _with_attributes(stated, scope.attributes)
        op_type, bodies = syntax.node_type(node), syntax.bodies(stated)
        given = [scope.values.get(name) for name in node.input]
        if op_type == "Constant" and node.attribute[0].HasField("t"):
            results = [Held(node.attribute[0].t)]
        elif op_type in self._functions and (syntax.domain(node.domain), node.op_type) not in syntax.histories():
            results = self._call(node, self._functions[op_type], given, scope)
        elif lanes(node, bodies) is None or (op_type == "Scan" and scope.opsets[""] < 9):
            read = {name: scope.values[name] for name in operands if name in scope.values}
            return self._ops.run(_without_absent(node, scope), scope.opsets, read, recurs=scope.is_in_loop)
        elif op_type == "If":
            results = self._block(bodies[0 if self._number(given[0]) else 1], {}, scope)
        else:
            run_rounds = {"Loop": self._loop, "Scan": self._scan, "SequenceMap": self._map}[op_type]
            results = run_rounds(node, bodies[0], given, scope._replace(is_in_loop=True))
        return [held for name, held in zip(node.output, results, strict=False) if name]

    def _number(self, held: Held | None) -> Any:
        return None if held is None else self._ops.array(held.content).item()

    def _call(self, node: NodeProto, function: FunctionProto, given: list[Held | None], scope: _Scope) -> list[Held]:
        attributes = {attribute.name: attribute for attribute in (*function.attribute_proto, *node.attribute)}
        inner = _Scope(ChainMap(), {**scope.opsets, **syntax.opsets(function)}, attributes, scope.is_in_loop)
        arguments = {name: held for name, held in zip(function.input, given, strict=False) if held is not None}
        return self._block(function, arguments, inner)

    def _round(self, body: GraphProto, given: Sequence[Any], scope: _Scope) -> list[Held]:
        """Runs a body once. An argument that it declares as optional becomes one."""
        arguments = {
            info.name: held._replace(type=info.type) if info.type.HasField("optional_type") else held
            for info, held in zip(body.input, given, strict=False)
        }
        return self._block(body, arguments, scope)

    def _loop(self, node: NodeProto, body: GraphProto, given: list[Any], scope: _Scope) -> list[Held]:
        limit, condition, *carried = given + [None] * (2 - len(given))
        condition, rounds = condition or Held(_like_argument(True, body, 1)), []
        for number in itertools.count() if limit is None else range(self._number(limit)):
            if not self._number(condition):
                break
            condition, *yielded = self._round(body, [Held(_like_argument(number, body, 0)), condition, *carried], scope)
            carried, scanned = yielded[: len(carried)], yielded[len(carried) :]
            rounds.append(scanned)
        return carried + self._stacked(body, rounds, len(node.output) - len(carried))

    def _scan(self, node: NodeProto, body: GraphProto, given: list[Any], scope: _Scope) -> list[Held]:
        stated = {each.name: helper.get_attribute_value(each) for each in node.attribute}
        state_count = len(given) - stated["num_scan_inputs"]

        def layouts(side: str) -> Iterator[tuple[int, int]]:
            """The axis of each scanned tensor, and the step along it."""
            axes, directions = (
                stated.get(f"scan_{side}_{name}") or itertools.repeat(0) for name in ("axes", "directions")
            )
            return ((axis, -1 if is_reversed else 1) for axis, is_reversed in zip(axes, directions, strict=False))

        states, rounds = given[:state_count], []
        scanned = zip(given[state_count:], layouts("input"), strict=False)
        sequences = [np.moveaxis(self._ops.array(held.content), axis, 0)[::step] for held, (axis, step) in scanned]
        for items in zip(*sequences, strict=True):
            yielded = self._round(body, [*states, *(Held(np.array(item, order="C")) for item in items)], scope)
            states = yielded[:state_count]
            rounds.append(yielded[state_count:])
        collected = zip(self._stacked(body, rounds, len(node.output) - state_count), layouts("output"), strict=False)
        return states + [Held(np.moveaxis(held.content[::step], 0, axis).copy()) for held, (axis, step) in collected]

    def _map(self, node: NodeProto, body: GraphProto, given: list[Any], scope: _Scope) -> list[Held]:
        columns = (
            map(Held, held.content) if isinstance(held.content, list) else itertools.repeat(held) for held in given
        )
        rounds = [self._round(body, arguments, scope) for arguments in zip(*columns, strict=False)]
        results = []
        for place, info in enumerate(body.output):
            items = [self._ops.array(yielded[place].content) for yielded in rounds]
            element = (type_of(items[0]) if items else info.type).tensor_type.elem_type
            results.append(Held(items, helper.make_sequence_type_proto(helper.make_tensor_type_proto(element, None))))
        return results

    def _stacked(self, body: GraphProto, rounds: list[list[Held]], count: int) -> list[Held]:
        """The last `count` outputs of a body, each with its rounds along a new first axis."""
        if rounds:
            columns = zip(*rounds, strict=True)
            return [Held(np.stack([self._ops.array(held.content) for held in column])) for column in columns]
        types = [info.type.tensor_type for info in body.output[len(body.output) - count :]]
        shapes = ([0, *(dim.dim_value for dim in type_.shape.dim)] for type_ in types)
        dtypes = (helper.tensor_dtype_to_np_dtype(type_.elem_type or TensorProto.FLOAT) for type_ in types)
        return [Held(np.empty(shape, dtype)) for shape, dtype in zip(shapes, dtypes, strict=True)]


def _in_order(block: syntax.Block) -> list[tuple[NodeProto, list[str]]]:
    """A block's nodes with the names that each reads, in the file's order unless that reads a result too early."""
    nodes = [(node, sorted(syntax.operands(node) - {""})) for node in block.node]
    places = {name: place for place, (node, _) in enumerate(nodes) for name in node.output}
    needs = {place: [places[name] for name in names if name in places] for place, (_, names) in enumerate(nodes)}
    if all(needed < place for place in needs for needed in needs[place]):
        return nodes
    return [nodes[place] for place in graphlib.TopologicalSorter(needs).static_order()]


def _weights(block: syntax.Block) -> dict[str, Held]:
    if not isinstance(block, GraphProto):
        return {}
    dense = {tensor.name: Held(tensor) for tensor in block.initializer}
    return dense | {tensor.values.name: Held(tensor) for tensor in block.sparse_initializer}


def _like_argument(number: int, body: GraphProto, place: int) -> Any:
    """A loop's counter or first condition, in the rank that the body declares for it."""
    return np.full([1] * len(body.input[place].type.tensor_type.shape.dim), number)


def _with_attributes(node: NodeProto, passed: Mapping[str, AttributeProto]) -> NodeProto:
    """The node, with the attributes of its function's call in place of the references to them."""
    if not any(attribute.ref_attr_name or (passed and attribute.HasField("g")) for attribute in node.attribute):
        return node
    filled = NodeProto(op_type=node.op_type, domain=node.domain, input=node.input, output=node.output)
    if node.overload:
        filled.overload = node.overload
    for attribute in node.attribute:
        if meant := passed.get(attribute.ref_attr_name) if attribute.ref_attr_name else attribute:
            filled.attribute.append(meant)
            filled.attribute[-1].name = attribute.name
    for inner in (inner for body in syntax.bodies(filled) for inner in body.node):
        inner.CopyFrom(_with_attributes(inner, passed))
    return filled


def _without_absent(node: NodeProto, scope: _Scope) -> NodeProto:
    """The node without the operands that the call of its function has left out."""
    if all(not name or name in scope.values for name in node.input):
        return node
    trimmed = NodeProto.FromString(node.SerializeToString())
    trimmed.input[:] = [name if name in scope.values else "" for name in node.input]
    return trimmed
