"""Works out the types that a file leaves out, with onnx's shape inference."""

from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from itertools import count

from onnx import GraphProto, ModelProto, NodeProto, TensorProto, TypeProto, ValueInfoProto, helper, shape_inference

from analyzer._formats.onnx import syntax
from analyzer._formats.onnx.normal_form import normalize

# Rounds of inference. Each Loop in a chain of them takes two or three.
_MAX_ROUNDS = 24
_INLINED_PER_NODE, _SPARE_NODES = 50, 20_000

Place = tuple[int, str]  # a block_id, and a name in that block
Types = dict[str, ValueInfoProto]


def infer(model: ModelProto) -> ModelProto:
    """Returns a copy of the model with inferred types in its `value_info`, and its nodes in their old order.

    It also changes the model that it is given.
    """
    for block in syntax.blocks(model):
        for place, node in enumerate(block.node):
            node.doc_string = str(place)
        if isinstance(block, GraphProto):
            _declare_sparse_initializers(block)
    if model.ir_version >= 4:  # a caller may override these, so nothing follows from their numbers or their shapes
        inputs = {info.name for info in model.graph.input}
        for place in reversed(range(len(model.graph.initializer))):
            if model.graph.initializer[place].name in inputs:
                del model.graph.initializer[place]
    normalize(model)
    if _is_too_large_inlined(model):  # its calls are then those of unknown ops
        for function in model.functions:
            function.name += " (not inlined)"
    inferred = _with_ranks(model)
    for block in reversed(syntax.blocks(inferred)):
        block.node.sort(key=lambda node: int(node.doc_string))
    return inferred


def _is_too_large_inlined(model: ModelProto) -> bool:
    """Whether inlining the model's functions would give too many nodes to infer, or never end.

    onnx infers a function again for each call, which calls within calls multiply.
    """
    callers: dict[str, syntax.Block] = {syntax.function_type(each): each for each in model.functions} | {
        "": model.graph
    }
    op_types = {
        name: [syntax.node_type(node) for block in syntax.nested(caller) for node in block.node]
        for name, caller in callers.items()
    }
    inlined: dict[str, int] = {}
    try:
        for name in TopologicalSorter(
            {name: callers.keys() & types for name, types in op_types.items()}
        ).static_order():
            inlined[name] = sum(1 + inlined.get(op_type, 0) for op_type in op_types[name])
    except CycleError:
        return True
    return inlined[""] > _SPARE_NODES + _INLINED_PER_NODE * sum(map(len, op_types.values()))


def _declare_sparse_initializers(graph: GraphProto) -> None:
    """Replaces each sparse initializer by a dense one without data, since ops read them as dense tensors."""
    for sparse in graph.sparse_initializer:
        values = sparse.values
        graph.initializer.add(
            name=values.name, data_type=values.data_type, dims=sparse.dims, data_location=TensorProto.EXTERNAL
        )
    del graph.sparse_initializer[:]


def _with_ranks(model: ModelProto) -> ModelProto:
    """Runs onnx's inference repeatedly, each time adding ranks that it has missed.

    A slice can end only at a value of known rank, and where onnx gives one up, all that follows loses its rank too. So
    the ranks that can still be told are added, and onnx goes on from them. That of a Loop's variable is proved by
    induction: assume that the body's argument has the initial value's rank, and see whether the body yields it.
    """
    added: dict[Place, TypeProto] = {}
    refuted: set[Place] = set()
    proved = model
    for _ in range(_MAX_ROUNDS):
        inferred = shape_inference.infer_shapes(_declared(model, added), data_prop=True)
        found, unproved = _inferred_types(inferred, refuted)
        if not unproved & added.keys():
            proved = inferred
        if found.keys() - added.keys():
            added = found | added
        elif unproved:
            added, refuted = {}, refuted | unproved
        else:
            break
    return proved


