"""The ready-made empty database, which spares a first run the migrations and the binding of the SQL library.

`python -m scripts.empty_database` makes it. The number in its name is the library's edition, which rises each time.
"""

import lzma
from pathlib import Path

from analyzer._model.errors import OpgraphError
from analyzer._model.output import Destination, staged

FOLDER = Path(__file__).parent


def packed() -> Path:
    (path,) = FOLDER.glob("empty-*.duckdb.xz")
    return path


def edition() -> int:
    return int(packed().name.removeprefix("empty-").partition(".")[0])


def copy_to(path: Path, log: Path | None = None) -> None:
    """Unpacks the empty database to `path`, unless another process creates that file first."""
    try:
        # The log of a database that was deleted goes, or its rows would turn up in this one.
        logs = [Destination(log)] if log else []
        with staged([Destination(path, lambda _: "it exists"), *logs], ()) as create:
            create(path).write(lzma.decompress(packed().read_bytes()))
    except OpgraphError:
        if not path.exists():
            raise
