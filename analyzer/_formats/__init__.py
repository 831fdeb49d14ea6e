"""Readers and writers. Each knows one file format, and nothing of the database."""

from importlib import import_module

from analyzer._graph.rows import Graph


def read(format: str, data: bytes) -> Graph:
    """Raises UnreadableFile with the rest of a sentence that starts with the file's name."""
    graph: Graph = import_module(f"{__name__}.{format}.reader").read(data)
    return graph
