"""Shape rules for ops over the spatial axes: convolutions, pooling and resizing."""

from typing import Any, Literal

from analyzer._analyses.shapes.algebra import Dim, Expr, ceiling, product
from analyzer._analyses.shapes.node import AxisArgument, Mismatch, Node, Result, Shape, Tensor, Unknown, rule
from analyzer._analyses.shapes.rules.elementwise import scaled, whole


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


def _paddings(node: Node, count: int) -> list[int] | None:
    """The padding of each spatial axis, both sides together. None where the op pads to keep the size."""
    mode, pads = node.attribute("auto_pad", "padding_algorithm", default=""), _by_axis(node, "paddings", count, 0)
    if mode.startswith("SAME") or mode == "VALID":
        return [0] * count if mode == "VALID" else None
    if len(pads) == count:
        return [2 * pad for pad in pads]
    return [pads[k] + pads[k + count] if node.opset else pads[2 * k] + pads[2 * k + 1] for k in range(count)]


def _slid(node: Node, extent: Shape, window: Shape | list[Dim]) -> list[Dim]:
    """The spatial sizes that a window gives as it slides over `extent` with the op's strides, dilations and padding."""
    count = len(extent)
    if len(window) != count:
        raise Mismatch(f"has a window of {len(window)} axes")
    node.along += [size for size, window_size in zip(extent, window, strict=True) if window_size != 1]
    strides, dilations, pads = (
        _by_axis(node, "strides", count),
        _by_axis(node, "dilations", count),
        _paddings(node, count),
    )
    for axis, size in enumerate(extent):
        role: Literal["filter", "window"] = "filter" if "filter" in node.operands else "window"
        padding = pads[axis] if pads else window[axis] - 1
        node.axis_arguments.append(AxisArgument(role, window[axis], size, strides[axis], padding))
    if pads is None:
        if node.opset and "pool" in node.kind and set(dilations) != {1}:
            return [node.fresh() for _ in extent]  # onnxruntime pads for the window without its gaps, and ONNX with
        return [ceiling(size, stride) for size, stride in zip(extent, strides, strict=True)]
    sizes = []
    for axis, size in enumerate(extent):
        stride, room = strides[axis], size + pads[axis] - (window[axis] - 1) * dilations[axis] - 1
        if node.attribute("ceil_mode"):
            room += stride - 1
            if node.opset:  # a window may not start in the padding at the end
                overhang = room - size - (node.integers("paddings") or [0] * count)[axis] + 1
                room -= max(0, overhang) if isinstance(overhang, int) else 0
        # Runtimes divide towards zero, but for onnxruntime's convolutions.
        if isinstance(room, int) and -stride < room < 0 and not (node.opset and "conv" in node.kind):
            room = 0
        node.at_most(size - room, size)
        sizes.append(room // stride + 1)
    return sizes


@rule(
    "conv1d conv2d conv3d depthwise_conv2d conv_integer qlinear_conv fused_conv fused_conv2d fused_conv3d "
    "fused_conv2d_add_act deformable_conv"
)
def _convolution(node: Node) -> Shape:
    (batch, channels, extent), (filters, depth, *window) = _apart(node), node["filter"].dims
    node.same(channels, depth * max(node.attribute("groups", default=1), 1))
    sizes = _slid(node, extent, window)
    node.macs = product([batch, filters, depth, *window, *sizes])
    node.pair_with(_together(node, batch, filters, sizes), "z", "residual_data", broadcasts=False)
    node.pair_with([batch, None, *sizes], "offset", "mask", broadcasts=False)
    return _together(node, batch, filters, sizes)


@rule("conv1d_transpose conv2d_transpose conv3d_transpose depthwise_conv2d_transpose")
def _transposed(node: Node) -> Shape:
    (batch, channels, extent), (depth, filters, *window) = _apart(node), node["filter"].dims
    node.same(channels, depth)
    count, pads = len(extent), _paddings(node, len(extent))
    strides, dilations = _by_axis(node, "strides", count), _by_axis(node, "dilations", count)
    extra = _by_axis(node, "output_padding", count, 0)
    if not (sizes := (node.sizes("output_size", "output_shape") or [])[-count:]):
        if pads is None and not node.opset:
            raise Unknown
        sizes = [
            size * strides[k]
            if pads is None
            else (size - 1) * strides[k] - pads[k] + (window[k] - 1) * dilations[k] + 1 + extra[k]
            for k, size in enumerate(extent)
        ]
    node.macs = product([batch, depth, filters, *window, *extent])
    return _together(node, batch, filters * node.attribute("groups", default=1), sizes)


@rule(
    "pool1d pool2d pool3d lp_pool1d lp_pool2d lp_pool3d global_lp_pool max_pool2d_with_index max_pool3d_with_index "
    "qlinear_average_pool qlinear_global_average_pool nhwc_max_pool"
)
def _pooling(node: Node) -> list[Result]:
    batch, channels, extent = _apart(node)
    window = node.sizes("kernel_size", "kernel_shape")
    node.attributes = {"paddings": node.attribute("pads"), **node.attributes}
    if node.attribute("global_pooling") or "Global" in node.op_type or not window:
        sizes: list[Dim] = [1] * len(extent)
    else:
        sizes = window if node.attribute("adaptive") else _slid(node, extent, window)
    return [_together(node, batch, channels, sizes)] * 2


@rule("unfold")
def _unfold(node: Node) -> Shape:
    (batch, channels, extent), window = _apart(node), node.sizes("kernel_sizes") or []
    pads = _by_axis(node, "paddings", 4, 0)
    node.attributes = {**node.attributes, "paddings": [pads[0], pads[2], pads[1], pads[3]]}
    return batch, product([channels, *window]), product(_slid(node, extent, window))


def _resized(node: Node, size: Dim, scale: Any) -> Dim:
    if isinstance(scale, int | float):
        found: Dim = whole(scaled(size, scale))
        return found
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
