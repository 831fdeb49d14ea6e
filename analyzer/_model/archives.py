"""Paths that lead into a tar or zip archive, such as `det.tar/det/inference.pdmodel`. Nothing is unpacked to disk."""

import errno
import lzma
import os
import posixpath
import stat
import tarfile
import threading
import zipfile
import zlib
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, NamedTuple, Self

SUFFIXES = (".zip", ".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz")
MAX_MEMBERS = 100_000
MAX_BYTES = 32 << 30

if TYPE_CHECKING:
    _SystemPath = Path
else:
    _SystemPath = type(Path())


class _Entry(NamedTuple):
    size: int
    open: Callable[[], IO[bytes] | None]


class Member(_SystemPath):
    """Reads like any path. Above its archive, it is one."""

    def open(self, mode: str = "rb", *others: Any, **options: Any) -> Any:
        return _opened(self._entry()) if archive_of(self) else super().open(mode, *others, **options)

    def stat(self, *, follow_symlinks: bool = True) -> os.stat_result:
        """A member has its archive's times."""
        if not (archive := archive_of(self) or (Path(self) if is_archive(Path(self)) else None)):
            return super().stat(follow_symlinks=follow_symlinks)
        status, name = archive.stat(), self.relative_to(archive).as_posix()
        times = {"st_mtime_ns": status.st_mtime_ns, "st_ctime_ns": status.st_ctime_ns}
        inode = status.st_ino << 32 | zlib.crc32(os.fsencode(name))
        is_folder = name == "." or (name not in _index(archive) and any(self.iterdir()))
        mode, size = (stat.S_IFDIR, 0) if is_folder else (stat.S_IFREG, self._entry().size)
        return os.stat_result((mode, inode, 0, 1, 0, 0, size, 0, 0, 0), times)

    def iterdir(self) -> Generator[Self, None, None]:
        archive = archive_of(self / "any")
        if archive is None:
            yield from super().iterdir()
            return
        depth = len(self.parts) - len(archive.parts)
        inside = (name.split("/") for name in _index(archive))
        own = list(self.parts[len(archive.parts) :])
        yield from map(self.joinpath, dict.fromkeys(p[depth] for p in inside if len(p) > depth and p[:depth] == own))

    def resolve(self, strict: bool = False) -> Self:
        """An archive's links are not followed."""
        return type(self)(os.path.normpath(self))

    def _entry(self) -> _Entry:
        archive = archive_of(self)
        if not archive or not (entry := _index(archive).get(self.relative_to(archive).as_posix())):
            raise FileNotFoundError(errno.ENOENT, "the archive has no such file", str(self))
        return entry


def is_archive(path: str | Path) -> bool:
    return str(path).lower().endswith(SUFFIXES) and os.path.isfile(path)  # noqa: PTH113


def archive_of(path: str | Path) -> Path | None:
    if not any(suffix + os.sep in str(path).lower() for suffix in SUFFIXES):
        return None
    return next(filter(is_archive, Path(path).parents), None)


def located(path: str | Path) -> Path:
    return Member(path) if archive_of(path) else Path(path)


def exists(path: str | Path) -> bool:
    """For a stored path. A member is taken to last as long as its archive, since an ingest forgets those that went."""
    return os.path.lexists(path) or archive_of(path) is not None


def members(archive: Path) -> list[Member]:
    """In the archive's order, in which a compressed one reads fastest. Raises OSError."""
    return [Member(archive, name) for name in _index(archive)]


def _index(archive: Path) -> dict[str, _Entry]:
    status = archive.stat()
    return _cached_index(str(archive), status.st_size, status.st_ctime_ns, status.st_ino, threading.get_ident())


@lru_cache(2)
def _cached_index(path: str, *_: int) -> dict[str, _Entry]:
    """The archive stays open, for one thread."""
    index, total = {}, 0
    with _as_os_errors():
        for count, (stated, entry) in enumerate(
            _zip_entries(path) if path.lower().endswith(".zip") else _tar_entries(path)
        ):
            total += entry.size if entry else 0
            if count >= MAX_MEMBERS or total > MAX_BYTES:
                raise OSError(
                    errno.EFBIG, f"it has over {MAX_MEMBERS:,} files or {MAX_BYTES >> 30} GiB, which is the limit"
                )
            name = posixpath.normpath(stated.replace("\\", "/").lstrip("/"))
            if entry and name.partition("/")[0] not in (".", ".."):
                index[name] = entry
    return index


def _zip_entries(path: str) -> Iterator[tuple[str, _Entry | None]]:
    archive = zipfile.ZipFile(path)
    for info in archive.infolist():
        yield info.filename, None if info.is_dir() else _Entry(info.file_size, partial(archive.open, info))


def _tar_entries(path: str) -> Iterator[tuple[str, _Entry | None]]:
    archive = tarfile.open(path)  # noqa: SIM115
    for info in archive:
        yield info.name, _Entry(info.size, partial(archive.extractfile, info)) if info.isfile() else None


@contextmanager
def _opened(entry: _Entry) -> Iterator[IO[bytes]]:
    with _as_os_errors():
        stream = entry.open()
        assert stream
        with stream:
            yield stream


@contextmanager
def _as_os_errors() -> Iterator[None]:
    try:
        yield
    except (tarfile.TarError, zipfile.BadZipFile, EOFError, zlib.error, lzma.LZMAError, RuntimeError) as error:
        cause = str(error).partition("\n")[0].rstrip(":.")
        raise OSError(errno.EIO, f"the archive is damaged, cut short or encrypted ({cause})") from None
