"""Shape rules for matrix products and recurrent cells, which also count their multiply-accumulates."""

from analyzer._analyses.shapes.algebra import Dim, product
from analyzer._analyses.shapes.node import Node, Result, Shape, Tensor, rule


def matrix_product(node: Node, x: Shape, y: Shape) -> Shape:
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
    "mat_mul_integer_to_float gemm_fast_gelu transpose_mat_mul gemm_float8"
)
def _matmul(node: Node) -> Shape:
    x, y = node["x"].dims, (node.get("y", "vec", "weight") or Tensor()).dims
    # onnxruntime's fused product can take the first axis for the rows, and the next ones for the batch.
    x = (*x[1:-1], x[0], x[-1]) if node.attribute("transBatchA") else x
    y = (*y[1:-1], y[0], y[-1]) if node.attribute("transBatchB") else y
    if node.kind == "bmm":
        node.same(x[0], y[0])
    x = _swapped(x, node.attribute("transpose_x", "trans_x"))
    return matrix_product(node, x, _swapped(y, node.attribute("transpose_y", "trans_y", "transpose_weight")))


def flattened_product(node: Node, row_axes: int, inner_axes: int) -> Shape:
    """The product of two operands as matrices, whose rows are their first `row_axes` and `inner_axes` axes."""
    x, y = node["x"].dims, node["y"].dims
    matrix_product(
        node, (product(x[:row_axes]), product(x[row_axes:])), (product(y[:inner_axes]), product(y[inner_axes:]))
    )
    return *x[:row_axes], *y[inner_axes:]


@rule("fc")
def _fully_connected(node: Node) -> Shape:
    x, rows = node.x.dims, node.attribute("in_num_col_dims", default=1)
    return *x[:rows], matrix_product(node, (product(x[:rows]), product(x[rows:])), node["y"].dims)[-1]


@rule("weight_only_linear llm_int8_linear")
def _weight_only(node: Node) -> Shape:
    scales = node.get("weight_scale", "y_scale") or Tensor()
    return matrix_product(node, node.x.dims, (node.x.dims[-1], scales.dims[-1]))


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
