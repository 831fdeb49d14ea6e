"""The `audit` and `rules` commands."""

import json
import os
import sys
from collections.abc import Mapping
from contextlib import suppress
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import click

import analyzer
from analyzer._cli.options import (
    config_option,
    db_option,
    dims_option,
    format_option,
    html_option,
    inputs_option,
    open_for_reading,
    open_for_storing,
    open_for_writing,
    progress_bar,
    reading_if_possible,
    settings_file,
    wait_option,
    where_option,
)
from analyzer._cli.pipes import ReaderGone
from analyzer._cli.scale import open_shards, scheduler_option
from analyzer._model.arguments import SETTINGS_NAME
from analyzer._model.errors import NotFound, OpgraphError, close_matches
from analyzer._model.findings import (
    SEVERITIES,
    Finding,
    is_rule_failure,
    rule_failure_text,
    seen_from,
    unaccepted,
    with_unreadable,
)
from analyzer._model.table import Table, as_table
from analyzer._model.text import counted, first_few
from analyzer._present import audit_summary, markdown
from analyzer._present.tables import Format, print_table, say

if TYPE_CHECKING:
    from analyzer import Repository, ShardedRepository


_ERRORS_SHOWN = 10
_FILES_TRIED = 10


class _Audited(NamedTuple):
    """What the command needs from the database to print an audit."""

    everything: Table  # the accepted findings too
    findings: Table
    rules: Table
    fixable: list[Finding]


class FindingsFormat(StrEnum):
    table = "table"
    json = "json"
    csv = "csv"
    sarif = "sarif"
    markdown = "markdown"


own_rules_option = click.option(
    "--rules",
    "own_rules",
    type=Path,
    multiple=True,
    metavar="DIR",
    help="Add your own rules: a folder or one SQL file.",
)


