"""ONNX as a `Format`. All but recognising a file needs the `onnx` extra."""

import re
from collections.abc import Iterable
from importlib import import_module
from pathlib import Path

from analyzer._formats.format import Content, Format, Runner
from analyzer._model.edit import Create, Edit, Source
from analyzer._model.errors import UnreadableFile
from analyzer._model.files import File
from analyzer._model.rows import Graph
from analyzer._model.weights import Needs, Tensor


class Onnx(Format):
    name, title, suffixes = "onnx", "ONNX", (".onnx", ".onnx.data")
    states_all_types, runtime = False, "onnxruntime"

    def recognises(self, head: bytes) -> bool:
        # Field 1 (the IR version), then a producer, a domain, a model version, a doc string, a graph or an opset.
        return bool(re.match(rb"\x08([\x01-\x7f]|[\x80-\xff][\x01-\x07])[\x12\x1a\x22\x28\x32\x3a\x42]", head))

    def gather(self, file: File, data: bytes, sidecars: Iterable[File]) -> Content:
        _require_onnx()
        from analyzer._formats.onnx.external_data import with_settings

        return with_settings(file, data)

    def read(self, content: Content) -> Graph:
        _require_onnx()
        from analyzer._formats.onnx.reader import read

        return read(content.data)

    def read_without_weights(self, path: File) -> Graph | None:
        _require_onnx()
        from analyzer._formats.onnx import external_data, reader, without_weights

        with path.open("rb") as file:
            data = without_weights.skim(file, path.stat().st_size)
        try:
            return None if external_data.LOCATION_KEY in data else reader.read(data)
        except without_weights.NumbersNeeded:
            return None

    def write(self, source: Source, edit: Edit, create: Create) -> list[str]:
        from analyzer._formats.onnx.writer import write

        return write(source, edit, create)

    def load(self, path: Path) -> Runner:
        from analyzer._formats.onnx.runtime import load

        return load(path)

    def runs_in_place(self, source: Source) -> bool:
        """Whether all external data lies under the folder of the model or, if that is a link, of its target.

        onnxruntime follows no link that leads away from both the model and the model's own target.
        """
        homes = [Path(str(folder)) for folder in (source.path.parent.resolve(), source.path.resolve().parent)]
        files = (Path(str(file.resolve())) for file in self.weight_files(source.needs))
        return all(any(map(file.is_relative_to, homes)) for file in files)

    def weight_files(self, needs: Needs) -> list[File]:
        folders = {needs.path.parent, needs.folder}
        stated = [folder / name for folder in sorted(folders, key=str) for name in needs.locations if "\0" not in name]
        return stated + [path.resolve() for path in stated if path.is_file()]  # a link must not lead out of the folder

    def weights(self, needs: Needs) -> list[Tensor]:
        _require_onnx()
        from analyzer._formats.onnx.weights import tensors

        return tensors(needs)

    def owns(self, program: Path, path: Path) -> bool:
        from analyzer._formats.onnx.external_data import owns

        return owns(program, path)

    def users_of(self, path: Path) -> list[File]:
        return [
            model for model in sorted(path.parent.iterdir()) if self.recognises_file(model) and self.owns(model, path)
        ]


def _require_onnx() -> None:
    try:
        import_module("onnx")
    except ImportError as error:
        raise UnreadableFile(
            f"looks like an ONNX model, and onnx cannot be imported ({error}). "
            "Install it: pip install 'opgraph-analyzer[onnx]'"
        ) from None