def _inferred_types(model: ModelProto, refuted: set[Place]) -> tuple[dict[Place, TypeProto], set[Place]]:
    """The further ranks that follow from one round of inference, and the loop arguments whose rank is only assumed."""
    found, unproved = {}, set()
    for node, block_id, body_ids, types in _nodes(model.graph, 0, {}, count(1)):
        if body_ids and syntax.node_type(node) == "Loop":
            body = syntax.bodies(node)[0]
            for start, argument, yielded, result in zip(
                node.input[2:], body.input[2:], body.output[1:], node.output, strict=False
            ):
                initial, place = _type(types, start), (body_ids[0], argument.name)
                if (rank := _rank(initial)) is not None and place not in refuted:
                    found[place] = _with_rank(initial, rank)
                    if _rank(yielded.type) == rank:
                        found[block_id, result] = _common(initial, yielded.type)
                    else:
                        unproved.add(place)
        for result in node.output:
            type_ = _type(types, result)
            if (
                type_.tensor_type.elem_type
                and _rank(type_) is None
                and (rank := _rank_by_rule(node, types)) is not None
            ):
                found[block_id, result] = _with_rank(type_, rank)
    return found, unproved


def _rank_by_rule(node: NodeProto, types: Types) -> int | None:
    """The rank of a node's result, as far as the shapes of its operands tell it.

    It is for ops whose result has no shape in onnx unless their second operand is a constant, or their first is known.
    """
    first, second = (_type(types, name) for name in [*node.input, "", ""][:2])
    rank, dims = _rank(first), second.tensor_type.shape.dim
    length = dims[0].dim_value if len(dims) == 1 and 0 < dims[0].dim_value <= 64 else None
    match syntax.node_type(node):
        case "Reshape":
            return length
        case "Conv" | "ConvTranspose":
            return _rank(second)
        case "Pad" | "Resize" | "Slice" | "Split" | "Tile" | "Upsample":
            return rank
        case "Expand" if rank is not None and length:
            return max(rank, length)
        case "Unsqueeze" if rank is not None and length:
            return rank + length
        case "Squeeze" if rank and length and rank >= length:
            return rank - length
    return None


def _nodes(
    graph: GraphProto, block_id: int, outer: Types, ids: Iterator[int]
) -> Iterator[tuple[NodeProto, int, list[int], Types]]:
    """Each node with its block's id, those of its bodies, and the types that it can see."""
    visible = outer | types_in(graph)
    for node in graph.node:
        body_ids = []
        for body in syntax.bodies(node):
            body_ids.append(next(ids))
            yield from _nodes(body, body_ids[-1], visible, ids)
        yield node, block_id, body_ids, visible


def _type(types: Types, name: str) -> TypeProto:
    return types[name].type if name in types else TypeProto()


def _rank(type_: TypeProto) -> int | None:
    return len(type_.tensor_type.shape.dim) if type_.tensor_type.HasField("shape") else None


def _with_rank(type_: TypeProto, rank: int) -> TypeProto:
    return helper.make_tensor_type_proto(type_.tensor_type.elem_type, [None] * rank)


def _common(initial: TypeProto, yielded: TypeProto) -> TypeProto:
    """The type of a loop variable: the sizes that its initial and yielded values share, with the others open."""
    pairs = zip(initial.tensor_type.shape.dim, yielded.tensor_type.shape.dim, strict=True)
    dims = [first.dim_value if first.HasField("dim_value") and first == last else None for first, last in pairs]
    return helper.make_tensor_type_proto(initial.tensor_type.elem_type, dims)


def _declared(model: ModelProto, types: dict[Place, TypeProto]) -> ModelProto:
    """A copy of the model that declares these types for the names that have no rank."""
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


def types_in(graph: GraphProto) -> Types:
    """A graph's typed names: its declarations, and the initializers that have none."""
    found = syntax.declarations(graph)
    for tensor in graph.initializer:
        if tensor.name not in found and isinstance(tensor.name, str):
            found[tensor.name] = helper.make_tensor_value_info(tensor.name, tensor.data_type, list(tensor.dims))
    return found
