"""What onnxruntime demands of the operands that decide no result, such as a bias, a scale or a mask.

Each check states only what the runtime refuses. tests/analyses/test_wrong_sizes.py lets it judge them.
"""

from functools import partial

from analyzer._analyses.shapes.algebra import Dim, ceiling, lowest, product
from analyzer._analyses.shapes.node import Mismatch, Node, Tensor
from analyzer._analyses.shapes.rules import attention, elementwise, layout, windows
from analyzer._analyses.shapes.translations.onnx import ONNX, convolution
from analyzer._analyses.shapes.translations.onnxruntime import expert_bits, unpacked_table

checks = ONNX.checks.of


def _expect_single(node: Node, *roles: str) -> None:
    """Demands that each of these operands be a scalar or a list of one."""
    for role in roles:
        node.expect(role, (), (1,))


def _expect_multiple(node: Node, dim: Dim, factor: Dim) -> None:
    node.same(dim, dim // factor * factor)


def _quantization_roles(node: Node) -> list[str]:
    return [role for role in node.operands if role.endswith(("scale", "zero_point"))]


# Norms and activations


@checks("layer_norm rms_norm simplified_layer_normalization")
def _layer_norm(node: Node) -> None:
    for role in ("scale", "bias"):
        node.expect_broadcast(role, node.x.dims)


@checks("batch_norm instance_norm")
def _channel_norm(node: Node) -> None:
    per_channel = node.x.dims[1:2] if node.attribute("spatial", default=1) else node.x.dims[1:]
    for role in ("scale", "bias", "mean", "variance"):
        node.expect(role, per_channel or (1,))


@checks("group_norm")
def _group_norm(node: Node) -> None:
    is_last = node.domain and node.attribute("channels_last", default=1)
    channels, groups = node.x.dims[-1 if is_last else 1], node.attribute("groups")
    _expect_multiple(node, channels, groups)
    for role in ("scale", "bias"):
        node.expect_elements(role, channels, groups, 1)


@checks("skip_layer_normalization skip_simplified_layer_normalization")
def _skip_norm(node: Node) -> None:
    shape = node.x.dims
    node.expect("skip", shape[-2:], (None, *shape[-2:]))
    node.expect("scale", shape[-1:])
    for bias in node.operands.get("bias", ()):
        node.same(product(bias.dims), shape[-1])


@checks("embed_layer_normalization")
def _embedding_with_norm(node: Node) -> None:
    node.expect("input_ids", (None, None))
    (batch, length), width = node["input_ids"].dims, node["word_embedding"].dims[1]
    node.expect("position_ids", (batch, length), (1, length))
    for role in ("segment_ids", "mask"):
        node.expect(role, (batch, length))
    for role in ("position_embedding", "segment_embedding"):
        node.expect(role, (None, width))
    for role in ("scale", "bias"):
        node.expect(role, (width,))


@checks("bias_gelu fast_gelu")
def _activation_with_a_bias(node: Node) -> None:
    node.expect("b" if node.kind == "bias_gelu" else "bias", node.x.dims[-1:])


@checks("prelu")
def _prelu(node: Node) -> None:
    node.broadcast(node.x.dims, node["alpha"].dims)


# Products and convolutions


@checks("gemm fused_gemm qgemm")
def _gemm(node: Node) -> None:
    for role in ("x", "y"):
        node.expect(role, (None, None))
    rows = node.x.dims[bool(node.attribute("transpose_x"))]
    columns = node["y"].dims[not node.attribute("transpose_y")]
    if node.attribute("beta") != 0:
        node.expect_broadcast("bias", (rows, columns))
    _quantized_factors(node, columns)


@checks("mat_mul_integer qlinear_mat_mul dynamic_quantize_mat_mul mat_mul_integer_to_float")
def _quantized_product(node: Node) -> None:
    _quantized_factors(node, columns := node["y"].dims[-1])
    node.expect_elements("bias", columns)
    if len(node["y"].dims) == 2:
        node.expect_elements("y_scale", 1, columns)


def _quantized_factors(node: Node, columns: Dim) -> None:
    """The right factor may have a scale and a zero point for each column, and the others have one in all."""
    _expect_single(node, "x_zero_point", "output_scale", "output_zero_point")
    if node.kind in ("qgemm", "qlinear_mat_mul"):
        _expect_single(node, "x_scale")
    if len(node["y"].dims) == 2:
        for role in ("y_zero_point", "y_scale")[: 2 if node.kind.startswith("q") else 1]:
            node.expect_elements(role, 1, columns)


@checks("mat_mul_nbits")
def _product_of_blocks(node: Node) -> None:
    depth, columns, size = (node.attribute(name) for name in ("K", "N", "block_size"))
    bits, blocks = node.attribute("bits", default=4), ceiling(depth, size)
    if size < 16 or size & (size - 1):
        raise Mismatch(f"has blocks of {size}, and needs a power of two from 16")
    if node.attribute("weight_prepacked") or 0 in node["y"].dims:
        return
    node.expect("y", (columns, blocks, size * bits // 8))
    node.expect("scales", (columns, blocks), (columns * blocks,))
    if zero_points := node.get("zero_points"):
        stored = ceiling(blocks * bits, 8) if zero_points.dtype == "uint8" else blocks
        node.expect("zero_points", (columns, stored), (columns * stored,))
    node.expect("bias", (columns,))


@checks("mat_mul_bnb4")
def _product_of_four_bit_floats(node: Node) -> None:
    numbers = node.attribute("K") * node.attribute("N")
    node.at_most(ceiling(numbers, 2), product(node["y"].dims))
    node.at_most(ceiling(numbers, node.attribute("block_size")), product(node["absmax"].dims))


@checks("mo_e qmo_e")
def _mixture_of_experts(node: Node) -> None:
    (*tokens, width), (experts, *second) = node.x.dims, node["fc2_experts_weights"].dims
    node.expect("router_probs", (product(tokens), experts))
    node.at_most(node.attribute("k", default=1), experts)
    inner = product(second) * 8 // expert_bits(node, "fc2") // width
    first = inner * (2 if node.attribute("swiglu_fusion") or _is_fused_by_default(node) else 1)
    for layer, rows, columns in (("fc1", first, width), ("fc2", width, inner), ("fc3", inner, width)):
        bits = expert_bits(node, layer)
        # Older files have each matrix the other way round.
        layouts = (experts, rows, columns * bits // 8), (experts, columns, rows * bits // 8)
        node.expect(f"{layer}_experts_weights", *layouts)
        node.expect(f"{layer}_experts_bias", (experts, rows))
        blocks = ceiling(columns, node.attribute("block_size") or columns)
        node.expect(f"{layer}_scales", (experts, rows), (experts, rows, blocks))


def _is_fused_by_default(node: Node) -> bool:
    return node.attribute("activation_type") == "swiglu" and "fc3_experts_weights" not in node.operands


@checks(f"{windows.CONVOLUTIONS} {windows.TRANSPOSED_CONVOLUTIONS}")
def _convolution(node: Node) -> None:
    first, second, *window = node["filter"].dims
    groups = node.attribute("groups", default=1)
    filters = second * groups if "transpose" in node.kind else first
    _expect_multiple(node, first, groups)
    node.expect("bias", (filters,))
    if stated := node.attribute("kernel_size"):
        node.expect("filter", (first, second, *stated))
    _expect_single(node, "input_scale", "input_zero_point", "output_scale", "output_zero_point")
    for role in ("filter_scale", "filter_zero_point"):
        node.expect(role, (), (1,), (filters,))
    if node.get("z", "offset"):  # these go with the result
        batch, _, *extent = result = convolution(node)
        taps = node.attribute("offset_group", default=1) * product(window)
        node.expect("z", result)
        node.expect("offset", (batch, taps * len(window), *extent))
        node.expect("mask", (batch, taps, *extent))


@checks("lstm gru rnn dynamic_quantize_lstm")
def _recurrent_cells(node: Node) -> None:
    directions, hidden = 1 + (node.attribute("direction") == "bidirectional"), node.attribute("hidden_size")
    gates = hidden * {"gru": 3, "rnn": 1}.get(node.kind, 4)
    steps, batch, width = node.x.dims
    order = -1 if node.kind == "dynamic_quantize_lstm" else 1
    node.expect("w", (directions, *(gates, width)[::order]))
    node.expect("r", (directions, *(gates, hidden)[::order]))
    node.expect("sequence_lens", (None,))
    node.expect("b", (directions, 2 * gates))
    node.expect("p", (directions, 3 * hidden))
    for role in ("initial_h", "initial_c"):
        node.expect(role, (steps, directions, hidden) if node.attribute("layout") else (directions, batch, hidden))
    for role in _quantization_roles(node):
        node.expect(role, (directions,), (directions, gates))


# Quantization


@checks("quantize_linear dequantize_linear")
def _quantization(node: Node) -> None:
    """There is one scale, or one for each place along an axis, or one for each block along it."""
    scale, *zero_point = _quantization_roles(node)
    shape, size = list(node.x.dims), node.attribute("block_size")
    if product(node[scale].dims) == 1 and not size:
        _expect_single(node, scale, *zero_point)
        return
    axis = node.axis(len(shape), default=1)
    for role in (scale, *zero_point):
        node.expect(role, [*shape[:axis], ceiling(shape[axis], size), *shape[axis + 1 :]] if size else [shape[axis]])


@checks("qlinear_add qlinear_mul qlinear_sigmoid qlinear_leaky_relu qlinear_average_pool qlinear_global_average_pool")
def _quantized_op(node: Node) -> None:
    _expect_single(node, *_quantization_roles(node))


@checks("gather_block_quantized")
def _quantized_lookup(node: Node) -> None:
    scales = list(unpacked_table(node))
    axis = node.axis(len(scales), "quantize_axis", default=1)
    if "int" in (node["data"].dtype or ""):
        scales[axis] = ceiling(scales[axis], node.attribute("block_size", default=128))
        node.expect("scales", scales)
        if node["data"].dtype == "uint8":
            scales[axis] = ceiling(scales[axis] * node.attribute("bits", default=4), 8)
        node.expect("zero_points", scales)


# Attention


@checks("attention qattention multi_head_attention group_query_attention")
def _attention(node: Node) -> None:
    node.expect_elements("total_sequence_length", 1)
    if node.get("weights", "weight"):
        _attention_with_projections(node)
        return
    queries, keys, values = attention.operands_by_head(node)
    batch, total = queries.batch, attention.total_length(node, keys)
    _expect_multiple(node, queries.heads, keys.heads)
    is_packed = not node.get("key", "k")
    every = queries._replace(heads=queries.heads + 2 * keys.heads * is_packed)
    keys = keys._replace(batch=batch, size=queries.size)
    values = keys._replace(size=queries.size if node.kind == "group_query_attention" else values.size)
    for name, sizes in (("query", every), ("key", keys), ("value", values)):
        role = name if name in node.operands else name[0]
        if len((node.get(role) or Tensor()).shape or ()) < 5:
            samples = batch if node.domain else None  # the standard op does not compare them
            node.expect(role, (samples, *sizes[1:]), (samples, sizes.length, sizes.heads * sizes.size))
    past_length = past.dims[2] if (past := node.get("past_key")) and len(past.dims) == 4 else None
    for role, sizes in (("past_key", keys), ("past_value", keys if node.kind == "multi_head_attention" else values)):
        node.expect(
            role, (batch, keys.heads, past_length, None if node.attribute("kv_cache_bit_width") else sizes.size)
        )
    if node.kind == "group_query_attention":
        _group_query_attention(node, queries, total, past_length)
    elif "past_sequence_length" not in node.operands:
        _expect_masks(node, (*queries[:3], total))
        node.expect("bias", (queries.heads * (2 * queries.size + values.size),))


def _expect_masks(node: Node, scores: tuple[Dim, ...]) -> None:
    batch, heads, length, total = scores
    node.expect("attention_bias", *((b, h, length, total) for b in {batch, 1} for h in {heads, 1}))
    node.expect("nonpad_kv_seqlen", (batch,))
    lists = (batch,), (2 * batch,), (3 * batch + 2,)
    for role in ("mask_index", "key_padding_mask"):
        node.expect(role, *lists, (batch, total), (batch, 1), (1, 1), (batch, length, total), (batch, 1, None, None))
    if mask := node.get("attn_mask"):  # its keys are padded or cut to those of the scores
        node.expect_broadcast("attn_mask", (*scores[:3], mask.dims[-1]))


def _group_query_attention(node: Node, queries: attention.HeadSizes, total: Dim, past_length: Dim | None) -> None:
    _expect_multiple(node, queries.size, 8)
    node.expect_elements("seqlens_k", queries.batch)
    node.expect("head_sink", (queries.heads,))
    if not node.attribute("sliding_window_cache") and "query_seqlens" not in node.operands:
        node.at_most(queries.length, total)
        # The total is less than that only where the cache is a buffer that holds it all.
        is_buffer = lowest(total - (past_length or 0)) <= 0
        (node.at_most if is_buffer else node.same)(total, queries.length + (past_length or 0))
        if lowest(total - queries.length) > 0 and lowest(queries.length) > 1 and lowest(queries.batch) > 1:
            raise Mismatch("takes several new tokens after a cache only in a batch of 1")
    if cache := node.get("cos_cache"):
        pairs = cache.dims[1]
        node.expect("sin_cache", cache.dims)
        _expect_multiple(node, pairs, 8)
        node.at_most(2 * pairs, queries.size)
        if "position_ids" not in node.operands:
            node.at_most(total, cache.dims[0])


def _attention_with_projections(node: Node) -> None:
    node.expect("input", (None, None, None))
    (batch, length, width), heads = node.x.dims, node.attribute("num_heads")
    sizes = attention.projected_sizes(node)
    node.expect("weights" if "weights" in node.operands else "weight", (width, sum(sizes)))
    node.expect("bias", (sum(sizes),))
    for size in sizes:
        _expect_multiple(node, size, heads)
    node.expect("past", (2, batch, heads, None, sizes[1] // heads))
    _expect_single(node, "input_scale", "input_zero_point")
    for role in ("weight_scale", "weight_zero_point"):
        node.expect_elements(role, 1, sum(sizes))
    if not node.attribute("past_present_share_buffer"):
        _expect_masks(node, (batch, heads, length, length + (past.dims[3] if (past := node.get("past")) else 0)))


@checks("rotary_embedding")
def _rotary_embedding(node: Node) -> None:
    """A cache has the angles of each position that is looked up, or without positions those of each token."""
    shape, heads = node.x.dims, node.attribute("num_heads")
    batch, length = shape[0], shape[-2]
    *rows, pairs = node["cos_cache"].dims
    node.expect("sin_cache", (*rows, pairs))
    node.expect("cos_cache", (None, None) if "position_ids" in node.operands else (batch, length, None))
    node.expect("position_ids", (batch, length), *[(), (1,)] * bool(node.domain))
    if len(shape) == 3:
        _expect_multiple(node, shape[2], heads or 2 * pairs)
    size = shape[3] if len(shape) == 4 else shape[2] // heads if heads else 2 * pairs
    rotated = node.attribute("rotary_embedding_dim") or size
    node.at_most(rotated, size)
    widths = {rotated // 2, size // 2} if node.domain else {rotated // 2}
    node.expect("cos_cache", *((*rows, width) for width in widths))


# Operands that are arguments: by the kinds of op, the roles that take a list and those that take one number.

_ARGUMENTS = {
    "reshape expand": ("shape", ""),
    "full_with_tensor": ("value", ""),
    "slice": ("starts ends axes steps", ""),
    f"squeeze {elementwise.REDUCTIONS}": ("axis axes", ""),
    "split": ("split", ""),
    "resize upsample": ("sizes", ""),
    "center_crop_pad": ("shape", ""),
    "unsqueeze": ("axis", ""),
    "pad": ("", "constant_value"),
    "clip": ("", "min max"),
    "dropout": ("", "p training_mode"),
    "topk trilu": ("", "k"),
    "cumsum cumprod expand_dims": ("", "axis"),
    "one_hot": ("", "depth"),
    "arange range": ("", "start limit delta"),
    "hann_window hamming_window blackman_window": ("", "size"),
    "mel_weight_matrix": ("", "num_mel_bins dft_length sample_rate lower_edge_hertz upper_edge_hertz"),
}


def _arguments(lists: str, numbers: str, node: Node) -> None:
    for role in lists.split():
        node.expect(role, (None,), ())
    for role in numbers.split():
        node.expect_elements(role, 1)


for _kinds, _roles in _ARGUMENTS.items():
    checks(_kinds)(partial(_arguments, *_roles))

# Indexing, images and losses


@checks("take_along_axis")
def _gather_elements(node: Node) -> None:
    node.expect("indices", [None] * len(node.x.dims))


@checks("unpool")
def _max_unpool(node: Node) -> None:
    node.expect("i", node.x.dims)


@checks("affine_grid")
def _affine_grid(node: Node) -> None:
    batch, _, *extent = node.sizes("size") or []
    node.expect(next(iter(node.operands)), (batch, len(extent), len(extent) + 1))


@checks("col2_im")
def _columns_to_image(node: Node) -> None:
    extent, block = node.sizes("image_shape") or [], node.sizes("block_shape") or []
    sides = layout.befores_then_afters(node.integers("pads") or [0, 0] * len(extent))
    node.expect("input", (None, None, product(windows.slid(node, tuple(extent), block, windows.Sliding(sides)))))


@checks("put_along_axis")
def _scatter_elements(node: Node) -> None:
    shape, index = node.x.dims, node["indices"].dims
    node.expect("indices", [None] * len(shape))
    node.expect("updates", index)
    for place in set(range(len(shape))) - {node.axis(len(shape))}:
        node.at_most(index[place], shape[place])


@checks("scatter_nd")
def _scatter_nd(node: Node) -> None:
    *leading, depth = node["indices"].dims
    if isinstance(depth, int):
        node.at_most(depth, len(node.x.dims))
        node.expect("updates", (*leading, *node.x.dims[depth:]))


@checks("tile")
def _tile(node: Node) -> None:
    node.expect("repeat_times", (len(node.x.dims),))


@checks("reverse_sequence")
def _reverse_sequence(node: Node) -> None:
    node.expect("sequence_lens", (node.x.dims[node.attribute("batch_axis", default=1)],))


@checks("cross_entropy_with_softmax nll_loss")
def _loss_by_class(node: Node) -> None:
    batch, _, *extent = node.x.dims
    for role in ("labels", "label", "target"):
        node.expect(role, (batch, *extent))


@checks("roi_align")
def _roi_align(node: Node) -> None:
    node.expect("rois", (None, 4))
    node.expect("batch_indices", node["rois"].dims[:1])


@checks("nms")
def _non_max_suppression(node: Node) -> None:
    node.expect("x", (None, None, 4))
    node.expect("scores", (node.x.dims[0], None, node.x.dims[1]))


@checks("stft")
def _short_time_fourier_transform(node: Node) -> None:
    if len(node.x.dims) > 2:
        node.at_most(node.x.dims[-1], 2)
    node.expect_elements("frame_step", 1)
    node.expect("window", node.sizes("frame_length") or [None])


@checks("dft")
def _fourier_transform(node: Node) -> None:
    if len(node.x.dims) > 2:
        node.at_most(node.x.dims[-1], 2)
