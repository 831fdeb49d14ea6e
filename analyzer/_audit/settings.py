"""`opgraph.toml`: what a team has decided about its audits."""

import re
import tomllib
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import Any

from analyzer._model.arguments import listed
from analyzer._model.errors import OpgraphError, close_matches
from analyzer._model.findings import SEVERITIES, UNREADABLE
from analyzer._model.paths import PathLike, absolute
from analyzer._model.text_files import read_text

_LISTS = ("exclude", "target", "select", "ignore", "rules")


@dataclass(frozen=True)
class Globs:
    """Path patterns that match as in a .gitignore in `folder`.

    A folder stands for all in it, and a bare name matches at any depth.
    """

    folder: Path
    patterns: tuple[str, ...]

    @cached_property
    def _matches(self) -> Callable[[str], bool]:
        from pathspec import GitIgnoreSpec

        return GitIgnoreSpec.from_lines(p.replace("\\", "/").removeprefix("./") for p in self.patterns).match_file

    def cover(self, path: str) -> bool:
        if not self.patterns or not Path(path).is_relative_to(self.folder) or Path(path) == self.folder:
            return False
        return self._matches(Path(path).relative_to(self.folder).as_posix())


@dataclass(frozen=True)
class Waiver:
    """An `[[audit.waive]]` entry, which accepts a rule's findings in some files for a stated reason."""

    rule: str  # an id or a glob
    paths: Globs  # without a pattern, all
    reason: str

    def covers(self, rule: str, path: str | None) -> bool:
        return fnmatchcase(rule, self.rule) and (not self.paths.patterns or self.paths.cover(path or ""))


@dataclass(frozen=True)
class Override:
    """An `[[audit.override]]` entry: other settings for some files. None leaves a setting as it is."""

    paths: Globs
    target: list[PathLike] | None
    select: list[str] | None
    ignore: list[str] | None


@dataclass(frozen=True)
class Settings:
    """What an `opgraph.toml` says. The defaults stand for having no such file."""

    path: Path | None = None
    exclude: Globs = field(default_factory=lambda: Globs(Path(), ()))
    target: list[PathLike] = field(default_factory=list)
    select: list[str] = field(default_factory=list)
    ignore: list[str] = field(default_factory=list)
    rules: list[PathLike] = field(default_factory=list)
    fail_on: str | None = None
    severities: dict[str, str] = field(default_factory=dict)
    waivers: list[Waiver] = field(default_factory=list)
    overrides: list[Override] = field(default_factory=list)
    kept_graphs: int | None = None  # `keep` under [history]

    def check_rules(self, ids: Collection[str]) -> None:
        """Raises if a severity or a waiver names a rule that does not exist."""
        known = [*ids, UNREADABLE]
        for pattern in (*self.severities, *(waiver.rule for waiver in self.waivers)):
            if not any(fnmatchcase(id_, pattern) for id_ in known):
                raise OpgraphError(f"{self.path}: there is no rule named {pattern!r}.{close_matches(pattern, known)}")


def load_settings(given: PathLike | None) -> Settings:
    if given is None:
        return Settings()
    path = absolute(given)
    text = read_text(path)
    try:
        tables = _table(tomllib.loads(text), ["audit", "history"], "at the top")
        return replace(_settings(path, tables.get("audit", {})), kept_graphs=_kept_graphs(tables.get("history", {})))
    except tomllib.TOMLDecodeError as error:
        hint = " Write paths with / or in single quotes." if re.search(r'"[^"\n]*\\', text) else ""
        raise OpgraphError(f"{path} is not valid TOML: {error}.{hint}") from None
    except ValueError as error:
        raise OpgraphError(f"{path}: {error}") from None


def _kept_graphs(stated: Any) -> int | None:
    count: int | None = _table(stated, ["keep"], "under [history]").get("keep")
    if count is not None and (type(count) is not int or not 0 <= count < 10**9):
        raise ValueError(f"`keep` is the number of versions whose graphs are kept, and got {count!r}.")
    return count


