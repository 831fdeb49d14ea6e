"""Records `x[index]` and `x[index] = value`, each as the op that moves the data.

Paddle's helper ops around that op are left out.
"""

from typing import Any

from analyzer._capture.paddle.capture import Arguments, Capture, Keywords
from analyzer._capture.recording.calls import listed
from analyzer._model import catalog


def read(capture: Capture, result: Any, arguments: Arguments, keywords: Keywords) -> None:
    """Record `x[index]` as the op that Paddle picks for that kind of index."""
    tensor, items = arguments[0], listed(arguments[1])
    if any(map(_is_advanced, items)):
        if not _has_elementwise_indexing(capture):
            op_type, index_slot = "gather_nd", "index"
        elif _is_mask(capture, items) and items[0].shape == tensor.shape:
            op_type, index_slot = "masked_select", "mask"
        else:
            op_type, index_slot = "index_elementwise_get", "index"
    elif result.shape == tensor.shape and result._is_initialized() and result._is_shared_underline_tensor_with(tensor):
        # `x[:]` runs nothing, and gives a second handle on the same tensor.
        capture.recorder.tensors[result] = capture.recorder.tensors[tensor]
        return
    elif any(isinstance(item, slice) and _text(item.step) not in ("None", "1") for item in items):
        op_type, index_slot = "strided_slice", "starts"
    elif all(_text(item) in ("None", "...", ":") for item in items):
        op_type, index_slot = "unsqueeze", "axis"
    else:
        op_type, index_slot = "slice", "starts"
    data_slot = catalog.lookup("eager", op_type).inputs[0].name
    capture.record(op_type, {data_slot: tensor, **_index(capture, index_slot, items)}, result)


def write(capture: Capture, result: Any, arguments: Arguments, keywords: Keywords) -> None:
    """Record `x[index] = value` as the op that Paddle picks for that kind of index and value."""
    tensor, items, value = arguments[0], listed(arguments[1]), arguments[2]
    is_number = not hasattr(value, "shape") and not isinstance(value, list | tuple)
    with_tensor = "" if is_number else "with_tensor_"
    is_new = _has_elementwise_indexing(capture)
    if not any(map(_is_advanced, items)):
        op_type, index_slot, value_slot = f"set_value_{with_tensor}", "starts", "values"
    elif _is_mask(capture, items) and all(size == 1 for size in getattr(value, "shape", ())):
        op_type, index_slot, value_slot = ("masked_fill_", "mask", "value") if is_new else ("where_", "condition", "y")
    elif is_new:
        op_type, index_slot, value_slot = f"index_elementwise_put_{with_tensor}", "index", "value"
    else:
        op_type, index_slot, value_slot = "index_put_", "indices", "value"
    capture.record(op_type, {"x": tensor, value_slot: value, **_index(capture, index_slot, items)}, tensor)


def _index(capture: Capture, slot: str, items: list[Any]) -> Keywords:
    """The op's arguments for an index: its text as `subscript`, and the tensors in it under `slot`."""
    return {"subscript": ", ".join(map(_text, items)), slot: list(capture.tensors_in(items)) or None}


def _has_elementwise_indexing(capture: Capture) -> bool:
    return hasattr(capture.paddle._C_ops, "index_elementwise_get")


def _is_advanced(item: Any) -> bool:
    """Whether an index item is an array of positions or a mask, which makes a copy where the rest makes a view."""
    return isinstance(item, bool | list) or getattr(item, "ndim", 0) > 0 or "bool" in str(getattr(item, "dtype", ""))


def _is_mask(capture: Capture, items: list[Any]) -> bool:
    return len(items) == 1 and isinstance(items[0], capture.tensor_type) and items[0].dtype == capture.paddle.bool


def _text(item: Any) -> str:
    """One index item as Python spells it, with the word `tensor` for any tensor or array."""
    if isinstance(item, slice):
        bounds = (item.start, item.stop) if item.step is None else (item.start, item.stop, item.step)
        return ":".join("" if bound is None else _text(bound) for bound in bounds)
    if item is Ellipsis:
        return "..."
    is_tensor = hasattr(item, "stop_gradient") or getattr(item, "ndim", 0) > 0
    return "tensor" if is_tensor else str(item)
