"""ONNX as a `Format`. All but recognising a file needs the `onnx` extra."""

import os
import re
import shutil
from collections.abc import Iterable
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from analyzer._formats.format import Format, Reader, Surroundings, Weights, Writer
from analyzer._formats.runtime import Job, Runner, Runtime, Timing
from analyzer._model.edit import Create, Edit, Source
from analyzer._model.errors import OpgraphError, UnreadableFile
from analyzer._model.files import File
from analyzer._model.rows import DefectCheck, Graph
from analyzer._model.weights import Needs, Tensor

if TYPE_CHECKING:
    from analyzer._model.observations import Watcher

_LARGE_BYTES = 1 << 22  # from which it pays to read a model without its weights


class _Reader(Reader):
    max_bytes = 2**31 - 1  # protobuf's own limit

    def surroundings(self, stream: IO[bytes], file: File, sidecars: Iterable[File]) -> Surroundings:
        _prepare_to_read()
        from analyzer._formats.onnx.external_data import LOCATION_KEY, with_settings

        if LOCATION_KEY not in _without_large_tensors(stream):
            return Surroundings()
        stream.seek(0)
        return with_settings(file, stream.read())

    def read(self, stream: IO[bytes], facts: dict[str, Any] | None = None) -> Graph:
        _prepare_to_read()
        from analyzer._formats.onnx import reader, without_weights

        try:
            graph = reader.read(_without_large_tensors(stream))
        except without_weights.DigestNeeded:
            graph = reader.read(_without_large_tensors(stream, with_digests=True))
        graph.defect_checks.append(DefectCheck(self.checker() or "onnx"))
        return graph

    def checker(self) -> str | None:
        return _installed_onnx()


def _without_large_tensors(stream: IO[bytes], with_digests: bool = False) -> bytes:
    """A model's bytes. Those of a large one lack the numbers of its large tensors."""
    from analyzer._formats.onnx.without_weights import skim

    size = stream.seek(0, os.SEEK_END)
    stream.seek(0)
    return skim(stream, size, with_digests) if size > _LARGE_BYTES else stream.read()


class _Weights(Weights):
    def files(self, needs: Needs) -> list[File]:
        folders = {needs.path.parent, needs.folder}
        stated = [folder / name for folder in sorted(folders, key=str) for name in needs.locations if "\0" not in name]
        return stated + [path.resolve() for path in stated if path.is_file()]  # a link must not lead out of the folder

    def tensors(self, needs: Needs) -> list[Tensor]:
        _require_onnx()
        from analyzer._formats.onnx.weights import tensors

        return tensors(needs)

    def belong_to(self, program: Path, path: Path) -> bool:
        from analyzer._formats.onnx.external_data import owns

        return owns(program, path)

    def users_of(self, path: Path) -> list[File]:
        models = filter(Onnx().recognises_file, sorted(path.parent.iterdir()))
        return [model for model in models if self.belong_to(model, path)]


class _Writer(Writer):
    states_all_types = False

    def write(self, source: Source, edit: Edit, create: Create) -> list[str]:
        from analyzer._formats.onnx.writer import write

        return write(source, edit, create)


class _Runtime(Runtime):
    module, takes_provider = "onnxruntime", True

    def load(self, path: Path) -> Runner:
        from analyzer._formats.onnx.runtime import load

        return load(path)

    def observe(self, job: Job, watcher: "Watcher") -> list[Any]:
        from analyzer._formats.onnx.op_by_op import observe

        return observe(job, watcher)

    def time(self, job: Job) -> Timing:
        from analyzer._formats.onnx.profile import time

        return time(job)

    def runs_in_place(self, source: Source) -> bool:
        """Whether all external data lies under the folder of the model or, if that is a link, of its target.

        onnxruntime follows no link that leads away from both the model and the model's own target.
        """
        homes = [Path(str(folder)) for folder in (source.path.parent.resolve(), source.path.resolve().parent)]
        files = (Path(str(file.resolve())) for file in _Weights().files(source.needs))
        return all(any(map(file.is_relative_to, homes)) for file in files)

    def copy(self, source: Source, folder: Path) -> Path:
        from analyzer._formats.onnx.external_data import inside_folder

        for location in source.needs.locations:
            held = inside_folder(source.path, source.needs.folder, location)
            if not (copied := (folder / location).resolve()).is_relative_to(folder.resolve()):
                raise OpgraphError(f"{source.path} names its weights as {location!r}, by a way that leaves its folder.")
            copied.parent.mkdir(parents=True, exist_ok=True)
            with held.open("rb") as weights, copied.open("wb") as target:
                shutil.copyfileobj(weights, target)
        return super().copy(source, folder)


class Onnx(Format):
    name, title, suffixes = "onnx", "ONNX", (".onnx", ".onnx.data")
    reader, weights, writer, runtime = _Reader(), _Weights(), _Writer(), _Runtime()

    def recognises(self, head: bytes) -> bool:
        # Field 1 (the IR version), then a producer, a domain, a model version, a doc string, a graph or an opset.
        return bool(re.match(rb"\x08([\x01-\x7f]|[\x80-\xff][\x01-\x07])[\x12\x1a\x22\x28\x32\x3a\x42]", head))


@cache
def _installed_onnx() -> str | None:
    """The name and version of the onnx package, found without importing it. None if it is not installed."""
    from importlib import metadata

    try:
        return f"onnx {metadata.version('onnx')}"
    except metadata.PackageNotFoundError:
        return None


def _prepare_to_read() -> None:
    """Imports onnx here and, at the same time, in the child that reading needs. That takes each half a second."""
    from analyzer._formats.onnx import inference_process

    if _installed_onnx():
        inference_process.start()
    _require_onnx()


def _require_onnx() -> None:
    try:
        import_module("onnx")
    except ImportError as error:
        raise UnreadableFile(
            f"looks like an ONNX model, and onnx cannot be imported ({error}). "
            "Install it: pip install 'opgraph-analyzer[onnx]'"
        ) from None