def _settings(path: Path, stated: Any) -> Settings:
    audit = _table(stated, [*_LISTS, "fail-on", "severity", "waive", "override"], "under [audit]")
    lists = {key: _texts(audit.get(key, []), key) for key in _LISTS}
    severities = _table(audit.get("severity", {}), None, "under [audit.severity]")
    for key, what in (("waive", "a waiver"), ("override", "an override")):
        if not isinstance(audit.get(key, []), list):
            raise ValueError(f"{what} starts with [[audit.{key}]], in double brackets.")
    return Settings(
        path,
        Globs(path.parent, tuple(lists["exclude"])),
        _targets(path.parent, lists["target"]),
        list(lists["select"]),
        list(lists["ignore"]),
        [path.parent / name for name in lists["rules"]],
        _choice(audit["fail-on"], SEVERITIES, "fail-on") if "fail-on" in audit else None,
        {rule: _choice(severity, SEVERITIES[:3], rule) for rule, severity in severities.items()},
        [_waiver(path.parent, waiver) for waiver in audit.get("waive", [])],
        [_override(path.parent, override) for override in audit.get("override", [])],
    )


def _targets(folder: Path, names: list[str]) -> list[PathLike]:
    """Resolves the target names that are files relative to `folder`, and leaves the others as they are."""
    return [folder / name if (folder / name).is_file() else name for name in names]


def _override(folder: Path, stated: Any) -> Override:
    override = _table(stated, ["path", "target", "select", "ignore"], "in [[audit.override]]")
    lists = {key: _texts(texts, key) for key, texts in override.items()}
    if not lists.get("path") or len(lists) == 1:
        raise ValueError("each [[audit.override]] needs a `path`, and a `target`, `select` or `ignore` for it.")
    targets = _targets(folder, lists["target"]) if "target" in lists else None
    return Override(Globs(folder, tuple(lists["path"])), targets, lists.get("select"), lists.get("ignore"))


def _waiver(folder: Path, stated: Any) -> Waiver:
    waiver = _table(stated, ["rule", "path", "reason"], "in [[audit.waive]]")
    for key in ("rule", "reason"):
        if not isinstance(waiver.get(key), str) or not waiver[key].strip():
            raise ValueError(f"each [[audit.waive]] needs a `{key}`, as text.")
    paths = Globs(folder, tuple(_texts(waiver.get("path", []), "path")))
    if "path" in waiver and not paths.patterns:
        raise ValueError(f"the waiver of {waiver['rule']} has an empty `path`. Leave it out to waive every file.")
    return Waiver(waiver["rule"].strip().lower(), paths, waiver["reason"])


def _table(stated: Any, keys: list[str] | None, place: str) -> dict[str, Any]:
    """Checks that a TOML value is a table with only these `keys`, or any if None, and normalises its keys.

    Letter case does not count in a key. Where `keys` are given, an underscore stands for a hyphen.
    """
    if not isinstance(stated, dict):
        raise ValueError(f"there must be keys {place}, not {stated!r}.")
    table = {key.lower().replace("_", "-" if keys else "_"): value for key, value in stated.items()}
    if len(table) < len(stated):
        raise ValueError(f"a key is given twice {place}, in two spellings.")
    for key in sorted(table.keys() - keys) if keys else ():
        raise ValueError(f"unknown key {key!r} {place}.{close_matches(key, keys or ()) or f' Known: {keys}.'}")
    return table


def _texts(stated: Any, key: str) -> list[str]:
    if isinstance(stated, dict) or not all(isinstance(item, str) for item in listed(stated)):
        raise ValueError(f"`{key}` must be a text or a list of texts.")
    return [item.strip() for item in listed(stated) if item.strip()]


def _choice(stated: Any, choices: tuple[str, ...], key: str) -> str:
    if (choice := str(stated).strip().lower().replace("_", "-")) not in choices:
        raise ValueError(f"`{key}` is {stated!r}. Use one of: {', '.join(choices)}.")
    return choice
