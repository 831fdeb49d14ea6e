"""Lists the files under some paths, with their sidecars and what tells whether they have changed."""

import json
import os
import stat
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from analyzer._formats import sniff
from analyzer._formats.format import head_of
from analyzer._formats.registry import FORMATS, format_of, is_claimed, other_format
from analyzer._ingest import places
from analyzer._model import archives
from analyzer._model.errors import OpgraphError
from analyzer._model.paths import PathLike, absolute


class Candidate(NamedTuple):
    """A file or archive member that may hold a program. Its `stamp` changes when it or a sidecar does."""

    path: str
    size: int = 0
    stamp: str | None = None
    sidecars: tuple[str, ...] = ()
    is_named: bool = False  # the user named it, and so is told even if it is plainly no program
    error: str | None = None

    def stamp_with(self, neighbours: Collection[str]) -> str | None:
        """The stamp to store, extended by the stamps of the `neighbours`.

        Those are the other files that the program names, relative to its folder, and was read from.
        """
        if not (self.stamp and neighbours) or archives.archive_of(self.path):
            return self.stamp
        paths = {name: Path(self.path).parent / name for name in neighbours}
        stamps = {name: stamp_of([path.stat()]) if path.is_file() else None for name, path in paths.items()}
        return f"{self.stamp}\n{json.dumps(stamps)}"

    def is_unchanged(self, stored_stamp: str | None) -> bool:
        neighbours = json.loads((stored_stamp or "").partition("\n")[2] or "{}")
        return bool(stored_stamp) and stored_stamp == self.stamp_with(list(neighbours))


def find(
    paths: Iterable[PathLike],
    is_excluded: Callable[[str], bool] = lambda _: False,
    stored_members: Callable[[Candidate], list[Candidate]] = lambda _: [],
) -> list[Candidate]:
    """Lists the files under the paths, with each archive replaced by its members.

    `stored_members` gives the members of an archive that has not changed, which then need not be opened.
    """
    found: dict[str, Candidate] = {}
    seen_folders: set[tuple[int, int]] = set()
    sidecars_by_folder: dict[Path, dict[str, list[str]]] = {}
    for path in map(absolute, paths):
        archive = archives.archive_of(path)
        if not (archive or os.path.lexists(path)):
            raise OpgraphError(f"there is no file or folder at {path}.")
        if is_excluded(str(path)):
            continue
        if path.is_dir():
            listed = list(_walk(str(path), seen_folders, is_excluded))
        else:
            if path.parent not in sidecars_by_folder:
                sidecars_by_folder[path.parent] = {} if archive else _sidecars_in(path.parent)
            listed = [_candidate(str(archive or path), sidecars_by_folder[path.parent], is_named=True)]
        for file in listed:
            is_archive = not file.error and archives.is_archive(file.path)
            for candidate in (stored_members(file) or _members(file)) if is_archive else [file]:
                is_meant = not archive or candidate.path == str(archive) or Path(candidate.path).is_relative_to(path)
                is_first = candidate.is_named or candidate.path not in found
                if is_meant and is_first and not (is_archive and is_excluded(candidate.path)):
                    found[candidate.path] = candidate
    return [found[path] for path in places.without_repeated_revisions(list(found))]


def files_on_disk(stored_paths: Iterable[str]) -> list[str]:
    """The files and archives on disk that some stored paths lie in, if they still exist.

    A dangling link counts as existing, and turns out unreadable.
    """
    files = dict.fromkeys(str(archives.archive_of(path) or path) for path in stored_paths)
    return [file for file in files if os.path.lexists(file) and not os.path.isdir(file)]  # noqa: PTH112


def _members(archive: Candidate) -> list[Candidate]:
    """The members of an archive that an ingest reports on.

    One of torch's own archives is a model, and stands for itself.
    """
    try:
        if sniff.other_model(head_of(Path(archive.path))):
            return [archive]
        members = [m for m in archives.members(Path(archive.path)) if places.is_worth_reading(m.inside.parts)]
        sidecars = _sidecars_by_prefix(map(str, members))
        sizes = {str(m): m.stat().st_size if m.is_file() else 0 for m in members if _is_meant(m)}
        stamp = member_stamp(archive.stamp, len(sizes))
        return [Candidate(path, size, stamp, _own(path, sidecars), is_named=True) for path, size in sizes.items()]
    except OSError as error:
        return [archive._replace(stamp=None, is_named=True, error=f"cannot be read: {error.strerror or error}.")]


