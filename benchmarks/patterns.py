"""Matching a pattern in stored ONNX files, against only loading them.

Usage: python -m benchmarks.patterns FOLDER, to load its files, or DATABASE PATTERN, to match one of PATTERNS.
"""

import sys
from collections.abc import Iterator
from importlib import import_module
from itertools import cycle, islice
from pathlib import Path

from benchmarks.measuring import Cost, after_start_up, whole_process
from benchmarks.stopwatch import stopwatch

FILES = 1000
# Each has eight ops. The second is a hard case: it looks through the most common ops, and has a condition.
PATTERNS = {
    "a feed-forward block": """
        up = matmul(); hidden = add(up); scaled = divide(x: hidden); curve = erf(scaled); lifted = add(curve)
        gated = multiply(hidden, lifted); halved = multiply(gated); matmul(x: halved)""",
    "an attention block": """
        q = matmul(x: tokens); k = matmul(x: tokens); v = matmul(x: tokens)
        scores = matmul(x: q through add|reshape|transpose|multiply, y: k through add|reshape|transpose|multiply)
        weights = softmax(scores through add|multiply, axis = -1)
        mixed = matmul(x: weights through where|cast, y: v through add|reshape|transpose)
        out = matmul(x: mixed through reshape|transpose); add(out)""",
}


def compare(scratch: Path) -> Iterator[tuple[str, Cost, Cost]]:
    """For each pattern: the work, the cost of matching it, and that of loading the files."""
    import onnx

    (folder := scratch / "files").mkdir()
    models = [onnx.load(path) for path in import_module("tests.oracle").torch_exports()]
    for number, model in enumerate(islice(cycle(models), FILES)):
        model.graph.node[0].name = f"copy_{number}"  # so that each file is a program of its own
        onnx.save(model, folder / f"{number}.onnx")
    whole_process("-m", "analyzer", "ingest", folder, "--db", db := scratch / "patterns.duckdb")
    loading = min(after_start_up("-m", __name__, folder) for _ in range(3))
    for name in PATTERNS:
        matching = min(after_start_up("-m", __name__, db, name) for _ in range(3))
        yield f"Matching {name} in {FILES:,} stored ONNX files, against `onnx.load`", matching, loading


def _load(folder: Path) -> None:
    import onnx

    with stopwatch():
        for path in folder.iterdir():
            onnx.load(path)


def _match(database: str, name: str) -> None:
    from analyzer import Repository

    with Repository(database, read_only=True) as repo:
        assert repo.rows("SELECT count(*) FROM programs").rows == [(FILES,)]
        with stopwatch():
            assert repo.rows("SELECT program_id, op_ids FROM matches(?)", [PATTERNS[name]]).rows


if __name__ == "__main__":
    _match(*sys.argv[1:]) if sys.argv[2:] else _load(Path(sys.argv[1]))
