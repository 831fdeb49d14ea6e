"""toynet's files as a `Format`."""

from analyzer._formats.format import Format, Reader, Weights, Writer
from analyzer._formats.runtime import Runtime
from analyzer._model import catalog
from analyzer._model.builder import GraphBuilder
from analyzer._model.rows import Attribute, Input, Output, Parameter, ValueType
from analyzer._model.weights import Tensor
from tests.toy_framework import toynet

_FIRST_NAME_OFFSET = 30  # in a zip


def _tensor_type(shape):
    return ValueType("tensor", "float32", None if shape is None else tuple(shape))


class ToyReader(Reader):
    def read(self, stream, facts=None):
        saved, builder, values = toynet.load_graph(stream), GraphBuilder("toy", "toy"), {}
        graph = builder.graph
        for position, (name, shape) in enumerate(saved["inputs"].items()):
            values[name] = builder.value(name, "initial", None, _tensor_type(shape))
            graph.inputs.append(Input(position, name, values[name].value_id))
        for name, shape in saved["weights"].items():
            values[name] = builder.value(name, "initial", None, _tensor_type(shape), persistable=True)
            graph.parameters.append(Parameter(name, values[name].value_id, True, True))
        for saved_op in saved["ops"]:
            info, name = catalog.lookup("toy", saved_op["type"]), saved_op["gives"]
            stated = saved_op.get("attributes", {})
            op = builder.op(info, tuple(Attribute.of(key, "array", value) for key, value in stated.items()))
            for position, (slot, read) in enumerate(zip(info.inputs, saved_op["reads"], strict=True)):
                builder.use(op, values[read], slot.name, 0, position)
            value_type = _tensor_type(saved_op.get("shape"))
            values[name] = builder.value(name, "result", op.op_id, value_type, slot="out", slot_index=0, position=0)
        graph.outputs += [Output(k, name, values[name].value_id) for k, name in enumerate(saved["outputs"])]
        return graph


class ToyWeights(Weights):
    def tensors(self, needs):
        with needs.path.open("rb") as stream:
            arrays = toynet.load_weights(stream)
        return [Tensor(name, "float32", a.shape, lambda a=a: [a.tobytes()]) for name, a in arrays.items()]


class ToyWriter(Writer):
    states_all_types = False

    def write(self, source, edit, create):
        with source.open() as stream:
            saved, weights = toynet.load_graph(stream), toynet.load_weights(stream)
        ops = [saved["ops"][op_id] for op_id in sorted(edit.ops)]
        graph = {
            "inputs": {end.value.name: end.value.type.shape or end.inferred.shape for end in edit.inputs},
            "ops": ops,
            "outputs": [end.value.name for end in edit.outputs],
        }
        read = {name for op in ops for name in op["reads"]}
        toynet.save(create(".toy"), graph, {name: array for name, array in weights.items() if name in read})
        return []


class ToyRuntime(Runtime):
    module = "numpy"

    def load(self, path):
        outputs = toynet.load_graph(path)["outputs"]
        return lambda feeds, seed: [toynet.run_all(path, feeds)[name] for name in outputs]


class ToyFormat(Format):
    name, title, suffixes = "toy", "toynet", (".toy",)
    reader, weights, writer, runtime = ToyReader(), ToyWeights(), ToyWriter(), ToyRuntime()

    def recognises(self, head):
        return head.startswith(b"PK") and head[_FIRST_NAME_OFFSET:].startswith(toynet.GRAPH_MEMBER.encode())
