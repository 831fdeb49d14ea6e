"""Saves findings, and tells new ones from those of a baseline."""

import csv
import io
import json
import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import unquote

import pandas as pd

from analyzer._audit.engine import Audited
from analyzer._audit.rules import Rule
from analyzer._audit.text_files import read_text
from analyzer._errors import NotFound, OpgraphError, close_matches
from analyzer._store.database import Database

LAST = "last"
SARIF_FINGERPRINT = "opgraph/v1"

# A fingerprint and the path of its file.
Known = list[tuple[str, str | None]]
_Key = TypeVar("_Key")


def save(
    database: Database, name: str, findings: pd.DataFrame, audited: Sequence[Audited], rules: Sequence[Rule]
) -> None:
    """What was saved under the name for other files, or by other rules, stays."""
    if not name.strip():
        raise OpgraphError("findings cannot be saved under an empty name.")
    with database.transaction():
        database.execute("DELETE FROM main.audits WHERE audit = $name", name=name)
        database.execute("INSERT INTO main.audits VALUES ($name, make_timestamp(epoch_us(now())))", name=name)
        database.execute(
            """
            DELETE FROM main.findings
            WHERE audit = $name AND list_contains($rules, rule) AND (
                path IN (SELECT unnest($paths::VARCHAR[]))
                OR path IS NULL AND sha256 IN (SELECT sha256 FROM main.programs WHERE list_contains($ids, program_id))
            )
            """,
            name=name,
            rules=[rule.id for rule in rules],
            paths=[path for _, path in audited if path],
            ids=[program_id for program_id, path in audited if not path],
        )
        database.connection.register("_incoming", findings)
        database.execute(
            "INSERT INTO main.findings BY NAME SELECT $name AS audit, * EXCLUDE (program_id, op_id, value_id) "
            "FROM _incoming",
            name=name,
        )
        database.connection.unregister("_incoming")


def load(database: Database, baseline: str | os.PathLike[str] | pd.DataFrame) -> Known:
    if isinstance(baseline, pd.DataFrame):
        if not {"fingerprint", "path"} <= set(baseline.columns):
            raise OpgraphError("a baseline needs the columns `fingerprint` and `path`, as `audit` gives them.")
        return _keys(baseline)
    name = os.fspath(baseline)
    if (path := Path(name).expanduser()).is_file():
        return _read(path)
    names = database.column("SELECT audit FROM main.audits")
    if name not in (*names, LAST):
        hint = close_matches(name, names) or " Save one with `opgraph audit --save NAME`."
        raise NotFound(f"the baseline {name!r} is neither a file nor a saved audit.{hint}")
    return database.all("SELECT fingerprint, path FROM main.findings WHERE audit = $name", name=name)


def only_new(findings: pd.DataFrame, known: Known) -> pd.DataFrame:
    """Each known finding excuses one: in the same file if it is still there, and else in a file that has moved."""
    keys, in_place = _keys(findings), Counter(known)
    unmatched = [row for row, key in enumerate(keys) if not _take(in_place, key)]
    moved = Counter(fingerprint for fingerprint, _ in in_place.elements())
    return findings.iloc[[row for row in unmatched if not _take(moved, keys[row][0])]].reset_index(drop=True)


def _take(counts: Counter[_Key], key: _Key) -> bool:
    counts[key] -= 1
    return counts[key] >= 0


def _keys(findings: pd.DataFrame) -> Known:
    paths = [path if isinstance(path, str) else None for path in findings["path"]]
    return list(zip(findings["fingerprint"], paths, strict=True))


def _read(path: Path) -> Known:
    text = read_text(path).lstrip()
    try:
        if text.startswith("{"):
            results = [result for run in json.loads(text)["runs"] for result in run["results"]]
            return [(str(r["partialFingerprints"][SARIF_FINGERPRINT]), _sarif_path(r)) for r in results]
        if text.startswith("["):
            rows = json.loads(text)
        else:
            rows = csv.DictReader(io.StringIO(text))
            if "fingerprint" not in (rows.fieldnames or ()):
                raise KeyError("fingerprint")
        return [(str(row["fingerprint"]), str(row["path"] or "") or None) for row in rows]
    except (LookupError, TypeError, ValueError, AttributeError, RecursionError, csv.Error):
        raise OpgraphError(
            f"{path} is no baseline. Write one with `opgraph audit --format json`, `csv` or `sarif`."
        ) from None


def _sarif_path(result: dict[str, Any]) -> str | None:
    place = result["locations"][0].get("physicalLocation")
    return place and str(Path(unquote(place["artifactLocation"]["uri"].removeprefix("file://"))).absolute())
