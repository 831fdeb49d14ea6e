"""Shape rules for onnxruntime's own ops, as its optimizer, quantizers and builder of language models write them.

Its fused attentions, norms, products and convolutions take the common rules.
"""

from analyzer._analyses.shapes.algebra import Dim, product
from analyzer._analyses.shapes.node import COMMON_RULES, Node, Result, Shape, Tensor, Unknown
from analyzer._analyses.shapes.rules import elementwise, products
from analyzer._analyses.shapes.translations.onnx import translates

# Packed weights


@translates("mat_mul_nbits mat_mul_bnb4 mat_mul_packed")
def _packed_product(node: Node) -> Shape:
    weight = node.attribute("K"), node.attribute("N")
    # Without `transB` it multiplies by the matrix as it is stored, which is how a gradient goes back through it.
    is_turned = node.kind == "mat_mul_bnb4" and not node.attribute("transB", default=1)
    return products.matrix_product(node, node.x.dims, weight[::-1] if is_turned else weight)


def unpacked_table(node: Node) -> Shape:
    """The shape of the numbers that the table of a GatherBlockQuantized stands for. A uint8 may hold several."""
    table = node["data"]
    if table.dtype is None:
        raise Unknown
    per_element = 8 // node.attribute("bits", default=4) if table.dtype == "uint8" else 1
    return *table.dims[:-1], table.dims[-1] * per_element


@translates("gather_block_quantized")
def _quantized_lookup(node: Node) -> Shape:
    table = unpacked_table(node)
    axis = node.axis(len(table), "gather_axis")
    node.indexed.append(table[axis])
    return *table[:axis], *node["indices"].dims, *table[axis + 1 :]


# Mixtures of experts


def expert_bits(node: Node, layer: str) -> int:
    """How many bits of a stored element one weight of an expert's layer takes: 8 stands for the whole element."""
    if node.kind == "mo_e":
        return 8
    if node.attribute("quant_type", default="int") != "int":
        raise Unknown
    return int(node.attribute(f"{layer}_expert_weight_bits", "expert_weight_bits", default=4))


@translates("mo_e qmo_e")
def _mixture_of_experts(node: Node) -> Shape:
    """Each token goes through all the matrices of `k` experts, whichever those are."""
    *tokens, width = node.x.dims
    numbers: Dim = 0
    for layer in ("fc1", "fc2", "fc3"):
        if matrices := node.get(f"{layer}_experts_weights"):
            numbers += product(matrices.dims[1:]) * 8 // expert_bits(node, layer)
    node.macs = product(tokens) * node.attribute("k", default=1) * numbers
    node.along.append(width)
    return node.x.dims


@translates("grouped_mat_mul")
def _grouped_product(node: Node) -> Shape:
    (rows, depth), choices = node.x.dims, node["group_indices"].dims[1]
    inner, columns = node["y"].dims[1:][:: -1 if node.attribute("transpose_y") else 1]
    node.macs = rows * choices * columns * node.same(depth, inner)
    return rows, choices, columns


# Fused and quantized forms of standard ops


@translates("bias_softmax bitmask_dropout bitmask_bias_dropout mrotary_embedding gated_rmsnorm branchwise_rmsnorm")
def _like_the_first_operand(node: Node) -> Shape:
    return node.x.dims


@translates("skip_group_norm")
def _group_norm_of_a_sum(node: Node) -> list[Result]:
    node.along += node.x.dims[1:]
    return [node.x.dims, node.x.dims]


@translates("bias_split_gelu")
def _split_and_gate(node: Node) -> Shape:
    return *node.x.dims[:-1], node.x.dims[-1] // 2


@translates("qlinear_reduce_mean reduce_sum_integer")
def _quantized_reduction(node: Node) -> Tensor:
    return elementwise.reduction(node, keeps=node.attribute("keepdims", default=True))


@translates("qembed_layer_normalization")
def _quantized_embedding_with_norm(node: Node) -> list[Result]:
    ids = node["input_ids"].dims
    return [(*ids, node["word_embedding_quant"].dims[1]), ids[:1]]


@translates("range")
def _range(node: Node) -> Shape | Tensor | list[Result]:
    node.attributes = {"delta": 1}
    return COMMON_RULES["arange"](node)


@translates("cdist")
def _distances(node: Node) -> Shape:
    return products.matrix_product(node, node.x.dims, node["y"].dims[::-1])


@translates("relative_position_bias")
def _relative_position_bias(node: Node) -> Shape:
    lengths: list[Dim] = [*(node.sizes("query_length") or ()), *(node.sizes("key_length") or ())]
    return 1, node["bias_table"].dims[1], *lengths


# Layers that carry a state from call to call


@translates("causal_conv_with_state")
def _causal_convolution(node: Node) -> list[Result]:
    """A convolution of each channel alone, along the sequence. Its state is the end of that."""
    if node.attribute("input_channels") or node.attribute("ndim", default=1) != 1:
        raise Unknown
    node.macs = product(node.x.dims) * node["weight"].dims[-1]
    node.along += node.x.dims[1:]
    return [node.x.dims, (node.get("past_state") or Tensor()).shape]


# Signals


@translates("rfft irfft")
def _real_fourier_transform(node: Node) -> Shape:
    shape = node.x.dims
    if not node.attribute("onesided", default=1):
        raise Unknown
    return (*shape[:-1], shape[-1] // 2 + 1, 2) if node.kind == "rfft" else (*shape[:-2], 2 * (shape[-2] - 1))
