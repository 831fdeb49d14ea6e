"""What Paddle means by its ops' arguments, where that differs from other dialects."""

from itertools import combinations

from analyzer._analyses.shapes.node import COMMON_RULES, Node, Result, Shape, Tensor, Unknown
from analyzer._analyses.shapes.rules import creation, elementwise, indexing, layout, products, windows
from analyzer._analyses.shapes.rules.windows import Sliding
from analyzer._analyses.shapes.translations.translation import Translation

PADDLE = Translation(outranks_file=True, packs_lists=True)
PADDLE.adopt(COMMON_RULES)
translates = PADDLE.rules.of


def _is_channels_last(node: Node) -> bool:
    return bool(node.attribute("data_format", default="").endswith("C"))


# Creation


@translates("full_with_tensor")
def _full_with_tensor(node: Node) -> Tensor:
    return creation.filled(tuple(node.sizes("shape") or ()), (node["value"].data or [None])[0])


@translates("one_hot")
def _one_hot(node: Node) -> Shape:
    takes_a_column = node.op_type == "one_hot" and "depth" in node.attributes  # the first version does
    return creation.one_hot(node, node.x.dims[:-1] if takes_a_column else node.x.dims)


@translates("nms")
def _nms(node: Node) -> Shape:
    return (node.fresh(),)


@translates("create_array")
def _create_array(node: Node) -> Tensor:
    return Tensor()  # ops write into it in place, so its items are not followed


@translates("array_length")
def _array_length(node: Node) -> Tensor:
    return Tensor((1,), None if node.x.items is None else (len(node.x.items),))


# Elementwise ops, norms, reductions and losses


@translates("prelu")
def _prelu(node: Node) -> Shape | Tensor | list[Result]:
    if node.attribute("mode") != "channel":
        return COMMON_RULES["prelu"](node)
    channels = node.x.dims[-1 if _is_channels_last(node) else 1]
    node.paired += [(size, channels) for size in node["alpha"].shape or () if size != 1]
    return node.x.dims


@translates("where")
def _where(node: Node) -> Shape | Tensor | list[Result]:
    shapes = [node[role].dims for role in ("condition", "x", "y")]
    for a, b in combinations(shapes, 2):  # a static program does not broadcast them
        node.paired += zip(a[::-1], b[::-1], strict=False)
    return COMMON_RULES["where"](node)


@translates("dropout")
def _dropout(node: Node) -> Shape:
    return node.x.dims  # the shape of the mask depends on the device and the mode


@translates("layer_norm rms_norm")
def _layer_norm(node: Node) -> Shape:
    axis = node.axis(len(node.x.dims), "begin_norm_axis", "axis", default=-1)
    return elementwise.layer_norm(node, axis, broadcasts_scale=node.kind != "layer_norm")


@translates(elementwise.REDUCTIONS)
def _reduction(node: Node) -> Tensor:
    return elementwise.reduction(node, keeps=node.attribute("keepdim", "keepdims", default=False))


@translates("cross_entropy_with_softmax")
def _cross_entropy(node: Node) -> list[Result]:
    """The results are the softmax and the loss."""
    shape = node.x.dims
    axis = node.axis(len(shape), default=-1)
    labels = (node.get("label") or Tensor()).shape or ()
    node.paired += [pair for place, pair in enumerate(zip(labels, shape, strict=False)) if place != axis]
    return [shape, (*shape[:axis], 1, *shape[axis + 1 :])]


# Indexing


@translates("slice strided_slice")
def _slice(node: Node) -> Shape | Tensor | list[Result]:
    if any(isinstance(step, int) and step < 0 for step in node.elements("steps", "strides") or ()):
        raise Unknown  # Paddle's versions disagree on an end of -1
    return COMMON_RULES[node.kind](node)


@translates("gather index_select")
def _gather(node: Node) -> Tensor:
    return indexing.gather(node, node["index"].dims[:1])  # an index may be a column


@translates("embedding")
def _embedding(node: Node) -> Tensor:
    ids = node["x"].dims
    return indexing.embedding(node, ids[:-1] if node.op_type == "lookup_table" else ids)


@translates("take_along_axis index_sample")
def _take_along_axis(node: Node) -> Shape:
    return indexing.take_along_axis(node, broadcasts=True)


