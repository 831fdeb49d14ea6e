"""For a measured process to report the part of its work that counts."""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def stopwatch() -> Iterator[None]:
    wall, cpu = time.perf_counter(), time.process_time()
    yield
    print(json.dumps([time.perf_counter() - wall, time.process_time() - cpu]))
