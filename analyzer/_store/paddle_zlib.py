"""Turns a crash that Paddle 2 can cause into an error that says how to avoid it.

Paddle 2.6's Linux wheel exports half a zlib. Unless Python's was loaded first, importing PyArrow then crashes.
"""

import os
import signal
import sys
from functools import cache
from importlib import import_module

from analyzer._model.errors import OpgraphError

_MAX_SECONDS = 30


@cache
def refuse_rather_than_crash() -> None:
    """With Paddle 2 loaded on Linux, imports PyArrow and pandas in a forked child, and raises if that fails."""
    if sys.platform != "linux" or not getattr(sys.modules.get("paddle"), "__version__", "").startswith("2."):
        return
    if (child := os.fork()) == 0:
        try:
            os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(_MAX_SECONDS)  # the broken zlib corrupts the heap, which can hang as well as crash
            for module in ("pyarrow", "pandas"):
                import_module(module)
            os._exit(0)
        finally:
            os._exit(1)
    if os.waitpid(child, 0)[1]:
        raise OpgraphError(
            "importing Paddle 2 has broken zlib in this process, and PyArrow would crash it. "
            "Put `from analyzer import Repository` before `import paddle`."
        )
