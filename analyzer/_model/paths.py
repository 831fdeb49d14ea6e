"""Converts paths, which are absolute in the database and relative in whatever a user may pass on."""

import os
import re
from pathlib import Path

from analyzer._model.errors import OpgraphError

PathLike = str | os.PathLike[str]


def absolute(path: PathLike) -> Path:
    """The absolute form of a path, with `~` expanded and without `..`.

    Links stay unresolved: in a hub's cache the link has the name and the sidecars, not its target.
    """
    if path == "":  # mostly a shell variable that is not set
        raise OpgraphError("a path or a name cannot be empty.")
    whole = Path(os.path.expanduser(path)).absolute()  # noqa: PTH111 (Path raises for an unknown user)
    if ".." not in whole.parts:
        return whole
    walked = Path()
    for part in whole.parts:
        if part == ".." and walked.is_symlink():  # as for the system, it leads to the parent of the link's target
            walked = Path(os.path.realpath(walked))
        walked = walked.parent if part == ".." else walked / part
    return walked


def relative(path: PathLike, base: Path) -> str:
    """The path as seen from `base`, with slashes.

    On Windows, a path on another drive has no relative form, and stays whole.
    """
    try:
        return os.path.relpath(path, base).replace(os.sep, "/")
    except ValueError:
        return os.fspath(path).replace(os.sep, "/")


def without_local_paths(text: str, base: Path, about: str | None = None) -> str:
    """A message or a source location, with the paths in it as seen from `base`. `about` is the file it is about."""
    folders = [(Path(about).parent, f"{relative(Path(about).parent, base)}/".removeprefix("./"))] if about else []
    for folder, shown in (*folders, (base, ""), (Path.home(), "~/")):
        if folder.name and f"{folder}{os.sep}" in text:
            text = shown.join(re.split(rf"(?<![\w./~]){re.escape(f'{folder}{os.sep}')}", text))
    return text


def repository_root() -> Path:
    """The top of the checkout that holds the working folder, or else that folder."""
    here = Path.cwd()
    return next((folder for folder in (here, *here.parents) if (folder / ".git").exists()), here)
