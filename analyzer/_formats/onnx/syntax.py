"""Helpers that walk an ONNX file: its blocks in the order that numbers them, its names and its types."""

import math
import re
from collections.abc import Iterator
from functools import cache

from google.protobuf.message import DecodeError
from onnx import FunctionProto, GraphProto, ModelProto, NodeProto, TensorProto, TypeProto, ValueInfoProto, defs

from analyzer._model.errors import UnreadableFile
from analyzer._model.rows import ValueType

Block = GraphProto | FunctionProto

DTYPES = {number: name.lower().replace("8e", "8_e") for name, number in TensorProto.DataType.items() if number}
DTYPES |= {TensorProto.FLOAT: "float32", TensorProto.DOUBLE: "float64"}


def parse(data: bytes) -> ModelProto:
    """Parses a model's bytes, or raises UnreadableFile. It never opens external data."""
    try:
        model = ModelProto.FromString(data)
    except DecodeError:
        raise UnreadableFile(
            "starts like an ONNX model, but is damaged, cut short or nested deeper than protobuf reads. "
            "Export or copy it again."
        ) from None
    if not model.HasField("graph"):
        raise UnreadableFile("starts like an ONNX model, but has no graph. Export or copy it again.")
    return model


def text(raw: str | bytes) -> str:
    """A protobuf string as `str`. Protobuf gives bytes for one that is not UTF-8."""
    return raw if isinstance(raw, str) else raw.decode(errors="backslashreplace")


def data_bytes(tensor: TensorProto) -> int:
    """The number of bytes that a tensor's shape and dtype call for. Types of fewer than 8 bits are packed."""
    bits = re.search(r"\d+", DTYPES.get(tensor.data_type, ""))
    return -(-math.prod(tensor.dims) * (int(bits[0]) if bits else 8) // 8)


def is_float(tensor: TensorProto) -> bool:
    dtype = DTYPES.get(tensor.data_type, "")
    return "float" in dtype or "complex" in dtype


def domain(stated: str) -> str:
    """A domain's name, with the empty string for both spellings of the default domain."""
    return "" if stated == "ai.onnx" else text(stated)


def opsets(importer: ModelProto | FunctionProto) -> dict[str, int]:
    """The opset version that a model or a function imports, by domain."""
    return {domain(opset.domain): opset.version for opset in importer.opset_import}


@cache
def histories() -> dict[tuple[str, str], list[defs.OpSchema]]:
    """By domain and name, each op's definitions from the oldest on."""
    found: dict[tuple[str, str], list[defs.OpSchema]] = {}
    for schema in sorted(defs.get_all_schemas_with_history(), key=lambda schema: schema.since_version):
        found.setdefault((schema.domain, schema.name), []).append(schema)
    return found


def op_type(stated_domain: str, name: str, overload: str) -> str:
    """An op's full name as ONNX's own text format writes it: `domain.Name:overload`, without empty parts."""
    prefix = f"{text(stated_domain)}." if domain(stated_domain) else ""
    return prefix + text(name) + (f":{text(overload)}" if overload else "")


def node_type(node: NodeProto) -> str:
    return op_type(node.domain, node.op_type, node.overload)


def function_type(function: FunctionProto) -> str:
    return op_type(function.domain, function.name, function.overload)


def bodies(node: NodeProto) -> list[GraphProto]:
    """The graphs in a node's attributes. An If's `then` comes first, whichever the file lists first."""
    found: list[GraphProto] = []
    for attribute in node.attribute:
        if attribute.HasField("g"):
            found.insert(0 if attribute.name == "then_branch" else len(found), attribute.g)
        found += attribute.graphs
    return found


def arguments(node: NodeProto, body: GraphProto) -> list[str]:
    """The body's inputs that the op feeds.

    IR 3 lists initializers after them. An If feeds none, but some exporters list the outer values that it reads.
    """
    names = [] if node_type(node) == "If" else [info.name for info in body.input]
    loaded = {tensor.name for tensor in body.initializer}
    while names and names[-1] in loaded:
        names.pop()
    return names


def blocks(model: ModelProto) -> list[Block]:
    """All blocks, indexed by `block_id`: the main graph, then the functions, each followed by the bodies in it."""
    tops: list[Block] = [model.graph, *model.functions]
    return [block for top in tops for block in nested(top)]


def nested(block: Block) -> Iterator[Block]:
    """The block and all the bodies inside it, depth first."""
    yield block
    for node in block.node:
        for body in bodies(node):
            yield from nested(body)


def tensors(block: Block) -> Iterator[TensorProto]:
    """All the tensors that the block itself holds, in initializers and in attributes."""
    attributes = [attribute for node in block.node for attribute in node.attribute]
    sparse = []
    if isinstance(block, GraphProto):
        yield from block.initializer
        sparse += list(block.sparse_initializer)
    else:
        attributes += block.attribute_proto
    for attribute in attributes:
        if attribute.HasField("t"):
            yield attribute.t
        if attribute.HasField("sparse_tensor"):
            sparse.append(attribute.sparse_tensor)
        yield from attribute.tensors
        sparse += attribute.sparse_tensors
    for tensor in sparse:
        yield from (tensor.values, tensor.indices)


def declarations(block: Block) -> dict[str, ValueInfoProto]:
    """The declaration of each name in a block. Of several for one name, one with a shape is preferred."""
    ends = (*block.output, *block.input) if isinstance(block, GraphProto) else ()
    found: dict[str, ValueInfoProto] = {}
    for info in (*block.value_info, *ends):
        known = found.get(info.name)
        if known is None or not known.type.WhichOneof("value") or info.type.tensor_type.HasField("shape"):
            found[info.name] = info
    return found


def value_type(declared: TypeProto) -> ValueType:
    match declared.WhichOneof("value"):
        case "tensor_type" | "sparse_tensor_type" as field:
            tensor = getattr(declared, field)
            dims = (max(dim.dim_value, -1) if dim.HasField("dim_value") else -1 for dim in tensor.shape.dim)
            shape = tuple(dims) if tensor.HasField("shape") else None
            return ValueType("tensor" if field == "tensor_type" else "sparse_coo", DTYPES.get(tensor.elem_type), shape)
        case "sequence_type":
            return value_type(declared.sequence_type.elem_type)._replace(kind="tensor_array")
        case "optional_type":
            return value_type(declared.optional_type.elem_type)._replace(kind="optional")
        case field:
            return ValueType(field and field.removesuffix("_type"))


def names_read(block: Block) -> set[str]:
    """The names read by the block's nodes and outputs, and by the nodes' bodies from outside those bodies."""
    names = set(block.output) if isinstance(block, FunctionProto) else {info.name for info in block.output}
    return names.union(*map(operands, block.node))


def operands(node: NodeProto) -> set[str]:
    """The names that a node reads: its inputs, and the outer values that its bodies read."""
    return set(node.input).union(*(names_read(body) - set(names_defined(body)) for body in bodies(node)))


def names_defined(graph: GraphProto) -> list[str]:
    """The names that a graph defines, once for each definition. An input and its initializer are one."""
    given = {info.name for info in graph.input} | {tensor.name for tensor in graph.initializer}
    given |= {tensor.values.name for tensor in graph.sparse_initializer}
    return [*given, *(name for node in graph.node for name in node.output)]
