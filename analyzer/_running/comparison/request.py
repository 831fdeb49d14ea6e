"""What the user asks of a comparison, checked before anything is run."""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from analyzer._model.errors import NotFound, OpgraphError
from analyzer._model.paths import PathLike
from analyzer._model.sizes import Sizes
from analyzer._running.comparison.shared_inputs import Feeds
from analyzer._running.comparison.verdict import Criteria
from analyzer._running.runtime_process import Limits


class Request(NamedTuple):
    """The arguments of `Repository.compare`."""

    sizes: Sizes
    feed: Feeds
    criteria: Criteria
    pythons: list[Path | None]  # the interpreters of the old and the new model's runtimes
    limits: Limits
    folder: Path | None  # for a reproduction
    by: str

    def checked(self) -> "Request":
        if self.by not in ("tensor", "layer"):
            raise OpgraphError(f"`by` must be tensor or layer, not {self.by!r}.")
        if self.folder and self.folder.exists() and (not self.folder.is_dir() or any(self.folder.iterdir())):
            raise OpgraphError(f"{self.folder} is in use. Name a new or an empty folder for the reproduction.")
        return self._replace(criteria=self.criteria.checked(), limits=self.limits.checked())


def interpreters(by_side: Mapping[str, PathLike] | None) -> list[Path | None]:
    """The interpreters of the old and the new side, with None for this process's own."""
    if by_side is not None and not (isinstance(by_side, Mapping) and by_side.keys() <= {"old", "new"}):
        raise OpgraphError("`python` takes interpreters by side, as in {'old': 'paddle2/bin/python'}.")
    found = {side: shutil.which(Path(name).expanduser()) for side, name in (by_side or {}).items()}
    for side in (side for side in found if not found[side]):
        raise NotFound(f"there is no interpreter at {os.fspath((by_side or {})[side])}.")
    # A link is not followed, since a virtual environment's interpreter is one.
    return [Path(path).absolute() if (path := found.get(side)) else None for side in ("old", "new")]
