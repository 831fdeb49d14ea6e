"""Lists the files in a tar or zip archive, and notices the damage that Python's own readers pass over."""

import errno
import gzip
import io
import lzma
import math
import re
import stat
import struct
import tarfile
import tempfile
import threading
import weakref
import zipfile
import zlib
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple, cast

_CHUNK_BYTES = 1 << 20
_UNPACKED_IN_MEMORY = 64 << 20
_LONGEST_PADDING = 16 << 20
_LONGEST_LINK = 4096
_TYPE_IN_HEADER = 156  # the offset of the type flag in a tar header
_NUMBERS_IN_PAX = ("atime", "ctime", "mtime", "uid", "gid", "size")
_HAS_DESCRIPTOR = 8  # a zip member's flag: its checksum and sizes come after its data
_FLAGS_THAT_MATTER = _HAS_DESCRIPTOR | 0x801  # also encryption, and names in UTF-8
_IN_ZIP64 = 0xFFFFFFFF  # in place of a size that is stated elsewhere


class Entry(NamedTuple):
    """A file or a symbolic link in an archive, with a function that opens its bytes."""

    size: int
    open: Callable[[], IO[bytes]]
    link: str | None = None  # where it leads, if it is a symbolic link


@contextmanager
def as_os_errors() -> Iterator[None]:
    """Turns the various errors that a damaged or encrypted archive raises into one OSError."""
    damage = tarfile.TarError, zipfile.BadZipFile, gzip.BadGzipFile, EOFError, zlib.error, lzma.LZMAError
    try:
        yield
    except (*damage, RuntimeError, UnicodeDecodeError, struct.error) as error:
        cause = str(error).partition("\n")[0].rstrip(":.")
        raise OSError(errno.EIO, f"the archive is damaged, cut short or encrypted ({cause})") from None


def zip_entries(path: Path) -> Iterator[tuple[str, Entry | None]]:
    """Yields each name that a zip lists with its entry, which is None for a folder."""
    archive = zipfile.ZipFile(path)
    for info in archive.infolist():
        is_link = stat.S_ISLNK(info.external_attr >> 16) and info.file_size < _LONGEST_LINK
        link = archive.read(info).decode(errors="replace") if is_link else None
        yield info.filename, None if info.is_dir() else Entry(info.file_size, partial(archive.open, info), link)


def check_zip(path: Path) -> None:
    """Reads a whole zip, and raises OSError if it is damaged.

    A zip describes each file twice, and other tools may trust either description, so the two must agree.
    """
    with as_os_errors(), zipfile.ZipFile(path) as archive, path.open("rb") as file:
        for info in archive.infolist():
            with archive.open(info) as stream:
                _check_local_header(file, info)
                if info.compress_type == zipfile.ZIP_DEFLATED:
                    _check_deflated(file, info)
                else:
                    deque(iter(partial(stream.read, _CHUNK_BYTES), b""), maxlen=0)
        _check_directory(file, archive)


def _check_local_header(file: IO[bytes], info: zipfile.ZipInfo) -> None:
    """Checks a member's own header against the zip's directory, and leaves the file at the member's data."""
    file.seek(info.header_offset)
    version, flags, method, checksum, packed, *lengths = struct.unpack("<4xBxHH4xII4xHH", file.read(30))
    file.seek(sum(lengths), io.SEEK_CUR)
    agrees = method == info.compress_type and not (flags ^ info.flag_bits) & _FLAGS_THAT_MATTER
    is_stated = flags & _HAS_DESCRIPTOR or (checksum == info.CRC and packed in (info.compress_size, _IN_ZIP64))
    if not (agrees and is_stated and info.extract_version <= max(version, zipfile.ZIP64_VERSION)):
        raise zipfile.BadZipFile(f"the two headers of {info.filename!r} differ")


def _check_deflated(file: IO[bytes], info: zipfile.ZipInfo) -> None:
    """Inflates a member to the end of its stream, and checks its size and checksum.

    `zipfile` stops at the stated size, whether or not the stream ends there.
    """
    inflater, left, size, checksum = zlib.decompressobj(-15), info.compress_size, 0, 0
    while not inflater.eof and size <= info.file_size:
        packed = inflater.unconsumed_tail or file.read(min(left, _CHUNK_BYTES))
        left -= 0 if inflater.unconsumed_tail else len(packed)
        if not ((data := inflater.decompress(packed, _CHUNK_BYTES)) or packed):
            break
        size, checksum = size + len(data), zlib.crc32(data, checksum)
    if (size, checksum) != (info.file_size, info.CRC) or (info.compress_size and not inflater.eof):
        raise zipfile.BadZipFile(f"{info.filename!r} is not what was packed")


def _check_directory(file: IO[bytes], archive: zipfile.ZipFile) -> None:
    """Checks that the records of the zip's directory lead to the end mark, which counts them."""
    file.seek(archive.start_dir)
    for _ in archive.infolist():
        file.seek(sum(struct.unpack("<28xHHH12x", file.read(46))), io.SEEK_CUR)
    end, count = file.read(12), len(archive.infolist()) & 0xFFFF
    if not (end == struct.pack("<4s4xHH", b"PK\x05\x06", count, count) or end.startswith(b"PK\x06\x06")):
        raise zipfile.BadZipFile("its list of files does not end where it should")


