"""Finds the exports that lie beside a file in another format, whether or not they are stored or audited."""

from collections.abc import Iterable

from analyzer._formats.format import head_of
from analyzer._formats.registry import FORMATS, format_of
from analyzer._ingest import freshness
from analyzer._model import archives
from analyzer._model.table import Row
from analyzer._store.database import Database


def twins_of(database: Database, paths: Iterable[str]) -> list[Row]:
    """The rows of `_twin_files`: the format of each readable model that differs from a path only in its suffix."""
    suffixes = sorted({format.suffixes[0] for format in FORMATS.values() if format.suffixes})
    pairs = [
        (path, twin)
        for path in paths
        for twin in map(archives.located(path).with_suffix, suffixes)
        if str(twin) != path and twin.is_file()
    ]
    readable = freshness.readable(database, {str(twin) for _, twin in pairs})
    return [
        {"path": path, "twin_format": format.name}
        for path, twin in pairs
        if str(twin) in readable and (format := format_of(head_of(twin)))
    ]
