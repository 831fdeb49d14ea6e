"""How `opgraph order` and `opgraph shard` grow with a program: python -m benchmarks.sharding

Prints the CPU seconds of each command on stored programs of 10,000 and 100,000 ops, and their ratio.
"""

import resource
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.programs import chain, diamonds

SIZES = (10_000, 100_000)


def cpu_seconds(*arguments: object) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([sys.executable, "-m", "analyzer", *map(str, arguments)], check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def measure(path: Path, ops: int) -> dict[str, float]:
    """The sweep starts at the input and disowns the last value, so it drops nearly every op."""
    stored = (path, "--db", path.with_suffix(".duckdb"))
    cpu_seconds("ingest", *stored)
    sweep = ("shard", *stored, "--start", "x", "--unowned", f"%{ops - 1}")
    return {
        "order": cpu_seconds("order", *stored),
        "shard": cpu_seconds(*sweep),
        "shard --save": cpu_seconds(*sweep, "--save", "rest"),
    }


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        for write in (chain, diamonds):
            times = []
            for ops in SIZES:
                path = Path(folder, f"{write.__name__}_{ops}.json")
                write(path, ops)
                times.append(measure(path, ops))
            for command, small in times[0].items():
                large = times[1][command]
                print(
                    f"{write.__name__:9} {command:13} {small:6.1f} s {large:6.1f} s {large / small:5.1f}x", flush=True
                )


if __name__ == "__main__":
    main()
