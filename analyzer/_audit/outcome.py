"""The end of an audit, on one machine or many: settings and the baseline are applied, and findings are saved."""

import os
import warnings
from collections import defaultdict
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

from analyzer._analyses.history.labels import FileLabels, LabelPairs
from analyzer._analyses.program_selection import Scope
from analyzer._audit import baselines, fingerprints
from analyzer._audit.rules import Rule
from analyzer._audit.settings import Globs, Settings, Waiver
from analyzer._ingest.files import warn_if_gone
from analyzer._model.errors import RuleWarning, UnreadableWarning, WaiverWarning
from analyzer._model.findings import (
    SEVERITIES,
    UNREADABLE,
    Finding,
    is_rule_failure,
    rule_failure_text,
    unaccepted,
    unreadable_findings,
    with_unreadable,
    worst_first,
)
from analyzer._model.paths import PathLike, absolute
from analyzer._model.sizes import Sizes
from analyzer._model.table import Table
from analyzer._store.database import Database
from analyzer._store.library import query

if TYPE_CHECKING:
    import pandas as pd


class Review(NamedTuple):
    """The arguments of `Repository.audit` that decide which findings are accepted, returned and saved."""

    settings: Settings
    baseline: "PathLike | pd.DataFrame | None" = None
    save: str | Literal[False] | None = False
    keeps_accepted: bool = False
    where: LabelPairs = None  # the labels of the files to audit
    group_by: str | None = None  # the label by which the summary and the page group the files
    is_recorded: bool = False  # whether the history of the audited versions gets the findings
    is_part: bool = False  # whether it is a shard's share of an audit, whose fingerprints are made when all are in


class Run(NamedTuple):
    """What an audit covered."""

    scope: Scope
    rules: Sequence[Rule]
    targets: dict[str, list[str]]  # each name, with the arguments that give that target
    targets_by_path: dict[str, list[str]]  # those that apply to each file
    is_selection: bool  # the rules were chosen by name
    inputs: list[object]  # the arguments that may name files
    named: Sequence[Path] = ()  # the files and folders that were asked for; none for all that is stored
    target_gaps: Mapping[str, str] = {}  # as `Plan.target_gaps` gives them
    sizes: Sizes = Sizes()


def conclude(database: Database, findings: Table, run: Run, review: Review, baseline: baselines.Baseline) -> Table:
    """Applies severities, waivers and the baseline, saves the findings, and returns the audit's final answer.

    Its `attrs` say what the audit covered and what it left out.
    """
    if not review.is_part:
        paths = [
            *database.column(query("files.readable_paths")),
            *(item.path for item in run.scope.audited if item.path),
        ]
        former = list(map(fingerprints.by_file_name, findings.rows))
        findings = findings.with_column("fingerprint", fingerprints.by_model(findings, paths))
        findings = findings.with_column("former_fingerprint", former)
    findings = with_own_severities(findings, run.rules, review.settings)
    errors = run.scope.unreadable
    verdicts = _accepted_by(unreadable_findings(errors) + findings.rows, run, review, baseline)
    _warn_of_idle_overrides(run, review)
    findings = findings.without("former_fingerprint")
    unreadable = {path: error for (path, error), by in zip(errors.items(), verdicts, strict=False) if not by}
    judged = findings.with_column("accepted_by", verdicts[len(errors) :], "object")
    accepted = judged.where(lambda finding: finding["accepted_by"]).without("accepted_by")
    if review.save is not False:
        saved = with_unreadable(findings, errors)
        if review.save is None and baseline.audit == baselines.LAST:
            # A baseline that took in the findings that it had just failed on would pass them the next time.
            saved = with_unreadable(accepted, {path: error for path, error in errors.items() if path not in unreadable})
        name = baselines.LAST if review.save is None else review.save
        baselines.save(database, name, saved, run.scope, run.rules, run.named)
    warn_if_gone(item.path for item in run.scope.audited)
    for error in unreadable.values():
        warnings.warn(UnreadableWarning(f"not audited: {error}"), stacklevel=6)
    for failure in filter(is_rule_failure, unaccepted(judged).rows):
        warnings.warn(RuleWarning(rule_failure_text(failure)), stacklevel=6)
    return (judged if review.keeps_accepted else unaccepted(judged)).with_attrs(
        **_coverage(run, review, findings),
        **_groups(database, run, review.group_by),
        unreadable=unreadable,
        accepted_unreadable={
            path: [error, by] for (path, error), by in zip(errors.items(), verdicts, strict=False) if by
        },
        in_baseline=verdicts.count("baseline"),
        waived=sum(by not in (None, "baseline") for by in verdicts),
        accepted_errors=[(row["path"], row["target"]) for row in accepted.rows if row["severity"] == "error"],
    )


def _groups(database: Database, run: Run, key: str | None) -> dict[str, object]:
    """The `attrs` of an audit that say by which label it is grouped, and which value each file has."""
    if key is None:
        return {}
    labels = FileLabels(database)
    labels.require_key(key)
    paths = [*(item.path for item in run.scope.audited if item.path), *run.scope.unreadable]
    return {"group_by": key, "groups": {path: labels.of(path).get(key) for path in paths}}


