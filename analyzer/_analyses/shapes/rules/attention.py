"""Shape rules for attention. They count its two products in full, also where a causal mask hides half of them."""

from typing import NamedTuple

from analyzer._analyses.shapes.algebra import Dim, maximum
from analyzer._analyses.shapes.node import Node, Result, Shape, Tensor, Unknown, rule


class HeadSizes(NamedTuple):
    """The sizes of an attention's queries, keys or values, in whatever layout it takes them."""

    batch: Dim
    heads: Dim
    length: Dim
    size: Dim


def operands_by_head(node: Node) -> tuple[HeadSizes, HeadSizes, HeadSizes]:
    """The queries, keys and values of an attention without projections, which may be packed into one or two tensors."""
    query, key, value = (node.get(name, name[0]) for name in ("query", "key", "value"))
    count = node.attribute("q_num_heads", "num_heads")
    shared = node.attribute("kv_num_heads", default=count)
    if query is None:
        raise Unknown
    if key and value:
        return _by_head(query.dims, count), _by_head(key.dims, shared), _by_head(value.dims, shared)
    if key:
        return _by_head(query.dims, count), _by_head(key.dims, shared), _by_head(key.dims, shared)
    every = _by_head(query.dims, count + 2 * shared)
    return every._replace(heads=count), every._replace(heads=shared), every._replace(heads=shared)


def _by_head(shape: Shape, heads: int) -> HeadSizes:
    match shape:
        case (batch, length, width):
            return HeadSizes(batch, heads, length, width // heads)
        case (batch, length, count, _, size):  # several in one tensor
            return HeadSizes(batch, count, length, size)
    return HeadSizes(*shape)


def total_length(node: Node, keys: HeadSizes) -> Dim:
    """How many keys each query meets: the new ones and those of the cache."""
    if stated := node.get("total_sequence_length"):
        (total,) = stated.data or [None]
        if total is not None:
            known: Dim = total
            return known
    past = node.get("past_key")
    return keys.length + (past.dims[2] if past else 0)


def _attended(node: Node, queries: HeadSizes, total: Dim, value_size: Dim) -> None:
    """Records the MACs of an attention's two products, and how its masks go with its scores."""
    node.macs = queries.batch * queries.heads * queries.length * total * (queries.size + value_size)
    _pair_masks(node, (*queries[:3], total))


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


@rule("attention multi_head_attention qattention")
def _attention(node: Node) -> list[Result]:
    """The results are the output, the keys and the values with those of the cache, and the scores."""
    if node.get("weights", "weight"):
        return _attention_with_projections(node)
    queries, keys, values = operands_by_head(node)
    node.paired.append((keys.length, values.length))
    _attended(node, queries, total := total_length(node, values), values.size)
    by_head = queries._replace(size=values.size)
    is_by_head = len((node.get("query", "q") or Tensor()).dims) == 4
    shape = tuple(by_head) if is_by_head else (queries.batch, queries.length, queries.heads * values.size)
    if "past_sequence_length" in node.operands:  # it writes into the cache, of which only a part is in use
        node.macs = None
        return [shape, node["past_key"].shape, node["past_value"].shape]
    caches = (tuple(heads._replace(length=total)) for heads in (keys, values))
    return [shape, *caches, (*queries[:3], total)]


@rule("group_query_attention")
def _group_query_attention(node: Node) -> list[Result]:
    """Its cache may be a buffer that is longer than what is in use. It then keeps that length."""
    queries, keys, values = operands_by_head(node)
    _attended(node, queries, total := total_length(node, keys), values.size)
    shape = queries.batch, queries.length, queries.heads * values.size
    past, stated = node.get("past_key"), node["total_sequence_length"].data
    if node.attribute("sliding_window_cache") and past:
        return [shape, past.shape, past.shape]
    length = maximum(total, past.dims[2] if past else 0) if stated and stated[0] is not None else node.fresh()
    size = past.dims[3] if past and node.attribute("kv_cache_bit_width") else values.size
    cache = Tensor((queries.batch, keys.heads, length, size), dtype=(past or node.x).dtype)
    return [shape, cache, cache, (*queries[:3], length)]


def projected_sizes(node: Node) -> list[Dim]:
    """The widths of the queries, keys and values of an attention that projects its input itself."""
    stated: list[Dim] | None = node.attribute("qkv_hidden_sizes")
    return stated or [(node.get("weights", "weight") or Tensor()).dims[1] // 3] * 3


def _attention_with_projections(node: Node) -> list[Result]:
    (batch, length, width), heads = node.x.dims, node.attribute("num_heads")
    _, keys, values = sizes = projected_sizes(node)
    total = length + (past.dims[3] if (past := node.get("past")) else 0)
    node.macs = batch * length * (width * sum(sizes) + total * (keys + values))
    _pair_masks(node, (batch, heads, length, total))
    is_shared = node.attribute("past_present_share_buffer")
    return [(batch, length, values), None if is_shared else (2, batch, heads, total, keys // heads)]


@rule("flash_attn memory_efficient_attention")
def _flash_attention(node: Node) -> Shape:
    query, value = (node.get(name, name[0]) or Tensor() for name in ("query", "value"))
    batch, length, heads, size = query.dims
    _attended(node, HeadSizes(batch, heads, length, size), value.dims[1], value.dims[3])
    return batch, length, heads, value.dims[3]
