"""What tracing costs on ResNet-18. Run it with a Python that has Paddle.

Usage: python -m benchmarks.tracing

A traced run is timed from before the `with` block to after the program is stored in a database file. Runs with and
without tracing alternate, and each figure is the median CPU time.
"""

import json
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import paddle

from analyzer import Repository

# Batch size, and whether the backward pass runs too.
CASES = [(8, True), (8, False), (1, True), (1, False)]
REPEATS = 5


def cpu_seconds(run: Callable[[], object]) -> float:
    start = time.process_time()
    run()
    return time.process_time() - start


def measure(repo: Repository, model: Any, batch: int, backward: bool) -> tuple[float, float]:
    images, labels = paddle.randn([batch, 3, 224, 224]), paddle.arange(batch)

    def step() -> None:
        loss = paddle.nn.functional.cross_entropy(model(images), labels)
        if backward:
            loss.backward()

    def traced_step() -> None:
        # A new name each time, or the program would be found stored already.
        with repo.trace(f"step_{time.time_ns()}", model):
            step()

    traced_step()  # the first one loads the catalog
    plain, traced = zip(*((cpu_seconds(step), cpu_seconds(traced_step)) for _ in range(REPEATS)), strict=True)
    return statistics.median(plain), statistics.median(traced)


def main() -> None:
    """Prints as JSON, for each case, its name and its seconds without and with a trace."""
    model, results = paddle.vision.models.resnet18(), []
    with tempfile.TemporaryDirectory() as folder, Repository(Path(folder, "traces.duckdb")) as repo:
        for batch, backward in CASES:
            step = f"Paddle {paddle.__version__}, batch {batch}, forward" + " and backward" * backward
            results.append((step, *measure(repo, model, batch, backward)))
    print(json.dumps(results))


if __name__ == "__main__":
    main()
