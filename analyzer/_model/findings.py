"""What every layer knows of an audit's findings."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

SEVERITIES = ("error", "warning", "note", "not-checked")  # worst first

Finding = dict[str, Any]


def records(frame: "pd.DataFrame") -> list[Finding]:
    """Plain values, with None for NULL."""
    plain = frame.astype(object).where(frame.notna(), None)
    return [dict(zip(frame.columns, row, strict=True)) for row in plain.to_numpy()]
