"""Finds the line of the user's code that is running."""

import sys
from collections.abc import Collection
from types import FrameType

# opgraph, and the libraries that stand between a user's line and an op in any framework.
_NEVER_THE_USER = frozenset({"analyzer", "numpy", "contextlib", "copy", "decorator"})


class CallSites:
    """Reads the call stack, passing over the frames of opgraph and of a framework's `packages`."""

    def __init__(self, packages: Collection[str]) -> None:
        self._not_the_user = tuple(f"{name}." for name in _NEVER_THE_USER.union(packages))

    def user_line(self, start: FrameType | None = None) -> str | None:
        """`file:line` of the innermost frame that is the user's, from the caller or from `start` outward."""
        frame: FrameType | None = start or sys._getframe(1)
        while frame is not None and not self._is_users(frame):
            frame = frame.f_back
        return frame and f"{frame.f_code.co_filename}:{frame.f_lineno}"

    def is_inside(self, *functions: str) -> bool:
        """Whether one of the framework's functions of these names is running for the user's current line."""
        frame: FrameType | None = sys._getframe(1)
        while frame is not None and not self._is_users(frame):
            if frame.f_code.co_name in functions:
                return True
            frame = frame.f_back
        return False

    def _is_users(self, frame: FrameType) -> bool:
        module = f"{frame.f_globals.get('__name__')}."
        return not module.startswith(self._not_the_user) and not frame.f_code.co_filename.startswith("<decorator-gen")
