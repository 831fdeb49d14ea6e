"""Findings as a SARIF 2.1.0 log, which code hosts and editors display."""

from importlib.metadata import version
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from analyzer._model.findings import Finding, records
from analyzer._model.paths import relative, repository_root, seen_from, without_local_paths
from analyzer._model.text import printable
from analyzer._present.audit_summary import place

if TYPE_CHECKING:
    import pandas as pd

SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
FINGERPRINT = "opgraph/v1"
_FOR_BASELINES = ("program", "sha256", "message", "op_type", "layer", "value")


def log(findings: "pd.DataFrame", rules: "pd.DataFrame") -> dict[str, Any]:
    root = repository_root()
    ran = [rule for rule in records(rules) if rule["rule"] in findings.attrs["rules"]]
    indices = {rule["rule"]: index for index, rule in enumerate(ran)}
    notifications = [
        {
            "level": "error",
            "message": _message(without_local_paths(error, root, path)),
            "locations": [{"physicalLocation": _file(relative(path, root))}],
        }
        for path, error in findings.attrs["unreadable"].items()
    ]
    driver = {"name": "opgraph", "version": version("opgraph-analyzer"), "rules": [_rule(rule) for rule in ran]}
    run = {
        "tool": {"driver": driver},
        "originalUriBaseIds": {"SRCROOT": {"description": _message("The root of the repository.")}},
        "invocations": [{"executionSuccessful": True, "toolExecutionNotifications": notifications}],
        "results": [_result(finding, indices[finding["rule"]]) for finding in records(seen_from(root, findings))],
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
    is_checked = finding["severity"] != "not-checked"
    return {
        "ruleId": finding["rule"],
        "ruleIndex": rule_index,
        # `open` is SARIF's word for a rule that lacks the facts to decide.
        "kind": "fail" if is_checked else "open",
        "level": finding["severity"] if is_checked else "none",
        "message": _message(finding["message"] + (where and f" At {where}.")),
        "locations": [location],
        "partialFingerprints": {FINGERPRINT: finding["fingerprint"]},
        "properties": {key: finding[key] for key in _FOR_BASELINES},
    }


def _file(path: str) -> dict[str, Any]:
    artifact = {"uri": quote(path), "uriBaseId": "SRCROOT"}
    # A model has no lines to point at, but some viewers show nothing without a region.
    return {"artifactLocation": artifact, "region": {"startLine": 1}}


def _message(text: str) -> dict[str, str]:
    """In SARIF's plain text, `{0}` is a placeholder and `[a](b)` a link."""
    return {"text": printable(text).replace("{", "{{").replace("}", "}}").replace("](", "] (")}
