"""`Repository.merge` and `Repository.export`."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd

    from analyzer._repository import PathLike, Repository


def merge(
    repository: "Repository",
    *databases: "PathLike | Repository | Iterable[PathLike | Repository]",
    progress: Callable[[int, int], None] | None = None,
) -> "pd.DataFrame":
    """Add all that other databases hold. A folder, such as one of shards, stands for its `.duckdb` files.

    Each is added whole or not at all, and is never changed. Gives a row for each: `database`, `added` and
    `duplicate` (counts of programs), and `notes` on what could not be carried over.
    """
    from analyzer._scale.merging import merge

    return merge(repository._database, databases, progress)


def export(repository: "Repository", folder: "PathLike", *, tables: str | Iterable[str] = ()) -> "pd.DataFrame":
    """Write `folder/NAME.parquet` for each of opgraph's tables, or for the named tables and views.

    Gives a row for each: `table`, `path`, `rows`.
    """
    from analyzer._scale.exporting import export

    return export(repository._database, folder, [tables] if isinstance(tables, str) else list(tables))
