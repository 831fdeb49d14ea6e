"""What Paddle demands of the operands that decide no result. Each check states only what both 2.6 and 3 refuse."""

from analyzer._analyses.shapes.node import Node
from analyzer._analyses.shapes.rules import indexing
from analyzer._analyses.shapes.translations.paddle import PADDLE, convolution

checks = PADDLE.checks.of


@checks("add_n where dot bce_loss log_loss kldiv_loss huber_loss gather_tree")
def _all_of_one_shape(node: Node) -> None:
    first, *others = (tensor.dims for tensors in node.operands.values() for tensor in tensors)
    for shape in others:
        for a, b in zip(first, shape, strict=True):
            node.same(a, b)


@checks("addmm")
def _product_with_a_sum(node: Node) -> None:
    node.expect_broadcast("bias", (node["x"].dims[0], node["y"].dims[1]))


@checks("linear_v2")
def _linear(node: Node) -> None:
    node.expect_elements("bias", 1, node["y"].dims[0 if node.attribute("transpose_weight") else -1])


@checks("batch_norm instance_norm group_norm")
def _channel_norm(node: Node) -> None:
    node.expect("bias", node["scale"].dims)
    for role in ("mean", "variance") if node.domain else ():  # only Paddle 3, whose ops have a domain, looks at these
        node.expect(role, node["scale"].dims)


@checks("index_sample")
def _index_sample(node: Node) -> None:
    node.expect("index", (node.x.dims[0], None))


@checks("scatter")
def _scatter(node: Node) -> None:
    if index := node["index"].dims:
        node.expect("updates", (None, *node.x.dims[1:]))
        node.at_most(index[0], node["updates"].dims[0])


@checks("index_add")
def _index_add(node: Node) -> None:
    shape, axis = node.x.dims, node.axis(len(node.x.dims))
    node.expect("add_value", (*shape[:axis], None, *shape[axis + 1 :]))
    node.at_most(node["index"].dims[0], node["add_value"].dims[axis])


@checks("grid_sample")
def _grid_sample(node: Node) -> None:
    node.same(node["grid"].dims[-1], len(node.x.dims) - 2)


@checks("cross_entropy_with_softmax")
def _cross_entropy(node: Node) -> None:
    shape = list(node.x.dims)
    if not node.attribute("soft_label"):
        shape[node.axis(len(shape), default=-1)] = 1
    if len(node["label"].dims) == len(shape):
        node.expect("label", shape)


@checks("allclose isclose")
def _closeness(node: Node) -> None:
    node.expect("y", node.x.dims)


@checks("sigmoid_cross_entropy_with_logits")
def _labels_like_logits(node: Node) -> None:
    node.expect("label", node.x.dims)


@checks("hsigmoid_loss")
def _hierarchical_sigmoid(node: Node) -> None:
    node.same(node["label"].dims[0], node.x.dims[0])


@checks("masked_select")
def _masked_select(node: Node) -> None:
    node.broadcast(node.x.dims, node["mask"].dims)


@checks("index_put")
def _index_put(node: Node) -> None:
    indices = node.operands["indices"]
    if all("int" in (index.dtype or "") for index in indices):
        picked = node.broadcast(*(index.dims for index in indices))
        node.broadcast(node["value"].dims, (*picked, *node.x.dims[len(indices) :]))


@checks("set_value set_value_with_tensor")
def _set_value(node: Node) -> None:
    shape, axes, dropped = list(node.x.dims), node.attribute("axes"), node.attribute("decrease_axes", default=[])
    bounds = (node.integers(name, f"{name}_tensor_list") or [] for name in ("starts", "ends", "steps"))
    for axis, start, end, step in zip(axes, *bounds, strict=True):
        if step < 0 or not isinstance(shape[axis], int):
            return
        shape[axis] = indexing.slice_length(node, shape[axis], start, end, step)
    if 0 not in shape and not node.attribute("none_axes"):  # nothing is written to an empty slice
        node.broadcast(node["values"].dims, tuple(dim for axis, dim in enumerate(shape) if axis not in dropped))


@checks("deformable_conv")
def _deformable_convolution(node: Node) -> None:
    _, _, *extent = convolution(node)
    _, _, height, width = node["filter"].dims
    taps = node.attribute("deformable_groups", default=1) * height * width
    node.expect("offset", (None, 2 * taps, *extent))
    node.expect("mask", (None, taps, *extent))


@checks("nms")
def _boxes(node: Node) -> None:
    node.expect("x", (None, 4))


@checks("roi_align")
def _regions(node: Node) -> None:
    node.expect("boxes", (None, 4))
    node.expect_elements("boxes_num", node.x.dims[0])


@checks("matrix_nms")
def _scored_boxes(node: Node) -> None:
    node.expect("bboxes", (None, node["scores"].dims[2], 4))


@checks("gather_nd")
def _gather_nd(node: Node) -> None:
    node.at_most(node["index"].dims[-1], len(node.x.dims))
