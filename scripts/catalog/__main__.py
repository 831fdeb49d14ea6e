"""Regenerate the op catalog in analyzer/_model/catalog/ from the Paddle wheels under .venvs/.

Usage: python -m scripts.catalog
"""

from __future__ import annotations

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from scripts.catalog.eager_rows import build_eager_rows, recorded_rows
from scripts.catalog.legacy_rows import build_legacy_rows
from scripts.catalog.pir_rows import build_pir_rows

Row = dict[str, Any]

ROOT = Path(__file__).resolve().parents[2]
CATALOG = ROOT / "analyzer/_model/catalog"

# For these, a missing field means "unknown", so false and empty values are written.
UNKNOWN_IF_ABSENT = {"has_gradient", "takes_gradient", "default"}


def run_probe(environment: str, probe: str) -> Row:
    python = ROOT / ".venvs" / environment / "bin/python"
    if not python.exists():
        sys.exit(f"error: {python} is missing. Run `make test` once to create the Paddle environments.")
    with tempfile.TemporaryDirectory() as scratch:
        output = Path(scratch) / "facts.json"
        command = [str(python), "-m", f"scripts.catalog.{probe}", str(output)]
        run = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
        if run.returncode != 0:
            sys.exit(f"error: {probe} failed in {environment}:\n{run.stderr}")
        facts: Row = json.loads(output.read_text())
    return facts


def is_written(field: str, value: Any, record: Row) -> bool:
    if field == "canonical":  # Null says that there is no counterpart; absence, that the name is unchanged.
        return bool(value != record["name"])
    if field in UNKNOWN_IF_ABSENT:
        return value is not None
    return value is not None and value is not False and value != []


def without_defaults(record: Row) -> Row:
    return {
        field: [without_defaults(slot) for slot in value] if field in ("inputs", "outputs", "attributes") else value
        for field, value in record.items()
        if is_written(field, value, record)
    }


def write_rows(name: str, rows: list[Row]) -> None:
    lines = [
        json.dumps(without_defaults(row), separators=(",", ":"), allow_nan=False) + "\n"
        for row in sorted(rows, key=lambda row: row["op_type"])
    ]
    (CATALOG / name).write_text("".join(lines))
    print(f"{name}: {len(rows)} ops")


def main() -> None:
    pir_probe = run_probe("paddle3", "pir_probe")
    # Paddle 2 comes first and wins a disagreement, since ProgramDesc is its default format.
    legacy_probes = [run_probe(environment, "legacy_probe") for environment in ("paddle2", "paddle3")]
    pir_rows = build_pir_rows(pir_probe)
    write_rows("pir.jsonl", pir_rows)
    write_rows("eager.jsonl", build_eager_rows(pir_rows))
    write_rows("recorded.jsonl", recorded_rows())
    write_rows("program_desc.jsonl", build_legacy_rows(legacy_probes, pir_probe, pir_rows))


if __name__ == "__main__":
    main()
