"""Paddle's eager mode, as the recorder sees it. A `Symbol` and a NumPy array count as tensors too."""

from typing import Any

from analyzer._capture.recording.calls import Call, attribute_rows, dtype_name
from analyzer._formats.paddle.conventions import leaves_statistics_alone
from analyzer._model.rows import ValueType


class Eager:
    dialect = "eager"

    def value_type(self, tensor: Any) -> ValueType:
        shape = getattr(tensor, "shape", None)
        return ValueType(
            _kind(tensor), dtype_name(getattr(tensor, "dtype", None)), None if shape is None else tuple(shape)
        )

    def is_stopped(self, tensor: Any) -> bool | None:
        """What has no such flag takes no gradient."""
        return getattr(tensor, "stop_gradient", True)

    def has_history(self, tensor: Any) -> bool:
        return self.is_stopped(tensor) is False and not getattr(tensor, "is_leaf", True)

    def write_count(self, tensor: Any) -> int:
        return int(tensor._inplace_version()) if hasattr(tensor, "is_dense") and tensor.is_dense() else 0

    def skips_writes(self, call: Call) -> bool:
        return leaves_statistics_alone(call.info.kind, attribute_rows(call.attributes))


def _kind(tensor: Any) -> str:
    if not hasattr(tensor, "is_dense") or tensor.is_dense():
        return "tensor"
    kinds = ("sparse_coo", "sparse_csr", "selected_rows")
    return next((kind for kind in kinds if getattr(tensor, f"is_{kind}")()), "tensor")
