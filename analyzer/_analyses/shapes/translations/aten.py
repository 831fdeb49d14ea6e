"""What PyTorch means by the arguments of its costly ops. A trace states every shape, so the others need no rule."""

from analyzer._analyses.shapes.algebra import product
from analyzer._analyses.shapes.node import Node, Result, Shape
from analyzer._analyses.shapes.rules import layout, products, windows
from analyzer._analyses.shapes.rules.windows import Sliding
from analyzer._analyses.shapes.translations.translation import Translation

ATEN = Translation()
ATEN.adopt(["matmul", "bmm", "mv", "addmm", "dot", "einsum"])
translates = ATEN.rules.of


@translates("linear_v2")
def _linear(node: Node) -> Shape:
    return products.matrix_product(node, node.x.dims, node["y"].dims[::-1])


@translates("baddbmm")
def _batched_product_with_a_sum(node: Node) -> Shape:
    return products.matrix_product(node, node["x"].dims, node["y"].dims)


def _sliding(node: Node) -> Sliding:
    """A convolution's padding is the same on both sides, or a word."""
    if isinstance(word := node.attribute("paddings"), str):
        return Sliding(None if word == "same" else [(0, 0)] * (len(node.x.dims) - 2))
    return Sliding(windows.stated_sides(node, layout.in_pairs))


@translates("conv2d conv3d")
def _convolution(node: Node) -> Shape:
    return windows.convolution(node, _sliding(node))


@translates("conv2d_transpose conv3d_transpose")
def _transposed_convolution(node: Node) -> Shape:
    return windows.transposed_convolution(node, _sliding(node))


@translates("scaled_dot_product_attention")
def _attention(node: Node) -> Shape:
    (*rows, depth), (*_, length, width) = node["query"].dims, node["value"].dims
    node.macs = product(rows) * length * (depth + width)
    return *rows, width


@translates("rnn")
def _recurrent_layers(node: Node) -> list[Result]:
    matrices = (weight.dims for weight in node.operands["params"] if len(weight.dims) == 2)
    node.macs = product(node.x.dims[:-1]) * sum(map(product, matrices))
    return []


@translates("lstm_cell gru_cell")
def _recurrent_cell(node: Node) -> list[Result]:
    node.macs = product(node.x.dims[:-1]) * (product(node["w_ih"].dims) + product(node["w_hh"].dims))
    return []
