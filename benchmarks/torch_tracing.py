"""What tracing costs on a training step of BERT-base. Run it with a Python that has torch and transformers.

Usage: python -m benchmarks.torch_tracing

It prints the median seconds of a plain step, a traced one with its storing, and one under `detect_anomaly`, as JSON.
The three take turns.
"""

import json
import statistics
import tempfile
import time
import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

import torch
import transformers

from analyzer import Repository

_Context = Callable[[], AbstractContextManager[object]]
_BATCH, _TOKENS, _REPEATS = 8, 128, 5


def main() -> None:
    warnings.simplefilter("ignore")
    model = transformers.BertForSequenceClassification(transformers.BertConfig()).train()
    optimizer = torch.optim.AdamW(model.parameters(), 1e-5)
    ids, labels = torch.randint(1000, 9000, (_BATCH, _TOKENS)), torch.arange(_BATCH) % 2

    def seconds(around: _Context) -> float:
        start = time.perf_counter()
        with around():
            model(ids, labels=labels).loss.backward()
            optimizer.step()
            optimizer.zero_grad()
        return time.perf_counter() - start

    with tempfile.TemporaryDirectory() as folder, Repository(Path(folder, "traces.duckdb")) as repo:
        # A new name each time, or the program would be found stored already.
        ways: list[_Context] = [
            nullcontext,
            lambda: repo.trace(f"step_{time.time_ns()}", model),
            torch.autograd.detect_anomaly,
        ]
        rounds = [list(map(seconds, ways)) for _ in range(1 + _REPEATS)][1:]
    print(json.dumps([statistics.median(times) for times in zip(*rounds, strict=True)]))


if __name__ == "__main__":
    main()
