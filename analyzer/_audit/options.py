"""Which rules and targets an audit has, and which of them apply to each file."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import compress
from typing import Any, NamedTuple

from analyzer._analyses.program_selection import Audited
from analyzer._audit import rules, targets
from analyzer._audit.rules import Rule
from analyzer._audit.settings import Override, Settings
from analyzer._audit.targets import Target
from analyzer._model.paths import PathLike
from analyzer._model.sizes import Sizes
from analyzer._store.database import Database
from analyzer._store.library import query


class Options(NamedTuple):
    """The arguments of `Repository.audit` that decide what is found."""

    select: list[str]
    ignore: list[str]
    rules: list[PathLike]
    targets: list[PathLike]
    against: Any = None
    losses: Sequence[str] = ()
    sizes: Sizes = Sizes()
    overrides: Sequence[Override] = ()
    ranks: bool = False  # whether the programs are the ranks of one job, in order

    def over(self, settings: Settings) -> "Options":
        """Combines these options with a settings file.

        The options win, over its overrides too. Rules that are selected here run whatever the settings ignore.
        """
        stated = {"target": self.targets, "select": self.select, "ignore": self.ignore or self.select}
        outranked: dict[str, Any] = {key: None for key, value in stated.items() if value}
        overrides = [replace(override, **outranked) for override in settings.overrides]
        if self.ignore:  # it holds for the rules that an override selects, too
            overrides = [replace(override, ignore=self.ignore) for override in overrides]
        return self._replace(
            select=self.select or settings.select,
            ignore=self.ignore or ([] if self.select else settings.ignore),
            rules=[*settings.rules, *self.rules],
            targets=self.targets or settings.target,
            overrides=[*self.overrides, *overrides],
        )

    def overridden(self, overrides: Sequence[Override]) -> "Options":
        """These options with the overrides applied. For each setting, the last override that has it wins."""
        options = self
        for override in overrides:
            if override.target is not None:
                options = options._replace(targets=override.target)
            if override.select is not None:
                options = options._replace(select=override.select, ignore=[])
            if override.ignore is not None:
                options = options._replace(ignore=override.ignore)
        return options

    @property
    def all_targets(self) -> list[PathLike]:
        return [*self.targets, *(name for override in self.overrides for name in override.target or ())]


class Part(NamedTuple):
    """Files that get the same rules and targets."""

    audited: list[Audited]
    rules: list[Rule]
    targets: list[Target]


class Plan:
    """Decides which rules and targets apply to each file of an audit.

    Making one checks all names in the options, before any model is read.
    """

    def __init__(self, options: Options, settings: Settings) -> None:
        self._options, self._known = options, rules.load(options.rules)
        settings.check_rules([rule.id for rule in self._known])
        self._usual = self._part(options)
        for override in options.overrides:
            self._part(options.overridden([override]))

    @property
    def usual_rules(self) -> list[Rule]:
        """The rules for the files that no override matches."""
        return self._usual.rules

    def _part(self, options: Options) -> Part:
        """The rules and targets that some options choose, as a part without files."""
        given = {"against"} if options.against is not None else set()
        given |= {"target"} if self._options.all_targets else set()
        given |= {"ranks"} if options.ranks else set()
        chosen = rules.choose(self._known, options.select, options.ignore, given)
        wanted = targets.load(options.targets)
        return Part([], [rule for rule in chosen if wanted or rule.needs != "target"], wanted)

    def parts(self, database: Database, audited: Sequence[Audited]) -> list[Part]:
        """Groups the files by the rules and targets that apply to them.

        There is always at least one part. A file is not held to another framework's target, if it has one of its own.
        """
        overrides = self._options.overrides
        formats = dict(database.all(query("audits.program_formats")))
        groups: dict[tuple[tuple[bool, ...], str], list[Audited]] = {}
        for item in audited:
            matches = tuple(override.paths.cover(item.path or "") for override in overrides)
            groups.setdefault((matches, formats.get(item.program_id, "")), []).append(item)
        parts: dict[object, Part] = {}
        for (matches, format), items in groups.items():
            file_part = (
                self._part(self._options.overridden([*compress(overrides, matches)])) if any(matches) else self._usual
            )
            wanted = [target for target in file_part.targets if target.is_for(format)] or file_part.targets
            key = tuple(rule.id for rule in file_part.rules), tuple(target.name for target in wanted)
            parts.setdefault(key, Part([], file_part.rules, wanted)).audited.extend(items)
        return self._with_ranks_apart(list(parts.values()), audited) or [self._usual]

    def _with_ranks_apart(self, parts: list[Part], audited: Sequence[Audited]) -> list[Part]:
        """Moves the rules on ranks into a part of their own.

        They need all files at once, whatever the overrides say of each.
        """
        if not (on_ranks := [rule for rule in self._usual.rules if rule.needs == "ranks"]):
            return parts
        others = [part._replace(rules=[rule for rule in part.rules if rule.needs != "ranks"]) for part in parts]
        return [Part(list(audited), on_ranks, []), *others]

    def rules_named(self, ids: Collection[str]) -> list[Rule]:
        return [rule for rule in self._known if rule.id in ids]

    def targets_of(self, parts: Sequence[Part]) -> dict[str, list[str]]:
        """The names of the targets, each with its arguments."""
        return {target.name: target.arguments for part in (self._usual, *parts) for target in part.targets}

    def target_gaps(self, parts: Sequence[Part]) -> dict[str, str]:
        """Says `not checked` or `partly checked` of each file on which not all built-in rules for targets ran."""
        needed = {rule.id for rule in self._known if rule.needs == "target" and rule.is_built_in}
        gaps: dict[str, str] = {}
        for part in (part for part in parts if part.targets):
            if not needed <= {rule.id for rule in part.rules}:
                has_any = any(rule.needs == "target" for rule in part.rules)
                gaps |= {path: "partly checked" if has_any else "not checked" for _, path in part.audited if path}
        return gaps
