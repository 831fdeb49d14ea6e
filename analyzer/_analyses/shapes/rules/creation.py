"""Shape rules for ops that make a tensor from sizes, ops that give sizes, and the box ops of detection."""

import math
from typing import Any

from analyzer._analyses.shapes.algebra import Expr, ceiling, lowest, maximum, product
from analyzer._analyses.shapes.node import Node, Result, Shape, Tensor, Unknown, rule


def filled(shape: Shape, element: Any) -> Tensor:
    """A tensor of this shape that holds one element everywhere. `element` is None if it is not known."""
    room = Tensor(shape).array  # None unless the shape is small enough for its elements to be followed
    return Tensor(shape, None if room is None or element is None else (element,) * room.size)


def listed(value: Any) -> Tensor:
    """The tensor that an attribute holds as a number, a list, or the digest of a tensor."""
    if isinstance(value, dict):  # only its digest is kept
        return Tensor(tuple(value["shape"]))
    return Tensor((len(value),), tuple(value)) if isinstance(value, list) else Tensor((), (value,))


@rule("full ones zeros empty gaussian uniform randint truncated_gaussian_random")
def _full(node: Node) -> Tensor:
    (element,) = node.elements("value") or [None]
    if "value" not in node.operands and (text := node.attribute("str_value")):
        element = float(text)
    return filled(tuple(node.sizes("shape") or ()), element)


@rule("full_int_array")
def _int_array(node: Node) -> Tensor:
    return listed(node.attribute("value"))


@rule("assign_value")
def _assign_value(node: Node) -> Tensor:
    stated = (value for name, value in node.attributes.items() if name.endswith("values") and value)
    values = next(stated, None)
    return Tensor(tuple(node.sizes("shape") or ()), tuple(values) if isinstance(values, list) else None)


@rule("full_like")
def _full_like(node: Node) -> Tensor:
    return filled(node.x.dims, (node.elements("value") or [None])[0])


@rule("full_batch_size_like uniform_random_batch_size_like")
def _like_a_batch(node: Node) -> Shape:
    shape = node.sizes("shape") or []
    shape[node.attribute("output_dim_idx", default=0)] = node.x.dims[node.attribute("input_dim_idx", default=0)]
    return tuple(shape)


@rule("shape shape64")
def _shape(node: Node) -> Tensor:
    dims = node.x.dims[node.attribute("start") : node.attribute("end")]
    return Tensor((len(dims),), dims)


@rule("numel")
def _numel(node: Node) -> Tensor:
    return Tensor((), (product(node.x.dims),))


@rule("arange")
def _range(node: Node) -> Tensor:
    given = [(node.elements(*names) or [None])[0] for names in (["start"], ["end", "limit"], ["step", "delta"])]
    start, end, step = (int(n) if isinstance(n, float) and n.is_integer() else n for n in given)
    if all(isinstance(number, int | float) for number in given):
        count = max(0, math.ceil((end - start) / step))
        is_followed = Tensor((count,)).array is not None
        data = tuple(start + place * step for place in range(count)) if is_followed else None
        return Tensor(
            (count,),
            data,
            top=start + (count - 1) * step if isinstance(start + step, int) and step > 0 and count else None,
        )
    if not (isinstance(step, int) and isinstance(start, int | Expr) and isinstance(end, int | Expr)):
        return Tensor((node.fresh(),))
    length = maximum(0, ceiling(end - start, step) if step > 0 else ceiling(start - end, -step))
    return Tensor((length,), top=end - 1 if step == 1 and lowest(length) > 0 else None)


@rule("linspace")
def _linspace(node: Node) -> Shape:
    return tuple(node.sizes("number", "num") or ())


@rule("eye")
def _eye(node: Node) -> Shape:
    (rows,), (columns,) = node.sizes("num_rows") or [], node.sizes("num_columns") or [-1]
    return rows, rows if columns == -1 else columns


@rule("hann_window hamming_window blackman_window")
def _window(node: Node) -> Shape:
    return tuple(node.sizes("size") or ())


def one_hot(node: Node, indices: Shape) -> Shape:
    """Adds an axis for the classes to the shape of the indices.

    It is no rule itself, since dialects differ in what that shape is. Their rules in `translations` call it.
    """
    (depth,) = node.sizes("depth", "num_classes") or []
    axis = node.axis(len(indices) + 1, default=-1)
    return *indices[:axis], depth, *indices[axis:]


@rule("meshgrid")
def _meshgrid(node: Node) -> list[Result]:
    (axes,) = node.operands.values()
    return [[Tensor(tuple(product(axis.dims) for axis in axes))] * len(axes)]


@rule("affine_grid")
def _affine_grid(node: Node) -> Shape:
    batch, _, *extent = node.sizes("size", "output_shape") or []
    node.paired += [(batch, dim) for dim in ((node.get("theta") or node.x).shape or ())[:1]]
    return batch, *extent, len(extent)


@rule("prior_box")
def _prior_box(node: Node) -> list[Result]:
    ratios = [1.0]
    for ratio in node.attribute("aspect_ratios", default=[]):
        if all(abs(ratio - known) >= 1e-6 for known in ratios):
            ratios += [ratio, 1 / ratio] if node.attribute("flip") else [ratio]
    count = len(ratios) * len(node.attribute("min_sizes")) + len(node.attribute("max_sizes", default=[]))
    return [(*node["input"].dims[2:], count, 4)] * 2


@rule("yolo_box")
def _yolo_box(node: Node) -> list[Result]:
    batch, _, height, width = node.x.dims
    boxes = len(node.attribute("anchors")) // 2 * height * width
    return [(batch, boxes, 4), (batch, boxes, node.attribute("class_num"))]


@rule("box_coder")
def _box_coder(node: Node) -> Shape:
    if node.attribute("code_type") != "decode_center_size":
        raise Unknown
    return node["target_box"].dims


@rule("multiclass_nms3 multiclass_nms matrix_nms")
def _nms_by_class(node: Node) -> list[Result]:
    """The shapes of the kept boxes with their labels and scores, of their indices, and of their count per image."""
    count, boxes = node.fresh(), node["bboxes"].dims
    return [(count, boxes[-1] + 2), (count, 1), boxes[:1] if len(node["scores"].dims) == 3 else None]
