"""Reads a group of files into one batch. It touches no database, so it can run in any process."""

import hashlib
import io
import json
from pathlib import Path
from typing import NamedTuple

from analyzer._formats import sniff
from analyzer._formats.format import Format, SidecarGlobal, head_of
from analyzer._formats.registry import format_of, is_claimed, other_format, titles
from analyzer._ingest.file_search import Candidate
from analyzer._ingest.places import program_name
from analyzer._model import archives
from analyzer._model.errors import UnreadableFile
from analyzer._model.files import digest_of
from analyzer._model.processes import garbage_collection_paused
from analyzer._model.rows import Graph
from analyzer._model.text import storable
from analyzer._store.batch import Batch, Header, make_batch

_LARGE_BYTES = 1 << 22


class Reading(NamedTuple):
    """The outcome of reading one file: a row of `files`, with the program's hash in place of its id.

    `content_sha256` is the hash of the file's bytes alone. `sha256` identifies the program, so it also covers what
    sidecars and external data add. `other_format` names the format of a model that opgraph does not read.
    """

    path: str
    stamp: str | None = None
    error: str | None = None
    content_sha256: str | None = None
    sha256: str | None = None
    sidecar_globals: tuple[SidecarGlobal, ...] = ()
    other_format: str | None = None


def read_files(candidates: list[Candidate]) -> tuple[list[Reading], Batch]:
    """Reads the files, and returns a reading of each and a batch of their distinct programs.

    Files that are plainly no program get no reading.
    """
    programs: dict[str, tuple[Header, Graph]] = {}
    with garbage_collection_paused():
        readings = [reading for candidate in candidates if (reading := _read_file(candidate, programs))]
        return readings, make_batch(list(programs.values()))


def unreadable(path: str, cause: str, stamp: str | None = None) -> Reading:
    """The reading of a file that could not be read. Without a stamp, the next ingest tries the file again."""
    shown = storable(path)
    return Reading(shown, stamp, storable(f"{shown} {cause}"))


def _read_file(candidate: Candidate, programs: dict[str, tuple[Header, Graph]]) -> Reading | None:
    """Reads one file, and adds its program to `programs`. Returns None if it is plainly no program."""
    path = archives.located(candidate.path)
    cause = candidate.error
    try:
        if not cause:
            head = head_of(path)
            if format := format_of(head):
                return _read_program(candidate, format, programs)
            cause = sniff.describe(head, titles(), path.name)
            if title := other_format(path, head):
                return unreadable(candidate.path, cause, candidate.stamp)._replace(other_format=title)
    except UnreadableFile as error:
        return unreadable(candidate.path, str(error))
    except OSError as error:
        cause = f"cannot be read: {error.strerror or error}."
    except MemoryError:
        return unreadable(candidate.path, "is too large to read in the memory that is left.")
    # A file that holds no program is an error only if the user named it, or if its name promises a program.
    is_expected = candidate.is_named or is_claimed(path)
    return unreadable(candidate.path, cause) if is_expected else None


def _read_program(candidate: Candidate, format: Format, programs: dict[str, tuple[Header, Graph]]) -> Reading:
    """Hashes a file of a known format, and adds its program to `programs` unless that has the hash already."""
    path, name = archives.located(candidate.path), program_name(Path(candidate.path))
    reader = format.reader
    if reader.max_bytes and candidate.size > reader.max_bytes:
        raise UnreadableFile(f"has {candidate.size:,} bytes; the limit is {reader.max_bytes:,}.")
    if storable(candidate.path) != candidate.path:
        raise UnreadableFile("has a path that is not valid Unicode. Rename it.")
    # A small file is read only once, which counts in a compressed archive.
    with path.open("rb") if candidate.size > _LARGE_BYTES else io.BytesIO(path.read_bytes()) as stream:
        digest = digest_of(stream)
        content_sha256 = digest.hexdigest()
        around = reader.surroundings(stream, path, map(archives.located, candidate.sidecars))
        if around.completed:
            digest = hashlib.sha256(around.completed)
        if around.facts:
            digest.update(json.dumps(around.facts, sort_keys=True).encode())
        sha256 = digest.hexdigest()
        if sha256 not in programs:
            stream.seek(0)
            graph = reader.read(io.BytesIO(around.completed) if around.completed else stream, around.facts)
            programs[sha256] = Header(name, sha256, format.name, graph.version, candidate.size), graph
    stamp = candidate.stamp_with(around.named_files)
    return Reading(candidate.path, stamp, None, content_sha256, sha256, around.sidecar_globals)
