"""What every layer knows of an audit's findings."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from analyzer._model.paths import relative, without_local_paths
from analyzer._model.table import Row, Table

SEVERITIES = ("error", "warning", "note", "not-checked")  # worst first
UNREADABLE = "unreadable-file"  # stands for a rule in baselines and waivers
OTHER_FORMAT = "other-format"  # stands for a rule in the output, for a model that opgraph does not read
RULE_FAILED = "The rule failed on this program: "  # starts the message of such a finding, in every output and baseline

Finding = Row


def worst_first(finding: Mapping[str, Any]) -> int:
    """A key that sorts findings by severity."""
    return SEVERITIES.index(finding["severity"])


def is_rule_failure(finding: Finding) -> bool:
    """Whether a finding says that a user's rule failed on its program."""
    return bool(finding["severity"] == "not-checked" and finding["message"].startswith(RULE_FAILED))


def rule_failure_text(finding: Finding) -> str:
    """Such a finding as one sentence, which names the rule and the file."""
    cause = finding["message"].removeprefix(RULE_FAILED)
    return f"the rule {finding['rule']} failed on {finding['path'] or finding['program']}: {cause}"


def unaccepted(findings: Table) -> Table:
    """Those findings that no baseline or waiver accepts, without the column `accepted_by`."""
    return findings.where(lambda finding: not finding["accepted_by"]).without("accepted_by")


def unreadable_findings(errors: Mapping[str, str]) -> list[Finding]:
    """Files that hold no program, in the shape of findings, so that a baseline can have them."""
    return [
        {"rule": UNREADABLE, "severity": "error", "program": Path(path).name, "path": path, "message": error}
        | {"sha256": "", "fingerprint": UNREADABLE}
        for path, error in errors.items()
    ]


def other_format_findings(errors: Mapping[str, str]) -> list[Finding]:
    """Models in formats that opgraph does not read, as findings of the severity `not-checked`."""
    as_other_format = {"rule": OTHER_FORMAT, "severity": "not-checked", "fingerprint": OTHER_FORMAT}
    return [finding | as_other_format for finding in unreadable_findings(errors)]


def with_unreadable(findings: Table, errors: Mapping[str, str], other_formats: Mapping[str, str] = {}) -> Table:
    """The findings, with rows for unreadable files before them and for models in other formats after them."""
    return findings.with_rows([*unreadable_findings(errors), *findings.rows, *other_format_findings(other_formats)])


def seen_from(base: Path, findings: Table) -> Table:
    """The findings, with the paths in all their columns relative to `base`."""

    def shortened(finding: Finding) -> Finding:
        path = finding["path"]
        texts = {
            key: without_local_paths(finding[key], base, path) for key in ("message", "source") if finding.get(key)
        }
        return finding | texts | {"path": path and relative(path, base)}

    return findings.with_rows(map(shortened, findings.rows))
