"""What opgraph asks of a file format."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from analyzer._formats.sniff import HEAD_BYTES
from analyzer._model.edit import Create, Edit, Source
from analyzer._model.errors import OpgraphError
from analyzer._model.files import File
from analyzer._model.rows import Graph
from analyzer._model.weights import Needs, Tensor

SidecarGlobal = tuple[str, str | None, str | None]  # a row of `sidecar_globals`: sidecar, name, error
Runner = Callable[[Mapping[str, Any], int], list[Any]]  # from the inputs by name and a seed to the outputs


class Content(NamedTuple):
    """All that a program is read from. Equal `data` and `extras` are one program."""

    data: bytes
    extras: dict[str, Any] | None = None  # what other files say of it, as JSON data
    named_files: tuple[str, ...] = ()  # those beside it that it names and that were read, whose changes count too
    sidecar_globals: tuple[SidecarGlobal, ...] = ()


class Format(ABC):
    """A file format: how to recognise, read, write and run its models, and where their weights are.

    A subclass must be cheap to import, since every file is shown to it. It imports its reader when asked.
    """

    name: str  # for `programs.format`
    title: str  # for people
    suffixes: tuple[str, ...]  # of the files of one saved model, the program's first
    sidecar_suffixes: tuple[str, ...] = ()  # of the files with the program's stem that `gather` wants
    work: Mapping[str, float] = {}  # by suffix, the share of a file that takes time to read, if not all
    max_bytes = 2**31 - 1  # protobuf's own limit
    size_dtype = "int64"  # of the tensors that hold shapes
    states_all_types = True  # if not, only those of its ends
    runtime = ""  # the module that runs its files

    @abstractmethod
    def recognises(self, head: bytes) -> bool:
        """Whether a file that starts with these bytes is in this format."""

    def gather(self, file: File, data: bytes, sidecars: Iterable[File]) -> Content:
        """Collects all that the program is read from: the file's bytes, and what files beside it add."""
        return Content(data)

    def read_without_weights(self, path: File) -> Graph | None:
        """Reads the graph of a large file that holds its weights, without loading those.

        None if the graph cannot be told without them.
        """
        return None

    @abstractmethod
    def read(self, content: Content) -> Graph:
        """Reads a program into rows.

        Raises UnreadableFile with the rest of a sentence that starts with the file's name.
        """

    def write(self, source: Source, edit: Edit, create: Create) -> list[str]:
        """Writes the edited model into files opened with `create`, and returns notes for the user."""
        raise OpgraphError(f"opgraph cannot write {self.title} files.")

    def load(self, path: Path) -> Runner:
        """Has the real `runtime` load the model. Only a child process may call it."""
        raise OpgraphError(f"opgraph cannot run {self.title} files.")

    def seed(self, seed: int) -> None:  # noqa: B027 (optional)
        """Restarts the runtime's own generator of random numbers, if its ops share one."""

    def runs_in_place(self, source: Source) -> bool:
        """Whether the runtime can load the source as it lies, and finds its weights where they are."""
        return True

    def weight_files(self, needs: Needs) -> list[File]:
        """All the files that a program's weights are read from.

        `needs.types` may be empty if no file beside the program is named as a weight.
        """
        return []

    def weights(self, needs: Needs) -> list[Tensor]:
        """Lists a program's stored tensors. Raises WeightsFault if they cannot be what it needs."""
        return []

    def weights_in(self, folder: Path, parameter_names: set[str]) -> list[Path]:
        """The files that a runtime would take for weights by their names alone."""
        return []

    def owns(self, program: Path, path: Path) -> bool:
        """Whether the file holds that program's weights, and no others."""
        return False

    def users_of(self, path: Path) -> list[File]:
        """The programs beside a file of weights that would load it."""
        return []

    def loaders_of(self, path: Path) -> list[File]:
        """The programs beside any file that would load it.

        Unlike `users_of`, it also covers a checkpoint, and a file that is known by a weight's name.
        """
        return self.users_of(path)

    def claims(self, path: File) -> bool:
        """Whether a file's name promises a program, so that the user is told if it holds none."""
        return path.name.lower().endswith(self.suffixes[0])

    def recognises_file(self, path: File) -> bool:
        return path.is_file() and self.recognises(head_of(path))


def head_of(file: File) -> bytes:
    with file.open("rb") as stream:
        return stream.read(HEAD_BYTES)