def _coverage(run: Run, review: Review, findings: Table) -> dict[str, object]:
    """The `attrs` of an audit that say which files, rules and targets it had."""
    places = defaultdict(set)
    for finding in findings.rows:
        places[finding["rule"]].add((finding["format"], finding["framework"]))
    named = [absolute(name) for name in (*run.inputs, review.baseline) if isinstance(name, str | os.PathLike)]
    read = [*named, review.settings.path, *(rule.path for rule in run.rules)]
    return {
        "program_ids": sorted({item.program_id for item in run.scope.audited}),
        "paths": [item.path for item in run.scope.audited if item.path],
        "rules": [rule.id for rule in run.rules],
        "remedies": {rule.id: rule.remedy_for(places[rule.id]) for rule in run.rules},
        "rule_files": [str(rule.path) for rule in run.rules if not rule.is_built_in],
        "excluded": [str(path) for path in run.named if review.settings.exclude.cover(str(path))],
        "is_selection": run.is_selection,
        "targets": list(run.targets),
        "target_arguments": run.targets,
        "target_gaps": dict(run.target_gaps),
        "sizes": {"inputs": dict(run.sizes.inputs), "dims": dict(run.sizes.dims)},
        "own_targets": {path: targets for path, targets in run.targets_by_path.items() if targets != [*run.targets]},
        "other_formats": dict(run.scope.other_formats),
        "inputs": [str(path) for path in read if path and path.is_file()],
        "fail_on": review.settings.fail_on,
    }


def with_own_severities(findings: Table, rules: Sequence[Rule], settings: Settings) -> Table:
    """Applies the severities in the settings to the findings, and sorts them worst first again.

    A setting replaces a rule's usual severity, and no finding of that rule is worse than it.
    """
    if not settings.severities:
        return findings
    usual = {rule.id: rule.severity for rule in rules}

    def adjusted(finding: Finding) -> Finding:
        severity, is_usual = finding["severity"], finding["severity"] == usual[finding["rule"]]
        for pattern, wanted in settings.severities.items():
            is_worse = SEVERITIES.index(severity) < SEVERITIES.index(wanted)
            if fnmatchcase(finding["rule"], pattern) and (is_usual or is_worse):
                severity = wanted
        return finding | {"severity": severity}

    return findings.with_rows(sorted(map(adjusted, findings.rows), key=worst_first))


def _accepted_by(found: list[Finding], run: Run, review: Review, baseline: baselines.Baseline) -> list[str | None]:
    """What accepts each finding: `baseline`, a waiver with its reason, or None.

    Warns of a waiver that matches nothing.
    """
    verdicts: list[str | None] = ["baseline" if known else None for known in baselines.excused(found, baseline)]
    settings = review.settings
    for waiver in settings.waivers:
        covered = [row for row, finding in enumerate(found) if waiver.covers(finding["rule"], finding["path"])]
        for row in covered:
            verdicts[row] = f"waiver: {waiver.reason}"
        if not covered and not review.where and _was_tried(waiver, run):
            where = f" in {', '.join(waiver.paths.patterns)}" * bool(waiver.paths.patterns)
            message = f"{settings.path}: the waiver of {waiver.rule}{where} matches nothing. Remove or mend it."
            warnings.warn(WaiverWarning(message), stacklevel=7)
    return verdicts


def _was_tried(waiver: Waiver, run: Run) -> bool:
    """Whether this audit gave a waiver the chance to match.

    It did not if the waiver's rule did not run, or if its files exist and were left out.
    """
    if not any(fnmatchcase(id_, waiver.rule) for id_ in (UNREADABLE, *(rule.id for rule in run.rules))):
        return False
    if not run.named:
        return True
    if not waiver.paths.patterns:
        return any(path.is_dir() for path in run.named)
    return _are_all_named(waiver.paths, run)


def _are_all_named(paths: Globs, run: Run) -> bool:
    """Whether all that some patterns match on disk lies in what was to be audited. That holds if they match nothing."""
    globs = filter(None, (Path(pattern.strip("/")).as_posix().strip(".") for pattern in paths.patterns))
    places = (place for glob in globs for place in paths.folder.glob(glob.replace("**", "*")))
    return all(any(map(place.is_relative_to, run.named)) for place in places)


def _warn_of_idle_overrides(run: Run, review: Review) -> None:
    """Warns of an override that an audit of a folder had no file for. A slip in its path turns its target off."""
    if review.is_part or review.where or not any(path.is_dir() for path in run.named):
        return
    files = [*(path for _, path in run.scope.audited if path), *run.scope.unreadable, *run.scope.other_formats]
    for paths in (override.paths for override in review.settings.overrides):
        if not any(map(paths.cover, files)) and _are_all_named(paths, run):
            message = f"{review.settings.path}: the override for {', '.join(paths.patterns)} matches no model."
            warnings.warn(WaiverWarning(f"{message} Remove or mend it."), stacklevel=7)
