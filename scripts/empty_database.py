"""Builds the template that new databases are copied from, unless there is one for this SQL library already.

Usage: python -m scripts.empty_database
"""

import lzma
import tempfile
from pathlib import Path

from analyzer._store import template
from analyzer._store.database import Database


def from_migrations(path: Path) -> Path:
    """Makes an empty database the slow way: opening a blank file runs the migrations and installs the library."""
    path.write_bytes(template.blank_database())
    Database(path).close()
    return path


def build() -> Path:
    """Writes the template if it is missing, removes outdated ones, and returns its path."""
    packed = template.packed_path()
    if not packed.exists():
        for outdated in packed.parent.glob("empty-*.duckdb.xz"):
            outdated.unlink()
        with tempfile.TemporaryDirectory(dir=packed.parent) as folder:
            database = from_migrations(Path(folder, "empty.duckdb"))
            database.write_bytes(lzma.compress(database.read_bytes(), preset=1))
            database.replace(packed)
    return packed


if __name__ == "__main__":
    build()
