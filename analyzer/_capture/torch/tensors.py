"""PyTorch's tensors, as the recorder sees them. A `Symbol` counts as a tensor too."""

import math
import sys
import weakref
from collections.abc import Callable
from typing import Any

from analyzer._capture.recording.calls import Call, Symbol, dtype_name
from analyzer._model.rows import ValueType

_LEAST_EXACT_NORM = 1e-12  # in float32, the square of a tiny number looks zero, and that of a large one infinite


class TensorSet:
    """Some tensors, held weakly and told apart by identity. Each may have a note."""

    def __init__(self) -> None:
        self._entries: dict[int, tuple[Any, Any]] = {}

    def add(self, tensor: Any, note: Any = True) -> None:
        self._entries[id(tensor)] = weakref.ref(tensor), note

    def get(self, tensor: Any) -> Any:
        """The tensor's note, or None if it is not in the set."""
        entry = self._entries.get(id(tensor))
        return entry[1] if entry and entry[0]() is tensor else None

    def alive(self) -> list[Any]:
        return [tensor for reference, _ in self._entries.values() if (tensor := reference()) is not None]


class TorchTensors:
    """The `TensorFacts` for PyTorch. Call its methods where the function mode is off."""

    def __init__(self) -> None:
        # A reentrant checkpoint runs without autograd at first. These will take gradients when it runs again.
        self.recomputed = TensorSet()
        # What `.data` gave, each with the count of writes that its source had. It counts its own writes apart.
        self.untracked = TensorSet()

    def value_type(self, tensor: Any) -> ValueType:
        if isinstance(tensor, Symbol) or tensor.is_nested:
            return ValueType("tensor", dtype_name(tensor.dtype))
        layout = dtype_name(tensor.layout)
        return ValueType("tensor" if layout == "strided" else layout, dtype_name(tensor.dtype), tuple(tensor.shape))

    def is_stopped(self, tensor: Any) -> bool | None:
        if isinstance(tensor, Symbol):
            return tensor.stop_gradient
        if self.recomputed.get(tensor):
            return False
        # A view that was made under `no_grad` says that it requires a gradient, and passes none to its base.
        is_idle_view = tensor._base is not None and tensor._base.requires_grad and node_of(tensor) is None
        return not tensor.requires_grad or is_idle_view

    def has_history(self, tensor: Any) -> bool:
        return not isinstance(tensor, Symbol) and node_of(tensor) is not None

    def history_owner(self, tensor: Any) -> int | None:
        return None if isinstance(tensor, Symbol) else id(tensor if tensor._base is None else tensor._base)

    def write_count(self, tensor: Any) -> int:
        if isinstance(tensor, Symbol) or tensor.is_inference():
            return 0
        frozen_count = self.untracked.get(tensor if tensor._base is None else tensor._base)
        return int(tensor._version if frozen_count is None else frozen_count)

    def skips_writes(self, call: Call) -> bool:
        return call.info.kind == "batch_norm" and not call.attributes.get("training")

    def norm(self, tensor: Any) -> float | None:
        if (numbers := _dense(tensor)) is None or not numbers.is_floating_point():
            return None
        torch = sys.modules["torch"]
        if numbers.dtype != torch.float64:
            # In the order of its memory, a transposed tensor needs no copy. A product is the quickest sum of squares.
            by_stride = sorted(range(numbers.ndim), key=numbers.stride, reverse=True)
            flat = numbers.permute(by_stride).reshape(-1).float()
            if _LEAST_EXACT_NORM < (quick := math.sqrt(torch.vdot(flat, flat))) < math.inf:
                return quick
        return float(torch.linalg.vector_norm(numbers.cpu().double()))

    def to_array(self, tensor: Any) -> Any:
        if (numbers := _dense(tensor)) is None:
            return None
        is_in_numpy = not numbers.is_floating_point() or dtype_name(numbers.dtype) in ("float16", "float32", "float64")
        return (numbers if is_in_numpy else numbers.float()).numpy(force=True)

    def overwrite(self, tensor: Any, array: Any) -> None:
        tensor.data.copy_(sys.modules["torch"].from_numpy(array))

    def has_gradient(self, tensor: Any) -> bool:
        return tensor.grad is not None

    def gradient_norm(self, tensor: Any) -> float | None:
        gradient = tensor.grad
        return None if gradient is None else self.norm(gradient.abs() if gradient.is_complex() else gradient)

    def watch_gradient(self, tensor: Any, on_arrival: Callable[[Any], None]) -> Callable[[], object]:
        """Hooks a computed tensor's node, and not the tensor, which could then no longer be saved without a warning."""

        def arrive(gradient: Any) -> None:
            if gradient is not None:
                on_arrival(gradient)

        if not tensor.requires_grad:  # no gradient reaches it, even from a forward pass before it was frozen
            return lambda: None
        node, place = node_of(tensor), tensor.output_nr
        hook = (
            node.register_prehook(lambda gradients: arrive(gradients[place])) if node else tensor.register_hook(arrive)
        )
        remove: Callable[[], object] = hook.remove
        return remove

    def checksum(self, tensor: Any) -> int:
        torch, numbers = sys.modules["torch"], _dense(tensor)
        if numbers is None:
            return 0
        as_integers = {2: torch.int16, 4: torch.int32}.get(numbers.element_size(), torch.uint8)
        bits = numbers.contiguous().reshape(-1).view(as_integers)
        # Steps up and down can cancel in one sum of the bits, and hardly in two.
        return hash((int(bits.sum(dtype=torch.int32)), int(bits[: len(bits) // 2].sum(dtype=torch.int32))))

    def error_line(self, error: Exception) -> str:
        return str(error).strip().partition("\n")[0].partition(" Hint: ")[0] or type(error).__name__


def node_of(tensor: Any) -> Any:
    """A tensor's `grad_fn`. Asking raises for a view that autograd cannot follow any more, which then has none."""
    try:
        return tensor.grad_fn
    except RuntimeError:
        return None


def _dense(tensor: Any) -> Any:
    """The numbers that a tensor stores, as a dense tensor without a history. None if it has none."""
    if isinstance(tensor, Symbol) or tensor.is_meta or tensor.is_nested or tensor.is_quantized:
        return None
    numbers = tensor.detach()
    if type(numbers) is not sys.modules["torch"].Tensor:  # a subclass may hold them elsewhere, or on other machines
        return None
    if numbers.is_sparse:
        return numbers.coalesce().values()
    return numbers if dtype_name(numbers.layout) == "strided" else None
