"""Finds the earlier export that each audited file is compared with."""

import os
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from analyzer._analyses import program_selection
from analyzer._analyses.program_selection import Audited
from analyzer._ingest.lookup import Found
from analyzer._ingest.places import home_of
from analyzer._ingest.run import ingest
from analyzer._model import archives
from analyzer._model.errors import OpgraphError, StaleWarning
from analyzer._model.paths import absolute
from analyzer._model.text import first_few
from analyzer._store.database import Database
from analyzer._store.library import query

PREVIOUS = "previous"  # as `against`, it stands for the version before of each model


class Pair(NamedTuple):
    """An audited file with its earlier export: a row of `_against`.

    A model that was added has no old side, and one that was removed is its own.
    """

    program_id: int
    path: str | None
    old_program_id: int | None
    old_path: str | None
    is_removed: bool = False


def with_versions_before(
    database: Database, audited: Sequence[Audited], is_excluded: Callable[[str], bool]
) -> list[Pair]:
    """Pairs the latest audited version of each model with the version before it. A first version has none.

    The versions in the folders beside an audited one are stored first, as it may have been named alone.
    """
    paths, pairs = [item.path for item in audited if item.path], []
    if others := sorted(_other_versions(paths)):
        ingest(database, others, keep=[item.program_id for item in audited], is_excluded=is_excluded)
    for program_id, path, old_program_id, old_path, old_name in database.all(
        query("history.versions_before"), paths=paths
    ):
        if old_name and not old_program_id:
            raise OpgraphError(f"the graph of {old_name} is no longer kept, so {path} cannot be compared with it.")
        pairs.append(Pair(program_id, path, old_program_id, old_path))
    if alone := [pair.path or "" for pair in pairs if not pair.old_program_id]:
        message = f"no earlier version is known of {first_few(alone, 2)}, so nothing was compared there."
        warnings.warn(StaleWarning(f"{message} Keep the database between audits to have their history."), stacklevel=7)
    return pairs


def _other_versions(paths: Sequence[str]) -> set[str]:
    """The files on disk that are other versions, each in its own folder, of the models in some files."""
    homes = {home for home, folder in map(home_of, paths) if folder and Path(home.before).is_dir()}
    beside = ((home, home.path_of(folder.name)) for home in homes for folder in Path(home.before).iterdir())
    return {path for home, path in beside if home_of(path)[0] == home and Path(path).is_file()} - set(paths)


class Earlier:
    """The earlier exports that `against` names: one program, or those in a folder or an archive.

    Make it before the audited files are stored, or storing a new export of an earlier file would remove that program.
    """

    def __init__(self, database: Database, given: Any) -> None:
        self._database, self._found = database, None
        is_place = isinstance(given, str | os.PathLike)
        self._folder = (
            absolute(given) if is_place and (absolute(given).is_dir() or archives.is_archive(absolute(given))) else None
        )
        if self._folder:
            scope = program_selection.named(database, [self._folder])
            for error in scope.unreadable.values():
                raise OpgraphError(f"an earlier export cannot be compared: {error}")
            self._olds = scope.audited
        if isinstance(given, Audited):  # from a shard, which cannot judge whether all files are this one
            self._found, self._olds = Found(given.program_id), [given]
        elif not self._folder or len(self._olds) < 2:
            self._found = program_selection.find(database, given, as_stored=True)
            path = None if self._found.is_earlier else self._found.path
            self._olds = self._olds if self._folder else [Audited(self._found.program_id, path)]
        self.program_ids = [old.program_id for old in self._olds]

    def pairs(
        self, audited: Sequence[Audited], named: Sequence[Path], is_excluded: Callable[[str], bool]
    ) -> list[Pair]:
        """Pairs each audited file with the earlier export that has the same path below its folder.

        A lone earlier program that no path matches is paired with all.
        """
        folder, roots = self._folder, [path for path in named if path.is_dir() or archives.is_archive(path)]
        olds = {
            Path(old.path).relative_to(folder): old
            for old in self._olds
            if folder and old.path and Path(old.path).is_relative_to(folder)
        }
        later = [item for item in audited if item not in self._olds or not folder]
        # A model may have changed its format, and so its suffix.
        stems = Counter(key.with_suffix("") for key in olds)
        olds |= {key.with_suffix(""): old for key, old in olds.items() if stems[key.with_suffix("")] == 1}
        partners = [next((olds[key] for key in _keys(item.path, roots) if key in olds), None) for item in later]
        if self._found and not any(partners):
            program_selection.refuse_to_compare_with_itself(self._database, self._found, list(audited))
            return [Pair(*item, *self._olds[0]) for item in audited]
        if not later:
            raise OpgraphError(f"both sides of the comparison are {folder} as it is now. Name an earlier export.")
        pairs = [Pair(*item, *(old or (None, None))) for item, old in zip(later, partners, strict=True)]
        is_whole = bool(roots) or not named  # a file that was named alone says nothing of the others
        passed_over = {old for key, old in olds.items() if any(is_excluded(str(root / key)) for root in roots)}
        taken = set(partners) | passed_over
        return pairs + [Pair(*old, *old, is_removed=True) for old in self._olds if is_whole and old not in taken]


def _keys(path: str | None, roots: Sequence[Path]) -> list[Path]:
    """The relative paths under which to look for a file's earlier export, each with and without its suffix.

    They are its path below a folder that was named, or else each ending of its path, the longest first.
    """
    file = Path(path or "")
    below = [file.relative_to(root) for root in roots if file.is_relative_to(root)]
    keys = below or [Path(*file.parts[start:]) for start in range(1, len(file.parts))]
    return [each for key in keys for each in (key, key.with_suffix(""))]
