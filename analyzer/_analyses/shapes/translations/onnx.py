"""What ONNX means by its ops' arguments, where that differs from other dialects. `node.version` is the opset."""

from analyzer._analyses.shapes.node import COMMON_RULES, Node, Result, Shape, Tensor
from analyzer._analyses.shapes.rules import creation, elementwise, indexing, layout, products, windows
from analyzer._analyses.shapes.rules.windows import Sliding
from analyzer._analyses.shapes.translations.translation import Translation

_GIVING_INT64 = {"shape", "numel", "argmax", "argmin", "nonzero", "nms", "array_length"}
_DTYPE_NAMES = "float32 uint8 int8 uint16 int16 int32 int64 string bool float16 float64"
_DTYPE_BY_CODE = dict(enumerate(_DTYPE_NAMES.split(), 1))


def _result_dtype(node: Node) -> str | None:
    if node.kind == "cast":
        return _DTYPE_BY_CODE.get(node.attribute("to"))
    return "int64" if node.kind in _GIVING_INT64 else None


ONNX = Translation(
    outranks_file=True,
    is_strict_about_ranks=True,
    version_property="opset:ai.onnx",
    result_dtype=_result_dtype,
    uses_catalog_defaults=False,
    stacks_loop_results=True,
    scans_batches_until=8,
    has_extensible_indices=True,
)
ONNX.adopt(COMMON_RULES)
translates = ONNX.rules.of

# Creation


@translates("full")
def _constant(node: Node) -> Shape | Tensor | list[Result]:
    if node.op_type != "Constant":
        return COMMON_RULES["full"](node)
    return creation.listed(next(value for name, value in node.attributes.items() if name.startswith("value")))


@translates("full_with_tensor")
def _constant_of_shape(node: Node) -> Tensor:
    stated = node.attribute("value", default=0.0)
    element = stated[0] if isinstance(stated, list) else None if isinstance(stated, dict) else stated
    return creation.filled(tuple(node.sizes("value") or ()), element)


@translates("one_hot")
def _one_hot(node: Node) -> Shape:
    return creation.one_hot(node, node.x.dims)


@translates("nms")
def _non_max_suppression(node: Node) -> Shape:
    return node.fresh(), 3  # a sample, a class and a box


@translates("create_array")
def _sequence_empty(node: Node) -> Tensor:
    return Tensor(items=())


@translates("array_length")
def _sequence_length(node: Node) -> Tensor:
    return Tensor((), None if node.x.items is None else (len(node.x.items),))


# Norms, reductions and losses


@translates("softmax log_softmax hardmax")
def _softmax(node: Node) -> Shape | Tensor | list[Result]:
    if node.version >= 13:
        return COMMON_RULES[node.kind](node)
    shape = (node.get("x", "input") or node.x).dims
    node.along += shape[node.attribute("axis", default=1) :]  # older opsets take all these axes as one
    return shape


@translates("dropout")
def _dropout(node: Node) -> list[Result]:
    return [node.x.dims, node.x.dims]


@translates("group_norm")
def _group_norm(node: Node) -> list[Result]:
    return elementwise.channel_norm(node, scales_each_channel=False)  # opset 18 scales each group


@translates("layer_norm rms_norm simplified_layer_normalization")
def _layer_norm(node: Node) -> list[Result]:
    axis = node.axis(len(node.x.dims), "begin_norm_axis", "axis", default=-1)
    shape = elementwise.layer_norm(node, axis, broadcasts_scale=True)
    statistics = (*shape[:axis], *[1] * (len(shape) - axis))
    return [shape, statistics, statistics]


@translates(elementwise.REDUCTIONS)
def _reduction(node: Node) -> Tensor:
    return elementwise.reduction(node, keeps=node.attribute("keepdim", "keepdims", default=True))


@translates("cross_entropy_with_softmax")
def _softmax_cross_entropy_loss(node: Node) -> list[Result]:
    batch, classes, *extent = node.x.dims
    node.pair_with((batch, *extent), "labels", "label", broadcasts=False)
    node.pair_with([classes], "weights", broadcasts=False)
    return [(batch, *extent) if node.attribute("reduction") == "none" else (), node.x.dims]


# Indexing


@translates("gather index_select")
def _gather(node: Node) -> Tensor:
    return indexing.gather(node, node["index"].dims)


@translates("take_along_axis")
def _gather_elements(node: Node) -> Shape:
    return indexing.take_along_axis(node, broadcasts=False)


@translates("nonzero")
def _non_zero(node: Node) -> Tensor:
    return Tensor((len(node.x.dims), indexing.nonzero_count(node))) if node.x.dims else Tensor()


@translates("unique")
def _unique(node: Node) -> list[Result]:
    """The results are the values, where each first stands, where each element went, and the counts."""
    shape = indexing.selection(node)
    if node.attribute("axis") is None:
        return [shape, shape, None, shape]
    axis = node.axis(len(shape))
    return [shape, (shape[axis],), (node.x.dims[axis],), (shape[axis],)]


# Layout


@translates("flatten")
def _flatten(node: Node) -> Tensor:
    return layout.flatten_to_matrix(node, node.attribute("axis", default=1))


@translates("squeeze")
def _squeeze(node: Node) -> Tensor:
    return layout.squeeze(node, keeps_longer_axes=False)


@translates("unsqueeze")
def _unsqueeze(node: Node) -> Tensor:
    return layout.unsqueeze(node, counts_in_result=True)


@translates("expand")
def _expand(node: Node) -> Tensor:
    return layout.expand(node, node.broadcast(node.x.dims, tuple(node.sizes("shape") or ())))


@translates("pad")
def _pad(node: Node) -> Shape:
    sides = layout.befores_then_afters(node.sizes("pads", "paddings") or [])
    return layout.pad(node, node.integers("axes") or range(len(node.x.dims)), sides)


# Windows and recurrent cells


def _sides(node: Node) -> layout.Sides | None:
    return windows.stated_sides(node, layout.befores_then_afters)


@translates(windows.CONVOLUTIONS)
def _convolution(node: Node) -> Shape:
    return windows.convolution(node, Sliding(_sides(node), may_start_in_padding=False, fits_when_too_long=False))


@translates(windows.TRANSPOSED_CONVOLUTIONS)
def _transposed_convolution(node: Node) -> Shape:
    return windows.transposed_convolution(node, Sliding(_sides(node)))


@translates(windows.POOLS)
def _pooling(node: Node) -> list[Result]:
    node.attributes = {"paddings": node.attribute("pads"), **node.attributes}  # as onnxruntime's own pools name them
    # To keep the size, onnxruntime pads for a window without its gaps, and ONNX for one with them.
    has_gaps = set(node.integers("dilations") or [1]) != {1}
    sliding = Sliding(_sides(node), may_start_in_padding=False, is_size_agreed=not has_gaps)
    return windows.pooling(node, sliding, is_global="Global" in node.op_type)


translates("lstm gru rnn dynamic_quantize_lstm")(products.one_layer_of_cells)
