"""Turns what a caller names into the files and programs to audit."""

import os
import warnings
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import pandas as pd

from analyzer._audit.engine import Audited
from analyzer._errors import NotFound
from analyzer._ingest.finding import absolute

if TYPE_CHECKING:
    from analyzer._repository import Repository

_FILES = "SELECT program_id, path FROM main.programs LEFT JOIN main.files USING (program_id) ORDER BY ALL"


def everything(repository: "Repository") -> list[Audited]:
    return [Audited(*row) for row in repository._database.all(_FILES)]


def named(repository: "Repository", things: Iterable[Any]) -> list[Audited]:
    """Files and folders are stored first. A program stands for all its files, unless it was got by one."""
    paths, frames, others = [], [], []
    for thing in _flattened(things):
        if isinstance(thing, pd.DataFrame):
            frames.append(thing)
        elif isinstance(thing, str | os.PathLike) and os.path.lexists(absolute(thing)):
            paths.append(thing)
        else:
            others.append(thing)
    if paths:
        frames.append(repository.ingest(paths))
        for error in frames[-1]["error"].dropna():
            warnings.warn(f"not audited: {error}", stacklevel=4)
    wanted_paths: set[str] = set()
    wanted_ids: set[int] = set()
    for frame in frames:
        if "path" in frame:
            wanted_paths.update(frame["path"].dropna())
            frame = frame[frame["path"].isna()]
        if len(frame) and "program_id" not in frame:
            raise NotFound("a DataFrame of things to audit needs a `path` or a `program_id` in every row.")
        wanted_ids.update(frame.get("program_id", ()))
    for program in map(repository.program, others):
        wanted_paths.add(program.path) if program.path else wanted_ids.add(program.program_id)
    return [item for item in everything(repository) if item.path in wanted_paths or item.program_id in wanted_ids]


def _flattened(things: Iterable[Any]) -> list[Any]:
    return [
        item
        for thing in things
        for item in (thing if isinstance(thing, Iterable) and not isinstance(thing, str | pd.DataFrame) else [thing])
    ]
