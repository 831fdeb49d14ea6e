"""Which line of the user's code is running."""

import sys
from types import FrameType

# Paddle, opgraph, and the libraries that stand between a user's line and an op.
_NOT_THE_USER = frozenset({"analyzer", "paddle", "numpy", "contextlib", "copy", "decorator"})


def user_line() -> str | None:
    """`file:line` of the innermost frame that is the user's."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and not _is_users(frame):
        frame = frame.f_back
    return frame and f"{frame.f_code.co_filename}:{frame.f_lineno}"


def is_inside(*functions: str) -> bool:
    """Whether one of the framework's functions of these names is running for the user's current line."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and not _is_users(frame):
        if frame.f_code.co_name in functions:
            return True
        frame = frame.f_back
    return False


def _is_users(frame: FrameType) -> bool:
    package = str(frame.f_globals.get("__name__")).partition(".")[0]
    return package not in _NOT_THE_USER and not frame.f_code.co_filename.startswith("<decorator-gen")
