"""Our side of each comparison: `python -m benchmarks.with_opgraph WORK DATABASE [PATH]`."""

import sys
from importlib import import_module

from analyzer import Repository
from benchmarks.stopwatch import stopwatch


def main(work: str, database: str, path: str = "") -> None:
    import_module("pandas")  # start-up, which the stopwatch leaves out
    with Repository(database, read_only=not work.startswith(("ingest", "first"))) as repo, stopwatch():
        if work.startswith("ingest"):
            assert repo.ingest(path)["error"].isna().all()
        if work in ("ingest-and-dead-ops", "dead-ops"):
            repo.sql("FROM dead_ops")
        elif work == "gradients":
            repo.sql("FROM parameter_gradients")
        elif work in ("audit", "first-audit"):
            repo.audit(*[path] * bool(path))
        elif work == "audit-for-target":
            repo.audit(target="paddle2onnx")
        elif work == "first-shapes":
            repo.cost()
        elif work == "first-scan":
            repo.lineage()
        elif work == "first-drift":
            assert len(repo.audit(f"{path}/new", against=f"{path}/old", select="export-drift"))
        elif work == "families":
            assert len(repo.families())
        elif work == "cost":
            assert repo.cost(path)["formula"].notna().all()
        elif work == "sql":
            repo.sql(path)
        elif work == "slice":
            for _ in range(10):
                assert len(repo.program(path).prune().ops)


if __name__ == "__main__":
    main(*sys.argv[1:])
