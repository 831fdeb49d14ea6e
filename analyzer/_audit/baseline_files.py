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
_COLUMNS = ("fingerprint", "path", "sha256", "program", "rule", "severity", "message", "op_type", "layer", "value")
# `relu, op 7 of block 2, /Encoder/, model.py:31`, which is all that a SARIF result without properties says.
_PLACE = re.compile(r" At (?P<op_type>[^ ]+), op \d+(?: of block \d+)?(?:, (?P<layer>.*?))??(?:, [^,]*:\d+)?\.$")


def read(path: Path) -> tuple[list[dict[str, Any]], Path]:
    """The findings, and the folder that their paths start from if the audit ran here."""
    text = read_text(path).lstrip()
    try:
        if text.startswith("{"):
            rows = [_from_sarif(result) for run in json.loads(text)["runs"] for result in run["results"]]
        elif text.startswith("["):
            rows = json.loads(text)
        else:
            reader = csv.DictReader(io.StringIO(text))
            if "fingerprint" not in (reader.fieldnames or ()):
                raise KeyError("fingerprint")
            rows = [{key: from_csv_text(row[key]) for key in _COLUMNS if key in row} for row in reader]
        findings = [
            {key: str(row[key] or "") or None for key in _COLUMNS if key in row or key in _COLUMNS[:2]} for row in rows
        ]
        return findings, repository_root() if text.startswith("{") else Path.cwd()
    except (LookupError, TypeError, ValueError, AttributeError, RecursionError, csv.Error):
        raise OpgraphError(
            f"{path} is no baseline. Write one with `opgraph audit --format json`, `csv` or `sarif`."
        ) from None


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
