"""Decides which shard each file goes to. Files with the same bytes go to the same one, so a program is stored once."""

import heapq
import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from analyzer._ingest.file_search import Candidate

# A shard is the work that a lost worker takes with it, and is copied whenever it changes.
MAX_SHARD_FILES = 2000
# Below this, a shard's fixed cost outweighs its programs.
MIN_SHARD_FILES = 50
SHARDS_PER_THREAD = 2


class Entry(NamedTuple):
    """A row of a shard's `files`."""

    path: str
    stamp: str | None  # None also if an older reader read it
    content_sha256: str | None
    sha256: str | None
    program_id: int | None
    name: str | None
    error: str | None
    other_format: str | None = None


@dataclass
class Change:
    """What one shard has to do in an ingest."""

    ingest: list[Candidate] = field(default_factory=list)
    forget: list[str] = field(default_factory=list)  # paths that are no more, or now belong to another shard


class Plan:
    """Works out what an ingest changes in each shard, from the files that the shards hold now."""

    def __init__(self, listings: dict[int, list[Entry]]) -> None:
        self.listings = listings
        # An ingest that was cut short can leave a path in two shards.
        self.homes: dict[str, list[tuple[int, Entry]]] = defaultdict(list)
        for shard, entries in listings.items():
            for entry in entries:
                self.homes[entry.path].append((shard, entry))

    def changed(self, candidates: list[Candidate]) -> list[Candidate]:
        """The candidates that are new, have changed, or are in more than one shard.

        A stored one counts as named, so that if it is no program now, it is reported and does not keep its old row.
        """
        changed = []
        for candidate in candidates:
            entries = [entry for _, entry in self.homes.get(candidate.path, ())]
            if len(entries) != 1 or not candidate.is_unchanged(entries[0].stamp):
                changed.append(candidate._replace(is_named=True) if entries else candidate)
        return changed

    def changes(
        self, keyed: list[tuple[Candidate, str]], threads: int, former: Iterable[str] = ()
    ) -> dict[int, Change]:
        """Assigns each file to a shard by its key, and returns what each affected shard has to do.

        A key is the hash of a file's bytes, or its path if it holds no program. `former` paths are forgotten.
        """
        shard_of = {
            entry.content_sha256 or entry.path: shard for shard, entries in self.listings.items() for entry in entries
        }
        new_keys = list(dict.fromkeys(key for _, key in keyed if key not in shard_of))
        sizes = Counter(dict.fromkeys(self.listings, 0))
        sizes.update(shard_of.values())
        shard_of |= zip(new_keys, _spread(sizes, len(new_keys), threads), strict=True)
        changes: dict[int, Change] = defaultdict(Change)
        for candidate, key in keyed:
            changes[shard_of[key]].ingest.append(candidate)
            for shard, _ in self.homes.get(candidate.path, ()):
                if shard != shard_of[key]:
                    changes[shard].forget.append(candidate.path)
        for path in former:
            for shard, _ in self.homes[path]:
                changes[shard].forget.append(path)
        return dict(changes)


def _spread(sizes: Counter[int], count: int, threads: int) -> list[int]:
    """A shard for each of `count` new programs. Neighbours are alike in size, so they are dealt out in turn."""
    capacity = min(
        max(math.ceil((sizes.total() + count) / (SHARDS_PER_THREAD * threads)), MIN_SHARD_FILES), MAX_SHARD_FILES
    )
    open_shards: list[tuple[int, int]] = []
    room = 0
    unused = max(sizes, default=-1) + 1
    roomy = sorted(((size, shard) for shard, size in sizes.items() if size < capacity), reverse=True)
    while room < count:  # as few as will do, since each is rewritten
        size, shard = roomy.pop() if roomy else (0, unused)
        unused += shard == unused
        heapq.heappush(open_shards, (size, shard))
        room += capacity - size
    chosen = []
    for _ in range(count):
        size, shard = open_shards[0]
        heapq.heapreplace(open_shards, (size + 1, shard))
        chosen.append(shard)
    return chosen
