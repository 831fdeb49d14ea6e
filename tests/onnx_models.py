"""Makes ONNX models for tests, and runs them in onnxruntime."""

import random

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

OPSET = 18
SHAPE = [2, 3]

onnxruntime.set_default_logger_severity(3)


def save(path, text, ir_version=9, opsets=f'"": {OPSET}'):
    """`text` is a graph, then any functions, in ONNX's own syntax."""
    onnx.save(onnx.parser.parse_model(f"<ir_version: {ir_version}, opset_import: [{opsets}]>\n{text}"), path)
    return path


def run(model, feeds):
    """The outputs by name. Feeds that the model does not take are left out."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
    session = onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])
    results = session.run(None, {end.name: feeds[end.name] for end in session.get_inputs()})
    return dict(zip((end.name for end in session.get_outputs()), results, strict=True))


def all_values(path, feeds):
    """What the full model computes for every top-level name."""
    model = onnx.load(path)
    names = {name for node in model.graph.node for name in node.output} - {"", *(o.name for o in model.graph.output)}
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in sorted(names))
    return feeds | run(model, feeds)


def random_model(seed):
    """A model of nested If, Loop and Scan ops whose bodies read outer values, and feeds for it."""
    maker = _Maker(seed)
    graph, names = maker.graph("main", [_tensor("x"), _tensor("y")], ["x", "y"], depth=0, size=7)
    graph.output.extend(map(_tensor, names[-2:]))
    model = helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", OPSET)])
    return model, {"x": maker.numbers(), "y": maker.numbers()}


def _tensor(name, dtype=TensorProto.FLOAT, shape=SHAPE):
    return helper.make_tensor_value_info(name, dtype, shape)


class _Maker:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.count = 0

    def numbers(self):
        return np.float32([self.random.uniform(-1, 1) for _ in range(6)]).reshape(SHAPE)

    def names(self, count):
        self.count += count
        return [f"v{number}" for number in range(self.count - count, self.count)]

    def node(self, graph, op_type, *operands, results=1, **attributes):
        graph.node.append(helper.make_node(op_type, operands, outputs := self.names(results), **attributes))
        return outputs[0] if results == 1 else outputs

    def constant(self, graph, array):
        (name,) = self.names(1)
        graph.initializer.append(numpy_helper.from_array(array, name))
        return name

    def condition(self, graph, visible):
        totals = [self.node(graph, "ReduceSum", self.random.choice(visible), keepdims=0) for _ in range(2)]
        return self.node(graph, "LessOrEqual", *totals)

    def graph(self, name, inputs, visible, depth, size):
        graph, visible = helper.make_graph([], name, inputs, []), list(visible)
        for _ in range(size):
            a, b = self.random.choices(visible, k=2)
            kind = self.random.choice(["Add", "Sub", "Tanh", "weight", *["If", "Loop", "Scan"] * (depth < 2)])
            if kind == "weight":
                visible.append(self.node(graph, "Mul", a, self.constant(graph, self.numbers())))
            elif kind in ("Add", "Sub", "Tanh"):
                visible.append(self.node(graph, kind, *[a, b][: 1 + (kind != "Tanh")]))
            else:
                visible += getattr(self, kind.lower() + "_")(graph, visible, depth + 1)
        return graph, visible

    def body(self, inputs, visible, depth, yields, shape=SHAPE):
        body, visible = self.graph("body", inputs, visible, depth, size=2)
        recent = visible[-6:]
        body.output.extend(
            _tensor(self.node(body, "Sin", self.random.choice(recent)), shape=shape) for _ in range(yields)
        )
        return body, visible

    def several(self, graph, op_type, operands, results, **attributes):
        graph.node.append(helper.make_node(op_type, operands, outputs := self.names(results), **attributes))
        return outputs

    def if_(self, graph, visible, depth):
        count = self.random.randint(1, 3)
        then, otherwise = (self.body([], visible, depth, count)[0] for _ in range(2))
        return self.several(
            graph, "If", [self.condition(graph, visible)], count, then_branch=then, else_branch=otherwise
        )

    def loop_(self, graph, visible, depth):
        carried, scanned = self.names(self.random.randint(1, 3)), self.random.randint(0, 2)
        shape = self.random.choice([SHAPE, None])  # exporters often leave a body's shapes out
        counter, going = self.names(2)
        inputs = [_tensor(counter, TensorProto.INT64, []), _tensor(going, TensorProto.BOOL, [])]
        inputs += [_tensor(name, shape=shape) for name in carried]
        body, inner = self.body(inputs, visible + carried, depth, len(carried) + scanned, shape)
        again = self.condition(body, inner) if self.random.random() < 0.5 else self.node(body, "Identity", going)
        body.output.insert(0, _tensor(again, TensorProto.BOOL, []))
        limits = [self.constant(graph, np.array(3)), self.constant(graph, np.array(True))]
        initial = self.random.choices(visible, k=len(carried))
        results = self.several(graph, "Loop", limits + initial, len(carried) + scanned, body=body)
        return results[: len(carried)] + [self.mean(graph, name, 0) for name in results[len(carried) :]]

    def scan_(self, graph, visible, depth):
        states, rows = self.names(self.random.randint(0, 2)), self.names(self.random.randint(1, 2))
        axes = self.random.choices([0, 1, 2], k=self.random.randint(1, 3))
        body, _ = self.body(list(map(_tensor, states + rows)), visible + states + rows, depth, len(states) + len(axes))
        first = self.constant(graph, np.array([0]))
        slices = [
            [self.node(graph, "Unsqueeze", name, first) for name in self.random.choices(visible, k=4)] for _ in rows
        ]
        operands = self.random.choices(visible, k=len(states)) + [
            self.node(graph, "Concat", *s, axis=0) for s in slices
        ]
        results = self.several(
            graph, "Scan", operands, len(states) + len(axes), body=body, num_scan_inputs=len(rows),
            scan_output_axes=axes, scan_output_directions=self.random.choices([0, 1], k=len(axes)),
        )  # fmt: skip
        return results[: len(states)] + [
            self.mean(graph, *pair) for pair in zip(results[len(states) :], axes, strict=True)
        ]

    def mean(self, graph, name, axis):
        return self.node(graph, "ReduceMean", name, self.constant(graph, np.array([axis])), keepdims=0)
