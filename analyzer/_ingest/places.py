"""Knows the folders that models lie in: which entries a search skips, and what to call a program.

It covers folders of versions, the Hugging Face hub's cache, Python environments, and what macOS leaves behind.
"""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from analyzer._model import archives
from analyzer._model.output import STAGING_SUFFIX

_NEVER_MODELS = {".git", "__MACOSX", "__pycache__", "node_modules", "site-packages"}
_ENVIRONMENT_MARKS = {"pyvenv.cfg", "conda-meta"}
_SAYS_LITTLE = {"model", "__model__", "inference"}
_IN_HUB_CACHE = re.compile(r"/models--(?P<repository>[^/]+)/snapshots/(?P<revision>[^/]+)/(?P<folder>.*/)?[^/]+$")
# As in `3`, `v2`, `1.4.0`, `version_7` and `2027-01-08`.
_VERSION_FOLDER = re.compile(
    r"(v|version[-_]?)?\d{1,18}(\.\d{1,9})*|\d{4}(-\d\d){2}([T_ -][\d:_-]{4,8}Z?)?", re.IGNORECASE
)
_HUB_BLOB = re.compile(r"(^|/)(models--[^/]+/blobs/[^/]+|blobs/[0-9a-f]{2}/[0-9a-f]{64})$")


def is_worth_reading(parts: Sequence[str]) -> bool:
    """Whether a path in an archive may be a model, rather than clutter or a blob of a hub's cache.

    The cache has those files under their names too.
    """
    return not (any(map(_is_clutter, parts)) or _HUB_BLOB.search("/".join(parts)))


def _is_clutter(name: str) -> bool:
    return name in _NEVER_MODELS or name.startswith("._") or name.endswith(STAGING_SUFFIX)


def worth_searching(folder: str, names: set[str], is_named: bool) -> set[str]:
    """The names of a folder's entries that a search looks at. An environment is searched only if the user names it."""
    if not (is_named or names.isdisjoint(_ENVIRONMENT_MARKS)):
        return set()
    if "snapshots" in names and Path(folder).name.startswith("models--"):  # `blobs` has the same files, by hash
        return {"snapshots"}
    is_hub = any(name.startswith("models--") for name in names)  # a hub's repositories may share one `blobs`
    return {name for name in names if not (_is_clutter(name) or (is_hub and name == "blobs"))}


def without_repeated_revisions(paths: list[str]) -> list[str]:
    """Keeps one path for a file that several snapshots of a hub's cache link to, that of `main` if it has one."""
    chosen: dict[object, str] = {}
    for path in paths:
        key: object = path
        if "snapshots" in path and (found := _IN_HUB_CACHE.search(Path(path).as_posix())):
            key = Path(path).resolve(), found["folder"], Path(path).name
            main = Path(path[: found.end("repository")], "refs/main")
            if key in chosen and not (main.is_file() and main.read_text(errors="replace").strip() in Path(path).parts):
                continue
        chosen[key] = path
    return list(chosen.values())


class Home(NamedTuple):
    """Where a model's versions lie: at one path, or at paths that differ only in the folder of the version."""

    before: str
    after: str | None = None  # None if it has no such folders

    def path_of(self, folder: str | None) -> str:
        return self.before if self.after is None else f"{self.before}{folder}{self.after}"


def home_of(path: str) -> tuple[Home, str | None]:
    """The home of the model in a file, and the name of its version's folder if it lies in one."""
    if "snapshots" in path and (found := _IN_HUB_CACHE.search(path.replace(os.sep, "/"))):
        return Home(path[: found.start("revision")], path[found.end("revision") :]), found["revision"]
    folder, _, name = path.rpartition(os.sep)
    folder = folder.removesuffix(os.sep + name)  # Triton also takes `1/model.onnx/model.onnx`
    before, _, version = folder.rpartition(os.sep)
    if before.strip(os.sep) and _VERSION_FOLDER.fullmatch(version):
        return Home(before + os.sep, path[len(folder) :]), version
    return Home(path), None


def model_name(home: Home) -> str:
    """What a model is called, unless another has that name too: `ranker` for `ranker/3/model.onnx`."""
    if home.after is None or _IN_HUB_CACHE.search(Path(home.path_of("0")).as_posix()):
        return name_from_path(Path(home.path_of("0")))
    folder, name = Path(home.before).name, name_from_path(Path(home.before, Path(home.after).name))
    return name if name == folder or folder.startswith(f"{name}.") else f"{folder}/{name}"


def program_name(path: Path) -> str:
    """The name of the program in a file. It is `MODEL@VERSION` where the path would only give the version."""
    name, (home, folder) = name_from_path(path), home_of(str(path))
    return f"{model_name(home)}@{folder}" if name == folder else name


def name_from_path(path: Path) -> str:
    """A file's stem, or its folder's name if the stem is generic.

    In a hub's cache it starts with the repository. A suffix is dropped only if it is a word: `yolo_v1.5` has none.
    """
    stem = path.stem if path.suffix[1:2].isalpha() and path.suffix[1:].isalnum() else path.name
    says_little = stem.lower() in _SAYS_LITTLE
    if found := _IN_HUB_CACHE.search(path.as_posix()):
        folder = "" if found["folder"] == "onnx/" else found["folder"] or ""
        return f"{found['repository'].replace('--', '/')}/{folder}{'' if says_little else stem}".rstrip("/")
    if not (says_little and path.parent.name):
        return stem
    ending = next((suffix for suffix in archives.SUFFIXES if path.parent.name.lower().endswith(suffix)), "")
    return path.parent.name[: len(path.parent.name) - len(ending)]
