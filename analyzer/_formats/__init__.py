"""Readers and writers. Each knows one file format, and nothing of the database."""

from importlib import import_module

from analyzer._graph.cut import Create, Cut, Source
from analyzer._graph.rows import Graph

_PADDLE_WEIGHTS = (".pdiparams", ".pdiparams.info")
# The files of one saved model, the program first.
SUFFIXES = {
    "pir": (".json", *_PADDLE_WEIGHTS),
    "program_desc": (".pdmodel", *_PADDLE_WEIGHTS),
    "onnx": (".onnx", ".onnx.data"),
}
# Of the folder that holds a model while it is being written.
STAGING_SUFFIX = ".opgraph-partial"


def read(format: str, data: bytes) -> Graph:
    """Raises UnreadableFile with the rest of a sentence that starts with the file's name."""
    graph: Graph = import_module(f"{__name__}.{format}.reader").read(data)
    return graph


def write(format: str, source: Source, cut: Cut, create: Create) -> list[str]:
    """Gives notes for the user."""
    notes: list[str] = import_module(f"{__name__}.{format}.writer").write(source, cut, create)
    return notes