def _is_meant(member: archives.Member) -> bool:
    """Whether a member is a model or is named like one, or is an archive itself."""
    head = head_of(member) if member.is_file() else b""
    is_model = format_of(head) or is_claimed(member) or other_format(member, head)
    return bool(is_model or member.name.lower().endswith(archives.SUFFIXES)) and not member.is_dir()


def _walk(top: str, seen_folders: set[tuple[int, int]], is_excluded: Callable[[str], bool]) -> Iterator[Candidate]:
    """Yields the files under a folder, following links but entering no folder twice."""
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
        wanted = places.worth_searching(folder, {entry.name for entry in entries}, is_named=folder == top)
        for entry in entries:
            if entry.name not in wanted or is_excluded(entry.path):
                continue
            if not os.path.isdir(entry):  # noqa: PTH112 (false for a link loop, where DirEntry.is_dir raises)
                yield _candidate(entry.path, sidecars, is_named=False)
            elif entry.is_symlink():
                pending.insert(0, entry.path)  # last, so that a folder is stored under its own name
            else:
                folders.append(entry.path)
        pending += reversed(folders)


def _sidecars_in(folder: Path) -> dict[str, list[str]]:
    try:
        with os.scandir(folder) as scan:
            return _sidecars_by_prefix(entry.path for entry in scan)
    except PermissionError:  # a file can be readable in a folder that cannot be listed
        return {}


def _sidecars_by_prefix(paths: Iterable[str]) -> dict[str, list[str]]:
    """Groups the sidecar files among the paths by their path without the sidecar's suffix."""
    by_prefix: dict[str, list[str]] = {}
    suffixes = tuple({suffix for format in FORMATS.values() for suffix in format.reader.sidecar_suffixes})
    for path in paths:
        lowered = path.lower()
        for suffix in suffixes if lowered.endswith(suffixes) else ():
            if lowered.endswith(suffix) and archives.located(path).is_file():
                by_prefix.setdefault(path[: -len(suffix)], []).append(path)
    return by_prefix


def _own(path: str, sidecars_by_prefix: dict[str, list[str]]) -> tuple[str, ...]:
    """The sidecars that belong to the file at `path`."""
    return tuple(sorted(sidecars_by_prefix.get(os.path.splitext(path)[0], ())))  # noqa: PTH122 (hot path)


def _candidate(path: str, sidecars_by_prefix: dict[str, list[str]], is_named: bool) -> Candidate:
    sidecars = _own(path, sidecars_by_prefix)
    try:
        statuses = list(map(os.stat, (path, *sidecars)))
    except OSError as error:
        return Candidate(path, is_named=is_named, error=f"cannot be read: {error.strerror}.")
    if not stat.S_ISREG(statuses[0].st_mode):
        return Candidate(path, is_named=is_named, error="is not a regular file.")
    return Candidate(path, statuses[0].st_size, stamp_of(statuses), sidecars, is_named)


def stamp_of(statuses: list[os.stat_result]) -> str:
    """A text that changes when any of the files does: the inode, size and times of each.

    The change time shows a rewrite even where a copy has kept the size and the modification time.

    The inode tells apart files that were written in one tick of the clock, when a rename or a link swaps them.
    """
    return " ".join(f"{s.st_ino}:{s.st_size}:{s.st_mtime_ns}:{s.st_ctime_ns}" for s in statuses)


def member_stamp(archive_stamp: str | None, count: int | str = "") -> str:
    """The stamp of an archive's members: that of the archive, and how many they are.

    The count tells whether all of an archive's programs are stored. Without it, the result is the prefix that every
    such stamp has.
    """
    return f"{archive_stamp} of {count}"
