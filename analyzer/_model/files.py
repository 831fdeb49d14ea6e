"""A file or folder that can be read: a `pathlib.Path`, or a `Member` of an archive."""

import hashlib
import os
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from io import BufferedIOBase
from typing import IO, Any, Protocol, cast

from analyzer._model.errors import OpgraphError


class File(Protocol):
    """The part of `Path` that readers may use. `str` gives its whole path."""

    @property
    def name(self) -> str: ...

    @property
    def stem(self) -> str: ...

    @property
    def suffix(self) -> str: ...

    @property
    def parent(self) -> "File": ...

    def __hash__(self) -> int: ...

    def __truediv__(self, name: str, /) -> "File": ...

    def with_name(self, name: str, /) -> "File": ...

    def with_suffix(self, suffix: str, /) -> "File": ...

    def resolve(self) -> "File": ...

    def exists(self) -> bool: ...

    def is_file(self) -> bool: ...

    def is_dir(self) -> bool: ...

    def stat(self) -> os.stat_result: ...

    def iterdir(self) -> Iterable["File"]: ...

    def open(self, mode: Any, /) -> AbstractContextManager[IO[bytes]]: ...

    def read_bytes(self) -> bytes: ...


def sha256_of(file: File) -> str:
    with file.open("rb") as stream:
        return digest_of(stream).hexdigest()


def digest_of(stream: IO[bytes]) -> "hashlib._Hash":
    """The SHA-256 of a stream that is at its start, where it is left again."""
    digest = hashlib.file_digest(cast(BufferedIOBase, stream), "sha256")
    stream.seek(0)
    return digest


@contextmanager
def open_unchanged(file: File, sha256: str) -> Iterator[IO[bytes]]:
    """Opens a stored file. Raises unless it can be read and still has this hash."""
    with ExitStack() as cleanup:
        try:
            stream = cleanup.enter_context(file.open("rb"))
            is_unchanged = digest_of(stream).hexdigest() == sha256
        except OSError as error:
            raise OpgraphError(f"cannot read {file}, the source of the model: {error.strerror}.") from None
        if not is_unchanged:
            raise OpgraphError(f"{file} has changed since it was stored. Ingest it again.")
        yield stream
