"""Finds the model, or the version of it, that a user's text names."""

import os
from collections.abc import Iterable
from typing import NamedTuple

from analyzer._ingest.places import Home, model_name
from analyzer._model.errors import NotFound, close_matches
from analyzer._model.paths import absolute
from analyzer._model.text import first_few, storable
from analyzer._store.database import Database
from analyzer._store.library import query


class Version(NamedTuple):
    """A row of `history`, with what a lookup needs."""

    version_key: str
    model_key: str
    model: str
    version: str
    path: str
    is_current: bool
    is_latest: bool
    program_id: int | None  # None if its graph is no longer kept


class Named(NamedTuple):
    """A model's versions, oldest first, and the one that was asked for, if one was."""

    versions: list[Version]
    chosen: Version | None = None


class Models:
    """All recorded models, for looking many up."""

    def __init__(self, database: Database) -> None:
        self.versions: dict[str, list[Version]] = {}  # by the model's name
        for version in (Version(*row) for row in database.all(query("history.versions_to_find"))):
            self.versions.setdefault(version.model, []).append(version)
        self._homes = {name: Home(*home) for _, name, *home, _ in database.all(query("history.model_homes"))}

    def find(self, text: str) -> Named | None:
        """Finds `MODEL` or `MODEL@VERSION`. A model goes by its name, or by the path of its file or folder."""
        text = storable(text)
        name, _, wanted = text.rpartition("@")
        if (text in self.versions or name not in self.versions) and (found := self._without_version(text)):
            return found
        if not (name and (found := self._without_version(name))):
            return None
        versions = found.versions
        for version in versions:
            if version.version == wanted:
                return Named(versions, version)
        known = ", ".join(version.version for version in versions[-12:])
        raise NotFound(f"{versions[0].model} has no version {wanted!r}. Its last ones are: {known}.")

    def require(self, text: str) -> Named:
        if found := self.find(text):
            return found
        hint = close_matches(text.rpartition("@")[0] or text, self.versions) or " `opgraph history` lists them."
        raise NotFound(f"there is no model named {text!r}.{hint}")

    def _without_version(self, text: str) -> Named | None:
        if text in self.versions:
            return Named(self.versions[text])
        path = storable(absolute(text))
        inside = self.under(path)
        exact = [version for version in inside if version.path == path]
        if name := self._only(text, (version.model for version in exact or inside)):
            # The path of a version's folder, or of the file in it, names that version.
            is_in_version = self._homes[name].after is not None and len(path) >= len(self._homes[name].before)
            return Named(self.versions[name], (exact or inside)[-1] if is_in_version else None)
        name = self._only(text, (name for name, home in self._homes.items() if model_name(home) == text))
        return Named(self.versions[name]) if name else None

    def under(self, path: str) -> list[Version]:
        """The versions whose file is at this path, or below it."""
        start = path.rstrip(os.sep) + os.sep
        everything = (version for versions in self.versions.values() for version in versions)
        return [version for version in everything if version.path == path or version.path.startswith(start)]

    @staticmethod
    def _only(text: str, names: Iterable[str]) -> str | None:
        if len(distinct := sorted(set(names))) > 1:
            raise SeveralModels(f"{text} stands for {len(distinct):,} models. Name one: {first_few(distinct)}.")
        return next(iter(distinct), None)


class SeveralModels(NotFound):
    """A text that should name one model fits several."""
