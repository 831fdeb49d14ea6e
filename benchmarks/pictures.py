"""How the CPU time of `diff` and `draw` grows with a program's size. Exits with 1 if it grows too fast.

python -m benchmarks.pictures
"""

import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from analyzer import Repository
from benchmarks.programs import chain, diamonds

SMALL, LARGE = 10_000, 100_000
LARGEST_RATIO = 15


def tasks(folder: Path, write: Callable[[Path, int], None], ops: int) -> Iterator[tuple[str, Callable[[], object]]]:
    """The changed program has another op in its middle, so no walk from one end is enough."""
    original, changed = folder / "original.json", folder / "changed.json"
    write(original, ops)
    text = original.read_text()
    middle = len(text) // 2
    changed.write_text(text[:middle] + text[middle:].replace("1.sin", "1.tanh", 1))
    with Repository(":memory:") as repository:
        old, new = repository.program(original), repository.program(changed)
        if len(repository.diff(old, new)) != 2:
            raise AssertionError("the diff is not one removed and one added op")
        yield "diff", lambda: repository.diff(old, new)
        yield "draw", lambda: old.draw().svg


def cpu_seconds(task: Callable[[], object]) -> float:
    times = []
    for _ in range(2):
        start = time.process_time()
        task()
        times.append(time.process_time() - start)
    return min(times)


def main() -> int:
    ratios = []
    print(f"{'':16}{SMALL:>9,}{LARGE:>9,}  ratio")
    for write in (chain, diamonds):
        with tempfile.TemporaryDirectory() as folder:
            small, large = (
                {name: cpu_seconds(task) for name, task in tasks(Path(folder), write, ops)} for ops in (SMALL, LARGE)
            )
        for name in small:
            ratios.append(large[name] / small[name])
            print(f"{name} {write.__name__:11}{small[name]:7.2f} s{large[name]:7.2f} s{ratios[-1]:7.1f}")
    return int(max(ratios) > LARGEST_RATIO)


if __name__ == "__main__":
    sys.exit(main())
