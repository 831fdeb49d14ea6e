"""The script that anyone might write instead: parse each file, and sweep its top level once for dead ops.

It stores nothing, and knows nothing of in-place writes or bodies.
"""

import json
import sys
from collections.abc import Hashable, Iterator
from pathlib import Path

from analyzer._formats.paddle import messages

Op = tuple[bool, list[Hashable], list[Hashable]]  # whether it is a fetch, what it reads, and what it writes


def last_to_first(path: Path) -> Iterator[Op]:
    if path.suffix == ".pdmodel":
        for op in reversed(messages.Program.FromString(path.read_bytes()).blocks[0].ops):
            reads, writes = ([name for slot in slots for name in slot.variables] for slots in (op.inputs, op.outputs))
            yield op.type == b"fetch", reads, writes
        return
    for op in reversed(json.loads(path.read_bytes())["program"]["regions"][0]["blocks"][0]["ops"]):
        results = [op["O"]] if op["#"] == "p" else op["O"]
        yield op["#"] == "1.fetch", [operand["%"] for operand in op.get("I", ())], [result["%"] for result in results]


def count_dead(path: Path) -> int:
    needed: set[Hashable] = set()
    dead = 0
    for is_fetch, reads, writes in last_to_first(path):
        if is_fetch or not needed.isdisjoint(writes):
            needed.update(reads)
        else:
            dead += 1
    return dead


if __name__ == "__main__":
    print(sum(map(count_dead, Path(sys.argv[1]).iterdir())))
