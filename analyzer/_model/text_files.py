"""Reads the text files that users write themselves, which must be UTF-8."""

import io
from pathlib import Path

from analyzer._model.errors import OpgraphError


def read_text(path: Path) -> str:
    try:
        return decoded(path.read_bytes(), path)
    except OSError as error:
        raise OpgraphError(f"cannot read {path}: {error.strerror}.") from None


def decoded(data: bytes, name: object) -> str:
    """Decodes UTF-8, dropping a byte order mark and normalizing line ends. `name` is for the error message."""
    try:
        return io.TextIOWrapper(io.BytesIO(data), "utf-8-sig").read()
    except UnicodeDecodeError:
        raise OpgraphError(f"{name} is not UTF-8 text. Save it again as UTF-8.") from None
