"""The files that saving a model under a prefix replaces, and whether they are its to replace."""

import os
from collections.abc import Collection, Iterable
from functools import cached_property, partial
from pathlib import Path

from analyzer._formats.format import Format
from analyzer._formats.registry import FORMATS
from analyzer._model.errors import OpgraphError
from analyzer._model.output import Destination
from analyzer._model.paths import absolute
from analyzer._model.text import storable
from analyzer._store.database import Database
from analyzer._store.library import query


class Ownership:
    """Tells the models that opgraph wrote from those that the user has stored."""

    def __init__(self, database: Database, also_ours: Collection[Path] = ()) -> None:
        self._database, self._also_ours = database, also_ours

    def is_ours(self, path: Path) -> bool:
        """Whether opgraph wrote the file, and nothing has since."""
        return path in self._also_ours or (path.is_file() and _stamp(path) in self._stamps)

    def is_stored(self, path: Path) -> bool:
        """Whether the file is a stored model's, under this path or another that leads to the same file."""
        stored = self._database.column(query("files.like"), path=storable(absolute(path)), stamp=_stamp(path))
        return bool(stored)

    def record(self, paths: Iterable[Path]) -> None:
        """Marks files as ours. The database must be writable."""
        stamps = {storable(absolute(path)): _stamp(path) for path in paths if path.is_file()}
        with self._database.transaction():
            self._database.execute(query("files.forget_written"), paths=list(stamps))
            self._database.execute(query("files.record_written"), paths=list(stamps), stamps=list(stamps.values()))

    @cached_property
    def _stamps(self) -> set[str]:
        return set(self._database.column(query("files.written_stamps")))


def _stamp(path: Path) -> str:
    status = path.stat()
    return f"{status.st_ino}:{status.st_size}:{status.st_mtime_ns}"


def of_model(prefix: str | os.PathLike[str], format: Format, ownership: Ownership) -> dict[str, Destination]:
    """Plan the files of a model that is saved under `prefix`: a destination for each suffix, the program's first."""
    text = os.fspath(prefix)
    suffix, *weight_suffixes = format.suffixes
    if os.path.basename(text).removesuffix(suffix) in ("", ".", ".."):  # noqa: PTH119 (Path drops a final slash)
        raise OpgraphError(f"{text!r} is a folder. Give a prefix for the files, such as {Path(text, 'model')}.")
    if text.endswith(tuple({other.suffixes[0] for other in FORMATS.values()} - {suffix})):
        raise OpgraphError(
            f"a slice keeps its source's format, so it cannot be {text}. Give a prefix, without a suffix."
        )
    stem = Path(text.removesuffix(suffix)).expanduser()
    program = Path(f"{stem}{suffix}")
    planned = {suffix: Destination(program, partial(_program_objection, format, ownership, text.endswith(suffix)))}
    for other in weight_suffixes:
        planned[other] = Destination(Path(f"{stem}{other}"), partial(_weights_objection, format, program))
    return planned


def require_no_weights_lost(planned: Iterable[Destination], written: list[Path], ownership: Ownership) -> None:
    """Raise if saving a model without weights would remove those of a model that opgraph did not write."""
    program, *weights = (destination.path for destination in planned)
    if len(written) == 1 and not ownership.is_ours(program):
        for path in filter(Path.exists, weights):
            raise OpgraphError(
                f"cannot write {program}: the result has no weights of its own, and those in {path} would be lost. "
                "Choose another name."
            )


def _program_objection(format: Format, ownership: Ownership, is_named_in_full: bool, path: Path) -> str | None:
    """Why the existing file at `path` may not be replaced by the program, or None if it may."""
    if ownership.is_stored(path) and not ownership.is_ours(path):
        return "it is a stored model that opgraph did not write (`opgraph rm` forgets it)"
    if is_named_in_full or format.recognises_file(path):
        return None
    return "it exists, and is no model of the slice's format"


def _weights_objection(format: Format, program: Path, path: Path) -> str | None:
    """Why the existing file at `path` may not be replaced by the program's weights, or None if it may."""
    if users := [other for other in format.weights.users_of(path) if other != program]:
        return f"it belongs to {users[0]}"
    if format.recognises_file(program) and format.weights.belong_to(program, path):
        return None
    return f"it exists, and is not part of a model at {program}"
