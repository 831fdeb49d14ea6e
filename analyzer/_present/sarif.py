"""Findings as a SARIF 2.1.0 log, which code hosts and editors display."""

import hashlib
import json
from collections import Counter
from importlib.metadata import version
from typing import Any
from urllib.parse import quote

from analyzer._model.findings import (
    SEVERITIES,
    UNREADABLE,
    Finding,
    is_rule_failure,
    rule_failure_text,
    seen_from,
    with_unreadable,
)
from analyzer._model.paths import repository_root
from analyzer._model.table import Table
from analyzer._model.text import counted, printable
from analyzer._present.audit_summary import place

SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
FINGERPRINT = "opgraph/v1"
_FOR_BASELINES = ("program", "sha256", "message", "op_type", "layer", "value", "target")
_UNREADABLE_RULE = {
    "rule": UNREADABLE,
    "title": "A file holds no program that can be read",
    "description": "",
    "remedy": "Fetch or export it again, or exclude it in opgraph.toml.",
    "severity": "error",
    "precision": "very-high",
}


# GitHub's code scanning refuses an upload beyond these.
MAX_RESULTS = 25_000
MAX_BYTES = 9_500_000


def log(findings: Table, rules: Table, shows_notes: bool) -> dict[str, Any]:
    """The SARIF log of an audit.

    The findings must have `accepted_by`. Accepted ones are results too, marked as suppressed.
    """
    root, covered = repository_root(), findings.attrs
    ran = [
        rule | {"remedy": covered["remedies"][rule["rule"]]} for rule in rules.rows if rule["rule"] in covered["rules"]
    ]
    ran += [_UNREADABLE_RULE] * bool(covered["unreadable"])
    indices = {rule["rule"]: index for index, rule in enumerate(ran)}
    rows = seen_from(root, with_unreadable(findings, covered["unreadable"])).rows
    wanted = [row for row in rows if row["severity"] in SEVERITIES[: 2 + shows_notes]]
    results, room = [], MAX_BYTES
    for row in sorted(wanted, key=lambda row: row["accepted_by"] is not None)[:MAX_RESULTS]:
        result = _result(row, indices[row["rule"]])
        if (room := room - len(json.dumps(result)) - 2) < 0:
            break
        results.append(result)
    unchecked = Counter(row["rule"] for row in rows if row["severity"] == "not-checked")
    remarks = [("note", f"{rule} could not check {counted(count, 'file')}.") for rule, count in unchecked.items()]
    if others := len(covered["other_formats"]):
        remarks.append(("note", f"{counted(others, 'model')} in another format not audited."))
    if notes := len(rows) - len(wanted) - unchecked.total():
        remarks.append(("note", f"{counted(notes, 'note')} left out. Select a rule to have its notes."))
    if len(results) < len(wanted):
        remarks.append(
            ("warning", f"{counted(len(wanted) - len(results), 'finding')} left out, for the upload's limits.")
        )
    notifications: list[dict[str, Any]] = [
        {"level": "error", "message": _message(row["message"]), "locations": [{"physicalLocation": _file(row["path"])}]}
        for row in rows[: min(len(covered["unreadable"]), 100)]
    ]
    failures = [row for row in rows if is_rule_failure(row) and not row["accepted_by"]]
    remarks += [("error", rule_failure_text(row)) for row in failures[:100]]
    notifications += [{"level": level, "message": _message(text)} for level, text in remarks]
    driver = {"name": "opgraph", "version": version("opgraph-analyzer"), "rules": [_rule(rule) for rule in ran]}
    run = {
        "tool": {"driver": driver},
        "originalUriBaseIds": {"SRCROOT": {"description": _message("The root of the repository.")}},
        "invocations": [
            # An unreadable file is a result. GitHub would take no result at all from a run that failed.
            {"executionSuccessful": True, "toolExecutionNotifications": notifications}
        ],
        "results": results,
    }
    return {"$schema": SCHEMA, "version": "2.1.0", "runs": [run]}


def _rule(rule: dict[str, Any]) -> dict[str, Any]:
    return {
        "id": rule["rule"],
        "shortDescription": _message(rule["title"]),
        "fullDescription": _message(" ".join(rule["description"].split()) or rule["title"]),
        "help": _message(rule["remedy"]),
        "defaultConfiguration": {"level": rule["severity"]},
        "properties": {"precision": rule["precision"]},
    }


def _result(finding: Finding, rule_index: int) -> dict[str, Any]:
    where = place(finding)
    name = printable(f"{finding['program']}: {where}" if where else finding["program"])
    location: dict[str, Any] = {"logicalLocations": [{"fullyQualifiedName": name}]}
    if finding["path"]:
        location["physicalLocation"] = _file(finding["path"])
    identity = "\0".join(finding[key] or "" for key in ("fingerprint", "path", "target"))
    result = {
        "ruleId": finding["rule"],
        "ruleIndex": rule_index,
        "level": finding["severity"],
        "message": _message(finding["message"] + (where and f" At {where}.")),
        "locations": [location],
        "partialFingerprints": {
            FINGERPRINT: finding["fingerprint"],
            # The only one that GitHub reads.
            "primaryLocationLineHash": f"{hashlib.sha256(identity.encode()).hexdigest()[:16]}:1",
        },
        "properties": {key: finding[key] for key in _FOR_BASELINES if finding[key] is not None or key != "target"},
    }
    accepted_by = finding["accepted_by"]
    # SARIF wants this on every result, or on none.
    result["suppressions"] = [{"kind": "external", "justification": printable(accepted_by)}] if accepted_by else []
    return result | ({"baselineState": "unchanged"} if accepted_by == "baseline" else {})


def _file(path: str) -> dict[str, Any]:
    artifact = {"uri": quote(path), "uriBaseId": "SRCROOT"}
    # A model has no lines to point at, but some viewers show nothing without a region.
    return {"artifactLocation": artifact, "region": {"startLine": 1}}


def _message(text: str) -> dict[str, str]:
    """A SARIF message with the text escaped. In SARIF's plain text, `{0}` is a placeholder and `[a](b)` a link."""
    return {"text": printable(text).replace("{", "{{").replace("}", "}}").replace("](", "] (")}
