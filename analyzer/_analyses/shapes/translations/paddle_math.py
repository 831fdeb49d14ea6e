"""Paddle's linear algebra, transforms and other mathematical functions."""

from itertools import pairwise

from analyzer._analyses.shapes.algebra import product
from analyzer._analyses.shapes.node import Node, Shape
from analyzer._analyses.shapes.rules import products
from analyzer._analyses.shapes.translations.paddle import PADDLE

translates, checks = PADDLE.rules.of, PADDLE.checks.of


@checks("cholesky inverse eig eigh eigvals eigvalsh det slogdet slogdet_v2 solve triangular_solve")
def _square(node: Node) -> None:
    """The solvers do not look at the rows of their right side."""
    node.same(*node.x.dims[-2:])


@checks("cholesky_solve")
def _factored_system(node: Node) -> None:
    node.all_same([*node["y"].dims[-2:], node.x.dims[-2]])


@checks("lstsq")
def _least_squares(node: Node) -> None:
    node.same(node.x.dims[-2], node["y"].dims[-2])


@checks("multi_dot")
def _chain_of_products(node: Node) -> None:
    for left, right in pairwise(node.operands["x"]):
        node.same(left.dims[-1], right.dims[0])


@checks("cross")
def _cross(node: Node) -> None:
    node.expect("y", node.x.dims)
    if -len(node.x.dims) <= (axis := node.attribute("axis")) < len(node.x.dims):  # else it takes the first axis of 3
        node.same(node.x.dims[axis], 3)


@checks("complex copysign dist heaviside nextafter gammaincc broadcast_tensors")
def _broadcast_together(node: Node) -> None:
    node.broadcast(*(tensor.dims for tensors in node.operands.values() for tensor in tensors))


@checks("reduce_as")
def _reduce_as(node: Node) -> None:
    node.expect_broadcast("target", node.x.dims)


@checks("searchsorted")
def _searchsorted(node: Node) -> None:
    if leading := node["sorted_sequence"].dims[:-1]:
        node.expect("values", (*leading, None))


@translates("atan2")
def _atan2(node: Node) -> Shape:
    """It does not broadcast, and passes over what `y` has too much."""
    node.at_most(product(node.x.dims), product(node["y"].dims))
    node.pair_with(node.x.dims, "y", broadcasts=False)
    return node.x.dims


@translates("baddbmm")
def _batched_product_with_a_sum(node: Node) -> Shape:
    x, y = node["x"].dims, node["y"].dims
    node.expect_broadcast("bias", shape := products.matrix_product(node, x, y[-2:]))  # y's batch goes unchecked
    node.pair_with((x[0], None, None), "y", broadcasts=False)
    return shape


@translates("det slogdet")
def _determinant(node: Node) -> Shape:
    """`slogdet` has the signs and the logarithms along a new first axis."""
    node.along += node.x.dims[-2:]
    return (*[2] * (node.kind == "slogdet"), *node.x.dims[:-2])


@translates("fft_r2c")
def _transform_of_real_numbers(node: Node) -> Shape:
    shape, axes = list(node.x.dims), node.attribute("axes")
    node.along += [shape[axis] for axis in axes]
    if node.attribute("onesided"):
        shape[axes[-1]] = shape[axes[-1]] // 2 + 1
    return tuple(shape)
