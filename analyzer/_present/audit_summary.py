"""Findings for a person at a terminal: a summary first, then no more than fits on a screen or two."""

import os
import shlex
import shutil
import sys
import textwrap
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import click

from analyzer._model.findings import Finding, is_rule_failure
from analyzer._model.paths import relative, without_local_paths
from analyzer._model.table import Row, Table
from analyzer._model.text import counted, printable
from analyzer._present.tables import WIDEST_COLUMN, Format, print_rows

FINDINGS_SHOWN = 8
PROGRAMS_SHOWN = 10
_OTHER_FORMATS_SHOWN = 3
_LONGEST_TEXT = 400
_WIDEST = 120
_COLOURS = {"error": "red", "warning": "yellow", "note": "cyan", "not-checked": "magenta"}


def shown_path(path: str) -> str:
    """A path as it is printed: relative to the working folder, if it is inside it."""
    return str(Path(path).relative_to(Path.cwd())) if Path(path).is_relative_to(Path.cwd()) else path


def place(finding: Finding) -> str:
    """Where a finding is, as in `relu, op 7 of block 2, /Encoder/, model.py:31`.

    Empty for a finding about the whole program.
    """
    if finding["op_type"] is None:
        return ""
    position = f"op {finding['position']}" + (f" of block {finding['block']}" if finding["block"] else "")
    return ", ".join(filter(None, [finding["op_type"], position, finding["layer"], finding["source"]]))


def print_summary(audit: Table, rules: Table, fixable: list[Finding], show_all: bool, shows_notes: bool) -> None:
    """Prints an audit for a terminal: a headline, counts by rule, some or all findings, and hints.

    Unless they are wanted, notes and what was not checked are only counted.

    It ends with the command that mends the `fixable` findings, which are those of one file.
    """
    findings = audit.rows
    listed = findings if show_all or shows_notes else serious(findings)
    shown = listed if show_all else sample(listed, FINDINGS_SHOWN)
    print(_styled(headline(findings, audit.attrs), bold=True))
    if listed:
        print()
        _print_by_rule(listed)
    if "groups" in audit.attrs:
        print()
        print_rows(*by_group(findings, audit.attrs), Format.table)
    if len(audit.attrs["targets"]) > 1:
        print()
        columns, rows = by_target(findings, audit.attrs)
        _print_by_target(columns, rows if show_all else rows[:PROGRAMS_SHOWN])
        if len(rows) > PROGRAMS_SHOWN and not show_all:
            failing = sum(any("error" in cell for cell in row[1:]) for row in rows[PROGRAMS_SHOWN:])
            print(f"and {counted(len(rows) - PROGRAMS_SHOWN, 'more file')}, {failing:,} with errors")
    _print_findings(shown, len(audit.attrs["targets"]) > 1)
    hints = []
    others = [without_local_paths(error, Path.cwd()) for error in audit.attrs["other_formats"].values()]
    hints += [f"Not audited: {_inert(error)}" for error in (others if show_all else others[:_OTHER_FORMATS_SHOWN])]
    if len(shown) < len(findings):
        hidden = Counter(f["severity"] for f in findings) - Counter(f["severity"] for f in shown)
        hints.append(f"Not listed: {_tally(hidden)}. Add --all, or --html FILE for a report.")
    if not (audit.attrs["targets"] or audit.attrs["is_selection"]):
        hints.append(
            f"Add --target for {counted(rules.column('needs').count('target'), 'more rule')} about deployment."
        )
    if shown:
        hints.append(f"`opgraph rules {shown[0]['rule']}` explains that rule and its remedy.")
    hints += [f"To fix it: {fix_command(fixable, rules, audit.attrs)}"] if fixable else []
    print(*["", *hints] if hints else [], sep="\n", end="\n" * bool(hints))


def _print_by_target(columns: list[str], rows: list[list[str]]) -> None:
    """Prints the table of files against targets.

    A long path loses its start, so that the verdicts stay under their targets.
    """
    verdicts = sum(max(map(len, column)) + 2 for column in list(zip(columns, *rows, strict=True))[1:])
    room = min(max(shutil.get_terminal_size((_WIDEST, 0)).columns - verdicts, 20), WIDEST_COLUMN)
    rows = [[path if len(path) <= room else f"...{path[3 - room :]}", *cells] for path, *cells in rows]
    print_rows(columns, rows, Format.table)


