"""PyTorch as a `LiveFramework`."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import TYPE_CHECKING, Any

from analyzer._capture.recording.events import Events
from analyzer._capture.recording.framework import LiveFramework
from analyzer._capture.recording.recorder import Recorder
from analyzer._capture.torch.tensors import TorchTensors
from analyzer._model.errors import OpgraphError

if TYPE_CHECKING:
    from analyzer._capture.torch.capture import Capture


def _torch() -> Any:
    try:
        torch = import_module("torch")
    except ImportError:
        raise OpgraphError("this needs PyTorch: pip install 'opgraph-analyzer[torch]'.") from None
    if not hasattr(torch.overrides, "redispatch_function"):
        raise OpgraphError(f"tracing needs PyTorch 2.13 or later, and this is {torch.__version__}.")
    return torch


class Torch(LiveFramework):
    name, dialect, packages, model_type = "torch", "aten", ("torch",), "torch.nn.Module"
    tensor_facts = TorchTensors()

    def owns(self, model: object) -> bool:
        return "torch" in sys.modules and isinstance(model, sys.modules["torch"].nn.Module)

    def require_installed(self) -> None:
        _torch()

    def new_recorder(self) -> Recorder:
        return Recorder(self.dialect, TorchTensors(), self.packages)  # whose facts have state of their own

    @contextmanager
    def hooks(self, recorder: Recorder, events: Events, model: Any) -> Iterator["Capture"]:
        _torch()
        from analyzer._capture.torch.capture import Capture

        with Capture(recorder, events, model).installed() as capture:
            yield capture

    def is_about_unused_parameters(self, error: Exception) -> bool:
        return "Expected to have finished reduction in the prior iteration" in str(error)  # of DistributedDataParallel

    def is_tensor(self, thing: object) -> bool:
        return isinstance(thing, _torch().Tensor)

    @contextmanager
    def evaluating(self, model: Any) -> Iterator[None]:
        modes = [(module, module.training) for module in model.modules()]
        try:
            model.eval()
            with _torch().no_grad():
                yield
        finally:
            for module, is_training in modes:
                module.training = is_training

    def tensor_for(self, model: Any, array: Any) -> Any:
        weight = next((weight for weight in model.parameters() if weight.is_floating_point()), _torch().empty(0))
        return _torch().tensor(array, dtype=weight.dtype if array.dtype.kind == "f" else None, device=weight.device)
