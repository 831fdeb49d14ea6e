"""Writes every output file. Each is whole, and the first of an output, such as the graph, appears after the others.

They are staged without a name, so two writers share nothing and a killed one leaves nothing behind. Only a kill among
the last renames leaves some in place and the others under hidden names, which the next output to that folder removes.
"""

import os
import re
import secrets
import shutil
import stat
import sys
import tempfile
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

from analyzer._model.archives import archive_of
from analyzer._model.errors import OpgraphError

# A staged file has such a name for the moment before it takes its place.
STAGING_SUFFIX = ".opgraph-partial"
_STAGED_NAME = re.compile(rf"\.[0-9a-f]{{16}}{re.escape(STAGING_SUFFIX)}")


class Destination(NamedTuple):
    """A file that an output may write. If it does not, one that lies there is removed."""

    path: Path
    # For a name that we derived: why the file that has it is not ours to replace, or None if it is.
    objection: Callable[[Path], str | None] | None = None


def write_text(path: str | os.PathLike[str], text: str, inputs: Collection[Path]) -> Path:
    """Writes one text file, whole or not at all and never over one of `inputs`, and returns its path."""
    destination = Destination(Path(path).expanduser())
    with staged([destination], inputs) as create:
        create(destination.path).write(text.encode())
    return destination.path


@contextmanager
def staged(destinations: Sequence[Destination], inputs: Collection[Path]) -> Iterator[Callable[[Path], BinaryIO]]:
    """Gives a function that opens a destination, to write and to read back. No file of `inputs` is ever replaced.

    The destinations share a folder. The first is removed first and put in place last, so that a program never
    lies beside another model's weights.
    """
    first = destinations[0].path
    files: dict[Path, BinaryIO] = {}
    try:
        with ExitStack() as stack:

            def create(path: Path) -> BinaryIO:
                first.parent.mkdir(parents=True, exist_ok=True)
                files[path] = stack.enter_context(_unnamed_file(first.parent))
                return files[path]

            with _locked(first.parent):
                _check(destinations, inputs)
            yield create
            for file in files.values():
                file.flush()
                os.fsync(file.fileno())
            with _locked(first.parent):
                _check(destinations, inputs)  # another writer may have finished meanwhile
                _finish([destination.path for destination in destinations], files)
    except OSError as error:
        raise OpgraphError(f"cannot save {first}: {error.strerror or error}.") from None


def _check(destinations: Sequence[Destination], inputs: Collection[Path]) -> None:
    """Raises OpgraphError if any destination must not be written."""
    for path, objection in destinations:
        cause = None
        if os.path.lexists(path):
            cause = _irregular(path) or _input(path, inputs) or (objection and objection(path))
        elif any(other.name == path.name and other.resolve() == path.resolve() for other in inputs):
            cause = "that name is kept for a file of the model or of the database"
        if cause:
            raise OpgraphError(f"cannot write {path}: {cause}. Choose another name.")


def _irregular(path: Path) -> str | None:
    """Why the path cannot be replaced, if it is no regular file."""
    mode = path.lstat().st_mode
    kind = {stat.S_IFREG: None, stat.S_IFDIR: "it is a folder", stat.S_IFLNK: "it is a symbolic link"}
    return kind.get(stat.S_IFMT(mode), "it is no regular file")


def _input(path: Path, inputs: Collection[Path]) -> str | None:
    """Why the path cannot be replaced, if it is one of the inputs."""
    for other in inputs:
        with suppress(OSError, ValueError):  # an input need not exist, and a model can state any name for one
            if not archive_of(other) and path.samefile(other):
                return "it is an input or the database, which is never overwritten"
    return None


def _finish(paths: list[Path], files: dict[Path, BinaryIO]) -> None:
    """Puts the staged files in place, the first path last, and removes old files at the paths not written."""
    folder = paths[0].parent
    for leftover in filter(_STAGED_NAME.fullmatch, (path.name for path in folder.glob(f".*{STAGING_SUFFIX}"))):
        (folder / leftover).unlink()
    names = {path: folder / f".{secrets.token_hex(8)}{STAGING_SUFFIX}" for path in files}
    try:
        for path, file in files.items():
            _give_name(file, names[path])
            with suppress(FileNotFoundError):
                shutil.copymode(path, names[path])  # a private file stays private
        if len(files) > 1 or any(map(Path.exists, paths[1:])):
            for path in paths:
                path.unlink(missing_ok=True)
        for path in filter(names.__contains__, reversed(paths)):
            names[path].replace(path)
    finally:
        for name in names.values():
            name.unlink(missing_ok=True)


def _unnamed_file(folder: Path) -> BinaryIO:
    if sys.platform == "linux":
        with suppress(OSError):  # not on every file system
            return os.fdopen(os.open(folder, os.O_TMPFILE | os.O_RDWR, 0o666), "w+b")
    return tempfile.TemporaryFile(dir=folder)


def _give_name(file: BinaryIO, path: Path) -> None:
    """Makes a staged file appear at the path.

    Only a file that Linux opened without a name can be given one. Any other is copied.
    """
    if sys.platform == "linux":
        with suppress(OSError):
            # With a descriptor given, Python calls `linkat`, which follows the link in /proc.
            os.link(f"/proc/self/fd/{file.fileno()}", path, src_dir_fd=file.fileno())
            return
    file.seek(0)
    with path.open("xb") as copy:
        shutil.copyfileobj(file, copy)
        copy.flush()
        os.fsync(copy.fileno())


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Holds an exclusive lock on a folder, where the system allows that.

    The lock is on the folder itself, so it needs no file and ends with its process.
    """
    with ExitStack() as stack:
        if sys.platform != "win32" and folder.is_dir():
            import fcntl

            descriptor = os.open(folder, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            with suppress(OSError):  # NFS locks no folders
                fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
