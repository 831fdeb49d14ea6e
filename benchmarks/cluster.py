"""A real Dask cluster on 127.0.0.1: a scheduler and workers, each a process of its own, with no dashboard."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import distributed

Process = subprocess.Popen[bytes]

_ROOT = Path(__file__).parent.parent
# Dask starts an HTTP server even without a dashboard, so that too is bound to loopback.
_LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


@dataclass
class Scheduler:
    address: str
    client: Any
    folder: Path

    @contextmanager
    def workers(self, count: int) -> Iterator[list[Process]]:
        """Without a nanny, so that one that is killed stays dead."""
        arguments = ("worker", self.address, "--nthreads", "1", "--no-nanny", "--memory-limit", "0")
        with ExitStack() as stack:
            started = [stack.enter_context(_process(self.folder, *arguments)) for _ in range(count)]
            while not {worker.pid for worker in started} <= set(self.pids().values()):
                _wait(self.folder, started)
            yield started

    def pids(self) -> dict[str, int]:
        """Of the workers, by address."""
        return dict(self.client.run(os.getpid, on_error="ignore"))


@contextmanager
def scheduler(folder: Path) -> Iterator[Scheduler]:
    file = folder / "scheduler.json"
    with _process(folder, "scheduler", "--port", "0", "--scheduler-file", str(file)) as process:
        while not (file.exists() and file.read_text().rstrip().endswith("}")):
            _wait(folder, [process])
        address = json.loads(file.read_text())["address"]
        with distributed.Client(address, set_as_default=False) as client:  # type: ignore[no-untyped-call]
            yield Scheduler(address, client, folder)


@contextmanager
def _process(folder: Path, *arguments: str) -> Iterator[Process]:
    command = [sys.executable, "-m", "dask", *arguments, *_LOOPBACK]
    environment = os.environ | {"PYTHONPATH": str(_ROOT), "DASK_TEMPORARY_DIRECTORY": str(folder)}
    with (
        (folder / "cluster.log").open("a") as log,
        subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log) as process,
    ):
        try:
            yield process
        finally:
            process.kill()


def _wait(folder: Path, processes: list[Process]) -> None:
    if any(process.poll() is not None for process in processes):
        raise RuntimeError(f"Dask did not start:\n{(folder / 'cluster.log').read_text()}")
    time.sleep(0.1)
