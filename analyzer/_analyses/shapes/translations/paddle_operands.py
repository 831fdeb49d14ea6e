"""What Paddle demands of the operands that decide no result. Each check states only what both 2.6 and 3 refuse."""

from analyzer._analyses.shapes.node import Node
from analyzer._analyses.shapes.translations.paddle import PADDLE

checks = PADDLE.checks.of


@checks("add_n where dot bce_loss log_loss")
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
