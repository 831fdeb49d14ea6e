"""Adds the content of other databases to one. Rows stream across as Arrow batches, in their stored order."""

from collections.abc import Callable
from contextlib import AbstractContextManager, closing, nullcontext
from pathlib import Path
from typing import Any

from sqlalchemy import Column, func, select

from analyzer import schema
from analyzer._model.arguments import Progress
from analyzer._model.errors import OpgraphError
from analyzer._model.paths import PathLike
from analyzer._model.table import TEXT, Table
from analyzer._store import dependencies, kept_graphs, saved_merge
from analyzer._store.database import FILE_TABLES, Database
from analyzer._store.database_file import IN_MEMORY
from analyzer._store.library import query
from analyzer._store.programs import program_tables, read_next_ids, supersede, write_next_ids
from analyzer._store.streams import incoming


def merge(
    database: Database,
    given: list[PathLike | Database],
    joining_history: Callable[[Database, Database], AbstractContextManager[None]],
    progress: Progress | None,
) -> Table:
    """Adds each source in a transaction of its own, and returns the rows of `Repository.merge`.

    A source's earlier graphs come in as programs without a file, and `joining_history` then puts them away.
    """
    sources = _databases(given)
    if sources in ([database], [Path(database.path)]):
        raise OpgraphError(f"{database.path} is the database that is merged into. Name another, or set --db.")
    rows = []
    for source in sources:
        name = source.path if isinstance(source, Database) else str(source)
        if source is database or name == database.path != IN_MEMORY:
            continue  # so that a folder can be merged into one of its own files
        opening = nullcontext(source) if isinstance(source, Database) else closing(Database(source, read_only=True))
        with opening as opened, database.held_with(opened), database.transaction():
            whole = kept_graphs.including(opened, None)
            with joining_history(database, whole):
                rows.append((name, *_add(database, whole)))
        if progress:
            progress(len(rows), len(sources))
    return Table.of_tuples({"database": TEXT, "added": "int64", "duplicate": "int64", "notes": "object"}, rows)


def _databases(given: list[PathLike | Database]) -> list[Path | Database]:
    """The sources of a merge, with each folder replaced by its `.duckdb` files."""
    sources: list[Path | Database] = []
    for item in given:
        if isinstance(item, Database):
            sources.append(item)
        elif (path := Path(item).expanduser().resolve()).is_dir():
            if not (files := sorted(path.glob("*.duckdb"))):
                raise OpgraphError(f"the folder {path} holds no .duckdb file to merge.")
            sources += [file.resolve() for file in files]
        elif path.exists():
            sources.append(path)
        else:
            raise OpgraphError(f"there is no database or folder at {path}.")
    return sources


def _add(database: Database, source: Database) -> tuple[int, int, list[str]]:
    """Merges one source, and returns the counts of added and duplicate programs, and notes for the user.

    Where both databases have a program, the rows from the later reader version stay.
    """
    readings = select(*schema.programs.c["sha256", "program_id", "reader_version"])
    ours = {sha256: (program_id, version) for sha256, program_id, version in database.all(readings)}
    theirs = source.all(readings)
    retired = set(source.column(query("programs.replaced")))
    kept_here = set(database.column(query("history.kept_hashes")))
    theirs = [row for row in theirs if not (row[1] in retired and row[0] in kept_here)]
    wanted = {id_: sha256 for sha256, id_, version in theirs if sha256 not in ours or version > ours[sha256][1]}
    if wanted:
        shift = _add_programs(database, source, set(wanted))
        dependencies.add(database.connection, sorted(id_ + shift for id_ in wanted))
        supersede(database, {ours[sha256][0]: id_ + shift for id_, sha256 in wanted.items() if sha256 in ours})
    added = len(set(wanted.values()) - ours.keys())
    statement_names = source.all(select(*schema.statement_programs.c["program_id", "name"]))
    notes = _add_files(database, source)
    notes += saved_merge.add(database, source, [name for id_, name in statement_names if id_ in wanted])
    if users_objects := source.column(query("merging.users_objects")):
        notes.append(
            f"Your own tables and views were not copied, since ids change in a merge: {', '.join(users_objects)}."
        )
    return added, len(theirs) - added, notes


def _add_programs(database: Database, source: Database, program_ids: set[int]) -> int:
    """Copies some programs of the source under new ids, and returns what was added to their `program_id`.

    Each kind of id is shifted by a constant, which keeps every order that ids express.
    """
    span = range(min(program_ids), max(program_ids) + 1)
    is_new = [program_id in program_ids for program_id in span]  # a join would not keep the rows in program order
    copied = set(program_tables(database)) - {"files", *dependencies.TABLES}
    tables = [table for table in schema.metadata.tables.values() if table.name in copied]
    next_ids, shifts = read_next_ids(database), {}
    for home in {home for table in tables for home in map(home_of, table.c) if home is not None}:
        within = home.table.c.program_id.between(span[0], span[-1])
        ((first, last),) = source.all(select(func.min(home), func.max(home)).where(within))
        shifts[home] = next_ids[home.name] - (first or 0)
        next_ids[home.name] += 0 if first is None else last - first + 1
    for table in tables:
        shifted = ", ".join(
            f"{c.name} + {shifts[id_table]} AS {c.name}" for c in table.c if (id_table := home_of(c)) is not None
        )
        with incoming(database, source, f"FROM {table.fullname} WHERE program_id BETWEEN {span[0]} AND {span[-1]}"):
            database.execute(
                f"INSERT INTO {table.fullname} BY NAME SELECT * REPLACE ({shifted}) FROM _incoming "
                "WHERE $is_new[_incoming.program_id - $first + 1]",
                is_new=is_new,
                first=span[0],
            )
    write_next_ids(database, next_ids)
    return int(shifts[schema.programs.c.program_id])


def home_of(column: Column[Any]) -> Column[Any] | None:
    """The column whose ids this one holds, by the keys in `schema/`."""
    is_home = column.info.get("is_identity") or column is schema.programs.c.program_id
    return column if is_home else next((key.column for key in column.foreign_keys), None)


def _add_files(database: Database, source: Database) -> list[str]:
    """Merges the source's `files` and the tables that go with it, and returns notes for the user.

    Of two rows for one path, that of the file's later state stays. No program is removed with the other row.
    """
    with incoming(database, source, "FROM main.files LEFT JOIN main.programs USING (program_id)"):
        database.execute(query("merging.choose_files"))
    won = "WHERE path IN (SELECT path FROM _merged_files WHERE wins)"
    for table in FILE_TABLES:
        database.execute(f"DELETE FROM main.{table} {won}")
        with incoming(database, source, f"FROM main.{table}"):
            database.execute(f"INSERT INTO main.{table} BY NAME FROM _incoming {won}")
    ((count, first),) = database.all("SELECT count(*), min(path) FROM _merged_files WHERE differs")
    database.execute("DROP TABLE _merged_files")
    more = f" and {count - 1:,} more" * (count > 1)
    note = (
        f"The databases differ on what is in {first}{more}. The path means the newer, and `opgraph history` has both."
    )
    return [note] * bool(count)
