"""Gathers what the page of an audit shows."""

import os
import re
import shlex
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import duckdb

from analyzer._analyses import program_selection
from analyzer._analyses.shapes.stored import cursor_with_shapes
from analyzer._api.page import Report, graphs, stored_path
from analyzer._audit import rules as rule_files
from analyzer._edit.offers import mendable
from analyzer._ingest.files import inputs
from analyzer._ingest.places import program_name
from analyzer._model.errors import OpgraphError
from analyzer._model.findings import SEVERITIES, Finding, other_format_findings, seen_from, unreadable_findings
from analyzer._model.paths import absolute, relative, without_local_paths
from analyzer._model.sizes import Sizes
from analyzer._model.table import Table
from analyzer._present import audit_summary
from analyzer._present.page_file import File
from analyzer._present.report_page import Content, Program, render
from analyzer._store.database import Database
from analyzer._store.library import query

_NEEDED = ["rule", "severity", "program_id", "path", "message"]


class Shown(NamedTuple):
    """The arguments of `Repository.report` that say how findings are shown."""

    rules: Table
    programs: object
    title: str
    with_notes: bool


def build(database: Database, findings: Table, shown: Shown) -> Report:
    """Makes the page for an audit's findings, as `Repository.report` describes it."""
    here, covered = Path.cwd(), findings.attrs
    all_rows, scope = _checked_rows(database, findings, here), _scope(database, findings, shown.programs)
    # A frame of the user's own making is shown whole. What is accepted is too, so that its count is the command's.
    has_notes = shown.with_notes or covered.get("is_selection") is not False
    rows = [row for row in all_rows if has_notes or row["severity"] != "note" or row.get("accepted_by")]
    rules, unread = _rules(shown.rules, covered, rows), _unread_files(scope, covered, here)
    rules |= {row["rule"]: {"title": "The file could not be read, and so was not audited"} for row in unread}
    on_gradients = rule_files.tagged("gradient path")
    training = sorted({row["program_id"] for row in rows if row["rule"] in on_gradients})
    _add_fixes(database, rows, shown.rules, covered)
    _add_remedies(database, rows, rules, covered, training)

    listed: list[File] = [(program_id, path and relative(path, here)) for program_id, path in scope.audited]
    listed += [(row["program_id"], row["path"]) for row in rows]
    placed = (row for row in rows if row.get("op_id") is not None or row.get("value_id") is not None)
    drawn = list(dict.fromkeys((row["program_id"], row["path"]) for row in placed))
    ids, sizes = sorted({id_ for id_, _ in listed if id_ is not None}), Sizes(**covered.get("sizes", {}))
    with cursor_with_shapes(database, sorted({*ids, *covered.get("program_ids", ())}), sizes) as cursor:
        files = _programs(cursor, ids, listed) | {(None, row["path"]): Program(row["path"]) for row in unread}
        content = Content(
            shown.title,
            sorted([*unread, *rows], key=lambda row: bool(row.get("accepted_by"))),
            rules,
            _with_coverage(cursor, files, covered),
            graphs(cursor, drawn, training),
            covered,
            len(all_rows) - len(rows),
        )
        return Report(render(content), [*inputs(database), *map(Path, covered.get("inputs", ()))])


def _unread_files(scope: program_selection.Scope, covered: Mapping[str, Any], here: Path) -> list[Finding]:
    """The findings that stand for unreadable files, accepted ones too, and for models in other formats."""
    accepted = covered.get("accepted_unreadable", {})
    errors = {**scope.unreadable, **{path: error for path, (error, _) in accepted.items()}}
    return [
        row
        | {"program_id": None, "accepted_by": accepted.get(row["path"], [None, None])[1]}
        | {"path": relative(row["path"], here), "message": without_local_paths(row["message"], here, row["path"])}
        for row in unreadable_findings(errors) + other_format_findings(scope.other_formats)
    ]


def _add_fixes(database: Database, rows: list[Finding], rules: Table, covered: Mapping[str, Any]) -> None:
    """Gives each finding its `place` in words, and as its `fix` the command that mends it, if one does."""
    stored = [row | {"path": stored_path(row["path"])} for row in rows]
    for row, finding, has_fix in zip(rows, stored, mendable(database, Table({}, stored, {**covered})), strict=True):
        row["fix"] = audit_summary.fix_command([{"target": ""} | finding], rules, covered) if has_fix else None
        row["place"] = audit_summary.place(
            dict.fromkeys(("op_type", "block", "position")) | row | {"layer": None, "source": None}
        )


