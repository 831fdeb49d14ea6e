"""Shape rules for ops that move elements about: reshapes, transposes, joins, splits, copies and paddings."""

from collections.abc import Iterable, Sequence

import numpy as np

from analyzer._analyses.shapes.algebra import Dim, Expr, ceiling, lowest, product, without_common_factors
from analyzer._analyses.shapes.node import (
    AxisArgument,
    Mismatch,
    Node,
    Result,
    Shape,
    Tensor,
    Unknown,
    computed_from,
    rule,
)


def relaid(x: Tensor, shape: Shape | list[Dim]) -> Tensor:
    """The same elements in the same order, in another shape."""
    return Tensor(tuple(shape), x.data, top=x.top)


# What is added before and after each axis.
Sides = list[tuple[Dim, Dim]]


def befores_then_afters(pads: Sequence[Dim]) -> Sides:
    """Reads paddings that are listed as [top, left, bottom, right]."""
    return list(zip(pads[: len(pads) // 2], pads[len(pads) // 2 :], strict=False))


def in_pairs(pads: Sequence[Dim]) -> Sides:
    """Reads paddings that are listed as [top, bottom, left, right]."""
    return list(zip(pads[::2], pads[1::2], strict=False))


@rule("reshape view_shape")
def _reshape(node: Node) -> Tensor:
    x, target = node.x, node.sizes("shape", "dims") or []
    node.target = list(target)
    is_fed = [isinstance(dim, Expr) and any(name.operator != "input" for name in dim.names) for dim in target]
    if x.shape is None:
        return Tensor(tuple(node.fresh() if dim in (0, -1) else dim for dim in target))
    if not node.attribute("allowzero"):
        if 0 in target[len(x.shape) :]:
            raise Unknown
        target = [x.shape[axis] if dim == 0 else dim for axis, dim in enumerate(target)]
    left, stated = list(x.shape), []
    for dim in target:  # what both have cancels before anything is multiplied out
        if dim in left and dim != 0:
            left.remove(dim)
        elif dim != -1:
            stated.append(dim)
    have, want = product(left), product(stated)
    try:
        if -1 not in target:
            node.same(*without_common_factors(have, want))
        elif want == 0:
            raise Unknown
        else:
            target[target.index(-1)] = have // want
            if not any(is_fed):
                node.same(*without_common_factors(have, have // want * want))
    except Mismatch:
        raise Mismatch(f"cannot give it the shape {node.target}") from None
    return relaid(x, target)


def flatten_to_matrix(node: Node, first_column_axis: int) -> Tensor:
    shape = node.x.dims
    return relaid(node.x, (product(shape[:first_column_axis]), product(shape[first_column_axis:])))


def flatten_range(node: Node, first: int, last: int) -> Tensor:
    """Joins the axes from `first` to `last` into one."""
    shape = node.x.dims
    return relaid(node.x, (*shape[:first], product(shape[first : last + 1]), *shape[last + 1 :]))


def squeeze(node: Node, keeps_longer_axes: bool) -> Tensor:
    """Drops axes of size 1. One that the op names and that is longer either stays, or makes it fail."""
    shape, stated = node.x.dims, node.integers("axis", "axes")
    axes = {node.normalized_axis(axis, len(shape)) for axis in stated or range(len(shape))} if shape else set()
    if stated and not keeps_longer_axes:
        for axis in axes:
            node.same(shape[axis], 1)
    elif any(isinstance(shape[axis], Expr) and lowest(shape[axis]) <= 1 for axis in axes):
        raise Unknown  # the rank depends on whether it is 1
    else:
        axes = {axis for axis in axes if shape[axis] == 1}
    return relaid(node.x, [dim for axis, dim in enumerate(shape) if axis not in axes])


def unsqueeze(node: Node, counts_in_result: bool) -> Tensor:
    """Inserts axes of size 1. They are either counted in the result, or inserted one after another."""
    if count := node.unknown_count("axis", "axes"):
        return Tensor(tuple(node.fresh() for _ in range(len(node.x.dims) + count)))
    shape, axes = list(node.x.dims), node.integers("axis", "axes") or []
    if counts_in_result:
        axes = sorted(node.normalized_axis(axis, len(shape) + len(axes)) for axis in axes)
    for axis in axes:
        shape.insert(node.normalized_axis(axis, len(shape) + 1), 1)
    return relaid(node.x, shape)


@rule("transpose")
def _transpose(node: Node) -> Tensor:
    shape = node.x.dims
    order = [node.normalized_axis(axis, len(shape)) for axis in node.integers("perm") or range(len(shape))[::-1]]
    if len(order) != len(shape):
        raise Mismatch(f"cannot put its axes in the order {order}")
    return computed_from([shape[axis] for axis in order], lambda array: array.transpose(order), node.x)


def _common(node: Node, shapes: list[Shape], free: int | None = None) -> list[Dim]:
    """Demands that the shapes agree on every axis but `free`, and returns what they agree on."""
    if len(set(map(len, shapes))) > 1:
        node.refuse_rank("needs operands of one rank")
    return [dims[0] if axis == free else node.all_same(dims) for axis, dims in enumerate(zip(*shapes, strict=True))]


@rule("concat qlinear_concat")
def _concat(node: Node) -> Tensor:
    # A quantized part is followed by its scale and zero point.
    parts = node.operands["x"] if node.kind == "concat" else node.operands["inputs"][::3]
    # Runtimes pass over an empty operand, whatever its other sizes.
    shapes = [part.dims for part in parts if 0 not in part.dims] or [part.dims for part in parts]
    axis = node.axis(len(shapes[0]))
    shape = _common(node, shapes, axis)
    shape[axis] = sum(part.dims[axis] for part in parts if len(part.dims) == len(shape))
    return computed_from(shape, lambda *arrays: np.concatenate(arrays, axis), *parts)._replace(
        top=None, dtype=parts[0].dtype
    )


@rule("stack")
def _stack(node: Node) -> Tensor:
    parts = node.operands["x"]
    shape = _common(node, [part.dims for part in parts])
    shape.insert(axis := node.axis(len(shape) + 1), len(parts))
    return computed_from(shape, lambda *arrays: np.stack(arrays, axis), *parts)


def pieces(x: Tensor, axis: int, sizes: list[Dim], keeps_axis: bool = True) -> list[Tensor]:
    """Cuts a tensor along an axis into consecutive pieces of these sizes."""
    found: list[Tensor] = []
    start: Dim = 0
    for size in sizes:
        shape = (*x.dims[:axis], *[size] * keeps_axis, *x.dims[axis + 1 :])
        if isinstance(start, int) and isinstance(size, int):
            places = range(start, start + size)
            found.append(computed_from(shape, lambda a, taken=places: a.take(taken, axis), x)._replace(top=None))
        else:
            found.append(Tensor(shape))
        start = start + size
    return found


@rule("split split_with_num")
def _split(node: Node) -> list[Result]:
    axis = node.axis(len(node.x.dims))
    total, sizes = node.x.dims[axis], node.sizes("sections", "split")
    count = node.attribute("num") or node.result_count
    if sizes and not node.attribute("num"):
        node.axis_arguments += [AxisArgument("count", size, total) for size in sizes if size != -1]
        sizes = [total - sum(sizes) - 1 if size == -1 else size for size in sizes]
    else:
        node.axis_arguments.append(AxisArgument("number of parts", count, total))
        if node.attribute("num_outputs"):
            sizes = [ceiling(total, count)] * (count - 1)
            sizes.append(total - sum(sizes))
        else:
            sizes = [total // count] * count
    node.same(total, sum(sizes))
    return [pieces(node.x, axis, sizes)]


@rule("unstack unbind")
def _unstack(node: Node) -> list[Result]:
    axis = node.axis(len(node.x.dims))
    if not isinstance(count := node.same(node.x.dims[axis], node.attribute("num") or node.x.dims[axis]), int):
        raise Unknown
    return [pieces(node.x, axis, [1] * count, keeps_axis=False)]


def expand(node: Node, shape: Shape) -> Tensor:
    """Broadcasts the operand to a shape that the caller has checked against it."""
    return computed_from(shape, lambda array: np.broadcast_to(array, np.array(shape)), node.x)


@rule("tile")
def _tile(node: Node) -> Tensor:
    return tiled(node, node.sizes("repeat_times") or [])


def tiled(node: Node, repeats: list[Dim]) -> Tensor:
    rank = max(len(node.x.dims), len(repeats))
    sizes, counts = ((1,) * (rank - len(listed)) + listed for listed in (node.x.dims, tuple(repeats)))
    shape = [size * count for size, count in zip(sizes, counts, strict=True)]
    return computed_from(shape, lambda array: np.tile(array, np.array(repeats, int)), node.x)


def pad(node: Node, axes: Iterable[int], sides: Sides) -> Shape:
    """Lengthens each of the axes by its two sides."""
    shape = list(node.x.dims)
    for axis, both in zip(axes, sides, strict=True):
        node.axis_arguments += [AxisArgument("padding", more, shape[axis]) for more in both if more != 0]
        shape[axis] += sum(both)
    return tuple(shape)


@rule("pixel_shuffle pixel_unshuffle")
def _shuffle(node: Node) -> Shape:
    block = node.attribute("blocksize", "upscale_factor", "downscale_factor")
    is_last = node.attribute("data_format") == "NHWC"
    batch, channels, *extent = (node.x.dims[k] for k in ((0, 3, 1, 2) if is_last else range(4)))

    def divided(dim: Dim, by: int) -> Dim:
        node.same(dim, dim // by * by)
        return dim // by

    if node.kind == "pixel_shuffle":
        channels, extent = divided(channels, block * block), [dim * block for dim in extent]
    else:
        channels, extent = channels * block * block, [divided(dim, block) for dim in extent]
    return (batch, *extent, channels) if is_last else (batch, channels, *extent)


@rule("maxout")
def _maxout(node: Node) -> Shape:
    shape = list(node.x.dims)
    shape[node.axis(len(shape), default=1)] //= node.attribute("groups")
    return tuple(shape)
