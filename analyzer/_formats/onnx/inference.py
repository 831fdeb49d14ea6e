"""Works out the types that a file leaves out, with onnx's shape inference."""

from collections.abc import Iterator

from onnx import GraphProto, ModelProto, NodeProto, TypeProto, ValueInfoProto, helper, shape_inference

from analyzer._formats.onnx import syntax

# Each loop in a row of loops takes two or three.
_MAX_ROUNDS = 24

Place = tuple[int, str]  # a block_id, and a name in that block


def infer(model: ModelProto) -> ModelProto:
    """A copy with the types in its `value_info`.

    onnx gives what a Loop carries no shape, since that may change from round to round, and so nothing after the
    loop has a rank. Here a rank is proved by induction: assume that the body's argument has the rank of the
    initial value, and see whether the body then yields that rank.
    """
    ranks: dict[Place, TypeProto] = {}
    refuted: set[Place] = set()
    unassuming = None
    for _ in range(_MAX_ROUNDS):
        inferred = shape_inference.infer_shapes(_declared(model, ranks), data_prop=True)
        unassuming = unassuming or inferred
        found: dict[Place, TypeProto] = {}
        unproved = set()
        for argument, result, initial, yielded in _carried(inferred):
            rank = _rank(initial)
            if rank is None or argument in refuted:
                continue
            found[argument] = helper.make_tensor_type_proto(initial.tensor_type.elem_type, [None] * rank)
            if _rank(yielded) == rank:
                found[result] = _common(initial, yielded)
            else:
                unproved.add(argument)
        if found.keys() - ranks.keys():
            ranks = found | ranks
        elif unproved:
            ranks, refuted = {}, refuted | unproved
        else:
            return inferred
    return unassuming or model


def _rank(type_: TypeProto) -> int | None:
    return len(type_.tensor_type.shape.dim) if type_.tensor_type.HasField("shape") else None


def _common(initial: TypeProto, yielded: TypeProto) -> TypeProto:
    pairs = zip(initial.tensor_type.shape.dim, yielded.tensor_type.shape.dim, strict=True)
    dims = [first.dim_value if first.HasField("dim_value") and first == last else None for first, last in pairs]
    return helper.make_tensor_type_proto(initial.tensor_type.elem_type, dims)


def _declared(model: ModelProto, types: dict[Place, TypeProto]) -> ModelProto:
    """A copy with these types for the names that have no rank."""
    if not types:
        return model
    copy = ModelProto()
    copy.CopyFrom(model)
    blocks = syntax.blocks(copy)
    declared = {block_id: syntax.declarations(blocks[block_id]) for block_id in {block_id for block_id, _ in types}}
    for (block_id, name), type_ in types.items():
        info = declared[block_id].get(name) or blocks[block_id].value_info.add(name=name)
        if _rank(info.type) is None:
            info.type.CopyFrom(type_)
    return copy


def _carried(model: ModelProto) -> Iterator[tuple[Place, Place, TypeProto, TypeProto]]:
    """Each variable of each Loop: its argument, its result, and the types that start it and that the body yields."""
    next_id = 0

    def visit(
        graph: GraphProto, outer: dict[str, ValueInfoProto]
    ) -> Iterator[tuple[Place, Place, TypeProto, TypeProto]]:
        nonlocal next_id
        block_id, next_id = next_id, next_id + 1
        parents = [(node, body) for node in graph.node for body in syntax.bodies(node)]
        visible = outer | types_in(graph) if parents else outer
        for node, body in parents:
            for initial, argument, yielded, result in _variables(node, body):
                if initial in visible:
                    yield (next_id, argument.name), (block_id, result), visible[initial].type, yielded.type
            yield from visit(body, visible)

    return visit(model.graph, {})


def _variables(node: NodeProto, body: GraphProto) -> list[tuple[str, ValueInfoProto, ValueInfoProto, str]]:
    if syntax.node_type(node) != "Loop":
        return []
    return list(zip(node.input[2:], body.input[2:], body.output[1:], node.output, strict=False))


def types_in(graph: GraphProto) -> dict[str, ValueInfoProto]:
    """The declarations, and the initializers that have none."""
    found = syntax.declarations(graph)
    for tensor in graph.initializer:
        if tensor.name not in found and isinstance(tensor.name, str):
            found[tensor.name] = helper.make_tensor_value_info(tensor.name, tensor.data_type, list(tensor.dims))
    return found
