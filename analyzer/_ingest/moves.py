"""Follows a database that was moved or copied with its project, so that its paths mean the files beside it."""

from pathlib import Path

from analyzer._ingest.history import versions
from analyzer._model import archives
from analyzer._model.errors import ReadOnlyError
from analyzer._store.database import FILE_TABLES, Database
from analyzer._store.library import query
from analyzer._store.sql_text import qualified

_PATH_COLUMNS = [
    *((table, "path") for table in ("files", "findings", "_audit_coverage", *FILE_TABLES)),
    ("sidecar_globals", "sidecar"),
]


def follow(database: Database) -> None:
    """Records the database's folder. If that has changed, points stored paths at the files in the new place."""
    if not database.own_files:
        return
    folder = Path(database.path).parent
    recorded = database.column(query("files.database_folder"))
    if recorded == [str(folder)]:
        return
    moves = counterparts(_stored_paths(database), Path(recorded[0]), folder) if recorded else {}
    if database.read_only:
        if moves:
            raise ReadOnlyError(f"{database.path} was moved with its files. Open it once without `read_only`.")
        return
    with database.transaction():
        database.execute(query("files.forget_database_folder"))
        database.execute(query("files.note_database_folder"), folder=str(folder))
        for table, column in _PATH_COLUMNS if moves else ():
            database.execute(
                f"UPDATE {qualified(table)} SET {column} = move.new "
                f"FROM (SELECT unnest($old) AS old, unnest($new) AS new) AS move WHERE {column} = move.old",
                old=list(moves),
                new=list(moves.values()),
            )
        if moves:
            versions.follow_paths(database, moves)


def _stored_paths(database: Database) -> set[str]:
    parts = (f"SELECT {column} FROM {qualified(table)} WHERE {column} NOTNULL" for table, column in _PATH_COLUMNS)
    return set(database.column(" UNION ".join(parts)))


def counterparts(stored: set[str], before: Path, now: Path) -> dict[str, str]:
    """Maps stored paths to the files that match them after the database moved from `before` to `now`."""
    while before.name and before.name == now.name:  # the database may lie deep inside the project
        before, now = before.parent, now.parent
    moves = {path: str(now / Path(path).relative_to(before)) for path in stored if Path(path).is_relative_to(before)}
    return {old: new for old, new in moves.items() if new not in stored and archives.exists(new)}
