"""Shape rules for ops that keep or broadcast their operands' shapes, and for reductions.

They also compute the elements of small tensors, since those may be the sizes that later ops use.
"""

import math
import operator
from collections.abc import Callable, Iterable
from contextlib import suppress
from fractions import Fraction
from functools import lru_cache, reduce
from typing import Any, NamedTuple

import numpy as np

from analyzer._analyses.shapes import algebra
from analyzer._analyses.shapes.algebra import Dim, Expr, lowest
from analyzer._analyses.shapes.node import AxisArgument, Node, Result, Shape, Tensor, computed_from, rule


class Ratio(NamedTuple):
    """A size that was scaled as a float."""

    numerator: Dim
    denominator: Dim


_SIZES_TRIED = np.arange(1, 1 << 14)


def rounded(number: float, dtype: str = "float32") -> float | None:
    """The nearest number that a float type can hold. None if it overflows."""
    with np.errstate(over="ignore"):
        nearest = float(np.dtype(dtype).type(number))
    return nearest if math.isfinite(nearest) else None


@lru_cache(1 << 10)
def scaled(size: Dim, scale: float) -> Ratio | float | None:
    """A size times a float, as runtimes work it out: in the precision of the scale, which mostly is float32.

    For an open size it is a Ratio, or None if rounding that would give another size than the floats do somewhere.
    """
    precision = np.float32 if rounded(scale) == scale else np.float64
    if isinstance(size, int):
        return float(precision(size) * precision(scale))
    fraction = Fraction(scale).limit_denominator(1000)
    sizes = algebra.evaluate(size, {name.text: _SIZES_TRIED for name in size.names})
    sizes = sizes[(sizes >= 0) & (sizes * max(abs(scale), 1) < 1 << 20)]
    computed, exact = sizes.astype(precision) * precision(scale), sizes * fraction.numerator / fraction.denominator
    agrees = all(np.array_equal(rounding(computed), rounding(exact)) for rounding in (np.floor, np.ceil))
    return Ratio(size * fraction.numerator, fraction.denominator) if agrees else None


def whole(number: Any) -> Any:
    """Truncates a number or a Ratio, as a cast to an integer does. None for a Ratio that may be negative."""
    if isinstance(number, Ratio):
        return number.numerator // number.denominator if lowest(number.numerator) >= 0 else None
    return int(number) if isinstance(number, int | float) else number


def _multiply(a: Any, b: Any) -> Any:
    a, b = (b, a) if isinstance(b, Expr) else (a, b)
    if isinstance(a, Expr) and isinstance(b, float):
        return scaled(a, b)
    return a * b


def _truncating_divide(a: Any, b: Any) -> Any:
    if isinstance(a, int) and isinstance(b, int):
        return int(Fraction(a, b))
    return a // b if lowest(a) >= 0 and lowest(b) >= 0 else None


def _divide(a: Any, b: Any) -> Any:
    return Ratio(a, b) if isinstance(a, Expr) or isinstance(b, Expr) else a / b


def _less(a: Any, b: Any) -> bool | None:
    """Whether `a < b`, or None if the bounds of the dimensions do not decide it."""
    if isinstance(difference := b - a, Expr):
        return True if lowest(difference) > 0 else False if lowest(-difference) >= 0 else None
    return bool(difference > 0)


def _negated(truth: bool | None) -> bool | None:
    return None if truth is None else not truth


def _equal(a: Any, b: Any) -> bool | None:
    return True if a == b else False if _less(a, b) or _less(b, a) else None


_ARITHMETIC: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": _multiply,
    "divide": _divide,
    "floor_divide": operator.floordiv,
    "remainder": lambda a, b: a % b if lowest(a) >= 0 and lowest(b) >= 0 else None,
    "minimum": lambda *dims: reduce(algebra.minimum, dims),
    "maximum": lambda *dims: reduce(algebra.maximum, dims),
    "equal": _equal,
    "not_equal": lambda a, b: _negated(_equal(a, b)),
    "less_than": _less,
    "greater_than": lambda a, b: _less(b, a),
    "less_equal": lambda a, b: _negated(_less(b, a)),
    "greater_equal": lambda a, b: _negated(_less(a, b)),
    "logical_and": operator.and_,
    "logical_or": operator.or_,
    "logical_not": operator.not_,
    "neg": operator.neg,
    "abs": lambda a: a if lowest(a) >= 0 else abs(a),
    "sqrt": math.sqrt,
    "floor": lambda a: math.floor(a) if isinstance(a, float) else whole(a),
    "ceil": lambda a: algebra.ceiling(*a) if isinstance(a, Ratio) else a if isinstance(a, Expr) else math.ceil(a),
}


