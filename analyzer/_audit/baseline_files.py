"""Reads findings back from the JSON, CSV or SARIF that `opgraph audit` printed."""

import csv
import io
import json
import re
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from analyzer._model.errors import OpgraphError
from analyzer._model.paths import repository_root
from analyzer._model.text import from_csv_text
from analyzer._model.text_files import read_text

_SARIF_FINGERPRINT = "opgraph/v1"
_COLUMNS = (
    "fingerprint",
    "path",
    "sha256",
    "program",
    "rule",
    "severity",
    "message",
    "op_type",
    "layer",
    "value",
    "target",
)
# `relu, op 7 of block 2, /Encoder/, model.py:31`, which is all that a SARIF result without properties says.
_PLACE = re.compile(r" At (?P<op_type>[^ ]+), op \d+(?: of block \d+)?(?:, (?P<layer>.*?))??(?:, [^,]*:\d+)?\.$")
_HEADER = re.compile(r'^(.*[,;\t|])?[ "]*fingerprint[ "]*([,;\t|]|$)', re.IGNORECASE | re.MULTILINE)


class _NoBaseline(ValueError):
    """A file cannot be read as a baseline, for a cause that the user can be told."""


def read(path: Path) -> tuple[list[dict[str, Any]], Path]:
    """Reads a baseline file's findings, and gives the folder that their paths start from if the audit ran here."""
    text = read_text(path).lstrip()
    try:
        if text.startswith("{"):
            rows = [_from_sarif(result) for run in json.loads(text)["runs"] for result in run["results"]]
        elif text.startswith("["):
            rows = json.loads(text)
        else:
            rows = _from_csv(text)
        findings = [
            {key: str(row[key] or "") or None for key in _COLUMNS if key in row or key in _COLUMNS[:2]} for row in rows
        ]
        return findings, repository_root() if text.startswith("{") else Path.cwd()
    except (LookupError, TypeError, ValueError, AttributeError, RecursionError, csv.Error) as error:
        cause = (
            f": {error}" if isinstance(error, _NoBaseline | json.JSONDecodeError) else "" if text else ": it is empty"
        )
        raise OpgraphError(
            f"{path} is no baseline{cause}. Write one with `opgraph audit --format json`, `csv` or `sarif`."
        ) from None


def _from_csv(text: str) -> list[dict[str, str]]:
    """Parses findings from CSV text.

    A spreadsheet may have saved it with its own separator, and with a title above its header.
    """
    start = found.start() if (found := _HEADER.search(text)) else 0
    first_row, text = 2 + text.count("\n", 0, start), text[start:]
    separator = max(",;\t|", key=text.partition("\n")[0].count)
    header, *rows = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    names = [name.strip().lower() for name in header]
    if missing := [name for name in _COLUMNS[:2] if name not in names]:
        raise _NoBaseline(f"it has no column `{missing[0]}`")
    filled = [(number, row) for number, row in enumerate(rows, first_row) if "".join(row).strip()]
    if ragged := [number for number, row in filled if len(row) < len(names) or "".join(row[len(names) :])]:
        raise _NoBaseline(f"row {ragged[0]} has not as many cells as the header")
    return [{name: from_csv_text(cell.strip()) for name, cell in zip(names, row, strict=False)} for _, row in filled]


def _from_sarif(result: dict[str, Any]) -> dict[str, Any]:
    message = result["message"]["text"].replace("{{", "{").replace("}}", "}")
    place = _PLACE.search(message)
    file = result["locations"][0].get("physicalLocation")
    return {
        "fingerprint": result["partialFingerprints"][_SARIF_FINGERPRINT],
        "path": file and unquote(file["artifactLocation"]["uri"].removeprefix("file://")),
        "rule": result["ruleId"],
        "severity": result["level"].replace("none", "not-checked"),
        "message": message[: place.start()] if place else message,
        **(place.groupdict() if place else {}),
        **result.get("properties", {}),
    }
