"""What every layer knows of an audit's findings."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

SEVERITIES = ("error", "warning", "note", "not-checked")  # worst first
UNREADABLE = "unreadable-file"  # stands for a rule in baselines and waivers
OTHER_FORMAT = "other-format"  # stands for a rule in the output, for a model that opgraph does not read

Finding = dict[str, Any]


def records(frame: "pd.DataFrame") -> list[Finding]:
    """The rows of a frame as dicts of plain values, with None for NULL."""
    columns = list(frame.columns)
    rows = frame.to_numpy(object, na_value=None).tolist()  # type: ignore[arg-type]
    return [dict(zip(columns, row, strict=True)) for row in rows]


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


def with_unreadable(
    findings: "pd.DataFrame", errors: Mapping[str, str], other_formats: Mapping[str, str] | None = None
) -> "pd.DataFrame":
    """The findings, with rows for unreadable files before them and for models in other formats after them."""
    import pandas as pd

    if not (errors or other_formats):
        return findings
    rows = unreadable_findings(errors) + records(findings) + other_format_findings(other_formats or {})
    return pd.DataFrame(
        [[row.get(str(column)) for column in findings] for row in rows], columns=findings.columns, dtype=object
    )