_BROADCAST_ONTO_THE_DATA = {
    "prelu", "pow", "bias_gelu", "fast_gelu", "bias_add", "bias_dropout", "label_smooth", "log_loss",
    "bce_loss", "sigmoid_cross_entropy_with_logits",
}  # fmt: skip


def _computed(shape: Shape, function: Callable[..., Any] | None, *operands: Tensor) -> Tensor:
    """Makes a result of `shape`, and applies `function` to the operands' elements where they are known."""

    def element(*given: Any) -> Any:
        if any(isinstance(number, Expr) for number in given):  # an Expr computes only with whole numbers
            given = tuple(
                int(number) if isinstance(number, float) and number.is_integer() else number for number in given
            )
            if function is not _multiply and any(isinstance(number, float) for number in given):
                return None
        if None in given or (len(given) > 1 and any(isinstance(number, Ratio) for number in given)):
            return None
        with suppress(TypeError, ValueError, ArithmeticError, AttributeError):
            return function and function(*given)
        return None

    if function is None:
        return Tensor(shape)
    return computed_from(shape, np.frompyfunc(element, len(operands), 1), *operands)._replace(top=None)


@rule(
    "abs acos acosh asin asinh atan atanh ceil cos cosh digamma erf erfinv exp expm1 floor isfinite isinf isnan "
    "log log10 log1p log2 logit logical_not bitwise_not neg pow reciprocal round rsqrt sign sin sinh sqrt square tan "
    "trunc celu elu gelu hardshrink hardsigmoid hardswish leaky_relu logsigmoid mish relu relu6 selu shrink "
    "sigmoid silu softplus softshrink softsign stanh swish tanh tanh_shrink thresholded_relu prelu bias_gelu fast_gelu "
    "quick_gelu qlinear_sigmoid qlinear_leaky_relu lrn affine_channel bernoulli "
    "random_normal_like random_uniform_like empty_like channel_shuffle increment lod_reset "
    "sequence_softmax rotary_embedding quantize_linear dequantize_linear fake_dequantize_max_abs "
    "fake_channel_wise_dequantize_max_abs fake_quantize_abs_max fake_quantize_range_abs_max "
    "fake_quantize_moving_average_abs_max fake_quantize_dequantize_abs_max moving_average_abs_max_scale "
    "fake_quantize_dequantize_moving_average_abs_max fake_channel_wise_quantize_abs_max "
    "fake_channel_wise_quantize_dequantize_abs_max data_norm log_loss sigmoid_cross_entropy_with_logits bce_loss "
    "label_smooth tensor_scatter hardtanh fill lgamma io_copy layout bias_add bias_dropout "
    "scaled_tanh parametric_softplus affine image_scaler"
)
def _same_shape(node: Node) -> Tensor:
    x = node.get("x", "input", "arr", "data") or node.x
    if node.kind in _BROADCAST_ONTO_THE_DATA:
        node.pair_with(x.dims, *node.operands)
    return _computed(x.dims, _ARITHMETIC.get(node.kind), x)


def _at(shape: Shape, axes: Iterable[Any]) -> list[Dim]:
    """The sizes of these axes. An axis that only a run can tell may be any, and so gives all sizes."""
    return [dim for axis in axes for dim in (shape[axis:][:1] if isinstance(axis, int) else shape)]


@rule("softmax log_softmax qlinear_softmax hardmax lp_normalization")
def _along_one_axis(node: Node) -> Shape:
    shape = (node.get("x", "input") or node.x).dims
    node.along += _at(shape, [node.attribute("axis", default=-1)])
    return shape


@rule("flip roll reverse_sequence mean_variance_normalization")
def _along_some_axes(node: Node) -> Shape:
    shape = (node.get("x", "input") or node.x).dims
    default = {"reverse_sequence": [0], "mean_variance_normalization": [0, 2, 3]}.get(node.kind, [None])
    node.along += (sizes := _at(shape, node.elements("axis", "axes", "time_axis") or default))
    shifts = node.elements("shifts_tensor", "shifts") or []
    node.axis_arguments += [AxisArgument("position", shift, size) for shift in shifts for size in sizes]
    if node.kind == "reverse_sequence":
        node.pair_with([shape[node.attribute("batch_axis", default=1)]], "sequence_lens", broadcasts=False)
    return shape


