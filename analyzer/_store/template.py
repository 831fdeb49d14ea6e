"""Creates a database as a copy of a ready-made empty one, the template.

That spares a first run the four seconds that the migrations and the binding of the SQL library take. A wheel gets its
template from scripts/build_hook.py, and a checkout from `make`. Without one, a new database is built when it is opened.
"""

import lzma
import tempfile
from pathlib import Path

import duckdb

from analyzer._model.errors import OpgraphError
from analyzer._model.output import Destination, staged
from analyzer._store import library

# The oldest storage format that holds the SQL library, so that older clients can open the file.
STORAGE_VERSION = "v1.4.0"


def packed_path() -> Path:
    """Where the template lies. Its name has the library's fingerprint, so an outdated one is never found."""
    return Path(__file__).with_name(f"empty-{library.fingerprint()[:16]}.duckdb.xz")


def blank_database() -> bytes:
    """The bytes of a DuckDB file without any table."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "blank.duckdb")
        duckdb.connect(path, config={"storage_compatibility_version": STORAGE_VERSION}).close()
        return path.read_bytes()


def copy_to(path: Path, log: Path | None = None) -> None:
    """Creates a database at `path`, unless another process creates that file first."""
    packed = packed_path()
    content = lzma.decompress(packed.read_bytes()) if packed.exists() else blank_database()
    try:
        # The log of a database that was deleted goes, or its rows would turn up in this one.
        logs = [Destination(log)] if log else []
        with staged([Destination(path, lambda _: "it exists"), *logs], ()) as create:
            create(path).write(content)
    except OpgraphError:
        if not path.exists():
            raise