def fix_command(findings: list[Finding], rules: Table, covered: Mapping[Any, Any]) -> str:
    """The `opgraph edit` command that mends these findings, which are those of one file."""
    path, targeted = findings[0]["path"], {rule["rule"] for rule in rules.rows if rule["needs"] == "target"}
    words = ["opgraph", "edit", relative(path, Path.cwd())]
    words += [word for rule in sorted({finding["rule"] for finding in findings}) for word in ("--fix", rule)]
    targets = sorted({finding["target"] for finding in findings if finding["rule"] in targeted})
    arguments = (word for name in targets for word in covered.get("target_arguments", {}).get(name, [name]))
    words += [word for argument in dict.fromkeys(arguments) for word in ("--target", shown_path(argument))]
    prefix = "fixed_again" if Path(path).stem == "fixed" else "fixed"
    return printable(shlex.join([*words, "-o", prefix]))


def serious(findings: list[Finding]) -> list[Finding]:
    """The findings that are listed without being asked for: errors, warnings and the failures of rules."""
    return [finding for finding in findings if finding["severity"] in ("error", "warning") or is_rule_failure(finding)]


def by_group(findings: list[Finding], covered: Mapping[Any, Any]) -> tuple[list[str], list[tuple[Any, ...]]]:
    """The columns and rows of a table that counts files, errors and warnings for each value of a label, worst first."""
    groups = covered["groups"]
    counts = Counter((groups.get(finding["path"]), finding["severity"]) for finding in findings)
    counts.update((groups.get(path), "error") for path in covered["unreadable"])
    rows = [
        ("(none)" if value is None else value, files, counts[value, "error"], counts[value, "warning"])
        for value, files in Counter(groups.values()).items()
    ]
    return [covered["group_by"], "files", "errors", "warnings"], sorted(
        rows, key=lambda row: (-row[2], -row[3], row[0])
    )


def by_target(findings: list[Finding], covered: Mapping[Any, Any]) -> tuple[list[str], list[list[str]]]:
    """The columns and rows of a table with each file's verdict for each target, worst first.

    An error that is about no target counts for all.
    """
    counts = Counter((finding["path"], finding["target"], finding["severity"]) for finding in findings)

    def errors(path: str, target: str) -> int:
        return counts[path, target, "error"] + counts[path, None, "error"]

    def verdict(path: str, target: str) -> str:
        if target not in covered["own_targets"].get(path, targets):
            return "-"
        if count := errors(path, target):
            return counted(count, "error")
        if (path, target) in accepted or (path, None) in accepted:
            return "fails, accepted"
        return "not checked" if counts[path, target, "not-checked"] else covered["target_gaps"].get(path, "ok")

    targets, accepted = covered["targets"], set(covered["accepted_errors"])
    paths = sorted(covered["paths"], key=lambda path: -sum(errors(path, target) for target in targets))
    return ["program", *targets], [[shown_path(path), *(verdict(path, target) for target in targets)] for path in paths]


def print_rule(rule: Row) -> None:
    needs = f", needs --{rule['needs']}" if rule["needs"] else ""
    print(_styled(f"{rule['rule']}: {printable(rule['title'])}", bold=True))
    print(f"{rule['severity']}, {rule['precision']} precision{needs}")
    fix = f"`opgraph edit --fix {rule['rule']}`: {rule['fix']}" if rule["fix"] else ""
    for paragraph in filter(None, [*rule["description"].split("\n\n"), f"Remedy: {rule['remedy']}", fix]):
        print(f"\n{textwrap.fill(printable(' '.join(paragraph.split())), _width())}")
    print(f"\nIts SQL is in {printable(rule['path'])}")


def headline(findings: list[Finding], covered: Mapping[Any, Any]) -> str:
    """An audit in one line: how much it covered, and what it found. `covered` is the `attrs` of its findings."""
    scope = f"{counted(len(covered['program_ids']), 'program')}, {counted(len(covered['rules']), 'rule')}"
    accepted = [
        f"{covered[key]:,} {how}"
        for key, how in (("in_baseline", "in the baseline"), ("waived", "waived"))
        if covered[key]
    ]
    unreadable = counted(len(covered["unreadable"]), "unreadable file") if covered["unreadable"] else ""
    tally = ", ".join(filter(None, [unreadable, _tally(Counter(finding["severity"] for finding in findings))]))
    verdict = f"{tally or 'nothing'} beyond the {' and '.join(accepted)}" if accepted else tally or "no findings"
    if not (covered["program_ids"] or unreadable or accepted):
        verdict = "nothing was audited"
    others, excluded = len(covered["other_formats"]), len(covered["excluded"])
    left_out = [f"{counted(others, 'model')} in another format not audited"] * bool(others)
    return "; ".join([f"{scope}: {verdict}", *left_out, *[f"{counted(excluded, 'path')} excluded"] * bool(excluded)])