@rule("tril triu trilu tril_triu eye_like cholesky inverse")
def _of_matrices(node: Node) -> Shape:
    shape = (node.get("x", "input") or node.x).dims
    node.along += shape[-2:]
    diagonals = node.elements("k", "diagonal") or []
    node.axis_arguments += [AxisArgument("position", diagonal, size) for diagonal in diagonals for size in shape[-2:]]
    return shape


@rule("assign share_data detach set_stop_gradient memcpy memcpy_d2h memcpy_h2d memcpy_from_host memcpy_to_host print")
def _copy(node: Node) -> Tensor:
    return node.x


@rule("dynamic_quantize_linear")
def _dynamic_quantize(node: Node) -> list[Result]:
    return [node.x.dims, (), ()]


@rule("cumsum cumprod logcumsumexp")
def _running(node: Node) -> Shape:
    shape = (algebra.product(node.x.dims),) if node.attribute("flatten") else node.x.dims
    given = node.get("axis")
    node.along += _at(shape, (given.data or [None]) if given else [node.attribute("axis", "dim", default=-1)])
    return shape


@rule("argsort")
def _sorted(node: Node) -> list[Result]:
    node.along += _at(node.x.dims, [node.attribute("axis", default=-1)])
    return [node.x.dims, node.x.dims]


@rule("cast cast_like")
def _cast(node: Node) -> Tensor:
    """A cast keeps its operand's shape and elements. The engine converts those to the result's type."""
    return node.x._replace(dtype=node["target_type"].dtype if node.kind == "cast_like" else None)


@rule("scale")
def _scale(node: Node) -> Tensor:
    if node.x.data is None and node.x.top is None:
        return Tensor(node.x.dims)
    (scale,), (bias,) = node.elements("scale") or [1], node.elements("bias") or [0]
    factor, shift = (Tensor((), (number,)) for number in (scale, bias))
    steps = [(_multiply, factor), (operator.add, shift)][:: 1 if node.attribute("bias_after_scale", default=1) else -1]
    result = node.x
    for function, operand in steps:
        if operand.data != ((1,) if operand is factor else (0,)):
            result = _computed(result.dims, function, result, operand)
    return result


@rule("clip")
def _clip(node: Node) -> Tensor:
    result = Tensor(node.x.dims, node.x.data)
    for name, function in (("min", algebra.maximum), ("max", algebra.minimum)) if result.data else ():
        if bound := node.elements(name):
            result = _computed(result.dims, function, result, Tensor((), (bound[0],)))
    return result


@rule(
    "add subtract multiply divide floor_divide remainder minimum maximum fmin fmax elementwise_pow equal "
    "less_than less_equal greater_than greater_equal logical_and logical_or logical_xor bitwise_and bitwise_or "
    "bitwise_xor bit_shift bitwise_left_shift bitwise_right_shift add_n mean_n string_concat not_equal lerp"
)
def _broadcasting(node: Node) -> Tensor:
    operands = [tensor for role in sorted(node.operands) for tensor in node.operands[role]]
    shapes = [tensor.dims for tensor in operands]
    if (axis := node.attribute("axis", default=-1)) >= 0:  # in old ops, where the shorter shape starts
        rank = max(map(len, shapes))
        shapes = [shape if len(shape) == rank else (*shape, *[1] * rank)[: rank - axis] for shape in shapes]
    is_whole = node.kind == "divide" and "int" in (operands[0].dtype or "")
    result = _computed(
        node.broadcast(*shapes), _truncating_divide if is_whole else _ARITHMETIC.get(node.kind), *operands
    )
    return result._replace(top=_greatest_position(node.kind, operands))


def _greatest_position(kind: str, operands: list[Tensor]) -> Dim | None:
    """The greatest element of a sum or a product of ranges of positions and single numbers, as `row*width + column`.

    A range has its greatest element in its last place, so those of the operands meet.
    """
    if kind not in ("add", "multiply") or all(tensor.top is None for tensor in operands):
        return None
    a, b = (each.data[0] if each.data and len(each.data) == 1 else each.top for each in operands)
    if not (isinstance(a, int | Expr) and isinstance(b, int | Expr)):
        return None
    return a + b if kind == "add" else a * b if min(lowest(a), lowest(b)) >= 0 else None


