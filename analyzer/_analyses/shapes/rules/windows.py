"""Shape rules for ops over the spatial axes: convolutions, pooling and resizing."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

from analyzer._analyses.shapes.algebra import Dim, Expr, ceiling, minimum, product
from analyzer._analyses.shapes.node import AxisArgument, Mismatch, Node, Result, Shape, Tensor, Unknown, rule
from analyzer._analyses.shapes.rules.elementwise import scaled, whole
from analyzer._analyses.shapes.rules.layout import Sides

CONVOLUTIONS = (
    "conv1d conv2d conv3d depthwise_conv2d conv_integer qlinear_conv fused_conv fused_conv2d fused_conv3d "
    "fused_conv2d_add_act deformable_conv"
)
TRANSPOSED_CONVOLUTIONS = "conv1d_transpose conv2d_transpose conv3d_transpose depthwise_conv2d_transpose"
POOLS = (
    "pool1d pool2d pool3d lp_pool1d lp_pool2d lp_pool3d global_lp_pool max_pool2d_with_index max_pool3d_with_index "
    "qlinear_average_pool qlinear_global_average_pool nhwc_max_pool"
)


class Sliding(NamedTuple):
    """How a window meets the borders of its operand."""

    sides: Sides | None  # the padding of each spatial axis. None where the op pads to keep the size
    may_start_in_padding: bool = True  # whether rounding up may add a window that starts in the padding at the end
    fits_when_too_long: bool = True  # whether a window that overhangs by less than a stride still gives one element
    is_size_agreed: bool = True  # whether runtimes agree on the size that padding to keep the size gives


def _is_channels_last(node: Node) -> bool:
    return (
        "nhwc" in node.kind
        or bool(node.attribute("channels_last"))
        or node.attribute("data_format", default="").endswith("C")
    )


def _apart(node: Node) -> tuple[Dim, Dim, Shape]:
    """Splits the operand's shape into the batch, the channels and the spatial sizes."""
    shape = node.x.dims
    return (shape[0], shape[-1], shape[1:-1]) if _is_channels_last(node) else (shape[0], shape[1], shape[2:])


def _together(node: Node, batch: Dim, channels: Dim, extent: list[Dim]) -> Shape:
    """Joins the batch, the channels and the spatial sizes into a shape in the op's layout."""
    return (batch, *extent, channels) if _is_channels_last(node) else (batch, channels, *extent)


def _by_axis(node: Node, name: str, count: int, default: int = 1) -> list[int]:
    """An argument as a list of ints. A single number is repeated for each of `count` axes."""
    given = node.integers(name) or [default]
    return given * count if len(given) == 1 else given


def stated_sides(node: Node, read: Callable[[Sequence[Dim]], Sides]) -> Sides | None:
    """An op's paddings as `Sliding.sides`. `read` takes a list that has two numbers for each axis."""
    count = len(node.x.dims) - 2
    mode, pads = node.attribute("auto_pad", "padding_algorithm", default=""), _by_axis(node, "paddings", count, 0)
    if mode.startswith("SAME") or mode == "VALID":
        return [(0, 0)] * count if mode == "VALID" else None
    return [(pad, pad) for pad in pads] if len(pads) == count else read(pads)


