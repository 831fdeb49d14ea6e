"""The model of a trace: which of its modules is running, and whose weights the ops read."""

import gc
from collections.abc import Iterator
from typing import Any

import torch

from analyzer._capture.recording.events import Events
from analyzer._capture.recording.recorder import Recorder


class Modules:
    """Gives the recorder its layers, parameters and buffers."""

    def __init__(self, recorder: Recorder, events: Events, model: Any) -> None:
        self._recorder, self._events, self._model = recorder, events, _unwrapped(model)
        self._wrapper = model
        self._paths: dict[int, tuple[Any, str]] = {}  # by id, each module with its path
        self._names: dict[int, tuple[Any, str]] = {}  # the same for buffers, and for parameters from outside the model
        self._outer: list[tuple[str | None, bool]] = []
        self._is_in_model = False

    def learn_names(self) -> None:
        """Declares the model's parameters, and notes the names of its buffers and the paths of its modules."""
        if self._model is None:
            return
        for name, parameter in self._model.named_parameters():
            if not torch.nn.parameter.is_lazy(parameter):
                self._recorder.declare_parameter(parameter, name, parameter.requires_grad)
                self._events.standing(self._recorder.tensors[parameter]).is_owned = True
        self._names |= {id(buffer): (buffer, name) for name, buffer in self._model.named_buffers()}
        self._paths = {id(each): (each, "") for each in self._wrapper.modules()}
        self._paths |= {
            id(each): (each, name and f"/{name.replace('.', '/')}/") for name, each in self._model.named_modules()
        }

    def declare_if_weight(self, tensor: Any) -> None:
        """Declares a buffer, or a parameter from outside the model, the first time that something reads it."""
        recorder = self._recorder
        if recorder.tensors.get(tensor) is not None:
            return
        _, name = self._names.get(id(tensor), (None, None))
        if isinstance(tensor, torch.nn.Parameter):
            taken = {each.parameter.name for each in recorder.parameters if each.parameter}
            name = name if name and name not in taken else f"{name or 'parameter'}_{len(taken)}"
            recorder.declare_parameter(tensor, name, tensor.requires_grad)
            self._events.standing(recorder.tensors[tensor]).is_owned = False if self._is_in_model else None
        elif name:
            recorder.declare_parameter(tensor, name, False, is_parameter=False)

    def enter(self, module: Any) -> None:
        outer, known = self._recorder.layer, self._paths.get(id(module))
        self._outer.append((outer, self._is_in_model))
        self._recorder.layer = (known[1] or None) if known else f"{outer or '/'}{type(module).__name__}/"
        self._is_in_model |= known is not None
        for name, weight in () if known else _own_weights(module):
            self._names.setdefault(id(weight), (weight, f"{type(module).__name__}.{name}"))

    def leave(self, module: Any) -> None:
        if self._outer:  # or the trace began inside it
            self._recorder.layer, self._is_in_model = self._outer.pop()
        for _, weight in () if module.training else _own_weights(module):
            if tracked := self._recorder.tensors.get(weight):
                self._events.standing(tracked).in_eval = True


def _own_weights(module: Any) -> Iterator[tuple[str, Any]]:
    yield from module.named_parameters(recurse=False)
    yield from module.named_buffers(recurse=False)


def _unwrapped(model: Any) -> Any:
    """The user's own module, inside those of `torch.compile` and of data parallelism, which add to all its names."""
    if isinstance(model, torch.nn.parallel.DistributedDataParallel | torch.nn.DataParallel):
        return _unwrapped(model.module)
    return _unwrapped(model._orig_mod) if hasattr(model, "_orig_mod") else model


def held_by(optimizer: Any) -> list[Any]:
    return [parameter for group in getattr(optimizer, "param_groups", ()) for parameter in group["params"]]


def held_by_any_optimizer() -> list[Any]:
    """The parameters of every optimizer in this process. torch keeps no list of them, so the heap is searched."""
    optimizers = (thing for thing in gc.get_objects() if issubclass(type(thing), torch.optim.Optimizer))
    return [parameter for optimizer in optimizers for parameter in held_by(optimizer)]
