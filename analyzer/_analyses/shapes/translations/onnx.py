"""What ONNX means by its ops' arguments, where that differs from other dialects. `node.version` is the opset."""

from analyzer._analyses.shapes.algebra import Dim, product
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
    if stated := node.attribute("output_dtype", "output_datatype"):
        return _DTYPE_BY_CODE.get(stated)
    if node.kind == "dequantize_linear":
        return node["x_scale"].dtype
    if node.kind in ("quantize_linear", "dynamic_quantize_linear"):
        return "uint8"  # unless it has a zero point, whose type the catalog gives it
    if node.kind == "qgemm":
        return (node.get("output_zero_point") or Tensor(dtype="float32")).dtype
    return "int64" if node.kind in _GIVING_INT64 else None


ONNX = Translation(
    outranks_file=True,
    is_strict_about_ranks=True,
    version_property="opset:ai.onnx",
    result_dtype=_result_dtype,
    uses_catalog_defaults=False,
    stacks_loop_results=True,
    scans_batches_until=8,
    repeating_kinds=("beam_search", "whisper_beam_search", "greedy_search", "sampling"),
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


@translates("prelu")
def _prelu(node: Node) -> Shape:
    node.pair_with(shape := node.x.dims, "alpha")
    return *(node["alpha"].shape or ())[: -len(shape) or None], *shape  # onnxruntime broadcasts both ways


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


@translates("torch_embedding")
def _embedding(node: Node) -> Shape:
    return *node["indices"].dims, node["weight"].dims[1]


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
    if node.domain:  # onnxruntime's own takes a list, and does not say where each first stands
        node.expect("x", (None,))
        return [shape, node.x.dims, shape]
    if node.attribute("axis") is None:
        return [shape, shape, (product(node.x.dims),), shape]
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


@translates("expand_dims")
def _expand_dims(node: Node) -> Tensor:
    return layout.unsqueeze(node, counts_in_result=True)


@translates("center_crop_pad")
def _center_crop_pad(node: Node) -> Shape:
    shape = list(node["input_data"].dims)
    for axis, size in zip(node.integers("axes") or range(len(shape)), node.sizes("shape") or (), strict=True):
        shape[axis] = size
    return tuple(shape)


@translates("det")
def _determinant(node: Node) -> Shape:
    node.same(*node.x.dims[-2:])
    return node.x.dims[:-2]


@translates("nll_loss")
def _negative_log_likelihood(node: Node) -> Shape:
    return (node.x.dims[0], *node.x.dims[2:]) if node.attribute("reduction") == "none" else ()


@translates("swiglu geglu")
def _gated_unit(node: Node) -> Shape:
    gate, up = (tensors[0].dims for tensors in node.operands.values())
    return node.broadcast(gate, up)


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


def convolution(node: Node) -> Shape:
    return windows.convolution(node, Sliding(_sides(node), may_start_in_padding=False, fits_when_too_long=False))


translates(windows.CONVOLUTIONS)(convolution)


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


@translates("unpool")
def _max_unpool(node: Node) -> Shape:
    batch, channels, *extent = node.x.dims
    strides, sides = node.integers("strides") or [1] * len(extent), node.integers("pads") or [0, 0] * len(extent)
    axes = zip(extent, strides, node.integers("kernel_shape") or [], layout.befores_then_afters(sides), strict=True)
    sizes = ((size - 1) * stride + window - sum(both) for size, stride, window, both in axes)
    return tuple(node.sizes("output_shape") or (batch, channels, *sizes))


translates("lstm gru rnn dynamic_quantize_lstm")(products.one_layer_of_cells)

# Signals. The last axis of one has its real and imaginary parts.


@translates("stft")
def _short_time_fourier_transform(node: Node) -> Shape:
    batch, length = node.x.dims[:2]
    window = node.get("window")
    (step,), (frame,) = (
        node.sizes("frame_step") or [],
        node.sizes("frame_length") or [window.dims[0] if window else length],
    )
    node.at_most(frame, length)
    node.along.append(length)
    return batch, (length - frame) // step + 1, frame // 2 + 1 if node.attribute("onesided", default=1) else frame, 2


@translates("dft")
def _fourier_transform(node: Node) -> Shape:
    shape = list(node.x.dims)
    axis = node.axis(len(shape), default=-2 if node.version >= 20 else 1)
    is_one_sided, is_inverse = node.attribute("onesided"), node.attribute("inverse")
    gives_real = bool(is_one_sided and is_inverse)
    node.along.append(shape[axis])
    (length,) = node.sizes("dft_length") or [2 * (shape[axis] - 1) if gives_real else shape[axis]]
    shape[axis] = length // 2 + 1 if is_one_sided and not is_inverse else length
    return *shape[:-1], 1 if gives_real else 2


@translates("mel_weight_matrix")
def _mel_weight_matrix(node: Node) -> Shape:
    (length,), (bins,) = node.sizes("dft_length") or [], node.sizes("num_mel_bins") or []
    return length // 2 + 1, bins


@translates("col2_im")
def _columns_to_image(node: Node) -> Shape:
    batch, columns, _ = node.x.dims
    block: Dim = product(node.sizes("block_shape") or ())
    node.same(columns, columns // block * block)
    return batch, columns // block, *(node.sizes("image_shape") or ())
