"""For a measured process to report the part of its work that counts."""

import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def stopwatch() -> Iterator[None]:
    wall, cpu = time.perf_counter(), _cpu_with_finished_workers()
    yield
    print(json.dumps([time.perf_counter() - wall, _cpu_with_finished_workers() - cpu]))


def _cpu_with_finished_workers() -> float:
    times = os.times()
    return time.process_time() + times.children_user + times.children_system
