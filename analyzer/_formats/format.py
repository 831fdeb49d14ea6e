"""What opgraph asks of a file format, in four parts: reading, weights, writing and running.

Every file is shown to every format, so all these classes must be cheap to import. They import their work when asked.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import IO, Any, NamedTuple

from analyzer._formats.runtime import Runtime
from analyzer._formats.sniff import HEAD_BYTES
from analyzer._model.edit import Create, Edit, Source
from analyzer._model.files import File
from analyzer._model.rows import Graph
from analyzer._model.weights import Needs, Tensor

SidecarGlobal = tuple[str, str | None, str | None]  # a row of `sidecar_globals`: sidecar, name, error


class Surroundings(NamedTuple):
    """What the files around a program add to it. Two files hold one program if these and their bytes are equal."""

    facts: dict[str, Any] | None = None  # what its sidecars say of it, as JSON data
    completed: bytes | None = None  # to be read in the file's place: its bytes, with what other files hold put in
    named_files: tuple[str, ...] = ()  # those beside it that it names and that were read, whose changes count too
    sidecar_globals: tuple[SidecarGlobal, ...] = ()


class Reader(ABC):
    """Turns a program's file into rows. A `stream` is that file, open at its start. It can seek."""

    sidecar_suffixes: tuple[str, ...] = ()  # of the files with the program's stem that `surroundings` wants
    work: Mapping[str, float] = {}  # by suffix, the share of a file that takes time to read, if not all
    max_bytes: int | None = None

    def surroundings(self, stream: IO[bytes], file: File, sidecars: Iterable[File]) -> Surroundings:
        """Collects what other files add to the program."""
        return Surroundings()

    @abstractmethod
    def read(self, stream: IO[bytes], facts: dict[str, Any] | None = None) -> Graph:
        """Reads a program into rows. `facts` are those of its surroundings.

        Raises UnreadableFile with the rest of a sentence that starts with the file's name.
        """

    def checker(self) -> str | None:
        """The name and version of the installed tool that finds a program's `defects`, if the format has one."""
        return None


class Weights:
    """Finds and lists a program's weights. This base is for a format that has none."""

    def files(self, needs: Needs) -> list[File]:
        """All the files, apart from the program's own, that its weights are read from.

        `needs.types` may be empty if no file beside the program is named as a weight.
        """
        return []

    def tensors(self, needs: Needs) -> list[Tensor]:
        """Lists a program's stored tensors. Raises WeightsFault if they cannot be what it needs."""
        return []

    def files_in(self, folder: Path, parameter_names: set[str]) -> list[Path]:
        """The files that a runtime would take for weights by their names alone."""
        return []

    def belong_to(self, program: Path, path: Path) -> bool:
        """Whether the file at `path` holds that program's weights, and no others."""
        return False

    def users_of(self, path: Path) -> list[File]:
        """The programs beside a file of weights that would load it."""
        return []

    def loaders_of(self, path: Path) -> list[File]:
        """The programs beside any file that would load it.

        Unlike `users_of`, it also covers a checkpoint, and a file that is known by a weight's name.
        """
        return self.users_of(path)


class Writer(ABC):
    """Applies an `Edit` to a saved model."""

    size_dtype = "int64"  # of the tensors that hold shapes
    states_all_types = True  # if not, a file states only those of its inputs and outputs

    @abstractmethod
    def write(self, source: Source, edit: Edit, create: Create) -> list[str]:
        """Writes the edited model into files opened with `create`, and returns notes for the user."""


class Format(ABC):
    """A file format: how to recognise its files, and its parts. Only the reader is required."""

    name: str  # for `programs.format`, and of its dialect in the catalog
    title: str  # for people
    suffixes: tuple[str, ...]  # of the files of one saved model, the program's first
    reader: Reader
    weights: Weights = Weights()
    writer: Writer | None = None
    runtime: Runtime | None = None

    @abstractmethod
    def recognises(self, head: bytes) -> bool:
        """Whether a file that starts with these bytes is in this format."""

    def claims(self, path: File) -> bool:
        """Whether a file's name promises a program, so that the user is told if it holds none."""
        return path.name.lower().endswith(self.suffixes[0])

    def recognises_file(self, path: File) -> bool:
        return path.is_file() and self.recognises(head_of(path))


def head_of(file: File) -> bytes:
    with file.open("rb") as stream:
        return stream.read(HEAD_BYTES)