@click.command
@click.argument(
    "paths", type=Path, nargs=-1, metavar="[PATH]...", help="Program files, folders to search, or stored names."
)
@click.option(
    "--target",
    multiple=True,
    metavar="NAME",
    help="Check deployment to onnxruntime[-VERSION], paddle2onnx[:OPSET], paddle-lite[:BACKEND], "
    "paddle-inference[-VERSION] or openvino. Repeatable. A file of op names is a target alone, and beside "
    "these it lists plugins.",
)
@click.option(
    "--against",
    metavar="PROGRAM",
    help="Report what changed since this earlier export, this folder of them, or each model's `previous` version.",
)
@click.option(
    "--ranks", is_flag=True, help="The paths are the ranks of one job, in order. Check them against each other."
)
@click.option(
    "--loss", multiple=True, metavar="VALUE", help="Judge gradients from this value. [default: each program's own loss]"
)
@click.option("--select", multiple=True, metavar="RULE", help="Run only these rules: ids or globs, with commas.")
@click.option("--ignore", multiple=True, metavar="RULE", help="Leave these rules out.")
@own_rules_option
@inputs_option
@dims_option
@click.option(
    "--baseline", metavar="NAME|FILE", help="Report only what this saved audit, or this earlier output, lacks."
)
@click.option("--save", metavar="NAME", help="Save the findings under this name. [default: last, if there is a PATH]")
@click.option(
    "--fail-on", type=click.Choice(SEVERITIES, case_sensitive=False), help="Exit with 1 on a finding this bad or worse."
)
@click.option("--all", "show_all", is_flag=True, help="List every finding in the table, notes too.")
@html_option
@where_option
@click.option("--group-by", metavar="KEY", help="Group the summary and the report by this label.")
@config_option
@click.option(
    "--changed", is_flag=True, help="The paths are changed files of any kind. Audit the models that they belong to."
)
@scheduler_option
@db_option
@wait_option
@click.option(
    "--format",
    type=click.Choice(FindingsFormat, case_sensitive=False),
    default=FindingsFormat.table,
    help="How to print the findings.",
)
def audit(
    paths: tuple[Path, ...],
    target: tuple[str, ...],
    against: str | None,
    ranks: bool,
    loss: tuple[str, ...],
    select: tuple[str, ...],
    ignore: tuple[str, ...],
    own_rules: tuple[Path, ...],
    inputs: tuple[str, ...],
    dims: tuple[str, ...],
    baseline: str | None,
    save: str | None,
    fail_on: str | None,
    show_all: bool,
    html: Path | None,
    where: tuple[str, ...],
    group_by: str | None,
    config: Path | None,
    changed: bool,
    scheduler: str | None,
    db: Path,
    wait: float,
    format: FindingsFormat,
) -> None:
    """Store the paths and audit them. With no path, audit all stored files as they are now.

    Example: opgraph audit models/ --target paddle2onnx --fail-on error
    """
    if html and scheduler is not None:
        raise OpgraphError("--html draws from one database. Join the shards with `opgraph merge`, and audit that.")
    names = list(map(str, paths))
    if changed:
        from analyzer._api.changed_files import to_audit

        if not (names := to_audit(paths)):
            say("No model has changed.")
            return
    settings = settings_file(config)

    def failing(findings: Table) -> tuple[str, ...]:
        gate = fail_on or findings.attrs["fail_on"]
        return SEVERITIES[: SEVERITIES.index(gate) + 1] if gate else ()

    def shows_notes(findings: Table) -> bool:
        return findings.attrs["is_selection"] or show_all or "note" in failing(findings)

    def run(repository: "Repository | ShardedRepository") -> _Audited:
        with progress_bar("Auditing") as progress:
            everything = as_table(repository.audit)(
                *names,
                select=select,
                ignore=ignore,
                rules=own_rules,
                target=target,
                against=against,
                ranks=ranks,
                loss=loss,
                inputs=inputs,
                dims=dims,
                baseline=baseline,
                save=save if writes else False,
                settings=settings,
                accepted=True,
                where=where,
                group_by=group_by,
                progress=progress,
            )
        findings = unaccepted(everything)
        rules = as_table(repository.rules)(*findings.attrs["rule_files"])
        _report_unreadable(list(findings.attrs["unreadable"].values()))
        if html and isinstance(repository, analyzer.Repository):
            say(f"Wrote {repository.report(everything, rules=rules, notes=shows_notes(findings)).save(html)}.")
        fixable = []
        if format == FindingsFormat.table and isinstance(repository, analyzer.Repository):
            fixable = _first_fixable(repository, findings, rules, shows_notes(findings))
        return _Audited(everything, findings, rules, fixable)

    if writes := bool(names) or save is not None or scheduler is not None:
        opener = open_for_storing if save is None else open_for_writing
        with opener(db, wait) if scheduler is None else open_shards(db, scheduler) as repository:
            everything, findings, rules, fixable = run(repository)
    else:
        everything, findings, rules, fixable = reading_if_possible(db, wait, filter(None, [against]), run)
    covered = findings.attrs
    if (
        not any(covered[key] for key in ("program_ids", "unreadable", "in_baseline", "waived", "excluded"))
        and not changed
    ):
        for error in covered["other_formats"].values():
            raise NotFound(f"there is no program to audit: {error}")
        if names:
            raise NotFound(f"there is no program file in {', '.join(names)}.")
        if failing(findings):
            raise NotFound(f"{db} holds no program, so there is nothing for --fail-on to judge.")
    _say_what_was_left_out(covered, settings)
    failures = seen_from(Path.cwd(), findings.where(is_rule_failure)).rows
    _report_rule_failures(failures)
    with suppress(ReaderGone):  # the exit status must tell the verdict even if the pipe is closed
        if format == FindingsFormat.table:
            audit_summary.print_summary(findings, rules, fixable, show_all, shows_notes(findings))
        elif format == FindingsFormat.sarif:
            from analyzer._present import sarif

            print(json.dumps(sarif.log(everything, rules, shows_notes(findings))))
        elif format == FindingsFormat.markdown:
            print(markdown.summary(findings, shows_notes(findings)))
        else:
            rows = with_unreadable(findings, covered["unreadable"], covered["other_formats"])
            print_table(seen_from(Path.cwd(), rows), Format(format))
    sys.exit(int(bool(covered["unreadable"] or failures or set(findings.column("severity")) & set(failing(findings)))))


