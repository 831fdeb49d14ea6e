"""Wraps Paddle's eager entry points so that a capture sees each call, and restores them afterwards."""

import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import BuiltinFunctionType, ModuleType
from typing import Any

from analyzer._capture.paddle import op_functions, optimizers, tensor_methods
from analyzer._capture.paddle.capture import Capture, Describe, invoke
from analyzer._model.errors import OpgraphError

# The wrappers are seen by the whole process, so only one trace may run at a time.
_hooked = threading.Lock()
_ABSENT = object()


@contextmanager
def hooked(capture: Capture) -> Iterator[None]:
    """Route Paddle's eager calls through `capture` during a `with` block. A process can have only one at a time."""
    if not _hooked.acquire(blocking=False):
        raise OpgraphError("another trace is running in this process. End it first.")
    classes: list[tuple[type, str, Any]] = []
    functions: list[tuple[Any, Any]] = []
    aliases: list[dict[str, Any]] = []
    modules = dict(sys.modules)
    try:
        # Otherwise SOT would compile the wrappers as part of the model. Paddle has no way to take a prefix back.
        capture.paddle.base.core.eval_frame_skip_file_prefix((f"{Path(__file__).parent}{os.sep}",))
        for owner, name, wrapper in list(_class_wrappers(capture)):
            classes.append((owner, name, vars(owner).get(name, _ABSENT)))
            setattr(owner, name, wrapper)
        functions += _function_wrappers(capture)
        _replace(_namespaces(modules.values()), functions, aliases)
        yield
    finally:
        for owner, name, original in classes:
            if original is not _ABSENT:
                setattr(owner, name, original)
            elif name in vars(owner):
                delattr(owner, name)
        # A module that was imported meanwhile has imported wrappers.
        imported = _namespaces(module for name, module in list(sys.modules.items()) if name not in modules)
        _replace([*aliases, *imported], [(wrapper, original) for original, wrapper in functions], [])
        _hooked.release()


def _namespaces(modules: Iterable[Any]) -> list[dict[str, Any]]:
    """The modules' global namespaces, read in a way that does not make a lazy module load itself."""
    return [ModuleType.__getattribute__(m, "__dict__") for m in modules if issubclass(type(m), ModuleType)]


def _replace(namespaces: list[dict[str, Any]], pairs: list[tuple[Any, Any]], changed: list[dict[str, Any]]) -> None:
    """Swap each (old, new) pair of functions in all the namespaces, and append those that change to `changed`.

    All must be searched, since modules import op functions under names of their own.
    """
    replacements = {id(old): new for old, new in pairs}
    for namespace in namespaces:
        if not replacements.keys().isdisjoint(map(id, list(namespace.values()))):
            changed.append(namespace)
            namespace |= {
                name: replacements[id(old)] for name, old in list(namespace.items()) if id(old) in replacements
            }


def _function_wrappers(capture: Capture) -> Iterator[tuple[Any, Any]]:
    """Yield (original, wrapper) for each op function, and for the two functions that run a backward pass."""
    paddle = capture.paddle
    # `_C_ops` comes last, and so wins for a function that is in both.
    for module, describer in (
        (paddle._legacy_C_ops, op_functions.legacy_describer),
        (paddle._C_ops, op_functions.describer),
    ):
        for name, function in vars(module).items():
            if isinstance(function, BuiltinFunctionType) and not name.startswith("get_core_ops"):
                yield function, _observed(capture, function, describer(name), name)
    engine = paddle.base.core.eager
    yield engine.run_backward, _event(capture, engine.run_backward, capture.call_backward)
    yield engine.run_partial_grad, _event(capture, engine.run_partial_grad, capture.call_grad)


def _class_wrappers(capture: Capture) -> Iterator[tuple[type, str, Any]]:
    """Yield (class, attribute name, wrapper) for tensor methods, optimizer steps, layer calls and `PyLayer.apply`."""
    tensor, layer, pylayer = capture.tensor_type, capture.paddle.nn.Layer, capture.paddle.autograd.PyLayer
    for name, describe in tensor_methods.METHODS.items():
        if name in vars(tensor):
            yield tensor, name, _observed(capture, vars(tensor)[name], describe, name)
    for name, describe in tensor_methods.SETTERS.items():
        getter, setter = vars(tensor)[name].__get__, vars(tensor)[name].__set__
        if name in tensor_methods.GETTERS:
            getter = _observed(capture, getter, tensor_methods.GETTERS[name], name)
        yield tensor, name, property(getter, _observed(capture, setter, describe, name))
    for optimizer, name in optimizers.stepping_methods(capture.paddle):
        yield optimizer, name, _event(capture, vars(optimizer)[name], capture.call_optimizer)

    call_layer = layer.__call__

    def __call__(self: Any, /, *arguments: Any, **keywords: Any) -> Any:
        if not capture.is_listening():
            return call_layer(self, *arguments, **keywords)
        return capture.call_layer(call_layer, self, arguments, keywords)

    def apply(cls: Any, /, *arguments: Any, **keywords: Any) -> Any:
        original = super(pylayer, cls).apply
        if not capture.is_listening():
            return invoke(original, arguments, keywords)
        return capture.call_pylayer(original, cls.__name__, arguments, keywords)

    yield layer, "__call__", __call__
    yield pylayer, "apply", classmethod(apply)


def _observed(capture: Capture, function: Any, describe: Describe, name: str) -> Callable[..., Any]:
    """Wrap a function so that `describe` records each call while the capture is listening."""
    skip = int(name in tensor_methods.WRITE_ONLY)

    def wrapper(*arguments: Any, **keywords: Any) -> Any:
        if not capture.is_listening():
            return invoke(function, arguments, keywords)
        return capture.observe(function, describe, arguments, keywords, skip)

    wrapper.__name__ = name
    return wrapper


def _event(capture: Capture, function: Any, call: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a backward pass or an optimizer step so that it runs through `call` while the capture is listening."""

    def wrapper(*arguments: Any, **keywords: Any) -> Any:
        if not capture.is_listening():
            return invoke(function, arguments, keywords)
        return call(function, arguments, keywords)

    return wrapper
