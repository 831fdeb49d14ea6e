"""What a writer is asked to write. Ids are those of the Graph that reading the source gives."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, NamedTuple

from analyzer._model.errors import OpgraphError
from analyzer._model.rows import Graph, Value
from analyzer._model.weights import Needs


class Source(NamedTuple):
    path: Path
    data: bytes
    graph: Graph
    weights: Path | None = None  # where the user says that they are

    @property
    def needs(self) -> Needs:
        return Needs.of(self.path, self.graph, self.weights)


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
    prefix: Path  # of the files that it becomes


# Opens the file with this suffix. All of a model's files appear together, once the writer has returned.
Create = Callable[[str], BinaryIO]


class Names:
    """Gives names that nothing in the source has."""

    def __init__(self, taken: Iterable[str]) -> None:
        self._taken = set(taken)

    def new(self, name: str) -> str:
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        return name


def require_tensor(value: Value) -> None:
    if value.type.kind != "tensor" or value.type.dtype is None:
        raise OpgraphError(
            f"a model can start or end only at a tensor of known type, and {value.name} is of the kind "
            f"{value.type.kind or 'unknown'}. Choose a tensor before or after it."
        )
