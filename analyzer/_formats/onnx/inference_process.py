"""The child process in which onnx infers and checks models: native code, which a malformed model can crash or stall.

One child serves all models. This module does not import onnx, so that the child can be started before that.
"""

import atexit
import os
import threading
from collections.abc import Callable
from typing import Any, TypeVar

from analyzer._model.child_process import Child, ChildEnded
from analyzer._model.errors import UnreadableFile

_Result = TypeVar("_Result")

_MAX_SECONDS = 60
_MAX_MEMORY_BYTES = 2 << 30
_TRIES = 3

# By the id of the process that owns them, since a fork must not share its parent's.
_locks: "dict[int, threading.RLock]" = {}
_children: dict[int, Child] = {}


def start() -> Child:
    """This process's child. A new one imports onnx, without anyone waiting for that."""
    with _lock():
        if os.getpid() not in _children:
            module = "analyzer._formats.onnx.examination"
            _children[os.getpid()] = Child(max_memory_bytes=_MAX_MEMORY_BYTES, imports=[module])
        return _children[os.getpid()]


def call(function: Callable[..., _Result], *arguments: Any) -> _Result | None:
    """Runs a function in the child. Returns None if that crashes or stalls."""
    with _lock():
        for _ in range(_TRIES):
            try:
                return start().call(function, *arguments, max_seconds=_MAX_SECONDS)
            except ChildEnded as ending:
                _stop()
                # A child that was killed from outside says nothing about this model, so a new one is asked.
                if not ending.was_killed:
                    return None
    raise UnreadableFile("could not be read: the process that infers its types was killed. Try again.")


def _lock() -> "threading.RLock":
    return _locks.setdefault(os.getpid(), threading.RLock())


@atexit.register
def _stop() -> None:
    if child := _children.pop(os.getpid(), None):
        child.close()
