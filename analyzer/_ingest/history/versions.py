"""Records a new version for each stored file whose program or weights are not those that were seen there last."""

import hashlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import UTC, datetime
from functools import partial

from analyzer._ingest import files
from analyzer._ingest.history import moved_models
from analyzer._ingest.history.model_names import unique_names
from analyzer._ingest.history.sightings import Sighting, look_at
from analyzer._ingest.places import Home, home_of, model_name
from analyzer._model.table import Row
from analyzer._store import kept_graphs
from analyzer._store.database import Database
from analyzer._store.library import query
from analyzer._store.programs import insert_rows


def now() -> datetime:
    return datetime.now(UTC).replace(tzinfo=None)


def key_of(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


class Registry:
    """The recorded models by home, each with the last version that was seen in each of its folders."""

    def __init__(self, database: Database) -> None:
        self.keys: dict[Home, str] = {}
        self.inodes: dict[Home, str | None] = {}
        self.last: dict[Home, dict[str | None, Sighting]] = defaultdict(dict)
        for key, inode, before, after, folder, *facts in database.all(query("history.last_versions")):
            home = Home(before, after)
            self.keys[home], self.inodes[home] = key, inode
            self.last[home][folder] = Sighting(home, folder, *facts)

    def last_at(self, sighting: Sighting) -> Sighting | None:
        return self.last.get(sighting.home, {}).get(sighting.folder)


def record(database: Database, paths: Collection[str], hashes_weights: bool = False) -> bool:
    """Brings the history of these stored files up to date, if the database can be written.

    Weights are hashed where that decides something, and with `hashes_weights` wherever they have changed or are new.
    Returns whether it saw anything new, in which case it has also called `tidy`.
    """
    if not paths:
        return False
    registry, news = Registry(database), []
    known_programs = {version.sha256 for versions in registry.last.values() for version in versions.values()}
    for seen in look_at(database, paths):
        last = registry.last_at(seen)
        is_untouched = last and last.sha256 == seen.sha256 and seen.weights_stamp in (None, last.weights_stamp)
        if last and is_untouched and not (hashes_weights and seen.weight_files and last.weights_sha256 is None):
            continue
        if seen.weight_files and (hashes_weights or seen.sha256 in known_programs):
            seen.hash_weights()
        news.append(seen)
    if news:
        database.write_if_free(partial(_store, database, news))
    return bool(news)


def record_missing(database: Database) -> None:
    """Gives a first version to the files that were stored without one, as by an earlier release."""
    record(database, database.column(query("history.unrecorded_paths")))


def _store(database: Database, sightings: list[Sighting]) -> None:
    """Adds the sightings that are new versions, and notes of the others how their weights look now."""
    with database.transaction():
        registry, time, added, confirmed = Registry(database), now(), [], []
        if _place_newcomers(database, registry, sightings):
            registry = Registry(database)
        new_models = {}
        for seen in sightings:
            weights = {"weights_sha256": seen.weights_sha256, "weights_stamp": seen.weights_stamp}
            if (last := registry.last_at(seen)) and last.is_same_as(seen):
                confirmed.append({"version_key": last.version_key} | weights)
                continue
            if seen.home not in registry.keys:
                registry.keys[seen.home] = new_models[seen.home] = key_of(*seen.home, time)
            model_key = registry.keys[seen.home]
            identity = {"model_key": model_key, "folder": seen.folder, "sha256": seen.sha256, "first_seen": time}
            added.append({"version_key": key_of(*identity.values())} | identity | weights)
        insert_rows(database, "_models", [model_row(key, home) for home, key in new_models.items()])
        add_versions(database, added)
        database.execute_on(confirmed, query("history.confirm_versions"))
        tidy(database)


def model_row(model_key: str, home: Home) -> dict[str, str | None]:
    """A row of `_models`. `tidy` makes its name unique."""
    place = {"path_before": home.before, "path_after": home.after, "folder_inode": moved_models.folder_inode(home)}
    return {"model_key": model_key, "name": model_name(home)} | place


def add_versions(database: Database, rows: Sequence[Row]) -> None:
    """Inserts versions, each with the size and the interface of its program."""
    if rows:
        ids = database.column(query("history.ids_by_hash"), digests=[row["sha256"] for row in rows])
        database.execute_on(rows, query("history.add_versions"), ids=ids)


def _place_newcomers(database: Database, registry: Registry, sightings: Iterable[Sighting]) -> bool:
    """Hands the history of each model that was moved on to its new home. Returns whether any was moved."""
    newcomers = defaultdict(list)
    for seen in sightings:
        if seen.home not in registry.keys:
            newcomers[seen.home].append(seen)
    if not (newcomers and registry.keys):
        return False
    known = {home: list(versions.values()) for home, versions in registry.last.items()}
    stored = set(database.column(query("files.all_paths")))
    moves = moved_models.former_homes(newcomers, known, registry.inodes, stored)
    relocate(database, {registry.keys[old]: (new, newcomers[new][0].folder) for new, old in moves.items()})
    files.forget(database, [version.path for old in moves.values() for version in known[old]])
    return bool(moves)


def relocate(database: Database, places: Mapping[str, tuple[Home, str | None]]) -> None:
    """Moves models, by key, to new homes. The folder is for the versions of one that had no such folders so far."""
    rows = [model_row(key, home) | {"folder": folder} for key, (home, folder) in places.items()]
    for statement in ("move_versions", "move_models"):
        database.execute_on(rows, query(f"history.{statement}"))


def follow_paths(database: Database, moves: Mapping[str, str]) -> None:
    """Moves the models whose files have these new paths."""
    keys = Registry(database).keys
    homes = ((home_of(old)[0], home_of(new)) for old, new in moves.items())
    relocate(database, {keys[old]: new for old, new in homes if old in keys and new[0] not in keys})
    tidy(database)


def tidy(database: Database) -> None:
    """Settles the names of the models and of their programs, and drops the graphs that are no longer to be kept.

    Models that have a file are named among themselves, so that a retired one changes no name that is in use.
    """
    rows = database.all(query("history.model_homes"))
    everyone = unique_names(Home(before, after) for _, _, before, after, _ in rows)
    names = unique_names(Home(before, after) for _, _, before, after, has_file in rows if has_file)
    in_use = set(names.values())
    names = {home: home.path_of("*") if name in in_use else name for home, name in everyone.items()} | names
    renamed = [
        {"model_key": key, "name": names[Home(*home)]} for key, name, *home, _ in rows if name != names[Home(*home)]
    ]
    database.execute_on(renamed, query("history.rename_models"))
    files.name_after_first_version(database)
    kept_graphs.prune(database)
