"""Paddle's tensors, as the recorder sees them. A `Symbol` and a NumPy array count as tensors too."""

import math
import re
import sys
import zlib
from collections.abc import Callable
from functools import partial
from typing import Any

from analyzer._capture.recording.calls import Call, attribute_rows, dtype_name
from analyzer._formats.paddle.conventions import leaves_statistics_alone
from analyzer._model.rows import ValueType

_LEAST_EXACT_NORM = 1e-12  # in float32, the square of a tiny number looks zero, and that of a large one infinite


class PaddleTensors:
    """The `TensorFacts` for Paddle's eager mode: answers the recorder's questions about tensors."""

    def value_type(self, tensor: Any) -> ValueType:
        shape = getattr(tensor, "shape", None)
        return ValueType(
            _kind(tensor), dtype_name(getattr(tensor, "dtype", None)), None if shape is None else tuple(shape)
        )

    def is_stopped(self, tensor: Any) -> bool | None:
        """The tensor's `stop_gradient`. What has no such flag takes no gradient."""
        return getattr(tensor, "stop_gradient", True)

    def has_history(self, tensor: Any) -> bool:
        return self.is_stopped(tensor) is False and not getattr(tensor, "is_leaf", True)

    def history_owner(self, tensor: Any) -> None:
        return None

    def write_count(self, tensor: Any) -> int:
        return int(tensor._inplace_version()) if hasattr(tensor, "is_dense") and tensor.is_dense() else 0

    def skips_writes(self, call: Call) -> bool:
        return leaves_statistics_alone(call.info.kind, attribute_rows(call.attributes))

    def has_gradient(self, tensor: Any) -> bool:
        return _gradient(tensor) is not None

    def norm(self, tensor: Any) -> float | None:
        if (dense := _dense(tensor)) is None or "float" not in (dtype := dtype_name(dense.dtype) or ""):
            return None
        if dtype != "float64" and _LEAST_EXACT_NORM < (quick := _norm(dense, "float32")) < math.inf:
            return quick
        return _norm(dense, "float64")

    def to_array(self, tensor: Any) -> Any:
        return None if (dense := _dense(tensor)) is None else dense.numpy()

    def overwrite(self, tensor: Any, array: Any) -> None:
        if tensor.is_dense() and tensor.is_contiguous():
            tensor.get_tensor().set(array, sys.modules["paddle"].base.framework._current_expected_place())

    def gradient_norm(self, tensor: Any) -> float | None:
        if (dense := _dense(_gradient(tensor))) is None:
            return None
        return _norm(dense.abs() if dense.is_complex() else dense, "float64")

    def watch_gradient(self, tensor: Any, on_arrival: Callable[[Any], None]) -> Callable[[], object]:
        # Paddle crashes on a hook for a stopped tensor that has no gradient node, as after `detach_()`.
        is_stopped, tensor.stop_gradient = tensor.stop_gradient, False
        hook = tensor._register_grad_hook(on_arrival)
        tensor.stop_gradient = is_stopped
        return partial(tensor._remove_grad_hook, hook)

    def checksum(self, tensor: Any) -> int:
        return zlib.crc32(tensor.numpy().tobytes())

    def error_line(self, error: Exception) -> str:
        stated = re.search(r"(?m)^(?:\(\w+\)|\w+Error:) .*", str(error))
        return (stated[0] if stated else str(error).strip().partition("\n")[0]).strip() or type(error).__name__


def _dense(tensor: Any) -> Any:
    """The numbers that one of Paddle's tensors stores, as a dense tensor without a history. None if it has none."""
    paddle = sys.modules.get("paddle")
    if paddle is None or not isinstance(tensor, paddle.Tensor) or not tensor._is_initialized():
        return None
    if tensor.is_dense():
        return tensor.detach()
    with paddle.no_grad():
        if tensor.is_selected_rows():
            return paddle._C_ops.merge_selected_rows(tensor)._get_tensor_from_selected_rows()
        return tensor.values() if tensor.is_sparse() else None


def _norm(dense: Any, dtype: str) -> float:
    """A tensor's L2 norm, computed in `dtype`. A product of matrices is Paddle's quickest way to a sum of squares."""
    if 0 in dense.shape:
        return 0.0
    ops = sys.modules["paddle"]._C_ops
    flat = ops.reshape(dense if dtype_name(dense.dtype) == dtype else dense.astype(dtype), [-1])
    return math.sqrt(ops.matmul(flat, flat, False, False).item())


def _gradient(tensor: Any) -> Any:
    """The gradient that a tensor has collected, or None. Mixed precision may keep it in float32, as `main_grad`."""
    gradient = getattr(tensor, "main_grad", None)
    gradient = tensor._grad_ivar() if gradient is None else gradient
    return gradient if gradient is not None and gradient._is_initialized() else None


def _kind(tensor: Any) -> str:
    if not hasattr(tensor, "is_dense") or tensor.is_dense():
        return "tensor"
    kinds = ("sparse_coo", "sparse_csr", "selected_rows")
    return next((kind for kind in kinds if getattr(tensor, f"is_{kind}")()), "tensor")
