"""Records calls of the tensor methods that Paddle writes in C++, which bypass `_C_ops`, as the ops that they run."""

from collections.abc import Callable
from functools import partial
from numbers import Real
from typing import Any

from analyzer._capture.paddle import subscripts
from analyzer._capture.paddle.capture import Arguments, Capture, Describe, Keywords
from analyzer._capture.recording.calls import Call, Symbol
from analyzer._model import catalog

_OPERATORS = {
    "add": "add", "sub": "subtract", "mul": "multiply", "div": "divide", "truediv": "divide",
    "floordiv": "floor_divide", "mod": "remainder", "pow": "elementwise_pow", "matmul": "matmul",
    "gt": "greater_than", "ge": "greater_equal", "lt": "less_than", "le": "less_equal", "eq": "equal",
    "ne": "not_equal",
}  # fmt: skip


def _operator(
    op_type: str, is_reflected: bool, capture: Capture, result: Any, arguments: Arguments, keywords: Keywords
) -> None:
    """Record a binary operator, such as `+`, as the op that Paddle runs for it."""
    tensor, other = arguments[:2]
    if not isinstance(result, capture.tensor_type):
        return
    if isinstance(other, Real) and (cheaper := _NUMBER_OPS.get((op_type, is_reflected))):
        op_type, settings = cheaper(capture, other)
        capture.record(op_type, {"x": tensor, **settings}, result)
    else:
        capture.record(op_type, {"x": other, "y": tensor} if is_reflected else {"x": tensor, "y": other}, result)


def _scale(scale: Any, bias: Any) -> tuple[str, Keywords]:
    return "scale", {"scale": float(scale), "bias": float(bias), "bias_after_scale": True}


def _divide(capture: Capture, number: Any) -> tuple[str, Keywords]:
    if hasattr(capture.paddle._C_ops, "div_scale"):
        return "div_scale", {"scale": float(number)}
    return _scale(1 / float(number) if number else float("inf"), 0)


# With a plain number, these operators run a cheaper op.
_NUMBER_OPS: dict[tuple[str, bool], Callable[[Capture, Any], tuple[str, Keywords]]] = {
    ("add", False): lambda _, number: _scale(1, number),
    ("add", True): lambda _, number: _scale(1, number),
    ("subtract", False): lambda _, number: _scale(1, -float(number)),
    ("subtract", True): lambda _, number: _scale(-1, number),
    ("multiply", False): lambda _, number: _scale(number, 0),
    ("multiply", True): lambda _, number: _scale(number, 0),
    ("divide", False): _divide,
    ("elementwise_pow", False): lambda _, number: ("pow", {"y": float(number)}),
}


def _unary(op_type: str, capture: Capture, result: Any, arguments: Arguments, keywords: Keywords) -> None:
    """Record a method as an op with one operand, unless it returned the tensor itself."""
    if result is not arguments[0]:
        capture.record(op_type, {"x": arguments[0]}, result)


def _copy_to(capture: Capture, result: Any, arguments: Arguments, keywords: Keywords) -> None:
    is_conversion = capture.recorder.sites.is_inside("_to_tensor_non_static")
    _unary("to_tensor" if is_conversion else "copy_to", capture, result, arguments, keywords)


def _clear_grad(capture: Capture, result: Any, arguments: Arguments, keywords: Keywords) -> None:
    capture.events.clear_grad()


def _same_tensor(capture: Capture, result: Any, arguments: Arguments, keywords: Keywords) -> None:
    """Track the result as a second handle on the same tensor, without an op."""
    capture.recorder.tensors[result] = capture.recorder.tensors[arguments[0]]


def _detach_in_place(capture: Capture, result: Any, arguments: Arguments, keywords: Keywords) -> None:
    capture.recorder.record_detach_in_place(arguments[0])


def _item(capture: Capture, result: Any, arguments: Arguments, keywords: Keywords) -> None:
    capture.record("item", {"x": arguments[0]}, Symbol(True, arguments[0].dtype, ()))


def _copy(capture: Capture, result: Any, arguments: Arguments, keywords: Keywords) -> None:
    """Record a copy in which the target takes the source's numbers and keeps its own history."""
    target, source = (*arguments, *keywords.values())[:2]
    capture.record("copy_", {"x": _origin(capture, source), "output": target}, target)


def _copy_into_argument(capture: Capture, result: Any, arguments: Arguments, keywords: Keywords) -> None:
    _copy(capture, result, arguments[1::-1], {})


def _become(capture: Capture, result: Any, arguments: Arguments, keywords: Keywords) -> None:
    """Record an assignment in which the target takes the source's numbers and history, under `no_grad` too."""
    target, source = arguments[:2]
    call = Call(catalog.lookup("eager", "assign_out_"), {"x": [source], "output": [target]})
    capture.recorder.record(call, {"out": [target]}, no_grad=False)


def _construct(capture: Capture, result: Any, arguments: Arguments, keywords: Keywords) -> None:
    """Record the construction of a tensor from data as `to_tensor`."""
    tensor, *rest = arguments
    # A parameter is declared when it is first read, and a tensor without data is a placeholder.
    if not isinstance(tensor, capture.parameter_type) and tensor._is_initialized():
        source = keywords.get("value", keywords.get("data", rest[0] if rest else None))
        capture.record("to_tensor", {"x": _origin(capture, source)}, tensor)


def _origin(capture: Capture, data: Any) -> Any:
    """Find the tracked source of some data: a tensor, or an array from `numpy()` that it views. Otherwise None."""
    while data is not None and capture.recorder.tensors.get(data) is None:
        data = getattr(data, "base", None)
    return data


def _follow_flag(capture: Capture, result: Any, arguments: Arguments, keywords: Keywords) -> None:
    if capture.recorder.tensors.get(arguments[0]) is not None:
        capture.recorder.follow_flag(arguments[0])


def _set_data(capture: Capture, result: Any, arguments: Arguments, keywords: Keywords) -> None:
    # Where `data` gives the tensor itself, as in Paddle 2, setting it replaces the whole tensor.
    (_become if arguments[0].data is arguments[0] else _copy)(capture, result, arguments, keywords)


METHODS: dict[str, Describe] = {
    **{f"__{name}__": partial(_operator, op_type, False) for name, op_type in _OPERATORS.items()},
    **{f"__r{name}__": partial(_operator, op_type, True) for name, op_type in _OPERATORS.items()},
    "__init__": _construct,
    "_copy_to": _copy_to,
    "_getitem_dygraph": subscripts.read,
    "_getitem_from_offset": _item,
    "_inplace_assign": _become,
    "_new_shared_tensor": _same_tensor,
    "_setitem_dygraph": subscripts.write,
    "_share_buffer_to": _copy_into_argument,
    "_share_underline_tensor_to": _copy_into_argument,
    "_tensor_use_gpudnn": _same_tensor,
    "_zero_grads": _clear_grad,
    "clear_gradient": _clear_grad,
    "clone": partial(_unary, "assign"),
    "contiguous": partial(_unary, "assign"),
    "copy_": _copy,
    "detach": partial(_unary, "detach"),
    "detach_": _detach_in_place,
    "numpy": partial(_unary, "numpy"),
    "reconstruct_from_": _become,
    "set_value": _copy,
}
GETTERS: dict[str, Describe] = {"data": partial(_unary, "detach")}
SETTERS: dict[str, Describe] = {"data": _set_data, "stop_gradient": _follow_flag}
# These do not read the tensor that they are called on.
WRITE_ONLY = frozenset({"__init__", "stop_gradient", "clear_gradient", "_zero_grads"})
