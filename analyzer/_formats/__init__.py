"""Readers and writers. Each knows one file format, and nothing of the database."""

from importlib import import_module
from pathlib import Path
from types import ModuleType

from analyzer._graph.cut import Create, Cut, Source
from analyzer._graph.rows import Graph

_PADDLE_WEIGHTS = (".pdiparams", ".pdiparams.info")
# The files of one saved model, the program first.
SUFFIXES = {
    "pir": (".json", *_PADDLE_WEIGHTS),
    "program_desc": (".pdmodel", *_PADDLE_WEIGHTS),
    "onnx": (".onnx", ".onnx.data"),
}


def read(format: str, data: bytes) -> Graph:
    """Raises UnreadableFile with the rest of a sentence that starts with the file's name."""
    graph: Graph = import_module(f"{__name__}.{format}.reader").read(data)
    return graph


def with_settings(format: str, path: Path, data: bytes) -> tuple[bytes, list[str]]:
    """The program with the settings that it keeps in other files, and those files' paths from its folder."""
    return _weights(format).with_settings(path, data) if format == "onnx" else (data, [])


def write(format: str, source: Source, cut: Cut, create: Create) -> list[str]:
    """Gives notes for the user."""
    notes: list[str] = import_module(f"{__name__}.{format}.writer").write(source, cut, create)
    return notes


def files_of(source: Source) -> list[Path]:
    """The program, and all that may hold its weights."""
    return [source.path, *_weights(source.graph.format).files_of(source)]


def weights_in(folder: Path, parameter_names: set[str]) -> list[Path]:
    """The files that Paddle would take for weights by their names. An ONNX model states its own."""
    return list(_weights("pir").files_in(folder, parameter_names))


def owns(format: str, program: Path, path: Path) -> bool:
    """Whether the file holds that program's weights, and no others."""
    return bool(_weights(format).owns(program, path))


def users_of(format: str, path: Path) -> list[Path]:
    """The programs beside a file of weights that would load it."""
    return list(_weights(format).users_of(path))


def _weights(format: str) -> ModuleType:
    return import_module(f"{__name__}.{'onnx.external_data' if format == 'onnx' else 'paddle_weights'}")
