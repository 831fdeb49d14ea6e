"""Shape rules for matrix products, attention and recurrent cells, which also count their multiply-accumulates."""

from analyzer._analyses.shapes.algebra import Dim, product
from analyzer._analyses.shapes.node import Node, Result, Shape, Tensor, Unknown, rule


def _product(node: Node, x: Shape, y: Shape) -> Shape:
    """The shape of `x @ y`. It also records the product's demands and MACs on the node."""
    rows, columns = x[-2:-1], y[-1:] * (len(y) > 1)
    depth = node.same(x[-1], y[-2:][0])
    shape = (*node.broadcast(x[:-2], y[:-2]), *rows, *columns)
    node.macs = product(shape) * depth
    node.along.append(depth)
    node.pair_with(shape, "bias", "residual_data")
    node.pair_with(rows, "x_scale", "x_zero_point")
    return shape


def _swapped(shape: Shape, is_wanted: object) -> Shape:
    return (*shape[:-2], shape[-1], shape[-2]) if is_wanted and len(shape) > 1 else shape


@rule(
    "matmul bmm mv gemm fused_gemm qgemm addmm linear_v2 fused_gemm_epilogue fused_matmul fused_mat_mul "
    "fused_mat_mul_activation mat_mul_integer mat_mul_integer16 qlinear_mat_mul dynamic_quantize_mat_mul "
    "mat_mul_integer_to_float gemm_fast_gelu transpose_mat_mul"
)
def _matmul(node: Node) -> Shape:
    x, y = node["x"].dims, (node.get("y", "vec", "weight") or Tensor()).dims
    if node.attribute("transBatchA") or node.attribute("transBatchB"):
        raise Unknown
    if node.kind == "bmm":
        node.same(x[0], y[0])
    x = _swapped(x, node.attribute("transpose_x", "trans_x"))
    return _product(node, x, _swapped(y, node.attribute("transpose_y", "trans_y", "transpose_weight")))


def flattened_product(node: Node, row_axes: int, inner_axes: int) -> Shape:
    """The product of two operands as matrices, whose rows are their first `row_axes` and `inner_axes` axes."""
    x, y = node["x"].dims, node["y"].dims
    _product(node, (product(x[:row_axes]), product(x[row_axes:])), (product(y[:inner_axes]), product(y[inner_axes:])))
    return *x[:row_axes], *y[inner_axes:]


@rule("fc")
def _fully_connected(node: Node) -> Shape:
    x, rows = node.x.dims, node.attribute("in_num_col_dims", default=1)
    return *x[:rows], _product(node, (product(x[:rows]), product(x[rows:])), node["y"].dims)[-1]


@rule("mat_mul_nbits mat_mul_bnb4")
def _packed(node: Node) -> Shape:
    return _product(node, node.x.dims, (node.attribute("K"), node.attribute("N")))


@rule("weight_only_linear llm_int8_linear")
def _weight_only(node: Node) -> Shape:
    scales = node.get("weight_scale", "y_scale") or Tensor()
    return _product(node, node.x.dims, (node.x.dims[-1], scales.dims[-1]))


@rule("dot")
def _dot(node: Node) -> Shape:
    node.macs = product(node.x.dims)
    node.pair_with(node.x.dims, "y", broadcasts=False)
    node.along += node.x.dims[-1:]
    return node.x.dims[:-1]


@rule("einsum")
def _einsum(node: Node) -> Shape:
    given, arrow, wanted = node.attribute("equation").replace(" ", "").replace("...", ".").partition("->")
    sizes: dict[str, Shape] = {}
    for labels, tensor in zip(given.split(","), node.operands["x"], strict=True):
        rest = tensor.dims
        for label in labels:
            count = len(tensor.dims) - len(labels) + 1 if label == "." else 1
            sizes[label], rest = node.broadcast(sizes.get(label, ()), rest[:count]), rest[count:]
    if not arrow:
        wanted = "".join(sorted(label for label in sizes if label == "." or given.count(label) == 1))
    node.along += [dim for label, label_dims in sizes.items() if label not in wanted for dim in label_dims]
    if len(node.operands["x"]) <= 2:  # with more, it depends on the order that the runtime picks
        is_product = len(node.operands["x"]) == 2 and sizes.keys() - set(wanted)
        node.macs = product(dim for label_dims in sizes.values() for dim in label_dims) if is_product else 0
    return tuple(dim for label in wanted for dim in sizes.get(label, ()))


def _attended(node: Node, batch: Dim, heads: Dim, queries: Dim, keys: Dim, key_size: Dim, value_size: Dim) -> None:
    """Records the MACs of an attention's two products, and how its masks go with its scores."""
    node.macs = batch * heads * queries * keys * (key_size + value_size)
    _pair_masks(node, (batch, heads, queries, keys))