def _tally(counts: Counter[str]) -> str:
    return ", ".join(
        f"{counts[severity]:,} not checked" if severity == "not-checked" else counted(counts[severity], severity)
        for severity in _COLOURS
        if counts[severity]
    )


def _print_by_rule(findings: list[Finding]) -> None:
    groups = _grouped(findings, "severity", "rule")
    rule_width, count_width = max(len(rule) for _, rule in groups), len(f"{len(findings):,}")
    severity_width = max(len(severity) for severity, _ in groups)
    room = _width() - severity_width - rule_width - count_width - 8
    for (severity, rule), members in groups.items():
        by_file = Counter((finding["program"], finding["path"], finding["program_id"]) for finding in members)
        names = _as_many_as_fit([_inert(name) for (name, _, _), _ in by_file.most_common()], room)
        label = _styled(severity.ljust(severity_width), fg=_COLOURS[severity])
        print(f"  {label}  {rule.ljust(rule_width)}  {len(members):>{count_width},}  {names}")


def _print_findings(findings: list[Finding], names_targets: bool) -> None:
    for members in _grouped(findings, "path", "program_id").values():
        print(f"\n{_styled(_title(members[0]), bold=True)}")
        for finding in members:
            where = place(finding)
            finding = finding | {"message": without_local_paths(finding["message"], Path.cwd())}
            label = _styled(finding["severity"], fg=_COLOURS[finding["severity"]])
            target = f" for {_inert(finding['target'])}" if names_targets and finding["target"] else ""
            print(f"  {label} {finding['rule']}{target}" + (where and _styled(f"  at {_inert(where)}", dim=True)))
            print(
                textwrap.indent(textwrap.fill(_inert(finding["message"]), _width() - 4, break_on_hyphens=False), "    ")
            )


def _worst(findings: list[Finding]) -> list[Finding]:
    """Errors and warnings, or everything if there are none."""
    return serious(findings) or findings


def sample(findings: list[Finding], count: int) -> list[Finding]:
    """Picks up to `count` of the worst findings, and keeps their order.

    Rules take turns, so that a noisy one hides no other.
    """
    worst, turns = _worst(findings), Counter[tuple[str, str]]()
    ranks = []
    for index, finding in enumerate(worst):
        turns[finding["severity"], finding["rule"]] += 1
        ranks.append((turns[finding["severity"], finding["rule"]], index))
    return [worst[index] for index in sorted(index for _, index in sorted(ranks)[:count])]


def _grouped(findings: Iterable[Finding], *columns: str) -> dict[tuple[Any, ...], list[Finding]]:
    groups: dict[tuple[Any, ...], list[Finding]] = {}
    for finding in findings:
        groups.setdefault(tuple(finding[column] for column in columns), []).append(finding)
    return groups


def _as_many_as_fit(names: list[str], room: int) -> str:
    for count in range(min(len(names), 4), 0, -1):
        text = ", ".join(names[:count]) + (f" and {len(names) - count:,} more" if count < len(names) else "")
        if len(text) <= room or len(names) == 1:
            return text
    return counted(len(names), "program")


def _title(finding: Finding) -> str:
    return _inert(shown_path(finding["path"]) if finding["path"] else f"{finding['program']} {finding['sha256'][:12]}")


def _inert(text: str) -> str:
    """A text from a model made safe for a terminal: cut short if it is long, with control characters escaped."""
    return printable(text if len(text) <= _LONGEST_TEXT else text[:_LONGEST_TEXT] + "...")


def _width() -> int:
    return max(40, min(shutil.get_terminal_size().columns, _WIDEST)) if sys.stdout.isatty() else _WIDEST


def _styled(text: str, **style: Any) -> str:
    return click.style(text, **style) if sys.stdout.isatty() and not os.environ.get("NO_COLOR") else text
