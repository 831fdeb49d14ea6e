"""opgraph: saved deep-learning programs as DuckDB tables, analysed with recursive SQL.

The public Python API is the names in `__all__`, with their members that do not start with an underscore.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from analyzer._errors import DatabaseError, NotFound, OpgraphError, ReadOnlyError, UnreadableFile
    from analyzer._handles import Block, Op, Value
    from analyzer._program import Program
    from analyzer._repository import Repository
    from analyzer._store.database import Rows

# Imported on first use, so that `opgraph --help` and worker processes do not load DuckDB.
_HOMES = {
    "_errors": ("DatabaseError", "NotFound", "OpgraphError", "ReadOnlyError", "UnreadableFile"),
    "_handles": ("Block", "Op", "Value"),
    "_program": ("Program",),
    "_repository": ("Repository",),
    "_store.database": ("Rows",),
}

__all__ = [
    "Block",
    "DatabaseError",
    "NotFound",
    "Op",
    "OpgraphError",
    "Program",
    "ReadOnlyError",
    "Repository",
    "Rows",
    "UnreadableFile",
    "Value",
]


def __getattr__(name: str) -> object:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
