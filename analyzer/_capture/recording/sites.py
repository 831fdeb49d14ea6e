"""Which line of the user's code is running."""

import sys
from types import FrameType

# Paddle, opgraph, and the libraries that stand between a user's line and an op.
_NOT_THE_USER = frozenset({"analyzer", "paddle", "numpy", "contextlib", "copy", "decorator"})


def user_line() -> str | None:
    """`file:line` of the innermost frame that is the user's."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        path = frame.f_code.co_filename
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if package not in _NOT_THE_USER and not path.startswith("<decorator-gen"):
            return f"{path}:{frame.f_lineno}"
        frame = frame.f_back
    return None
