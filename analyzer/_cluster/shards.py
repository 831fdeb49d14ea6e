"""A repository that is split into many databases, which the workers of a Dask cluster fill and query."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import pyarrow as pa

from analyzer._api.repository import Repository
from analyzer._audit.rules import listing
from analyzer._cluster import joined_answers, tasks
from analyzer._cluster.client_audit import Audit
from analyzer._cluster.shard_assignment import MAX_SHARD_FILES, SHARDS_PER_THREAD, Entry, Plan
from analyzer._ingest.file_search import Candidate, files_on_disk, find
from analyzer._ingest.files import former_members
from analyzer._ingest.moves import counterparts
from analyzer._ingest.run import with_other_formats
from analyzer._model.arguments import Progress, listed
from analyzer._model.errors import DatabaseError, OpgraphError
from analyzer._model.paths import PathLike, absolute
from analyzer._model.table import Table, as_frame, as_table
from analyzer._model.text import storable
from analyzer._store.database import Parameters, Rows

if TYPE_CHECKING:
    import pandas as pd

Listings = dict[int, list[Entry]]


class ShardedRepository:
    """Programs in the folder `PATH.shards`, which the Dask workers of `scheduler` read and write.

    That folder and the programs' files must have the same paths on every machine. Each result has a `shard`
    column. A `program_id` is unique across the shards, and all other ids only within theirs.
    """

    def __init__(self, path: PathLike = "opgraph.duckdb", *, scheduler: str) -> None:
        from analyzer._cluster.cluster import Cluster  # only now is Dask needed

        self._path = absolute(path)
        self.folder = Path(f"{self._path}.shards")
        self._cluster = Cluster(scheduler, self.folder)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"ShardedRepository({str(self._path)!r}, scheduler={self._cluster.address!r})"

    def close(self) -> None:
        self._cluster.close()

    @as_frame
    def ingest(self, *paths: PathLike | Iterable[PathLike], progress: Progress | None = None) -> Table:
        """Store files and folders in the shards, as `Repository.ingest` does. `progress` counts shards."""
        given = list(map(absolute, listed(paths)))
        candidates = find(given)
        with self._writing() as staging:
            before = self._follow_move(staging)
            stored = [(entry.path, entry.stamp) for entries in before.values() for entry in entries]
            former = former_members(stored, set(given), candidates)
            after = self._fill(staging, before, candidates, former, progress)
        files = joined_answers.statuses([storable(candidate.path) for candidate in candidates], before, after)
        return with_other_formats(files, given)

    def _follow_move(self, staging: Path) -> Listings:
        """Points shards that were moved or copied with their project at the files beside them, and lists them."""
        listings, home, here = self._listings(), self.folder / ".home", self.folder.parent
        before = Path(os.fsdecode(home.read_bytes())) if home.exists() else None
        if before != here:
            moved = counterparts(_paths(listings), before or here, here)
            listings = self._fill(staging, listings, find(files_on_disk(sorted(moved.values()))), list(moved))
            (staging / home.name).write_bytes(os.fsencode(here))
            (staging / home.name).replace(home)
        return listings

    def _fill(
        self,
        staging: Path,
        before: Listings,
        candidates: list[Candidate],
        former: list[str],
        progress: Progress | None = None,
    ) -> Listings:
        """Has the workers store the changed files and forget the `former` paths, and returns the new listings."""
        plan = Plan(before)
        changes = plan.changes(self._keyed(plan.changed(candidates)), self._cluster.threads(), former)
        empty = staging / "empty.duckdb"  # copying one is much faster than making one
        if changes.keys() - before.keys():
            Repository(empty).close()
        work = {number: (self._shard(number), change, empty) for number, change in changes.items()}
        return before | self._cluster.map(tasks.fill, work, progress)

    @as_frame
    def audit(
        self, *paths: "PathLike | Iterable[PathLike] | pd.DataFrame", progress: Progress | None = None, **options: Any
    ) -> Table:
        """Audit files and folders, the frame that `ingest` gives, or all that is stored, as `Repository.audit` does.

        `against` must be a file. Saved findings, and so named baselines, are in the database at PATH itself.
        """
        audit = Audit(self._path, **options)
        tables = [Table.of_frame(given) for given in listed(paths) if hasattr(given, "columns")]
        named = [given for given in listed(paths) if not hasattr(given, "columns")]
        if named or (paths and not tables):
            tables.append(as_table(self.ingest)(named))
        elif not tables:
            self._stored()  # or it says how to make some
            with self._writing() as staging:
                stored = _paths(self._follow_move(staging))
            as_table(self.ingest)(files_on_disk(sorted(stored)))
        if not all({"shard", "path"} <= set(table.columns) for table in tables):
            raise OpgraphError("a DataFrame of things to audit needs the columns `shard` and `path`.")
        paths_by_shard: dict[int, list[str]] = {}
        for file in (row for table in tables for row in table.rows):
            paths_by_shard.setdefault(int(file["shard"]), []).append(file["path"])
        chosen = dict(sorted(paths_by_shard.items())) if tables else dict.fromkeys(self._stored())
        work = {number: (self._shard(number), shard_paths, audit.options) for number, shard_paths in chosen.items()}
        return audit.finish(self._cluster.map(tasks.audit, work, progress), list(map(absolute, named)))

    @as_frame
    def rules(self, *folders: PathLike) -> Table:
        """A row for each rule, as `Repository.rules` gives."""
        return listing(folders)

    def sql(self, query: str, parameters: Parameters = None, *, combine: str | None = None) -> "pd.DataFrame":
        """Run a query that only reads on every shard, and gather the rows.

        `combine` is a final query over them, as the table `results`: it sums counts, or sorts and limits.
        """
        with joined_answers.combined(self._answers(query, parameters), combine) as result:
            return result.df()

    def rows(self, query: str, parameters: Parameters = None, *, combine: str | None = None) -> Rows:
        """Like `sql`, but as plain tuples."""
        with joined_answers.combined(self._answers(query, parameters), combine) as result:
            return Rows([column[0] for column in result.description], result.fetchall())

    def _answers(self, query: str, parameters: Parameters) -> dict[int, pa.Table]:
        return self._cluster.map(tasks.query, {n: (self._shard(n), query, parameters) for n in self._stored()})

    def _shard(self, number: int) -> Path:
        return self.folder / f"{number:05}.duckdb"

    def _numbers(self) -> list[int]:
        return sorted(int(path.stem) for path in self.folder.glob("[0-9]" * 5 + ".duckdb"))

    def _stored(self) -> list[int]:
        """The numbers of the shards. Raises if there are none."""
        if numbers := self._numbers():
            return numbers
        raise DatabaseError(
            f"there are no shards in {self.folder}. Make them with `opgraph ingest PATH --scheduler ADDRESS`."
        )

    def _listings(self) -> Listings:
        return self._cluster.map(tasks.listing, {number: (self._shard(number),) for number in self._numbers()})

    def _keyed(self, candidates: list[Candidate]) -> list[tuple[Candidate, str]]:
        """Pairs each file with the key that decides its shard, and drops those that are plainly no program."""
        size = min(len(candidates) // (SHARDS_PER_THREAD * self._cluster.threads()) + 1, MAX_SHARD_FILES)
        groups = {start: (candidates[start : start + size],) for start in range(0, len(candidates), size)}
        keys = [key for group in self._cluster.map(tasks.keys, groups).values() for key in group]
        return [(candidate, key) for candidate, key in zip(candidates, keys, strict=True) if key]

    @contextmanager
    def _writing(self) -> Iterator[Path]:
        """Locks the shards against other ingests, and gives the staging folder, cleared of what killed workers left."""
        import locket

        staging = self.folder / tasks.STAGING
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            with locket.lock_file(self.folder / ".lock", timeout=0):
                shutil.rmtree(staging, ignore_errors=True)
                staging.mkdir(exist_ok=True)
                try:
                    yield staging
                finally:
                    shutil.rmtree(staging, ignore_errors=True)
        except locket.LockError:
            raise DatabaseError(f"another ingest is writing {self.folder}. Try again when it is done.") from None
        except OSError as error:
            raise DatabaseError(f"cannot write {self.folder}: {error}.") from None


def _paths(listings: Listings) -> set[str]:
    return {entry.path for entries in listings.values() for entry in entries}