@translates("nonzero")
def _nonzero(node: Node) -> Tensor:
    return Tensor((indexing.nonzero_count(node), len(node.x.dims))) if node.x.dims else Tensor()


# Layout


def _with_old_shape(node: Node, result: Shape | Tensor | list[Result]) -> list[Result]:
    """Adds ProgramDesc's second result, which has no data and keeps the operand's shape for the backward pass."""
    return [result, None if node.x.shape is None else (0, *node.x.shape)] if isinstance(result, Tensor) else []


@translates("reshape view_shape transpose")
def _reshape_or_transpose(node: Node) -> list[Result]:
    return _with_old_shape(node, COMMON_RULES[node.kind](node))


@translates("flatten")
def _flatten(node: Node) -> list[Result]:
    if "axis" in node.attributes:  # the first versions
        return _with_old_shape(node, layout.flatten_to_matrix(node, node.attribute("axis", default=1)))
    first, last = (node.axis(len(node.x.dims), name, default=1) for name in ("start_axis", "stop_axis"))
    return _with_old_shape(node, layout.flatten_range(node, first, last))


@translates("squeeze")
def _squeeze(node: Node) -> list[Result]:
    return _with_old_shape(node, layout.squeeze(node, keeps_longer_axes=True))


@translates("unsqueeze")
def _unsqueeze(node: Node) -> list[Result]:
    return _with_old_shape(node, layout.unsqueeze(node, counts_in_result=False))


@translates("expand expand_as")
def _expand(node: Node) -> Tensor:
    if "expand_times" in node.attributes:  # the first version repeats
        return layout.tiled(node, node.sizes("expand_times_tensor", "expand_times") or [])
    shape, like = node.x.dims, node.get("y", "target_tensor")
    target = list(like.dims) if like else node.sizes("shape", "target_shape") or []
    if node.op_type == "expand_as_v2" and -1 not in (stated := node.attribute("target_shape", default=[])):
        node.paired += zip(target, stated, strict=False)  # Paddle 2 goes by the attribute
    result = tuple(shape[axis - len(target)] if dim == -1 else dim for axis, dim in enumerate(target))
    node.broadcast(shape, result)
    return layout.expand(node, result)


@translates("pad pad2d pad3d")
def _pad(node: Node) -> Shape:
    """`pad` lists all axes, `pad2d` the spatial ones, and `pad3d` the spatial ones from the last to the first."""
    sides = layout.in_pairs(node.sizes("pads", "paddings") or [])
    first = 0 if node.kind == "pad" else 1 if _is_channels_last(node) else 2
    axes = range(first, first + len(sides))
    return layout.pad(node, reversed(axes) if node.kind == "pad3d" else axes, sides)


# Windows, products and recurrent cells


def _sides(node: Node) -> layout.Sides | None:
    return windows.stated_sides(node, layout.in_pairs)


@translates(windows.CONVOLUTIONS)
def convolution(node: Node) -> Shape:
    return windows.convolution(node, Sliding(_sides(node)))


@translates(windows.TRANSPOSED_CONVOLUTIONS)
def _transposed_convolution(node: Node) -> Shape:
    return windows.transposed_convolution(node, Sliding(_sides(node), is_size_agreed=False))


@translates(windows.POOLS)
def _pooling(node: Node) -> list[Result]:
    return windows.pooling(node, Sliding(_sides(node)), is_global=bool(node.attribute("global_pooling")))


@translates("unfold")
def _unfold(node: Node) -> Shape:
    return windows.unfold(node, Sliding(windows.stated_sides(node, layout.befores_then_afters)))


@translates("matmul")
def _matmul(node: Node) -> Shape | Tensor | list[Result]:
    if node.op_type != "mul":
        return COMMON_RULES["matmul"](node)
    row_axes, inner_axes = (node.attribute(f"{side}_num_col_dims", default=1) for side in "xy")
    return products.flattened_product(node, row_axes, inner_axes)


@translates("lstm")
def _lstm(node: Node) -> list[Result]:
    return [products.cells_over_joined_sequences(node)] * 2


@translates("gru")
def _gru(node: Node) -> list[Result]:
    return [None, None, None, products.cells_over_joined_sequences(node)]


translates("rnn")(products.stacked_cells)
