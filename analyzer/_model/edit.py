"""What a writer is asked to make of a file: a slice, a stage, a shard or a fix. Ids are those of the file's Graph."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, BinaryIO, Literal, NamedTuple

from analyzer._model import catalog
from analyzer._model.errors import OpgraphError
from analyzer._model.files import File, open_unchanged
from analyzer._model.rows import Attribute, Graph, Value, ValueType
from analyzer._model.weights import Needs


class Source(NamedTuple):
    """The saved model that an edit is applied to: its file, that file's hash and the rows read from it."""

    path: File
    sha256: str
    graph: Graph
    weights: Path | None = None  # where the user says that they are

    @property
    def needs(self) -> Needs:
        return Needs.of(self.path, self.graph, self.weights)

    def open(self) -> AbstractContextManager[IO[bytes]]:
        """Opens the file. Raises if it is no longer the one that `graph` was read from."""
        return open_unchanged(self.path, self.sha256)

    def read_bytes(self) -> bytes:
        with self.open() as stream:
            return stream.read()


class Declared(NamedTuple):
    """The type that a tensor is to have. A dimension is a number, a name, or None."""

    dtype: str | None
    dims: tuple[int | str | None, ...] | None
    items: tuple["Declared", ...] = ()  # of a list of tensors

    @property
    def shape(self) -> list[int]:
        return [dim if isinstance(dim, int) else -1 for dim in self.dims or ()]


class End(NamedTuple):
    """An input or an output of the edited model. Its value is at the top level."""

    value: Value
    name: str | None  # what the source already calls it, if it is one of the source's inputs or outputs
    new_name: str | None = None
    inferred: Declared | None = None  # for a format that states types only at its ends


class Inserted(NamedTuple):
    """The result of a new op at the top level, which a writer puts before its first reader."""

    # `range` fills a shape with 0, 1, 2 and so on. Only ONNX needs it, whose exporters fold such a range away.
    kind: Literal["constant", "shape", "gather", "multiply", "add", "expand", "range"]
    type: ValueType
    operands: tuple["int | Inserted", ...] = ()  # values of the source, or other new ones
    numbers: tuple[float, ...] = ()  # a constant's elements, or the axis to gather along


class AllReduce(NamedTuple):
    """A request to combine a value with those of the other ranks, in place, as soon as it is written."""

    reduction: Literal["sum", "any"]
    rings: tuple[int, ...]  # the groups of ranks, one after the other


@dataclass
class Edit:
    """The changes that a writer makes to a source: what is kept, the inputs and outputs, and what is rewritten."""

    ops: set[int] = field(default_factory=set)  # the kept ops, in all blocks, without the source's output ops
    # The values that the kept ops need. A result or argument of a branch or loop that is not here has lost the
    # ops that compute it, and must go too.
    values: set[int] = field(default_factory=set)
    inputs: list[End] = field(default_factory=list)  # those that the source lacks are fed instead of computed
    outputs: list[End] = field(default_factory=list)
    is_slice: bool = True  # if not, an input that the source has no op for gets none

    operands: dict[tuple[int, int], int | Inserted | None] = field(default_factory=dict)  # by op and position
    arguments: dict[int, dict[str, Inserted]] = field(default_factory=dict)  # by op and role; replaces any old form
    attributes: dict[int, list[Attribute]] = field(default_factory=dict)  # by op
    unlisted: set[int] = field(default_factory=set)  # results that their op no longer gives
    types: dict[int, Declared] = field(default_factory=dict)  # by value
    all_reduces: dict[int, AllReduce] = field(default_factory=dict)  # by value
    dimension_names: dict[str, str] = field(default_factory=dict)
    drops_call_stacks: bool = False
    prefix: Path = Path()  # the path of the output files, without their suffixes

    def by_position(self, graph: Graph) -> dict[int, dict[int, int | Inserted | None]]:
        """The new operands and arguments of each op, for a format in which a position tells the slot."""
        found: dict[int, dict[int, int | Inserted | None]] = {}
        for (op_id, position), operand in self.operands.items():
            found.setdefault(op_id, {})[position] = operand
        for op_id, arguments in self.arguments.items():
            slots = [slot.name for slot in catalog.lookup(graph.ops[op_id].dialect, graph.ops[op_id].op_type).inputs]
            found.setdefault(op_id, {}).update((slots.index(role), argument) for role, argument in arguments.items())
        return found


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
    """Raises OpgraphError unless the value is a tensor of known dtype, as a new input or output must be."""
    if value.type.kind != "tensor" or value.type.dtype is None:
        raise OpgraphError(
            f"a model can start or end only at a tensor of known type, and {value.name} is of the kind "
            f"{value.type.kind or 'unknown'}. Choose a tensor before or after it."
        )


def require_free(name: str, taken: Iterable[str]) -> None:
    if name in taken:
        raise OpgraphError(f"the model already has something named {name!r}. Choose another name.")
