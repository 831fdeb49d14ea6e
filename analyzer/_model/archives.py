"""Paths that lead into a tar or zip archive, such as `det.tar/det/inference.pdmodel`."""

import errno
import os
import posixpath
import stat
import threading
import zlib
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO
from weakref import WeakValueDictionary

from analyzer._model.archive_reading import Entry, as_os_errors, check_zip, tar_entries, zip_entries
from analyzer._model.files import File

SUFFIXES = (".zip", ".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz")
MAX_MEMBERS = 100_000
MAX_BYTES = 32 << 30
_MAX_LINKS = 40  # in one path, as on Linux
_TOP = PurePosixPath()


@dataclass(frozen=True)
class Member:
    """A `File` in an archive, or the archive itself as a folder. Asking about a damaged one raises OSError."""

    archive: Path
    inside: PurePosixPath = _TOP

    def __str__(self) -> str:
        return str(self.archive / self.inside)

    @property
    def name(self) -> str:
        return self.inside.name or self.archive.name

    @property
    def stem(self) -> str:
        return PurePosixPath(self.name).stem

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.name).suffix

    @property
    def parent(self) -> File:
        return self.archive.parent if self.inside == _TOP else Member(self.archive, self.inside.parent)

    def __truediv__(self, name: str) -> "Member":
        return Member(self.archive, self.inside / name)

    def with_name(self, name: str) -> "Member":
        return Member(self.archive, self.inside.with_name(name))

    def with_suffix(self, suffix: str) -> "Member":
        return Member(self.archive, self.inside.with_suffix(suffix))

    def resolve(self) -> "Member":
        """The member that this one's links lead to. A link is followed only within the archive."""
        return Member(self.archive, PurePosixPath(_contents(self.archive).resolved(str(self.inside))))

    def exists(self) -> bool:
        return self.is_file() or self.is_dir()

    def is_file(self) -> bool:
        contents = _contents(self.archive)
        return contents.resolved(str(self.inside)) in contents.files

    def is_dir(self) -> bool:
        contents = _contents(self.archive)
        return contents.resolved(str(self.inside)) in contents.folders

    def stat(self) -> os.stat_result:
        """The member's size and kind, with its archive's times."""
        status = self.archive.stat()
        times = {"st_mtime_ns": status.st_mtime_ns, "st_ctime_ns": status.st_ctime_ns}
        inode = status.st_ino << 32 | zlib.crc32(os.fsencode(self.inside))
        mode, size = (stat.S_IFDIR, 0) if self.is_dir() else (stat.S_IFREG, self._entry().size)
        return os.stat_result((mode, inode, 0, 1, 0, 0, size, 0, 0, 0), times)

    def iterdir(self) -> list["Member"]:
        contents = _contents(self.archive)
        return [self / name for name in contents.folders.get(contents.resolved(str(self.inside)), ())]

    @contextmanager
    def open(self, _mode: object = "rb") -> Iterator[IO[bytes]]:
        with as_os_errors(), self._entry().open() as stream:
            yield stream

    def read_bytes(self) -> bytes:
        with self.open() as stream:
            return stream.read()

    def _entry(self) -> Entry:
        contents = _contents(self.archive)
        if entry := contents.files.get(contents.resolved(str(self.inside))):
            return entry
        raise FileNotFoundError(errno.ENOENT, "the archive has no such file", str(self))


def is_archive(path: str | Path) -> bool:
    return str(path).lower().endswith(SUFFIXES) and os.path.isfile(path)  # noqa: PTH113


def archive_of(path: str | File) -> Path | None:
    """The archive that a path leads into, or None for an ordinary path."""
    if not any(suffix + os.sep in str(path).lower() for suffix in SUFFIXES):
        return None
    return next(filter(is_archive, Path(str(path)).parents), None)


def located(path: str | Path) -> File:
    """The `File` at a path: a `Member` if the path leads into an archive, and else a `Path`."""
    if archive := archive_of(path):
        return Member(archive, PurePosixPath(Path(path).relative_to(archive).as_posix()))
    return Path(path)


