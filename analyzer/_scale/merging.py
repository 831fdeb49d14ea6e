"""Adds the content of other databases to one. Rows stream across as Arrow batches, in their stored order."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from analyzer._errors import OpgraphError, ReadOnlyError
from analyzer._repository import Repository
from analyzer._scale import lasting
from analyzer._scale.streams import incoming
from analyzer._store.database import Database
from analyzer._store.programs import ID_COLUMNS, program_tables, read_next_ids, write_next_ids

# The table in which each kind of id is at home.
_ID_TABLES = {
    "program_id": "programs",
    "block_id": "blocks",
    "op_id": "ops",
    "value_id": "ssa_values",
    "attribute_set_id": "ops",
}


def merge(database: Database, given: Iterable[Any], progress: Callable[[int, int], None] | None) -> pd.DataFrame:
    sources = _listed(given)
    rows = []
    for source in sources:
        name = source.path if isinstance(source, Database) else str(source)
        if source is database or source == Path(database.path):
            continue  # so that a folder can be merged into one of its own files
        with _opened(source) as opened, database.transaction():
            rows.append((name, *_add(database, opened)))
        if progress:
            progress(len(rows), len(sources))
    return pd.DataFrame(rows, columns=["database", "added", "duplicate", "notes"])


def _listed(given: Iterable[Any]) -> list[Path | Database]:
    sources: list[Path | Database] = []
    for item in given:
        if isinstance(item, Repository):
            sources.append(item._database)
        elif not isinstance(item, str | os.PathLike):
            sources += _listed(item)
        elif (path := Path(item).expanduser().resolve()).is_dir():
            if not (files := sorted(path.glob("*.duckdb"))):
                raise OpgraphError(f"the folder {path} holds no .duckdb file to merge.")
            sources += [file.resolve() for file in files]
        elif path.exists():
            sources.append(path)
        else:
            raise OpgraphError(f"there is no database or folder at {path}.")
    return sources


@contextmanager
def _opened(source: Path | Database) -> Iterator[Database]:
    """One that an older opgraph wrote is upgraded in a copy."""
    if isinstance(source, Database):
        yield source
        return
    try:
        database = Database(source, read_only=True)
    except ReadOnlyError:
        with tempfile.TemporaryDirectory() as scratch:
            for file in filter(Path.exists, (source, source.with_name(f"{source.name}.wal"))):
                shutil.copyfile(file, Path(scratch, file.name))
            with closing(Database(Path(scratch, source.name))) as database:
                yield database
    else:
        with closing(database):
            yield database


def _add(database: Database, source: Database) -> tuple[int, int, list[str]]:
    with incoming(database, source, "SELECT program_id, sha256 FROM main.programs"):
        programs = database.all("SELECT program_id, sha256 IN (SELECT sha256 FROM main.programs) FROM _incoming")
    new = {program_id for program_id, is_known in programs if not is_known}
    if new:
        _add_programs(database, source, new)
    notes = _add_files(database, source) + lasting.add(database, source)
    if own := source.column(
        "SELECT table_name FROM information_schema.tables WHERE table_catalog = current_database() "
        "AND table_name NOT IN (SELECT name FROM main._library) AND table_name <> 'alembic_version' ORDER BY 1"
    ):
        notes.append(f"Your own tables and views were not copied, since ids change in a merge: {', '.join(own)}.")
    return len(new), len(programs) - len(new), notes


def _add_programs(database: Database, source: Database, program_ids: set[int]) -> None:
    """Each kind of id is shifted by a constant, which keeps every order that ids express."""
    span = range(min(program_ids), max(program_ids) + 1)
    within = f"WHERE program_id BETWEEN {span[0]} AND {span[-1]}"
    is_new = [program_id in program_ids for program_id in span]  # a join would not keep the rows in program order
    next_ids, shifts = read_next_ids(database), {}
    for counter, table in _ID_TABLES.items():
        ((first, last),) = source.all(f"SELECT min({counter}), max({counter}) FROM main.{table} {within}")
        shifts[counter] = next_ids[counter] - (first or 0)
        next_ids[counter] += 0 if first is None else last - first + 1
    for table in program_tables(database):
        if table != "files":
            columns = database.column(f"SELECT column_name FROM (DESCRIBE main.{table})")
            shifted = ", ".join(f"{c} + {shifts[kind]} AS {c}" for c in columns if (kind := counter_of(c)))
            with incoming(database, source, f"FROM main.{table} {within}"):
                database.execute(
                    f"INSERT INTO main.{table} BY NAME SELECT * REPLACE ({shifted}) FROM _incoming "
                    "WHERE $is_new[_incoming.program_id - $first + 1]",
                    is_new=is_new,
                    first=span[0],
                )
    write_next_ids(database, next_ids)


def counter_of(column: str) -> str | None:
    """The kind of id that a column holds: `gradient_op_id` holds an `op_id`."""
    return ID_COLUMNS.get(column) or next((counter for counter in _ID_TABLES if column.endswith(counter)), None)


def _add_files(database: Database, source: Database) -> list[str]:
    """Of two rows for one path, that of the file's later state stays. No program is removed with the other."""
    with incoming(database, source, "FROM main.files LEFT JOIN main.programs USING (program_id)"):
        database.execute(
            """
            CREATE TEMP TABLE _merged_files AS
            SELECT
                theirs.path, programs.program_id, theirs.error, theirs.content_sha256, theirs.stamp,
                ours.path IS NULL OR _last_change(theirs.stamp) > _last_change(ours.stamp) AS wins,
                ours.path IS NOT NULL AND ours.program_id IS DISTINCT FROM programs.program_id AS differs
            FROM _incoming AS theirs
            LEFT JOIN main.programs USING (sha256)
            LEFT JOIN main.files AS ours USING (path)
            """
        )
    winners = "path IN (SELECT path FROM _merged_files WHERE wins)"
    database.execute(
        f"DELETE FROM main.files WHERE {winners}; DELETE FROM main.sidecar_globals WHERE {winners};"
        "INSERT INTO main.files BY NAME SELECT * EXCLUDE (wins, differs) FROM _merged_files WHERE wins ORDER BY path"
    )
    with incoming(database, source, "FROM main.sidecar_globals"):
        database.execute(f"INSERT INTO main.sidecar_globals BY NAME FROM _incoming WHERE {winners}")
    ((count, first),) = database.all("SELECT count(*), min(path) FROM _merged_files WHERE differs")
    database.execute("DROP TABLE _merged_files")
    more = f" and {count - 1:,} more" * (count > 1)
    note = f"The databases differ on what is in {first}{more}. Both programs are kept, and the path means the newer."
    return [note] * bool(count)
