"""ONNX models of the shapes that make a graph algorithm explode, each of any size.

Every model takes `x` of [1, 4] and gives `y`. Its Sin nodes are the places where a twin can differ from it.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import onnx
from onnx import FunctionProto, NodeProto, TensorProto, helper, numpy_helper

Place = Literal["start", "middle", "end"]
_OPSETS = [helper.make_opsetid("", 18), helper.make_opsetid("local", 1)]


class Parts(NamedTuple):
    nodes: list[NodeProto]
    functions: tuple[FunctionProto, ...] = ()


def _node(op_type: str, operands: str | list[str], result: str) -> NodeProto:
    domain = "local" if op_type.startswith("f") else ""
    return helper.make_node(op_type, [operands] if isinstance(operands, str) else operands, [result], domain=domain)


def _tensor(name: str, dtype: int = TensorProto.FLOAT, shape: tuple[int, ...] = (1, 4)) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, dtype, shape)


def _function(number: int, nodes: list[NodeProto]) -> FunctionProto:
    return helper.make_function("local", f"f{number}", ["a", "w"], ["b"], nodes, _OPSETS)


def long(ops: int) -> Parts:
    """A chain."""
    return Parts([_node("Sin", f"v{k - 1}" if k else "h", f"v{k}") for k in range(ops)])


def wide(branches: int) -> Parts:
    """Alike branches side by side, which one op joins."""
    nodes = [node for k in range(branches) for node in (_node("Sin", "h", f"s{k}"), _node("Relu", f"s{k}", f"r{k}"))]
    return Parts([*nodes, _node("Sum", [f"r{k}" for k in range(branches)], "joined")])


def unrolled(steps: int) -> Parts:
    """A recurrent cell, whose steps share one weight and the input."""
    nodes = []
    for k in range(steps):
        state = f"v{k - 1}" if k else "h"
        nodes += [_node("MatMul", [state, "w"], f"m{k}"), _node("Add", [f"m{k}", "x"], f"a{k}")]
        nodes.append(_node("Sin", f"a{k}", f"v{k}"))
    return Parts(nodes)


def dense(edges: int) -> Parts:
    """Each layer reads all before it, so there are about this many edges."""
    nodes, made = [], ["h"]
    for k in range(round((2 * edges) ** 0.5)):
        nodes += [_node("Sum", made, f"s{k}"), _node("Sin", f"s{k}", f"v{k}")]
        made = [*made, f"v{k}"]
    return Parts(nodes)


def nested(depth: int) -> Parts:
    """Loops within loops."""
    nodes = [_node("MatMul", [f"in{depth}", "w"], f"inner{depth}")]
    for level in range(depth, 0, -1):
        nodes += [_node("Sin", f"inner{level}", f"out{level}"), _node("Identity", f"go{level}", f"on{level}")]
        counter = _tensor(f"i{level}", TensorProto.INT64, ())
        going, going_on = (_tensor(f"{name}{level}", TensorProto.BOOL, ()) for name in ("go", "on"))
        ends = [counter, going, _tensor(f"in{level}")], [going_on, _tensor(f"out{level}")]
        operands = ["rounds", "", f"in{level - 1}" if level > 1 else "h"]
        nodes = [
            helper.make_node("Loop", operands, [f"inner{level - 1}"], body=helper.make_graph(nodes, "body", *ends))
        ]
    return Parts([helper.make_node("Constant", [], ["rounds"], value_int=2), *nodes])


def calls(depth: int) -> Parts:
    """Functions that each call the one before twice."""
    functions = [_function(0, [_node("MatMul", ["a", "w"], "b")])]
    for k in range(1, depth + 1):
        first, second = _node(f"f{k - 1}", ["a", "w"], "c"), _node(f"f{k - 1}", ["d", "w"], "b")
        functions.append(_function(k, [first, _node("Sin", "c", "d"), second]))
    return Parts([_node(f"f{depth}", ["h", "w"], "called")], tuple(functions))


def functions(count: int) -> Parts:
    """Alike functions, each called once."""
    body = [_node("MatMul", ["a", "w"], "m"), _node("Sin", "m", "b")]
    nodes = [_node(f"f{k}", [f"v{k - 1}" if k else "h", "w"], f"v{k}") for k in range(count)]
    return Parts(nodes, tuple(_function(k, body) for k in range(count)))


# Each with its larger size. The smaller is a tenth of that.
SHAPES: dict[Callable[[int], Parts], int] = {
    long: 10_000, wide: 5000, unrolled: 3000, dense: 20_000, nested: 30, calls: 60, functions: 2000,
}  # fmt: skip


def write(path: Path, shape: Callable[[int], Parts], size: int, change: Place | None = None) -> Path:
    """With a `change`, the Sin at that place is a Tan."""
    nodes, local_functions = shape(size)
    nodes = [_node("MatMul", ["x", "w"], "h"), *nodes, _node("Neg", nodes[-1].output[0], "y")]
    weight = numpy_helper.from_array(np.eye(4, dtype="float32"), "w")
    graph = helper.make_graph(nodes, "awkward", [_tensor("x")], [_tensor("y")], [weight])
    model = helper.make_model(graph, ir_version=9, opset_imports=_OPSETS, functions=local_functions)
    if change:
        sines = _sines([*model.graph.node, *(node for function in model.functions for node in function.node)])
        sines[{"start": 0, "middle": len(sines) // 2, "end": -1}[change]].op_type = "Tan"
    onnx.save(model, path)
    return path


def _sines(nodes: list[NodeProto]) -> list[NodeProto]:
    found = []
    for node in nodes:
        found += (
            [node]
            if node.op_type == "Sin"
            else _sines([each for attribute in node.attribute for each in attribute.g.node])
        )
    return found
