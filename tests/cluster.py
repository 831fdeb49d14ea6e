"""A real Dask cluster on 127.0.0.1: a scheduler and workers, each a process of its own, with no dashboard."""

import json
import os
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import SimpleNamespace

import distributed

ROOT = Path(__file__).parent.parent
# Dask starts an HTTP server even without a dashboard, so it too is bound to loopback.
_LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


@contextmanager
def _process(folder, *arguments):
    command = [sys.executable, "-m", "dask", *map(str, arguments), *_LOOPBACK]
    environment = os.environ | {"PYTHONPATH": str(ROOT), "DASK_TEMPORARY_DIRECTORY": str(folder)}
    with (
        (folder / "cluster.log").open("a") as log,
        subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log) as process,
    ):
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def scheduler(folder):
    """Gives `address`, a `client`, and `workers(count)`, which runs that many for the length of a `with` block."""
    file = folder / "scheduler.json"
    with _process(folder, "scheduler", "--port", 0, "--scheduler-file", file) as process:
        while not (file.exists() and file.read_text().rstrip().endswith("}")):
            assert process.poll() is None, (folder / "cluster.log").read_text()
            time.sleep(0.1)
        address = json.loads(file.read_text())["address"]
        with distributed.Client(address, set_as_default=False) as client:

            @contextmanager
            def workers(count):
                with ExitStack() as stack:
                    arguments = ("worker", address, "--nthreads", 1, "--no-nanny", "--memory-limit", 0)
                    started = [stack.enter_context(_process(folder, *arguments)) for _ in range(count)]
                    while not {worker.pid for worker in started} <= set(client.run(os.getpid).values()):
                        assert all(worker.poll() is None for worker in started), (folder / "cluster.log").read_text()
                        time.sleep(0.2)
                    yield started

            yield SimpleNamespace(address=address, client=client, workers=workers)
