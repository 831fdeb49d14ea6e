"""Ingesting files that have all changed, with and without keeping their history.

Usage: python -m benchmarks.history DATABASE FOLDER [forgetting]
"""

import shutil
import sys
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch

from benchmarks.measuring import Cost, after_start_up, whole_process
from benchmarks.stopwatch import stopwatch


def compare(scratch: Path, programs: Path) -> tuple[Cost, Cost]:
    """The cost of the second ingest of a folder of PIR programs as it is, and with the earlier ones simply deleted."""
    folder, first = Path(shutil.copytree(programs, scratch / "registry")), scratch / "first_week.duckdb"
    whole_process("-m", "analyzer", "ingest", folder, "--db", first)
    for path in folder.glob("*.json"):
        path.write_bytes(path.read_bytes() + b"\n")

    def second_ingest(*way: str) -> Cost:
        return after_start_up("-m", __name__, shutil.copy(first, scratch / "second_week.duckdb"), folder, *way)

    keeping, forgetting = zip(*((second_ingest(), second_ingest("forgetting")) for _ in range(3)), strict=True)
    return min(keeping), min(forgetting)


if __name__ == "__main__":
    from analyzer import Repository
    from analyzer._ingest.history import versions
    from analyzer._store import kept_graphs, programs

    with ExitStack() as patches:
        if sys.argv[3:]:
            patches.enter_context(patch.object(kept_graphs, "retire", programs.remove_programs))
            for name in ("record", "record_missing", "tidy"):
                patches.enter_context(patch.object(versions, name))
        with stopwatch(), Repository(sys.argv[1]) as repository:
            repository.ingest(sys.argv[2])
