"""A source of bytes that knows its neighbours. `pathlib.Path` is one, and so is `zipfile.Path`."""

from typing import IO, Any, Protocol


class File(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def parent(self) -> "File": ...

    def __truediv__(self, name: str, /) -> "File": ...

    def is_file(self) -> bool: ...

    def open(self, mode: Any, /) -> IO[bytes]: ...
