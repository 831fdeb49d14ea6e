"""The one place that imports Paddle, which only live capture needs."""

import re
from importlib import import_module
from typing import Any

from analyzer._model.errors import OpgraphError

# Capture hooks into Paddle's internals, which change between releases. The `paddle` extra states the same range.
_OLDEST, _FIRST_TOO_NEW = (2, 6, 2), (3, 4, 0)
_REMEDY = "Install Paddle 2.6.2 to 3.3: pip install 'opgraph-analyzer[paddle]'"


def require_paddle() -> Any:
    """The `paddle` module, or an error that says what to install."""
    try:
        paddle = import_module("paddle")
    except ImportError as error:
        raise OpgraphError(f"live models need PaddlePaddle, which cannot be imported ({error}). {_REMEDY}") from error
    if not _OLDEST <= release(paddle) < _FIRST_TOO_NEW:
        found = getattr(paddle, "__version__", "of unknown version")
        raise OpgraphError(f"live models do not work with Paddle {found}. {_REMEDY}")
    return paddle


def release(paddle: Any) -> tuple[int, ...]:
    """(3, 0, 0) for `3.0.0-rc1`; empty if the module states no version."""
    found = re.match(r"(\d+)\.(\d+)\.(\d+)", getattr(paddle, "__version__", ""))
    return tuple(map(int, found.groups())) if found else ()
