"""Paddle's optimizers: the methods that take a step, and the parameters that each holds."""

import gc
from collections.abc import Iterator
from typing import Any


def stepping_methods(paddle: Any) -> Iterator[tuple[type, str]]:
    """Yields the class and the name of each `step` or `minimize` that an optimizer defines, for a trace to hook."""
    for kind in _with_subclasses(paddle.optimizer.Optimizer):
        yield from ((kind, name) for name in ("step", "minimize") if name in vars(kind))


def held_by(optimizer: Any) -> list[Any]:
    """The parameters of one optimizer, from all its parameter groups."""
    listed = getattr(optimizer, "_parameter_list", None) or ()
    return [tensor for item in listed for tensor in (item["params"] if isinstance(item, dict) else [item])]


def all_held(paddle: Any) -> list[Any]:
    """The parameters of every optimizer in this process. Paddle keeps no list of them, so the heap is searched."""
    kinds = _with_subclasses(paddle.optimizer.Optimizer)
    return [tensor for thing in gc.get_objects() if type(thing) in kinds for tensor in held_by(thing)]


def _with_subclasses(kind: type) -> set[type]:
    return {kind}.union(*map(_with_subclasses, kind.__subclasses__()))
