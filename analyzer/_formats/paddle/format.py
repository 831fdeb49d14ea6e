"""What both of Paddle's formats do alike: sidecars, files of weights and the runtime."""

import re
from abc import abstractmethod
from collections.abc import Iterable
from pathlib import Path
from types import MappingProxyType
from typing import IO, Any

from analyzer._formats.format import Format, Reader, Surroundings, Weights
from analyzer._formats.paddle import neighbours
from analyzer._formats.paddle import sidecars as pickled
from analyzer._model.files import File
from analyzer._model.rows import Graph
from analyzer._model.weights import Needs, Tensor

WEIGHT_SUFFIXES = (".pdiparams", pickled.INFO_SUFFIX)
_PROGRAM_NAME = re.compile(
    r"(.*\.(pdmodel|nb|pbtxt|desc)|.*__model__|.*_program(\.bin)?|model|(model|inference)\.json)",
    re.IGNORECASE | re.DOTALL,
)


class PaddleReader(Reader):
    """Reads a program in either format, with the flags that its pickled sidecars state."""

    sidecar_suffixes = pickled.SUFFIXES
    # A ProgramDesc is mostly call stacks, which are quick to read.
    work = MappingProxyType({".pdiparams": 0, ".pdparams": 0, ".pdopt": 0, ".pdmodel": 1 / 3})

    def surroundings(self, stream: IO[bytes], file: File, sidecars: Iterable[File]) -> Surroundings:
        found = pickled.read(sidecars)
        return Surroundings(found.flags, sidecar_globals=tuple(found.globals))

    def read(self, stream: IO[bytes], facts: dict[str, Any] | None = None) -> Graph:
        graph = self.read_program(stream.read())
        pickled.apply_flags(graph, facts or {})
        return graph

    @abstractmethod
    def read_program(self, data: bytes) -> Graph: ...


class _Weights(Weights):
    def files(self, needs: Needs) -> list[File]:
        from analyzer._formats.paddle.weights import files_of

        return files_of(needs)

    def tensors(self, needs: Needs) -> list[Tensor]:
        from analyzer._formats.paddle.weights import tensors

        return tensors(needs)

    def files_in(self, folder: Path, parameter_names: set[str]) -> list[Path]:
        from analyzer._formats.paddle.weights import files_in

        return files_in(folder, parameter_names)

    def belong_to(self, program: Path, path: Path) -> bool:
        from analyzer._formats.paddle.weights import owns

        return owns(program, path)

    def loaders_of(self, path: Path) -> list[File]:
        from analyzer._formats.paddle.weights import loaders_of

        return loaders_of(path)

    def users_of(self, path: Path) -> list[File]:
        from analyzer._formats.paddle.weights import users_of

        return users_of(path)


class PaddleFormat(Format):
    """The base of PIR and ProgramDesc, which differ in the program's file but share all the others."""

    weights = _Weights()

    def __init_subclass__(cls) -> None:
        neighbours.FORMATS.append(cls())

    def claims(self, path: File) -> bool:
        has_weights = path.suffix.lower() == ".json" and path.with_suffix(".pdiparams").is_file()
        return has_weights or bool(_PROGRAM_NAME.fullmatch(path.name))
