"""A program's weights, as its format lists them. Their numbers stay in the files until someone reads them."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import IO, Literal, NamedTuple

from analyzer._model.errors import OpgraphError
from analyzer._model.files import File
from analyzer._model.rows import Graph, ValueType

# Small enough to stay in the processor's cache between the passes of a scan.
CHUNK_BYTES = 1 << 19


class Needs(NamedTuple):
    """What the program in a file asks of its weights."""

    path: File
    types: Mapping[str, ValueType]
    locations: Sequence[str] = ()  # the files that it names itself
    optional: Collection[str] = ()  # what a training program can start without
    given: File | None = None  # where the user says that the weights are
    with_settings: bool = False  # whether the short integer constants in the program's own file are wanted too

    @classmethod
    def of(cls, path: File, graph: Graph, given: File | None = None) -> "Needs":
        """The needs of the program that was read from `path`."""
        loaded = {parameter.name: graph.ssa_values[parameter.value_id] for parameter in graph.parameters}
        # Paddle 3 declares the random state of an RNN as a parameter, and does not save it.
        types = {name: value.type for name, value in loaded.items() if value.persistable is not False}
        locations = [fact.value for fact in graph.program_properties if fact.name == "external_data"]
        return cls(path, types, locations, given=given)

    @property
    def folder(self) -> File:
        """The folder that `locations` are relative to."""
        place = self.given or self.path
        return place if place.is_dir() else place.parent


class Tensor(NamedTuple):
    """A stored tensor, whose numbers are read only when `chunks` is called."""

    name: str
    dtype: str
    shape: tuple[int, ...]
    chunks: Callable[[], Iterable[bytes]]  # whole elements, little-endian, in row-major order
    levels: bytes = bytes(8)  # where its sequences start, as Paddle stores that


class WeightsFault(OpgraphError):
    """The weights cannot be what the program needs. `absent` is for a format whose graphs can be saved alone."""

    def __init__(
        self,
        kind: Literal["mismatch", "damaged", "missing", "absent", "unknown"],
        file: File,
        problem: str,
        name: str | None = None,
    ) -> None:
        super().__init__(f"{file} {problem}")
        self.kind, self.file, self.problem, self.name = kind, file, problem, name


def read_extent(path: File, offset: int, length: int) -> Iterator[bytes]:
    """Yields a range of a file's bytes in chunks. Raises WeightsFault if the file ends before it."""
    with path.open("rb") as file:
        try:
            yield from chunks_of(file, offset, length)
        except EOFError:
            raise WeightsFault("unknown", path, "was changed while it was read.") from None


def chunks_of(file: IO[bytes], offset: int, length: int) -> Iterator[bytes]:
    """Yields a range of an open file's bytes in chunks. Raises EOFError if the file ends before it."""
    file.seek(offset)
    for done in range(0, length, CHUNK_BYTES):
        if len(chunk := file.read(size := min(CHUNK_BYTES, length - done))) < size:
            raise EOFError
        yield chunk
