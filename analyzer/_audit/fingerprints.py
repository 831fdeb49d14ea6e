"""Makes the fingerprint by which a finding is known again in a later version of its model."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

from analyzer._ingest.history.model_names import unique_names
from analyzer._ingest.places import home_of, name_from_path
from analyzer._model.findings import Finding
from analyzer._model.table import Table


def fingerprint(finding: Finding, name: str) -> str:
    """Hashes a finding as the engine gives it, whose column `fingerprint` is still its subject, with a name."""
    parts = finding["rule"], finding["severity"], name, finding["fingerprint"]
    return hashlib.sha256("\x1f".join(parts).encode()).hexdigest()[:32]


def by_model(findings: Table, paths: Iterable[str]) -> list[str]:
    """The fingerprint of each finding. `paths` are all files whose models its own must be told from."""
    if not findings.rows:
        return []
    own_paths = filter(None, findings.column("path"))
    homes = {path: home_of(path)[0] for path in {*paths, *own_paths}}
    names = unique_names(homes.values())
    return [fingerprint(row, names[homes[row["path"]]] if row["path"] else row["program"]) for row in findings.rows]


def by_file_name(finding: Finding) -> str:
    """The fingerprint that the finding has in the baselines of releases that knew no models."""
    return fingerprint(finding, name_from_path(Path(finding["path"])) if finding["path"] else finding["program"])