def tar_entries(path: Path) -> Iterator[tuple[str, Entry | None]]:
    """Yields each name that a tar lists with its entry, which is None for a folder or a device."""
    data = _TarBytes(path)
    archive = tarfile.TarFile(fileobj=data.reader())
    earlier: dict[str, Entry] = {}
    for info in archive:
        _check_extended_header(data, info)
        if info.isfile() or info.issym():
            link = info.linkname if info.issym() else None
            earlier[info.name] = Entry(info.size, partial(_extract, data, info), link)
        elif info.islnk():
            earlier[info.name] = earlier.get(info.linkname) or Entry(0, io.BytesIO, link="/")
        yield info.name, None if info.isdir() else earlier.get(info.name)
    # `tarfile` takes any header that it cannot read for the end. This also reaches the checksum of a compressed one.
    rest = data.read(archive.offset, _LONGEST_PADDING)
    if not tarfile.BLOCKSIZE <= len(rest) < _LONGEST_PADDING or rest.strip(b"\0"):
        raise tarfile.ReadError(f"neither a header nor its end is at byte {archive.offset:,}")
    # Zeros alone are an empty tar, but also what a download leaves that has only reserved its room.
    is_plain = path.stat().st_size == len(rest)
    if not archive.offset and is_plain and (path.suffix.lower() != ".tar" or len(rest) > tarfile.RECORDSIZE):
        raise tarfile.ReadError("it holds only zeros")


def _extract(data: "_TarBytes", info: tarfile.TarInfo) -> IO[bytes]:
    return cast(IO[bytes], tarfile.TarFile(fileobj=data.reader()).extractfile(info))


def _check_extended_header(data: "_TarBytes", info: tarfile.TarInfo) -> None:
    """Checks the form of a member's pax header, whose records have no checksum.

    Each record is `LENGTH KEY=VALUE` and a line feed.
    """
    if info.offset_data - info.offset <= tarfile.BLOCKSIZE:
        return
    header = tarfile.TarInfo.frombuf(data.read(info.offset, tarfile.BLOCKSIZE), "utf-8", "replace")
    records = data.read(info.offset + tarfile.BLOCKSIZE, header.size) if header.type == tarfile.XHDTYPE else b""
    following = info.offset + tarfile.BLOCKSIZE * (1 + math.ceil(len(records) / tarfile.BLOCKSIZE))
    if records and data.read(following + _TYPE_IN_HEADER, 1) == tarfile.XHDTYPE:
        raise tarfile.ReadError(f"a file before {info.name!r} is missing")
    while records:
        length = int(stated[0]) if (stated := re.match(rb"\d{1,9}", records)) else 0
        record = re.fullmatch(rb"\d+ ([^=]+)=(.*)\n", records[:length], re.DOTALL) if length <= len(records) else None
        if not record or (record[1].decode("latin-1") in _NUMBERS_IN_PAX and not re.fullmatch(rb"[-.\d]+", record[2])):
            raise tarfile.ReadError(f"the extended header of {info.name!r} is malformed")
        records = records[length:]


class _TarBytes:
    """A tar's bytes, for any thread to read at any place.

    To go back in a compressed stream is to start it again. So it is unpacked once, as far as it is read, into memory
    or a temporary file without a name.
    """

    def __init__(self, path: Path) -> None:
        cleanup = ExitStack()
        weakref.finalize(self, cleanup.close)
        self._lock = threading.Lock()
        self._plain: Any = cleanup.enter_context(tarfile.open(path)).fileobj  # noqa: SIM115
        self._packed: Any = None
        if not isinstance(self._plain, io.BufferedReader):
            with path.open("rb") as file:
                if re.match(rb"\x1f\x8b.[\x20-\xff]", file.read(4), re.DOTALL):
                    raise gzip.BadGzipFile("its header has flags that gzip does not know")
            self._packed = self._plain
            self._packed.seek(0)
            self._plain = cleanup.enter_context(tempfile.SpooledTemporaryFile(_UNPACKED_IN_MEMORY))  # noqa: SIM115

    def read(self, offset: int, size: int) -> bytes:
        with self._lock:
            while self._packed and self._plain.seek(0, io.SEEK_END) < offset + size:
                if not self._plain.write(self._packed.read(_CHUNK_BYTES)):
                    self._packed = None
            self._plain.seek(offset)
            return bytes(self._plain.read(size))

    def reader(self) -> IO[bytes]:
        return cast(IO[bytes], _Reader(self))


class _Reader:
    """A file object over `_TarBytes` with a position of its own, and only the methods that `tarfile` uses."""

    def __init__(self, data: _TarBytes) -> None:
        self._data, self._position = data, 0

    def read(self, size: int) -> bytes:
        chunk = self._data.read(self._position, size)
        self._position += len(chunk)
        return chunk

    def seek(self, position: int) -> None:
        self._position = position

    def tell(self) -> int:
        return self._position

    def seekable(self) -> bool:
        return True