def _add_remedies(
    database: Database, rows: list[Finding], listed: Mapping[str, Any], covered: Mapping[str, Any], training: list[int]
) -> None:
    """Gives each finding the `remedy` that fits it, with its own file and parameter in the commands."""
    loaded = {rule.id: rule for rule in rule_files.load(filter(os.path.exists, covered.get("rule_files", ())))}
    usual = {id_: rule.remedy_for(()) for id_, rule in loaded.items()}
    lost = database.all(query("page.lost_parameters"), ids=training) if training else []
    hashes = dict(database.all(query("page.program_hashes")))
    parameters = {(op_id, value_id): name for op_id, value_id, name in lost}
    for row in rows:
        remedy = listed[row["rule"]].get("remedy") or ""
        if remedy == usual.get(row["rule"]):  # the caller gave no other
            remedy = loaded[row["rule"]].remedy_of(row)
        parameter = parameters.get((row.get("op_id"), None)) or parameters.get((None, row.get("value_id")))
        row["remedy"] = _filled_in(remedy, row["path"] or hashes[row["program_id"]][:12], parameter)


def _filled_in(remedy: str, program: str, parameter: str | None) -> str:
    words = {
        "PROGRAM": shlex.quote(program),
        " --why PARAMETER": f" --why={shlex.quote(parameter)}" if parameter else "",
    }
    return re.sub("|".join(words), lambda match: words[match[0]], remedy)


def _programs(cursor: duckdb.DuckDBPyConnection, ids: list[int], files: list[File]) -> dict[File, Program]:
    """What the database says of the program in each file."""
    rows = cursor.execute(query("page.programs"), {"ids": ids}).fetchall()
    stored = {program_id: Program(*facts) for program_id, *facts in rows}
    return {
        (id_, path): stored[id_]._replace(name=program_name(absolute(path))) if path else stored[id_]
        for id_, path in dict.fromkeys(files)
    }


def _with_coverage(
    cursor: duckdb.DuckDBPyConnection, files: dict[File, Program], covered: Mapping[str, Any]
) -> dict[File, Program]:
    """Adds what the audit says of each file, and its model's versions."""
    paths, accepted = [stored_path(path) for _, path in files], defaultdict(list)
    versions = dict(cursor.execute(query("page.versions"), {"paths": paths}).fetchall())
    for path, target in covered.get("accepted_errors", ()):
        accepted[path].append(target)
    return {
        file: program._replace(
            group=(covered["groups"].get(path) or "(none)") if "groups" in covered else "",
            targets=dict.fromkeys(
                covered.get("own_targets", {}).get(path, covered.get("targets", ())),
                covered.get("target_gaps", {}).get(path, "ok"),
            ),
            accepted=accepted[path],
            versions=versions.get(path, ()),
        )
        for path, (file, program) in zip(paths, files.items(), strict=True)
    }


def _rules(listed: Table, covered: Mapping[Any, Any], rows: list[Finding]) -> dict[str, dict[str, Any]]:
    """What the page says of each rule, by id, with why it was skipped if it was."""
    known: dict[str, Any] = {
        rule["rule"]: {key: "" if fact is None else fact for key, fact in rule.items()} for rule in listed.rows
    }
    run = [*(row["rule"] for row in rows), *covered.get("rules", ())]
    for id_ in known.keys() - run if "rules" in covered else ():
        lacks = (needs := known[id_].get("needs")) and not (needs == "target" and covered.get("targets"))
        known[id_]["skipped"] = f"It needs `--{needs}`." if lacks else "It was not selected, or was ignored."
    return {id_: known.get(id_, {}) for id_ in (*run, *(id_ for id_, rule in known.items() if "skipped" in rule))}


def _checked_rows(database: Database, findings: Table, base: Path) -> list[Finding]:
    """Checks that the findings are about this database, and returns them worst first, with accepted ones last."""
    if missing := [column for column in _NEEDED if column not in findings.columns]:
        raise OpgraphError(f"the findings lack the columns {', '.join(missing)}. Give the frame that `audit` gave.")
    if strange := set(findings.column("severity")) - set(SEVERITIES):
        raise OpgraphError(f"{strange.pop()!r} is no severity. Use one of {', '.join(SEVERITIES)}.")
    rows = seen_from(base, findings).rows
    hashes = dict(database.all(query("page.program_hashes")))
    for row in rows:
        stored = hashes.get(row["program_id"])
        if stored is None or stored != row.get("sha256", stored):
            raise OpgraphError(
                f"a finding is about a program that {database.path} does not hold under the id {row['program_id']}. "
                "Audit this database again."
            )
    return sorted(rows, key=lambda row: (bool(row.get("accepted_by")), SEVERITIES.index(row["severity"])))


def _scope(database: Database, findings: Table, programs: object) -> program_selection.Scope:
    """What the page lists: the `programs`, or else what the audit covered."""
    if programs is not None:
        return program_selection.named(database, [programs])
    audited = program_selection.stored(database)
    if "program_ids" in findings.attrs:
        program_ids, paths = set(findings.attrs["program_ids"]), {None, *findings.attrs["paths"]}
        audited = [item for item in audited if item.program_id in program_ids and item.path in paths]
    return program_selection.Scope(
        audited, findings.attrs.get("unreadable", {}), findings.attrs.get("other_formats", {})
    )