def on_disk(file: File) -> Path:
    """The file itself, or the archive that holds it."""
    return file.archive if isinstance(file, Member) else Path(str(file))


def exists(path: str | Path) -> bool:
    """Whether a stored path is still there.

    A member is taken to last as long as its archive, since an ingest forgets those that went.
    """
    return os.path.lexists(path) or archive_of(path) is not None


def members(archive: Path) -> list[Member]:
    """Lists an archive's files and links, in its own order. Raises OSError if any part of it is damaged."""
    contents = _contents(archive)
    if _is_zip(archive):  # a tar is checked as it is listed
        check_zip(archive)
    return [Member(archive, PurePosixPath(name)) for name in contents.entries]


def let_go() -> None:
    """Closes the archives that this thread has read lately, which frees the room of those that were unpacked."""
    _recent.contents.clear()


def _is_zip(archive: Path) -> bool:
    return archive.name.lower().endswith(".zip")


class _Contents:
    """What an archive holds, by the names under which it would be unpacked."""

    def __init__(self, archive: Path) -> None:
        self.entries: dict[str, Entry] = {}
        self.failure: tuple[int | None, str] | None = None  # kept, or each member would have it read again
        try:
            with as_os_errors():
                self._list(zip_entries(archive) if _is_zip(archive) else tar_entries(archive))
        except OSError as error:
            self.entries, self.failure = {}, (error.errno, error.strerror or str(error))
        self.files = {name: entry for name, entry in self.entries.items() if entry.link is None}
        self.folders: dict[str, dict[str, None]] = {".": {}}
        for name in self.entries:
            for path in (PurePosixPath(name), *PurePosixPath(name).parents[:-1]):
                self.folders.setdefault(str(path.parent), {})[path.name] = None

    def _list(self, entries: Iterator[tuple[str, Entry | None]]) -> None:
        """Fills `entries`, and raises OSError for an archive with too many files or bytes."""
        total = 0
        for count, (stated, entry) in enumerate(entries):
            total += entry.size if entry else 0
            if count >= MAX_MEMBERS or total > MAX_BYTES:
                limit = f"{MAX_MEMBERS:,} files or {MAX_BYTES >> 30} GiB"
                raise OSError(errno.EFBIG, f"it has over {limit}, which is the limit")
            if entry:
                self.entries[_plain_name(stated)] = entry

    def resolved(self, name: str) -> str:
        """The name with its links followed. It starts with `..` or `/` if it leads out of the archive."""
        if name in self.files:
            return name
        done, waiting, links = ".", name.split("/")[::-1], 0
        while waiting and links <= _MAX_LINKS:
            path = posixpath.normpath(posixpath.join(done, waiting.pop() or "/"))
            if (entry := self.entries.get(path)) and entry.link is not None:
                waiting += posixpath.normpath(entry.link).split("/")[::-1]
                links += 1
            else:
                done = path
        return done if links <= _MAX_LINKS else "/"


def _plain_name(stated: str) -> str:
    """Normalizes a member's name to a relative path with slashes.

    A name that would lead out of the archive gets `__` for each `..`, so that its file is still audited.
    """
    parts = posixpath.normpath(stated.replace("\\", "/").lstrip("/")).split("/")
    return "/".join("__" if part in (".", "..") else part for part in parts)


class _Recent(threading.local):
    """Keeps open the archives that a thread has read last."""

    def __init__(self) -> None:
        self.contents: deque[_Contents] = deque(maxlen=2)  # a comparison reads two in turn


_recent = _Recent()
_open: WeakValueDictionary[object, _Contents] = WeakValueDictionary()


def _contents(archive: Path) -> _Contents:
    """The cached listing of an archive. Raises OSError if it is damaged.

    Threads share it, and it stays open while it is among the last that any of them has read.
    """
    status = archive.stat()
    key = archive, status.st_size, status.st_ctime_ns, status.st_ino, os.getpid()
    if (contents := _open.get(key)) is None:
        contents = _open[key] = _Contents(archive)
    if contents not in _recent.contents:
        _recent.contents.append(contents)
    if contents.failure:
        raise OSError(*contents.failure)
    return contents
