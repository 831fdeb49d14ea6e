"""The frameworks that can be traced. A new one is a folder, and a name in the last line."""

import sys

from analyzer._capture.paddle.framework import Paddle
from analyzer._capture.recording.framework import LiveFramework
from analyzer._capture.torch.framework import Torch
from analyzer._model.errors import NotFound, OpgraphError

FRAMEWORKS: dict[str, LiveFramework] = {}


def register(*frameworks: LiveFramework) -> None:
    FRAMEWORKS.update((framework.name, framework) for framework in frameworks)


def named(name: str) -> LiveFramework:
    if name not in FRAMEWORKS:
        raise NotFound(f"there is no framework named {name!r}. These can be traced: {', '.join(FRAMEWORKS)}.")
    return FRAMEWORKS[name]


def to_trace(model: object, name: str | None) -> LiveFramework:
    """The framework that a trace is of: the one named, or else the model's, or else the one that is imported."""
    candidates = [named(name)] if name else list(FRAMEWORKS.values())
    imported = [framework for framework in candidates if framework.packages[0] in sys.modules]
    if not imported:  # then it is only a question of which to tell the user to install
        candidates[0].require_installed()
    if model is not None:
        if not (owners := [framework for framework in candidates if framework.owns(model)]):
            kinds = ", a ".join(framework.model_type for framework in candidates)
            raise OpgraphError(f"the model must be a {kinds} or None, not {type(model).__name__}.")
        return owners[0]
    if len(imported) > 1:
        names = " and ".join(framework.name for framework in imported)
        raise OpgraphError(f"{names} are imported. Give the model, or say which to trace with `framework`.")
    chosen = (imported or candidates)[0]
    chosen.require_installed()
    return chosen


register(Paddle(), Torch())
