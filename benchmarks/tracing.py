"""What tracing costs on ResNet-18. Run it with a Python that has Paddle.

Usage: python -m benchmarks.tracing [--repeats N]

A traced run is timed from before the `with` block to after the program is stored in a database file. Runs with and
without tracing alternate, and each figure is the median CPU time.
"""

import argparse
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


def cpu_seconds(run: Callable[[], object]) -> float:
    start = time.process_time()
    run()
    return time.process_time() - start


def measure(repo: Repository, model: Any, batch: int, backward: bool, repeats: int) -> tuple[float, float]:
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
    plain, traced = zip(*((cpu_seconds(step), cpu_seconds(traced_step)) for _ in range(repeats)), strict=True)
    return statistics.median(plain), statistics.median(traced)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=5)
    repeats = parser.parse_args().repeats
    model = paddle.vision.models.resnet18()
    with tempfile.TemporaryDirectory() as folder, Repository(Path(folder, "traces.duckdb")) as repo:
        for batch, backward in CASES:
            plain, traced = measure(repo, model, batch, backward, repeats)
            passes = "forward and backward" if backward else "forward"
            print(
                f"Paddle {paddle.__version__}, batch {batch}, {passes}: "
                f"{plain:.3f} s plain, {traced:.3f} s traced, {traced / plain:.2f} times"
            )


if __name__ == "__main__":
    main()
