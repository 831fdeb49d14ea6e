"""The rows of many programs as Arrow tables, which is how they cross processes and enter DuckDB."""

import typing
from collections.abc import Sequence
from typing import Any, NamedTuple

from analyzer._model.rows import ROW_TYPES, Graph, ValueType
from analyzer._store.arrow_rows import ArrowRows

# For each kind of id, the list in a Graph that has one row for each such id.
ID_LISTS = {"block_id": "blocks", "op_id": "ops", "value_id": "ssa_values"}


class Header(NamedTuple):
    """A row of `programs`, less its id."""

    name: str
    sha256: str
    format: str
    version: str | None = None
    size_bytes: int | None = None
    origin_sha256: str | None = None


class Batch(NamedTuple):
    """Several programs ready to be inserted: a header and id counts for each, and the rows of all by table."""

    headers: list[Header]
    id_counts: list[dict[str, int]]
    tables: dict[str, ArrowRows]  # ids count from 0 in each program, and `member` indexes `headers`


def table_of(name: str) -> str:
    """The table that a field of `Graph` is stored in. Internal tables have an underscore before the name."""
    return f"_{name}" if name in ("attribute_sets", "defect_checks") else name


def make_batch(programs: Sequence[tuple[Header, Graph]]) -> Batch:
    graphs = [graph for _, graph in programs]
    tables = {}
    for name, row_type in ROW_TYPES.items():
        cells: list[Any] = []
        members: list[int] = []
        for member, graph in enumerate(graphs):
            graph_rows = getattr(graph, name)
            cells += graph_rows.cells
            members += [member] * len(graph_rows)
        if cells:
            tables[table_of(name)] = ArrowRows.of_columns({"member": members, **_columns(cells, row_type)})
    return Batch([header for header, _ in programs], [_id_counts(graph) for graph in graphs], tables)


def _id_counts(graph: Graph) -> dict[str, int]:
    """How many ids of each kind a graph takes up."""
    counts = {column: len(getattr(graph, name)) for column, name in ID_LISTS.items()}
    return counts | {"attribute_set_id": max(graph.ops.column("attribute_set_id"), default=-1) + 1}


def _columns(row_after_row: list[Any], row_type: type) -> dict[str, Sequence[Any]]:
    """Splits the cells of all rows, given as one flat list, into columns. A value's type becomes three."""
    columns: dict[str, Sequence[Any]] = {}
    hints = typing.get_type_hints(row_type)
    for place, (name, hint) in enumerate(hints.items()):
        cells = row_after_row[place :: len(hints)]
        if hint is ValueType:
            columns |= zip(ValueType._fields, zip(*cells, strict=True), strict=True)
        else:
            columns[name] = cells
    return columns
