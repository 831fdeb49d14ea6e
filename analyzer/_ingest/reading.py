"""Reads a group of files into one batch. It touches no database, so it can run in any process."""

import gc
import hashlib
import json
from pathlib import Path
from typing import NamedTuple

from analyzer import _formats
from analyzer._errors import UnreadableFile
from analyzer._formats import sidecars, sniff
from analyzer._graph.rows import Graph
from analyzer._ingest.finding import Candidate
from analyzer._store.batch import Batch, Header, make_batch
from analyzer._text import storable

MAX_FILE_BYTES = 2**31 - 1  # protobuf's own limit
MAX_JSON_BYTES = 2**30

_SAYS_LITTLE = {"model", "__model__", "inference"}


class Reading(NamedTuple):
    """A row of `files`, with the program's hash in place of its id."""

    path: str
    stamp: str | None = None
    error: str | None = None
    content_sha256: str | None = None
    sha256: str | None = None
    sidecar_globals: tuple[tuple[str, str | None, str | None], ...] = ()


def read_files(candidates: list[Candidate]) -> tuple[list[Reading], Batch]:
    """Files that are plainly no program get no reading."""
    programs: dict[str, tuple[Header, Graph]] = {}
    was_collecting = gc.isenabled()
    gc.disable()  # a third of the time would go to scanning rows that hold no cycles
    try:
        readings = [reading for candidate in candidates if (reading := _read_file(candidate, programs))]
        return readings, make_batch(list(programs.values()))
    finally:
        if was_collecting:
            gc.enable()


def unreadable(path: str, cause: str, stamp: str | None = None) -> Reading:
    """Without a stamp, the next ingest tries the file again."""
    shown = storable(path)
    return Reading(shown, stamp, storable(f"{shown} {cause}"))


def _read_file(candidate: Candidate, programs: dict[str, tuple[Header, Graph]]) -> Reading | None:
    path = Path(candidate.path)
    cause = candidate.error
    try:
        if not cause:
            with path.open("rb") as file:
                head = file.read(sniff.HEAD_BYTES)
            if format := sniff.format_of(head):
                return _read_program(candidate, format, programs)
            cause = sniff.describe(head)
    except UnreadableFile as error:
        return unreadable(candidate.path, str(error))
    except OSError as error:
        cause = f"cannot be read: {error.strerror}."
    except MemoryError:
        return unreadable(candidate.path, "is too large to read in the memory that is left.")
    is_expected = candidate.is_named or sniff.is_named_like_a_program(path)
    return unreadable(candidate.path, cause) if is_expected else None


def _read_program(candidate: Candidate, format: str, programs: dict[str, tuple[Header, Graph]]) -> Reading:
    path = Path(candidate.path)
    limit = MAX_JSON_BYTES if format == "pir" else MAX_FILE_BYTES
    if candidate.size > limit:
        raise UnreadableFile(f"has {candidate.size:,} bytes; the limit is {limit:,}.")
    if storable(candidate.path) != candidate.path:
        raise UnreadableFile("has a path that is not valid Unicode. Rename it.")
    data = path.read_bytes()
    beside = sidecars.read([] if format == "onnx" else list(map(Path, candidate.sidecars)))
    digest = hashlib.sha256(data)
    content_sha256 = digest.hexdigest()
    whole, holders = _formats.with_settings(format, path, data)
    if whole is not data:
        digest = hashlib.sha256(whole)
    if beside.flags:
        digest.update(json.dumps(beside.flags, sort_keys=True).encode())
    sha256 = digest.hexdigest()
    if sha256 not in programs:
        graph = _formats.read(format, whole)
        sidecars.apply_flags(graph, beside.flags)
        programs[sha256] = Header(program_name(path), sha256, format, graph.version, len(data)), graph
    return Reading(candidate.path, candidate.stamp_with(holders), None, content_sha256, sha256, tuple(beside.globals))


def program_name(path: Path) -> str:
    return (path.stem.lower() in _SAYS_LITTLE and path.parent.name) or path.stem
