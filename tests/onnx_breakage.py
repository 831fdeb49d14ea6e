"""Ways to break an ONNX model, or perhaps not: onnxruntime decides. Each changes the model, or raises IndexError."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from analyzer._formats.onnx import syntax

DTYPES = [
    getattr(TensorProto, name)
    for name in "FLOAT DOUBLE FLOAT16 BFLOAT16 INT8 UINT8 INT16 INT32 INT64 UINT64 BOOL".split()  # noqa: SIM905
]


def _nodes(model):
    return [node for block in syntax.blocks(model) for node in block.node]


def _node(model, rng, having="input"):
    return rng.choice([node for node in _nodes(model) if getattr(node, having)])


def _tensors(infos):
    return [info.type.tensor_type for info in infos if info.type.HasField("tensor_type")]


def cycle(model, rng):
    nodes = model.graph.node
    first = rng.choice([k for k, node in enumerate(nodes) if node.input])
    nodes[first].input[0] = rng.choice(nodes[first:][:6]).output[0]


def shuffle(model, rng):
    rng.choice([block for block in syntax.blocks(model) if len(block.node) > 1]).node.sort(key=lambda _: rng.random())


def define_twice(model, rng):
    graph = model.graph
    graph.node.append(helper.make_node("Identity", [rng.choice(graph.input).name], [rng.choice(graph.node).output[0]]))


def read_nothing(model, rng):
    node = _node(model, rng)
    node.input[rng.randrange(len(node.input))] = "lost"


def drop_node(model, rng):
    model.graph.node.remove(rng.choice(model.graph.node))


def omit_input(model, rng):
    node = _node(model, rng)
    node.input[rng.randrange(len(node.input))] = ""


def add_input(model, rng):
    node = _node(model, rng)
    node.input.append(node.input[0])


def retype_input(model, rng):
    rng.choice(_tensors(model.graph.input)).elem_type = rng.choice(DTYPES)


def retype_output(model, rng):
    rng.choice(_tensors([*model.graph.output, *model.graph.value_info])).elem_type = rng.choice(DTYPES)


def retype_throughout(model, rng):
    """As a careless conversion does: all that is declared or stored as float32."""
    dtype = rng.choice(DTYPES[1:])
    for tensor in _tensors([*model.graph.input, *model.graph.output, *model.graph.value_info]):
        tensor.elem_type = dtype if tensor.elem_type == TensorProto.FLOAT else tensor.elem_type
    for tensor in syntax.tensors(model.graph):
        if tensor.data_type == TensorProto.FLOAT:
            ones = np.ones(tensor.dims, helper.tensor_dtype_to_np_dtype(dtype))
            tensor.CopyFrom(numpy_helper.from_array(ones, tensor.name))


def reshape_output(model, rng):
    rng.choice(rng.choice(_tensors([*model.graph.output, *model.graph.value_info])).shape.dim).dim_value = 19


def resize_input(model, rng):
    rng.choice(rng.choice(_tensors(model.graph.input)).shape.dim).dim_value = 19


def misspell_op(model, rng):
    _node(model, rng).op_type += "2"


def foreign_domain(model, rng):
    _node(model, rng).domain = domain = rng.choice(["com.vendor", "com.microsoft"])
    model.opset_import.add(domain=domain, version=1)


def add_attribute(model, rng):
    node = _node(model, rng)
    if name := rng.choice(sorted({"axis", "alpha", "legacy"} - {attribute.name for attribute in node.attribute})):
        node.attribute.append(helper.make_attribute(name, 0))


def drop_attribute(model, rng):
    node = _node(model, rng, "attribute")
    node.attribute.remove(rng.choice(node.attribute))


def change_opset(model, rng):
    rng.choice([opset for opset in model.opset_import if not opset.domain]).version = rng.randint(7, 31)


def change_ir_version(model, rng):
    model.ir_version = rng.choice([7, 10, 13, 15, 16, 40, 200])


def cut_weight(model, rng):
    tensor = rng.choice([tensor for tensor in syntax.tensors(model.graph) if len(tensor.raw_data) > 8])
    tensor.raw_data = tensor.raw_data[:-4]


WAYS = [
    cycle, shuffle, define_twice, read_nothing, drop_node, omit_input, add_input, retype_input, retype_output,
    retype_throughout, reshape_output, resize_input, misspell_op, foreign_domain, add_attribute, drop_attribute,
    change_opset, change_ir_version, cut_weight,
]  # fmt: skip


def shift_attribute(model, rng):
    attribute = rng.choice([a for node in _nodes(model) for a in node.attribute if a.HasField("i") or a.ints])
    if attribute.ints:
        attribute.ints[rng.randrange(len(attribute.ints))] += rng.choice([-3, 1, 7])
    else:
        attribute.i += rng.choice([-3, 1, 7])


def swap_operands(model, rng):
    node = rng.choice([node for node in _nodes(model) if len(node.input) > 1])
    node.input[0], node.input[-1] = node.input[-1], node.input[0]


def other_op(model, rng):
    _node(model, rng).op_type = rng.choice(["Add", "Relu", "MatMul", "Softmax", "Gather", "Not", "Concat", "Where"])


def change_rank(model, rng):
    dims = rng.choice(_tensors(model.graph.input)).shape.dim
    dims.pop() if rng.random() < 0.5 else dims.add(dim_value=2)


def rewire(model, rng):
    nodes = model.graph.node
    place = rng.choice([k for k, node in enumerate(nodes) if node.input])
    earlier = [info.name for info in model.graph.input] + [name for node in nodes[:place] for name in node.output]
    nodes[place].input[rng.randrange(len(nodes[place].input))] = rng.choice(earlier)


# These came after the rules.
LATER_WAYS = [shift_attribute, swap_operands, other_op, change_rank, rewire]
