"""Knows the folders that models lie in: which entries a search skips, and what to call a program.

It covers the Hugging Face hub's cache, Python environments, and what macOS leaves behind.
"""

import re
from collections.abc import Sequence
from pathlib import Path

from analyzer._model import archives
from analyzer._model.output import STAGING_SUFFIX

_NEVER_MODELS = {".git", "__MACOSX", "__pycache__", "node_modules", "site-packages"}
_ENVIRONMENT_MARKS = {"pyvenv.cfg", "conda-meta"}
_SAYS_LITTLE = {"model", "__model__", "inference"}
_IN_HUB_CACHE = re.compile(r"/models--(?P<repository>[^/]+)/snapshots/[^/]+/(?P<folder>.*/)?[^/]+$")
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


def program_name(path: Path) -> str:
    """The name of the program in a file: the file's stem, or its folder's name if the stem is generic.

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
