"""Joins the history of another database with this one's."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

from analyzer._ingest import files
from analyzer._ingest.history import versions
from analyzer._ingest.history.sightings import Sighting
from analyzer._ingest.places import Home, home_of
from analyzer._model import archives
from analyzer._model.table import Row
from analyzer._store import kept_graphs
from analyzer._store.database import Database
from analyzer._store.library import query
from analyzer._store.programs import insert_rows

_Version = tuple[str, str | None, str]  # a model's key, a folder and a program's hash


@contextmanager
def joining_history(database: Database, source: Database) -> Iterator[None]:
    """Surrounds the adding of a source's programs and files, and then adds its models, versions, findings and labels.

    A model is the same in both if it has the same key or the same home. Versions are put in the order in which they
    were first seen, and one that both saw becomes one. A file that either has retired stays so, unless it is back.
    """
    retired_here, retired_there = _retired(database), _retired(source)
    yield
    model_keys = _add_models(database, source, {key for key, _, _ in retired_there})
    retired = retired_here | {(model_keys[key], folder, sha256) for key, folder, sha256 in retired_there}
    # Each version of the source comes in as a twin, even if we have it, and then gives way as any repeat does.
    twin_keys = {key: f"{key} of the source" for key in source.column(query("history.version_keys"))}

    def translated(statement: str) -> list[Row]:
        keys = {"model_key": model_keys, "version_key": twin_keys}
        rows = source.table(query(statement)).rows
        return [row | {name: keys[name].get(row[name]) for name in keys if name in row} for row in rows]

    insert_rows(database, "_versions", translated("history.all_versions"))
    insert_rows(database, "_version_findings", translated("history.all_findings"))
    insert_rows(database, "_labels", translated("history.all_labels"))
    _add_unrecorded(database, source)
    _join_repeats(database)
    database.execute(query("history.restore_keys"))
    database.execute(query("history.drop_outdated_labels"))
    if (count := kept_graphs.count(source)) > kept_graphs.count(database):
        kept_graphs.set_count(database, count)
    files.forget(database, [*_former_paths(database), *_gone_among(database, retired)])
    versions.record_missing(database)
    files.forget_replaced(database)
    versions.tidy(database)


def _last_versions(database: Database) -> Iterator[tuple[_Version, str]]:
    """Yields the last version that was seen in each folder of each model, with its path."""
    registry = versions.Registry(database)
    for home, key in registry.keys.items():
        yield from (((key, folder, seen.sha256), seen.path) for folder, seen in registry.last[home].items())


def _retired(database: Database) -> set[_Version]:
    """The last versions whose files a database has seen deleted."""
    stored = set(database.column(query("files.all_paths")))
    return {version for version, path in _last_versions(database) if path not in stored}


def _gone_among(database: Database, retired: set[_Version]) -> list[str]:
    return [path for version, path in _last_versions(database) if version in retired and not archives.exists(path)]


def _add_models(database: Database, source: Database, retired_there: set[str]) -> dict[str, str]:
    """Adds the models that only the source has, and returns our key for each of its keys."""
    ours, theirs = versions.Registry(database), versions.Registry(source)
    homes = {key: home for home, key in ours.keys.items()}
    keys, added, moved = {}, [], {}
    for home, key in theirs.keys.items():
        keys[key] = ours.keys.get(home, key)
        if home in ours.keys:
            continue
        if key not in homes:
            added.append(versions.model_row(key, home))
        elif not _exists(ours, homes[key]) and (_exists(theirs, home) or key in retired_there):  # it saw it move
            moved[key] = home, next(iter(theirs.last[home]))
    insert_rows(database, "_models", added)
    versions.relocate(database, moved)
    return keys


def _exists(registry: versions.Registry, home: Home) -> bool:
    return any(archives.exists(version.path) for version in registry.last[home].values())


def _former_paths(database: Database) -> list[str]:
    """The stored paths that are gone, and whose model one of the two databases has followed to a new home."""
    homes = versions.Registry(database).keys
    return [
        path
        for path in database.column(query("files.readable_paths"))
        if home_of(path)[0] not in homes and not archives.exists(path)
    ]


def _add_unrecorded(database: Database, source: Database) -> None:
    """Adds a version for each file of the source that has none, as in a shard. Its time is that of the file."""
    keys, models, added = versions.Registry(database).keys, [], []
    for path, sha256, nanoseconds in source.all(query("history.unrecorded_files")):
        (home, folder), time = home_of(path), datetime.fromtimestamp(nanoseconds / 1e9, UTC).replace(tzinfo=None)
        if home not in keys:
            keys[home] = versions.key_of(*home, time)
            models.append(versions.model_row(keys[home], home))
        identity = {"model_key": keys[home], "folder": folder, "sha256": sha256, "first_seen": time}
        added.append({"version_key": versions.key_of(*identity.values())} | identity)
    insert_rows(database, "_models", models)
    known = set(database.column(query("history.version_keys")))
    versions.add_versions(database, [row for row in added if row["version_key"] not in known])


def _join_repeats(database: Database) -> None:
    """Makes one of each run of equal versions in a folder. The first stays, and gets what is known of the others."""
    last: dict[object, Sighting] = {}
    repeats = []
    for row in database.table(query("history.all_versions")).rows:
        place = row["model_key"], row["folder"]
        seen = Sighting(Home(""), None, row["sha256"], row["weights_sha256"], row["weights_stamp"], row["version_key"])
        if place in last and last[place].is_same_as(seen):
            repeats.append({"old": seen.version_key, "new": last[place].version_key})
        else:
            last[place] = seen
    if repeats:
        database.execute_on(repeats, query("history.note_repeats"))
        database.execute(query("history.join_repeats"))