def slid(node: Node, extent: Shape, window: Shape | list[Dim], sliding: Sliding) -> list[Dim]:
    """The spatial sizes that a window gives as it slides over `extent` with the op's strides, dilations and padding."""
    count = len(extent)
    if len(window) != count:
        raise Mismatch(f"has a window of {len(window)} axes")
    node.along += [size for size, window_size in zip(extent, window, strict=True) if window_size != 1]
    strides, dilations, sides = _by_axis(node, "strides", count), _by_axis(node, "dilations", count), sliding.sides
    for axis, size in enumerate(extent):
        role: Literal["filter", "window"] = "filter" if "filter" in node.operands else "window"
        padding = sum(sides[axis]) if sides else window[axis] - 1
        node.axis_arguments.append(AxisArgument(role, window[axis], size, strides[axis], padding))
    if sides is None:
        if not sliding.is_size_agreed:
            return [node.fresh() for _ in extent]
        return [ceiling(size, stride) for size, stride in zip(extent, strides, strict=True)]
    sizes = []
    for axis, size in enumerate(extent):
        stride, (before, after) = strides[axis], sides[axis]
        room = size + before + after - (window[axis] - 1) * dilations[axis] - 1
        if node.attribute("ceil_mode"):
            room += stride - 1
            if not sliding.may_start_in_padding and isinstance(overhang := room - size - before + 1, int):
                room -= max(0, overhang)
        if sliding.fits_when_too_long and isinstance(room, int) and -stride < room < 0:
            room = 0
        node.at_most(size - room, size)
        sizes.append(room // stride + 1)
    return sizes


def convolution(node: Node, sliding: Sliding) -> Shape:
    (batch, channels, extent), (filters, depth, *window) = _apart(node), node["filter"].dims
    node.same(channels, depth * max(node.attribute("groups", default=1), 1))
    sizes = slid(node, extent, window, sliding)
    node.macs = product([batch, filters, depth, *window, *sizes])
    node.pair_with(_together(node, batch, filters, sizes), "z", "residual_data", broadcasts=False)
    node.pair_with([batch, None, *sizes], "offset", "mask", broadcasts=False)
    return _together(node, batch, filters, sizes)


def transposed_convolution(node: Node, sliding: Sliding) -> Shape:
    (batch, channels, extent), (depth, filters, *window) = _apart(node), node["filter"].dims
    node.same(channels, depth)
    count, sides = len(extent), sliding.sides
    strides, dilations = _by_axis(node, "strides", count), _by_axis(node, "dilations", count)
    extra = _by_axis(node, "output_padding", count, 0)
    if not (sizes := (node.sizes("output_size", "output_shape") or [])[-count:]):
        if sides is None and not sliding.is_size_agreed:
            raise Unknown
        spans = [
            (size - 1) * strides[k] + (window[k] - 1) * dilations[k] + 1 + extra[k] for k, size in enumerate(extent)
        ]
        # To keep the size, it cuts its result down to a multiple of the stride, but never adds to it.
        sizes = [
            minimum(span, extent[k] * strides[k]) if sides is None else span - sum(sides[k])
            for k, span in enumerate(spans)
        ]
    node.macs = product([batch, depth, filters, *window, *extent])
    return _together(node, batch, filters * node.attribute("groups", default=1), sizes)


def pooling(node: Node, sliding: Sliding, is_global: bool) -> list[Result]:
    """A pool over windows, or if it `is_global` over all spatial axes. A second result has the picked indices."""
    batch, channels, extent = _apart(node)
    window = node.sizes("kernel_size", "kernel_shape")
    if is_global or not window:
        sizes: list[Dim] = [1] * len(extent)
    else:
        sizes = window if node.attribute("adaptive") else slid(node, extent, window, sliding)
    return [_together(node, batch, channels, sizes)] * 2


def unfold(node: Node, sliding: Sliding) -> Shape:
    """Lays each window out as a column."""
    (batch, channels, extent), window = _apart(node), node.sizes("kernel_sizes") or []
    return batch, product([channels, *window]), product(slid(node, extent, window, sliding))


def _resized(node: Node, size: Dim, scale: Any) -> Dim:
    if isinstance(scale, int | float):
        found: Dim | None = whole(scaled(size, scale))
        return node.fresh() if found is None else found
    return size * scale if isinstance(scale, Expr) else node.fresh()


@rule("resize upsample")
def _resize(node: Node) -> Shape:
    shape = list(node.x.dims)
    axes, sizes = node.integers("axes") or range(len(shape)), node.sizes("sizes")
    if sizes and node.attribute("keep_aspect_ratio_policy", default="stretch") != "stretch":
        sizes = [node.fresh() for _ in sizes]
    for place, axis in enumerate(axes):
        shape[axis] = sizes[place] if sizes else _resized(node, shape[axis], (node.elements("scales") or [])[place])
    return tuple(shape)


@rule("nearest_interp linear_interp bilinear_interp bicubic_interp trilinear_interp")
def _interpolation(node: Node) -> Shape:
    batch, channels, extent = _apart(node)
    if not (sizes := node.sizes("size_tensor", "out_size")):
        scales = node.elements("scale_tensor", "scale")
        if scales and all(scale is None or scale > 0 for scale in scales):
            sizes = [_resized(node, size, scale) for size, scale in zip(extent, scales * len(extent), strict=False)]
        else:
            sizes = [node.attribute(name) for name in ("out_d", "out_h", "out_w")[-len(extent) :]]
    return _together(node, batch, channels, sizes)


@rule("grid_sample")
def _grid_sample(node: Node) -> Shape:
    grid = node["grid"].dims
    return node.same(node.x.dims[0], grid[0]), node.x.dims[1], *grid[1:-1]


@rule("roi_align roi_pool")
def _regions(node: Node) -> Shape:
    height, width = node.attribute("pooled_shape") or (
        node.attribute(f"pooled_{side}", f"output_{side}", default=1) for side in ("height", "width")
    )
    return (node.get("rois", "boxes") or Tensor()).dims[0], node.x.dims[1], height, width
