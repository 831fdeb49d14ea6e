"""Has onnx infer and check a model in a child process: that is native code, which a malformed model can crash or stall.

One child serves all models.
"""

import atexit
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from onnx import ModelProto

from analyzer._formats.onnx import syntax, validity
from analyzer._formats.onnx.attributes import drop_weights
from analyzer._formats.onnx.inference import infer
from analyzer._model.child_process import Child, ChildEnded
from analyzer._model.errors import UnreadableFile

_Result = TypeVar("_Result")

_MAX_SECONDS = 60
_MAX_MEMORY_BYTES = 2 << 30
_TRIES = 3

# By the id of the process that owns them, since a fork must not share its parent's.
_locks: "dict[int, threading.Lock]" = {}
_children: dict[int, Child] = {}


def with_types(model: ModelProto) -> ModelProto | None:
    """Drops the model's weights, and gives a copy with inferred types; None if inference fails, crashes or stalls."""
    return _in_child(infer, model)


def checked(model: ModelProto) -> validity.Report | None:
    """Drops the model's weights, and validates it; None if that fails, crashes or stalls."""
    return _in_child(validity.check, model)


def _in_child(work: Callable[[ModelProto], _Result], model: ModelProto) -> _Result | None:
    """Has the child, which is started if need be, do some work on the model without its weights."""
    for block in syntax.blocks(model):
        for tensor in syntax.tensors(block):
            drop_weights(tensor)
    with _locks.setdefault(os.getpid(), threading.Lock()):
        for _ in range(_TRIES):
            if os.getpid() not in _children:
                _children[os.getpid()] = Child(max_memory_bytes=_MAX_MEMORY_BYTES)
            try:
                return _children[os.getpid()].call(_or_none, work, model, max_seconds=_MAX_SECONDS)
            except ChildEnded as ending:
                _stop()
                # A child that was killed from outside says nothing about this model, so a new one is asked.
                if not ending.was_killed:
                    return None
    raise UnreadableFile("could not be read: the process that infers its types was killed. Try again.")


def _or_none(work: Callable[[ModelProto], _Result], model: ModelProto) -> _Result | None:
    with suppress(Exception):  # C++ exceptions arrive as many types
        return work(model)
    return None


@atexit.register
def _stop() -> None:
    if child := _children.pop(os.getpid(), None):
        child.close()