@rule("masked_fill")
def _masked_fill(node: Node) -> Shape:
    node.pair_with(shape := node.broadcast(node.x.dims, node["mask"].dims), "value")
    return shape


@rule("qlinear_add qlinear_mul mul_integer complex_mul complex_mul_conj")
def _quantized(node: Node) -> Shape:
    return node.broadcast(node["a"].dims, node["b"].dims)


@rule("where qlinear_where")
def _where(node: Node) -> Tensor:
    operands = node["condition"], node["x"], node["y"]
    choose = np.frompyfunc(lambda truth, a, b: a if truth or a == b else None if truth is None else b, 3, 1)
    result = computed_from(node.broadcast(*(tensor.dims for tensor in operands)), choose, *operands)
    return result._replace(dtype=node["x"].dtype) if node.kind == "qlinear_where" else result


def channel_norm(node: Node, scales_each_channel: bool = True) -> list[Result]:
    """A norm over channels. Unless `scales_each_channel`, its scale may have an element for each group instead."""
    shape, scale = node.x.dims, node.get("scale")
    if scale and len(shape) > 1 and len(scale.dims) == 1 and scales_each_channel:
        axis = len(shape) - 1 if node.attribute("data_format", default="").endswith("C") else 1
        shape = (*shape[:axis], node.same(shape[axis], scale.dims[0]), *shape[axis + 1 :])
    elif node.kind == "group_norm":
        node.pair_with(shape[1:2], "scale")
    node.along += shape[1:] * ("batch" not in node.kind)
    return [shape, *[scale and scale.shape] * 4 * ("batch" in node.kind)]


rule("batch_norm sync_batch_norm instance_norm group_norm")(channel_norm)


def layer_norm(node: Node, first_axis: int, broadcasts_scale: bool) -> Shape:
    """A norm over the axes from `first_axis` on. A scale that is not broadcast has an element for each of theirs."""
    shape = node.x.dims
    normalized = algebra.product(shape[first_axis:])
    if not broadcasts_scale and (scale := node.get("scale")):
        node.same(normalized, algebra.product(scale.dims))
    else:
        node.pair_with(shape, "scale", "bias")
    if len(shape[first_axis:]) > 1:  # a flat scale may have an element for each one that is normalized together
        shapes = (tensor.shape for role in ("scale", "bias") for tensor in node.operands.get(role, ()))
        node.paired += [(flat[0], normalized) for flat in shapes if flat and len(flat) == 1]
    node.along += shape[first_axis:]
    return shape


@rule("skip_layer_normalization skip_simplified_layer_normalization")
def _skip_norm(node: Node) -> list[Result]:
    node.pair_with(node.x.dims, "skip", "scale", "bias")
    node.along += node.x.dims[-1:]
    return [node.x.dims, None, None, node.x.dims]


REDUCTIONS = (
    "sum mean max min prod amax amin all any logsumexp frobenius_norm p_norm argmax argmin reduce_l1 reduce_l2 "
    "reduce_log_sum reduce_sum_square"
)


def reduction(node: Node, keeps: bool) -> Tensor:
    """Reduces the axes that the op names, or all. If it `keeps` them, they stay with a size of 1."""
    x = node.get("x", "data") or node.x
    if (count := node.unknown_count("axis", "axes")) and count <= len(x.dims):
        return Tensor(tuple(node.fresh() for _ in x.dims[0 if keeps else count :]))
    shape, axes = x.dims, node.integers("axis", "axes", "axis_tensor", "axis_tensor_list")
    if node.attribute("reduce_all") or node.attribute("flatten") or node.attribute("asvector"):
        axes = []
    elif node.kind.startswith("arg"):
        axes = axes or [0]
    elif not axes and node.attribute("noop_with_empty_axes"):
        return Tensor(shape)
    chosen = {node.normalized_axis(axis, len(shape)) for axis in axes or range(len(shape))}
    result = tuple(1 if axis in chosen else dim for axis, dim in enumerate(shape) if keeps or axis not in chosen)
    node.along += _at(shape, chosen)
    fold = _ARITHMETIC.get({"sum": "add", "prod": "multiply", "max": "maximum", "min": "minimum"}.get(node.kind, ""))
    if fold and x.data and len(chosen) == len(shape) and all(isinstance(number, int | Expr) for number in x.data):
        return Tensor(result, (reduce(fold, x.data),))
    return Tensor(result)


@rule("mean_all")
def _mean_all(node: Node) -> Shape:
    node.along += node.x.shape or ()
    return ()
