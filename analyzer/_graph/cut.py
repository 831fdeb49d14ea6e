"""What a writer is asked to write. Ids are those of the Graph that reading the source gives."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, NamedTuple

from analyzer._graph.rows import Graph, Value


class Source(NamedTuple):
    path: Path
    data: bytes
    graph: Graph


class End(NamedTuple):
    """An input or an output of the cut. Its value is at the top level."""

    value: Value
    name: str | None  # what the source already calls it, if it is one of the source's inputs or outputs


@dataclass(frozen=True)
class Cut:
    ops: set[int]  # the kept ops, in all blocks, without the source's output ops
    # The values that the kept ops need. A result or argument of a branch or loop that is not here has lost the
    # ops that compute it, and must go too.
    values: set[int]
    inputs: list[End]  # those that the source lacks are fed instead of computed
    outputs: list[End]


# Opens the file with this suffix. All of a model's files appear together, once the writer has returned.
Create = Callable[[str], BinaryIO]

# `write` in each format's `writer` module. It gives notes for the user.
Writer = Callable[[Source, Cut, Create], list[str]]