def _pair_masks(node: Node, scores: Shape) -> None:
    """Notes how the masks and the other operands of an attention go with its scores."""
    batch, _, queries, keys = scores
    node.along.append(keys)
    node.pair_with(scores, "attn_mask", "attention_bias")
    for role in ("mask_index", "key_padding_mask", "nonpad_kv_seqlen", "seqlens_k"):
        rank = len((node.get(role) or Tensor()).shape or ())
        layouts = {1: [batch], 2: [batch, keys], 3: [batch, queries, keys]}
        node.pair_with(layouts.get(rank, ()), role, broadcasts=False)
    others = (node.get(role) for role in ("key", "k", "value", "v", "past_key", "past_value"))
    node.paired += [(other.shape[0], batch) for other in others if other and other.shape]


def _by_head(shape: Shape, heads: int) -> Shape:
    """An attention operand's shape as batch, heads, length and head size."""
    return shape if len(shape) == 4 else (shape[0], heads, shape[1], shape[2] // heads)


@rule("attention multi_head_attention group_query_attention")
def _attention(node: Node) -> list[Result]:
    if "weights" in node.operands:
        return _attention_with_projections(node)
    query, key, value = (node.get(name, name[0]) for name in ("query", "key", "value"))
    count = node.attribute("q_num_heads", "num_heads")
    shared = node.attribute("kv_num_heads", default=count)
    if not (query and key and value) or len(key.dims) > 4:
        raise Unknown
    (batch, heads, length, size), values = _by_head(query.dims, count), _by_head(value.dims, shared)
    node.paired.append((_by_head(key.dims, shared)[2], values[2]))
    past = node.get("past_key")
    total = values[2] + (past.dims[2] if past else 0)
    _attended(node, batch, heads, length, total, size, values[3])
    shape = (batch, heads, length, values[3]) if len(query.dims) == 4 else (batch, length, heads * values[3])
    if node.kind == "group_query_attention" or "past_sequence_length" in node.operands:  # it may write into the past
        return [shape]
    return [shape, (batch, values[1], total, size), (batch, values[1], total, values[3]), (batch, heads, length, total)]


def _attention_with_projections(node: Node) -> list[Result]:
    (batch, length, _), weights, heads = node.x.dims, node["weights"].dims, node.attribute("num_heads")
    _, keys, values = node.attribute("qkv_hidden_sizes") or [weights[1] // 3] * 3
    total = length + (past.dims[3] if (past := node.get("past")) else 0)
    node.macs = batch * length * (product(weights) + total * (keys + values))
    _pair_masks(node, (batch, heads, length, total))
    is_shared = node.attribute("past_present_share_buffer")
    return [(batch, length, values), None if is_shared else (2, batch, heads, total, keys // heads)]


@rule("flash_attn memory_efficient_attention")
def _flash_attention(node: Node) -> Shape:
    query, value = (node.get(name, name[0]) or Tensor() for name in ("query", "value"))
    batch, length, heads, size = query.dims
    _attended(node, batch, heads, length, value.dims[1], size, value.dims[3])
    return batch, length, heads, value.dims[3]


def cells_over_joined_sequences(node: Node) -> Shape:
    """The hidden states of a recurrent cell over sequences laid end to end, after a product with the inputs."""
    steps, weight = node.x.dims[0], node["weight"].dims
    node.macs = steps * product(weight)
    return steps, weight[0]


def stacked_cells(node: Node) -> list[Result]:
    """Several layers of recurrent cells in one op, whose weights are a list."""
    steps, batch, _ = node.x.dims
    node.along.append(steps)
    states = node.operands["pre_state"]
    for state in states:
        node.same(batch, state.dims[1])
    _same_batch(node, batch)
    matrices = [weight.dims for weight in node.operands["weight_list"] if len(weight.dims) == 2]
    node.macs = steps * batch * sum(map(product, matrices))
    width = node.attribute("hidden_size") * (1 + bool(node.attribute("is_bidirec")))
    return [(steps, batch, width), None, [Tensor(state.dims) for state in states]]


def _same_batch(node: Node, batch: Dim) -> None:
    if (lengths := node.get("sequence_length", "sequence_lens")) and len(lengths.shape or ()) == 1:
        node.same(batch, lengths.dims[0])


def one_layer_of_cells(node: Node) -> list[Result]:
    """One layer of recurrent cells, whose weights and results have an axis for the directions."""
    is_batch_first, w, r = node.attribute("layout"), node["w"].dims, node["r"].dims
    steps, batch = node.x.dims[:2][:: -1 if is_batch_first else 1]
    node.along.append(steps)
    hidden = node.attribute("hidden_size", default=r[-1])
    if node.kind != "dynamic_quantize_lstm":
        node.same(node.x.dims[2], w[2])
    _same_batch(node, batch)
    for state in filter(None, map(node.get, ("initial_h", "initial_c"))):
        node.same(batch, state.dims[0 if is_batch_first else 1])
    node.macs = steps * batch * (product(w) + product(r))
    if is_batch_first:
        return [(batch, steps, w[0], hidden), *[(batch, w[0], hidden)] * 2]
    return [(steps, w[0], batch, hidden), *[(w[0], batch, hidden)] * 2]
