"""An audit as a summary for a pull request."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from analyzer._model.findings import Finding, seen_from, with_unreadable
from analyzer._model.table import Table
from analyzer._model.text import printable
from analyzer._present.audit_summary import by_target, headline, place, sample, serious
from analyzer._present.text import shortened

# GitHub refuses a comment of over 65,536 characters.
_ROWS_SHOWN = 40
_LONGEST_CELL = 240


def summary(audit: Table, shows_notes: bool) -> str:
    """The Markdown for an audit: its headline, a table of the worst findings, and their remedies."""
    findings = seen_from(Path.cwd(), with_unreadable(audit, audit.attrs["unreadable"])).rows
    listed = findings if shows_notes else serious(findings)
    parts = [f"### opgraph: {headline(audit.rows, audit.attrs)}"]
    if shown := listed if len(listed) <= _ROWS_SHOWN else sample(listed, _ROWS_SHOWN):
        rows = [[f["severity"], f["rule"], f["path"] or f["program"], f["message"], _where(f)] for f in shown]
        parts.append(_table(["severity", "rule", "file", "finding", "at"], rows, len(listed)))
        remedies = {finding["rule"]: audit.attrs["remedies"].get(finding["rule"]) for finding in shown}
        parts.append("\n".join(f"- **{rule}**: {printable(remedy)}" for rule, remedy in remedies.items() if remedy))
    if len(audit.attrs["targets"]) > 1:
        columns, rows = by_target(audit.rows, audit.attrs)
        table = _table(columns, rows[:_ROWS_SHOWN], len(rows))
        parts.append(f"<details><summary>Programs against targets</summary>\n\n{table}\n\n</details>")
    return "\n\n".join(filter(None, parts))


def _where(finding: Finding) -> str:
    return "; ".join(filter(None, [finding["target"], place(finding)]))


def _table(columns: Sequence[str], rows: Sequence[Sequence[str]], total: int) -> str:
    def line(cells: Iterable[str]) -> str:
        return f"| {' | '.join(cells)} |"

    lines = [line(map(_code, columns)), line("---" for _ in columns), *(line(map(_code, r)) for r in rows)]
    return "\n".join(lines) + f"\n\nAnd {total - len(rows):,} more." * (total > len(rows))


def _code(text: str) -> str:
    """Makes a text safe for a table's cell, by putting all but plain words in a code span.

    In a code span nothing is markup, a link or a mention. Only a bar would still end the cell.
    """
    text = printable(shortened(text, _LONGEST_CELL))
    if re.fullmatch(r"[a-z0-9 -]*", text):
        return text
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} " + re.sub(r"(\\*)\|", r"\1\1\\|", text) + f" {fence}"
