"""Lists the files under some paths, with their sidecars and what tells whether they have changed."""

import json
import os
import stat
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from analyzer._formats.registry import FORMATS
from analyzer._model.errors import OpgraphError
from analyzer._model.output import STAGING_SUFFIX
from analyzer._model.paths import PathLike, absolute


class Candidate(NamedTuple):
    path: str
    size: int = 0
    stamp: str | None = None
    sidecars: tuple[str, ...] = ()
    is_named: bool = False  # by the user, who is then told even if it is plainly no program
    error: str | None = None

    def stamp_with(self, neighbours: Collection[str]) -> str | None:
        """The stamp to store, if the program also names these files, from its folder, and was read from them."""
        if not (self.stamp and neighbours):
            return self.stamp
        paths = {name: Path(self.path).parent / name for name in neighbours}
        stamps = {name: _stamp([path.stat()]) if path.is_file() else None for name, path in paths.items()}
        return f"{self.stamp}\n{json.dumps(stamps)}"

    def is_unchanged(self, stored_stamp: str | None) -> bool:
        neighbours = json.loads((stored_stamp or "").partition("\n")[2] or "{}")
        return bool(stored_stamp) and stored_stamp == self.stamp_with(list(neighbours))


def find(paths: Iterable[PathLike]) -> list[Candidate]:
    found: dict[str, Candidate] = {}
    seen_folders: set[tuple[int, int]] = set()
    sidecars_by_folder: dict[Path, dict[str, list[str]]] = {}
    for path in map(absolute, paths):
        if not os.path.lexists(path):
            raise OpgraphError(f"there is no file or folder at {path}.")
        if path.is_dir():
            for candidate in _walk(str(path), seen_folders):
                found.setdefault(candidate.path, candidate)
        else:
            if path.parent not in sidecars_by_folder:
                sidecars_by_folder[path.parent] = _sidecars_in(path.parent)
            found[str(path)] = _candidate(str(path), sidecars_by_folder[path.parent], is_named=True)
    return list(found.values())


def _walk(top: str, seen_folders: set[tuple[int, int]]) -> Iterator[Candidate]:
    pending = [top]
    while pending:
        folder = pending.pop()
        try:
            status = Path(folder).stat()
            if (status.st_dev, status.st_ino) in seen_folders:  # a link leads back here
                continue
            seen_folders.add((status.st_dev, status.st_ino))
            with os.scandir(folder) as scan:
                entries = sorted(scan, key=lambda entry: entry.name)
        except OSError as error:
            yield Candidate(folder, is_named=True, error=f"is a folder that cannot be read: {error.strerror}.")
            continue
        sidecars = _sidecars_by_prefix(entry.path for entry in entries)
        folders = []
        for entry in entries:
            if entry.name.endswith(STAGING_SUFFIX):
                continue
            if not os.path.isdir(entry):  # noqa: PTH112 (false for a link loop, where DirEntry.is_dir raises)
                yield _candidate(entry.path, sidecars, is_named=False)
            elif entry.is_symlink():
                pending.insert(0, entry.path)  # last, so that a folder is stored under its own name
            elif entry.name != ".git":
                folders.append(entry.path)
        pending += reversed(folders)


def _sidecars_in(folder: Path) -> dict[str, list[str]]:
    try:
        with os.scandir(folder) as scan:
            return _sidecars_by_prefix(entry.path for entry in scan)
    except PermissionError:  # a file can be readable in a folder that cannot be listed
        return {}


def _sidecars_by_prefix(paths: Iterable[str]) -> dict[str, list[str]]:
    by_prefix: dict[str, list[str]] = {}
    suffixes = tuple({suffix for format in FORMATS.values() for suffix in format.sidecar_suffixes})
    for path in paths:
        lowered = path.lower()
        for suffix in suffixes if lowered.endswith(suffixes) else ():
            if lowered.endswith(suffix) and Path(path).is_file():
                by_prefix.setdefault(path[: -len(suffix)], []).append(path)
    return by_prefix


def _candidate(path: str, sidecars_by_prefix: dict[str, list[str]], is_named: bool) -> Candidate:
    sidecars = tuple(sorted(sidecars_by_prefix.get(os.path.splitext(path)[0], ())))  # noqa: PTH122 (hot path)
    try:
        statuses = list(map(os.stat, (path, *sidecars)))
    except OSError as error:
        return Candidate(path, is_named=is_named, error=f"cannot be read: {error.strerror}.")
    if not stat.S_ISREG(statuses[0].st_mode):
        return Candidate(path, is_named=is_named, error="is not a regular file.")
    return Candidate(path, statuses[0].st_size, _stamp(statuses), sidecars, is_named)


def _stamp(statuses: list[os.stat_result]) -> str:
    """The change time shows a rewrite even where a copy has kept the size and the modification time."""
    return " ".join(f"{s.st_size}:{s.st_mtime_ns}:{s.st_ctime_ns}" for s in statuses)
