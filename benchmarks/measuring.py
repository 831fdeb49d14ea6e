"""Runs a command in a process of its own, and measures it with all that it starts."""

import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Collection
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

import psutil

ROOT = Path(__file__).resolve().parents[1]


class Cost(NamedTuple):
    wall: float
    cpu: float
    peak_mb: float

    def __str__(self) -> str:
        return f"{self.wall:.3g} s, {self.cpu:.3g} s CPU, {self.peak_mb:,.0f} MB"


def whole_process(*arguments: object, python: str | Path = sys.executable) -> Cost:
    return _run(python, arguments)[0]


def with_output(*arguments: object, statuses: Collection[int] = (0,)) -> tuple[Cost, str]:
    """The cost of a command that may end with any of these statuses, and what it printed."""
    return _run(sys.executable, arguments, statuses)


def after_start_up(*arguments: object, python: str | Path = sys.executable) -> Cost:
    """The times that the command reports with `stopwatch`, and its process's memory."""
    cost, output = _run(python, arguments)
    wall, cpu = json.loads(output.splitlines()[-1])
    return Cost(wall, cpu, cost.peak_mb)


def _run(python: str | Path, arguments: tuple[object, ...], statuses: Collection[int] = (0,)) -> tuple[Cost, str]:
    return _launcher().submit(_measure, [str(python), *map(str, arguments)], statuses).result()


@cache
def _launcher() -> ProcessPoolExecutor:
    """A small process that starts the commands. Linux counts the peak memory of whoever starts one as its own."""
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def _measure(command: list[str], statuses: Collection[int]) -> tuple[Cost, str]:
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+", errors="replace") as errors:
        start = time.perf_counter()
        process = psutil.Popen(command, cwd=ROOT, stdout=output, stderr=errors)
        samples, done = [0], threading.Event()
        watcher = threading.Thread(target=_watch_memory, args=(process, samples, done))
        watcher.start()
        _, status, usage = os.wait4(process.pid, 0)
        wall = time.perf_counter() - start
        done.set()
        watcher.join()
        output.seek(0)
        errors.seek(0)
        if (code := os.waitstatus_to_exitcode(status)) not in statuses:
            print(errors.read()[-2000:], file=sys.stderr)
            raise subprocess.CalledProcessError(code, command)
        return Cost(wall, usage.ru_utime + usage.ru_stime, max(*samples, usage.ru_maxrss * 1024) / 1e6), output.read()


def _watch_memory(process: psutil.Process, samples: list[int], done: threading.Event) -> None:
    """The kernel's own peak is that of the largest process, not of all together."""
    while not done.wait(0.25):
        with suppress(psutil.Error):
            samples.append(sum(member.memory_info().rss for member in (process, *process.children(recursive=True))))
