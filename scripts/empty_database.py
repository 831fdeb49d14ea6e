"""Makes the empty database that ships in analyzer/_store/, if the schema, the SQL or the catalog has changed."""

import lzma
import tempfile
from pathlib import Path

import duckdb

from analyzer import Repository
from analyzer._store import database_file, template


def is_current() -> bool:
    with tempfile.TemporaryDirectory() as folder:
        template.copy_to(path := Path(folder, "empty.duckdb"))
        with duckdb.connect(path, read_only=True) as connection:
            return database_file.is_current(connection, str(path))


def from_migrations(path: Path) -> Path:
    """In the oldest format that holds the SQL library, so that older clients open it."""
    duckdb.connect(path, config={"storage_compatibility_version": "v1.4.0"}).close()
    Repository(path).close()
    with duckdb.connect(path) as connection:
        connection.execute("DELETE FROM _internal._library WHERE type = 'FOLDER'")
    return path


def main() -> None:
    if not is_current():
        packed = template.packed().rename(template.FOLDER / f"empty-{template.edition() + 1}.duckdb.xz")
        with tempfile.TemporaryDirectory() as folder:
            packed.write_bytes(lzma.compress(from_migrations(Path(folder, "empty.duckdb")).read_bytes()))


if __name__ == "__main__":
    main()
