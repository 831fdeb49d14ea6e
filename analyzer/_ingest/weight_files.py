"""Finds the files that hold the weights of stored programs."""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress

from analyzer._formats.registry import FORMATS
from analyzer._model import archives
from analyzer._model.errors import OpgraphError
from analyzer._model.files import File
from analyzer._model.rows import ValueType
from analyzer._model.text import storable
from analyzer._model.weights import Needs
from analyzer._store.database import Database
from analyzer._store.library import query


def present(format: str, needs: Needs) -> list[File]:
    """Those of a program's files of weights that exist, apart from its own file."""
    with suppress(OSError, OpgraphError, KeyError):
        return [file for file in FORMATS[format].weights.files(needs) if file.is_file()]
    return []


def names_beside(paths: Sequence[str]) -> list[str]:
    """The names of all entries in the folders that hold these files."""
    names = set()
    for path in {os.path.dirname(path): path for path in paths}.values():  # noqa: PTH120 (Path is ten times slower)
        with suppress(OSError, OpgraphError):
            names |= {storable(other.name) for other in archives.located(path).parent.iterdir()}
    return list(names)


def needs_of(
    database: Database, paths: Sequence[str], file_names: Sequence[str] | None = None
) -> Iterable[tuple[str, str, str, str | None, Needs]]:
    """Yield each file's path, format, program hash and stored scan stamp, and what its program asks of its weights.

    With `file_names`, only a program that has a weight of such a name gets its `types`.
    """
    rows = database.all(query("weights.needs"), paths=list(paths), file_names=file_names)
    for path, format, sha256, stamp, loaded, locations, optional in rows:
        types = {name: ValueType(kind, dtype, shape and tuple(shape)) for name, kind, dtype, shape in loaded or ()}
        yield path, format, sha256, stamp, Needs(archives.located(path), types, locations or (), set(optional or ()))
