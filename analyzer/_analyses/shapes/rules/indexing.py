"""Shape rules for ops that pick or overwrite elements: slices, gathers, scatters and the like."""

from contextlib import suppress
from typing import Any

import numpy as np

from analyzer._analyses.shapes.algebra import Dim, Expr, ceiling, lowest, maximum, minimum, product
from analyzer._analyses.shapes.node import AxisArgument, Node, Result, Shape, Tensor, Unknown, computed_from, rule

_TO_THE_END = 10**9  # exporters write 2**31 - 1, 2**63 - 1 or this


def _place(index: Any, size: Dim, first: int, last: Dim) -> Dim | None:
    """Where a slice starts or ends, between `first` and `last`."""
    if isinstance(index, float):
        index = int(index)
    if isinstance(index, int) and abs(index) >= _TO_THE_END:
        return last if index > 0 else first
    if not isinstance(index, int | Expr) or (lowest(index) < 0 and lowest(-index) <= 0):
        return None
    return minimum(index, last) if lowest(index) >= 0 else maximum(index + size, first)


def slice_length(node: Node, size: Dim, start: Any, end: Any, step: Any) -> Dim:
    """The length of a slice along an axis of `size`, or a fresh name if its bounds are not known."""
    if isinstance(step, int) and step:
        low, high = (0, size) if step > 0 else (-1, size - 1)
        first, last = _place(start, size, 0, high), _place(end, size, low, high)
        if first is not None and last is not None:
            return maximum(0, ceiling(last - first, step) if step > 0 else ceiling(first - last, -step))
    return node.fresh()


def _note_bounds(node: Node, size: Dim, start: Any, end: Any, step: Any) -> None:
    """Records a slice's literal start, end and step, for an edit of sizes to judge."""
    bounds = AxisArgument("position", start, size), AxisArgument("end", end, size), AxisArgument("step", step, size)
    node.axis_arguments += [
        bound for bound in bounds if isinstance(bound.number, int) and abs(bound.number) < _TO_THE_END
    ]


@rule("slice strided_slice dynamic_slice")
def _slice(node: Node) -> Tensor:
    x = node.get("input", "x", "data") or node.x
    shape, starts, ends = list(x.dims), node.elements("starts") or [], node.elements("ends") or []
    axes = [node.normalized_axis(axis, len(shape)) for axis in node.integers("axes") or range(len(starts))]
    steps = node.elements("steps", "strides") or [1] * len(axes)
    dropped = node.attribute("decrease_axis", default=[])
    windows = [slice(None)] * len(shape)
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        if axis in dropped and isinstance(start, int):  # an index, whose end may be 0 for the last
            node.at_most(start + 1 if start >= 0 else -start, shape[axis])
            end = start + 1 or _TO_THE_END
        _note_bounds(node, shape[axis], start, None if axis in dropped else end, step)
        size, shape[axis] = shape[axis], 1 if axis in dropped else slice_length(node, shape[axis], start, end, step)
        node.along += [size] * (shape[axis] != size or step != 1)
        windows[axis] = slice(start, end, step)
    kept = tuple(dim for axis, dim in enumerate(shape) if axis not in dropped)
    if not all(isinstance(part, int) for part in (*starts, *ends, *steps)):
        return Tensor(kept)
    return computed_from(kept, lambda array: array[tuple(windows)], x)._replace(top=None)


def _check_positions(node: Node, index: Tensor, size: Dim) -> None:
    """Demands that an axis of `size` be long enough for the known elements of an index."""
    known = [element for element in index.data or () if isinstance(element, int)]
    if index.top is not None:
        node.at_most(index.top + 1, size)
    elif known:
        node.at_most(max(max(known) + 1, -min(known)), size)


def gather(node: Node, picked: Shape) -> Tensor:
    """Looks up an index along one axis, which `picked` replaces in the result."""
    x, index = node.x, node["index"]
    axis = node.axis(len(x.dims))
    _check_positions(node, index, x.dims[axis])
    node.indexed.append(x.dims[axis])
    shape = (*x.dims[:axis], *picked, *x.dims[axis + 1 :])
    if not index.data or not all(isinstance(element, int) for element in index.data):
        return Tensor(shape)
    return computed_from(shape, lambda array: array.take(index.data, axis), x)._replace(top=None)


def embedding(node: Node, picked: Shape) -> Tensor:
    """Looks up a row of a table for each id. `picked` is the shape that the ids give to the result."""
    table = node["weight"]
    _check_positions(node, node["x"], table.dims[0])
    return Tensor((*picked, table.dims[1]), dtype=table.dtype)


@rule("embed_layer_normalization")
def _embedding_with_norm(node: Node) -> list[Result]:
    ids = node["input_ids"].dims
    shape = (*ids, node["word_embedding"].dims[1])
    node.pair_with(ids, "segment_ids", "mask", broadcasts=False)
    node.pair_with(ids, "position_ids")
    if "position_ids" not in node.operands and (table := node["position_embedding"].shape):
        node.at_most(ids[1], table[0])
    return [Tensor(shape, dtype=node["word_embedding"].dtype), ids[:1], shape]


