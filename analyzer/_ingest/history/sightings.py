"""What a stored file and its weights are now, and whether that is the version which was seen last."""

import hashlib
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime

from analyzer._ingest import weight_files
from analyzer._ingest.places import Home, home_of
from analyzer._model import archives
from analyzer._model.errors import OpgraphError
from analyzer._model.files import File, sha256_of
from analyzer._store.database import Database


@dataclass
class Sighting:
    """A model's program and weights, as they were seen at one time."""

    home: Home
    folder: str | None  # of its version
    sha256: str
    weights_sha256: str | None = None  # None if they were not hashed
    weights_stamp: str | None = None  # None if the file was gone
    version_key: str = ""  # once it is recorded
    first_seen: datetime | None = None
    weight_files: Sequence[File] = field(default=(), repr=False)

    @property
    def path(self) -> str:
        return self.home.path_of(self.folder)

    def hash_weights(self) -> None:
        with suppress(OSError, OpgraphError):  # the scan of weights reports those that cannot be read
            hashes = "".join(map(sha256_of, self.weight_files))
            self.weights_sha256 = hashlib.sha256(hashes.encode()).hexdigest()

    def is_same_as(self, other: "Sighting") -> bool:
        """Whether both are one version. Weights that were not hashed go by their sizes and modification times."""
        if self.sha256 != other.sha256:
            return False
        if self.weights_sha256 is not None and other.weights_sha256 is not None:
            return self.weights_sha256 == other.weights_sha256
        if self.weights_stamp is None or other.weights_stamp is None:
            return True
        return _sizes_and_times(self.weights_stamp) == _sizes_and_times(other.weights_stamp)


def _sizes_and_times(stamp: str) -> list[str]:
    return [of_file.partition("/")[0] for of_file in stamp.split()]


def look_at(database: Database, paths: Collection[str]) -> Iterator[Sighting]:
    """Yields a sighting of each of these stored files that holds a program. No weight is read."""
    names = weight_files.names_beside(list(paths))
    for path, format, sha256, _, needs in weight_files.needs_of(database, list(paths), names):
        sighting = Sighting(*home_of(path), sha256)
        with suppress(OSError, OpgraphError):
            if archives.exists(path):
                files = list({str(file.resolve()): file for file in weight_files.present(format, needs)}.values())
                stamps = (f"{s.st_size}:{s.st_mtime_ns}/{s.st_ino}:{s.st_ctime_ns}" for s in (f.stat() for f in files))
                sighting.weight_files, sighting.weights_stamp = files, " ".join(stamps)
                sighting.weights_sha256 = None if files else ""
        yield sighting