def _say_what_was_left_out(covered: Mapping[Any, Any], settings: Path | None) -> None:
    """Notes the named paths that the settings exclude, and each unread `opgraph.toml` among the models."""
    if excluded := list(map(audit_summary.shown_path, covered["excluded"])):
        say(f"note: {audit_summary.shown_path(str(settings))} excludes {first_few(excluded)}.")
    here = Path.cwd()
    folders = {folder for path in covered["paths"] for folder in Path(path).parents} - {here, *here.parents}
    for file in sorted(filter(os.path.isfile, (folder / SETTINGS_NAME for folder in folders))):
        if not (settings and file.samefile(settings)):
            say(
                f"note: {audit_summary.shown_path(str(file))} is not read, as an audit has one file of settings. "
                "Name it with --config, or give its files an [[audit.override]] in the one above."
            )


def _first_fixable(repository: "Repository", findings: Table, rules: Table, with_notes: bool) -> list[Finding]:
    """The listed findings that a fix mends, in the first file that has any. Only the worst few files are tried."""
    from analyzer._api import listings

    severities = SEVERITIES[: 3 if with_notes else 2]
    with_fix = {rule["rule"] for rule in rules.rows if rule["fix"]}
    candidates = [row for row in findings.rows if row["severity"] in severities and row["rule"] in with_fix]
    paths = list(dict.fromkeys(row["path"] for row in candidates if row["path"]))
    for tried in filter(None, (paths[:1], paths[1:_FILES_TRIED])):
        if fixable := listings.fixable(
            repository, findings.with_rows(row for row in candidates if row["path"] in tried)
        ):
            return [finding for finding in fixable if finding["path"] == fixable[0]["path"]]
    return []


def _report_unreadable(errors: list[str]) -> None:
    for error in errors[:_ERRORS_SHOWN]:
        say(f"error: {error}")
    if rest := errors[_ERRORS_SHOWN:]:
        say(f"error: {counted(len(rest), 'more unreadable file')}. `opgraph ls --unreadable` lists them.")


def _report_rule_failures(failures: list[Finding]) -> None:
    for failure in failures[:_ERRORS_SHOWN]:
        say(f"error: {rule_failure_text(failure)}")
    if rest := failures[_ERRORS_SHOWN:]:
        say(f"error: {counted(len(rest), 'more failure')} of rules. --all lists them.")


@click.command
@click.argument("rule", required=False, help="A rule to explain.")
@own_rules_option
@db_option
@wait_option
@format_option
def rules(rule: str | None, own_rules: tuple[Path, ...], db: Path, wait: float, format: Format) -> None:
    """List the audit rules, or explain one.

    Example: opgraph rules dead-code
    """
    with open_for_reading(db, wait) if db.exists() else analyzer.Repository(":memory:") as repository:
        listed = as_table(repository.rules)(*own_rules)
    if rule is not None:
        ids, listed = listed.column("rule"), listed.where(lambda row: row["rule"] == rule.lower())
        if not listed.rows:
            hint = close_matches(rule, ids) or " `opgraph rules` lists them."
            raise NotFound(f"there is no rule named {rule!r}.{hint}")
    if format != Format.table:
        print_table(listed, format)
    elif rule is None:
        fixes = ["by name" if row["fix_changes"] else "yes" if row["fix"] else "" for row in listed.rows]
        print_table(listed.with_column("fix", fixes).select("rule", "severity", "needs", "fix", "title"), format)
    else:
        audit_summary.print_rule(listed.rows[0])