@rule("gather_nd")
def _gather_nd(node: Node) -> Shape:
    *leading, depth = node["index"].dims
    if not isinstance(depth, int):
        raise Unknown
    shared = node.attribute("batch_dims", default=0)
    if depth == 1:
        _check_positions(node, node["index"], node.x.dims[shared])
    node.indexed += node.x.dims[shared : shared + depth]
    node.paired += zip(leading[:shared], node.x.dims, strict=False)
    return *leading, *node.x.dims[shared + depth :]


def _along_axis(node: Node, x: Tensor, index: Tensor) -> int:
    """Returns the axis that the op indexes, and pairs each other axis of the index with that of the data."""
    axis = node.axis(len(x.dims), default=node.kind == "index_sample")
    node.indexed = [x.dims[axis]]
    node.paired += [pair for place, pair in enumerate(zip(index.dims, x.dims, strict=True)) if place != axis]
    return axis


def take_along_axis(node: Node, broadcasts: bool) -> Shape:
    """Picks an element for each one of the index. Unless it `broadcasts` them, the index must fit into the data."""
    x, index = node.get("arr") or node.x, node.get("indices", "index") or Tensor()
    if not broadcasts:
        _check_positions(node, index, x.dims[_along_axis(node, x, index)])
        for dim, size in node.paired:
            node.at_most(dim, size)
    elif x.shape is not None and len(x.shape) == len(index.dims):
        _along_axis(node, x, index)
    return index.dims


@rule("scatter scatter_nd scatter_nd_add put_along_axis index_put index_add set_value set_value_with_tensor")
def _write(node: Node) -> Shape:
    x = node.get("x", "input", "arr", "data") or node.x
    with suppress(Unknown, ValueError, LookupError):  # the result has that shape, whatever is known of the rest
        _note_places(node, x)
    return x.dims


def _note_places(node: Node, x: Tensor) -> None:
    """Records which axes of `x` a write indexes or slices, and which sizes of its updates go with those of `x`."""
    index = node.get("indices", "index") or Tensor()
    values = node.get("updates", "values", "value", "add_value") or Tensor()
    if node.kind == "put_along_axis":
        _along_axis(node, x, index)
        _along_axis(node, x, values)
    elif node.kind.startswith("scatter_nd"):
        *leading, depth = index.dims
        node.indexed += x.dims[: depth if isinstance(depth, int) else None]
        node.paired += zip(values.dims, (*leading, *x.dims[len(node.indexed) :]), strict=True)
    elif node.kind == "index_put":
        node.indexed += x.dims[: len(node.operands["indices"]) * (index.dtype != "bool")]
    elif node.kind in ("scatter", "index_add"):
        axis = node.axis(len(x.dims))
        node.indexed.append(x.dims[axis])
        node.pair_with([*x.dims[:axis], index.dims[0], *x.dims[axis + 1 :]], "updates", "add_value", broadcasts=False)
    else:
        sliced = [node.normalized_axis(axis, len(x.dims)) for axis in node.attribute("axes", default=[])]
        dropped = node.attribute("decrease_axes", default=[])
        node.along += [x.dims[axis] for axis in sliced]
        starts, ends, steps = (node.elements(name, f"{name}_tensor_list") or [] for name in ("starts", "ends", "steps"))
        for axis, start, end, step in zip(sliced, starts, ends, steps or [1] * len(sliced), strict=False):
            _note_bounds(node, x.dims[axis], start, None if axis in dropped else end, step)
        kept = [(axis, dim) for axis, dim in enumerate(x.dims) if axis not in dropped]
        aligned = zip(kept[::-1], values.dims[::-1], strict=False)
        node.paired += [(dim, update_dim) for (axis, dim), update_dim in aligned if axis not in sliced]


@rule("topk kthvalue")
def _top(node: Node) -> list[Result]:
    shape, (count,) = list(node.x.dims), node.sizes("k") or []
    axis = node.axis(len(shape), default=-1)
    node.at_most(count, shape[axis])
    node.along.append(shape[axis])
    node.axis_arguments.append(AxisArgument("count", count, shape[axis]))
    shape[axis : axis + 1] = [count] if node.kind == "topk" else [1] * bool(node.attribute("keepdim"))
    return [tuple(shape), tuple(shape)]


def nonzero_count(node: Node) -> Dim:
    """How many elements of the operand are not zero."""
    data = node.x.data
    return int(np.count_nonzero(data)) if data and all(isinstance(e, int | float) for e in data) else node.fresh()


def selection(node: Node) -> Shape:
    """The shape of a selection whose count depends on data: flat, or along one axis if the op names one."""
    if node.attribute("axis") is None:
        if (shape := node.x.shape) is not None:
            node.pair_with(shape, "mask")
            node.pair_with([product(shape)], "condition", broadcasts=False)
        return (node.fresh(),)
    axis = node.axis(len(node.x.dims))
    node.pair_with([node.x.dims[axis]], "condition", broadcasts=False)
    return *node.x.dims[:axis], node.fresh(), *node.x.dims[axis + 1 :]


rule("masked_select compress")(selection)
