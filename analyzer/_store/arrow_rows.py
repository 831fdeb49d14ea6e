"""`ArrowRows`, the form in which rows enter DuckDB and cross between processes.

They are built with nanoarrow. PyArrow imports NumPy and pandas, which takes longer than a small command does.
"""

import io
import struct
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import accumulate, chain
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

import nanoarrow as na
from nanoarrow import ipc

if TYPE_CHECKING:
    import duckdb


class ArrowRows:
    """Rows in Arrow's layout, which DuckDB reads without a copy."""

    def __init__(self, source: object) -> None:
        """Takes the rows of anything that speaks Arrow's C interface, such as a DuckDB relation."""
        self._array = na.Array(source)

    @classmethod
    def of_columns(cls, columns: Mapping[str, Sequence[Any]]) -> "ArrowRows":
        """Converts lists of Python values. Each column gets the type that its cells have."""
        arrays = list(map(_array, columns.values()))
        schema = na.struct({name: array.schema for name, array in zip(columns, arrays, strict=True)})
        return cls(na.c_array_from_buffers(schema, len(arrays[0]), [], children=arrays))

    @classmethod
    def of_dicts(cls, rows: Sequence[Mapping[str, Any]]) -> "ArrowRows":
        """Converts one or more rows. The columns are the keys of the first."""
        return cls.of_columns({name: [row.get(name) for row in rows] for name in rows[0]})

    @property
    def column_names(self) -> list[str]:
        return [field.name for field in self._array.schema.fields]

    def columns(self) -> list[list[Any]]:
        return [column.to_pylist() for column in self._array.iter_children()]

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._array.__arrow_c_stream__(requested_schema)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickles the rows as an Arrow stream, which is little more than a copy of their memory."""
        stream = io.BytesIO()
        with ipc.StreamWriter.from_writable(stream) as writer:
            writer.write_stream(self._array)
        return _from_stream, (stream.getvalue(),)


@contextmanager
def incoming(connection: "duckdb.DuckDBPyConnection", rows: object) -> Iterator[None]:
    """Makes `ArrowRows`, or any other Arrow data, readable as the table `_incoming` during the block."""
    connection.register("_incoming", rows)
    yield
    connection.unregister("_incoming")


def _from_stream(stream: bytes) -> ArrowRows:
    with ipc.InputStream.from_readable(stream) as source:
        return ArrowRows(source)


def _array(cells: Sequence[Any]) -> Any:
    """The Arrow array of one column. Values that are no numbers, flags or lists go as text, which DuckDB can cast."""
    # Nearly all large columns are whole numbers or text throughout, and trying that is quicker than checking it.
    with suppress(struct.error, ValueError):
        if cells and type(cells[0]) is int:
            return _integer_array(cells)
        if cells and type(cells[0]) is str:
            return na.c_array(cells, na.large_string())
    types = set(map(type, cells)) - {type(None)}
    if not types:
        return na.c_array_from_buffers(na.null(), len(cells), [])
    if types == {str}:
        return na.c_array(cells, na.large_string())
    for python_type, arrow_type in ((bool, na.bool_), (Integral, na.int64), (Real, na.float64)):
        if all(issubclass(each, python_type) for each in types):
            return na.c_array(cells, arrow_type())
    if all(issubclass(each, list | tuple) for each in types):
        return _list_array(cells)
    return na.c_array([None if cell is None else str(cell) for cell in cells], na.large_string())


def _integer_array(cells: Sequence[int]) -> Any:
    """An Arrow array of whole numbers without a NULL. `struct` packs them six times faster than nanoarrow does."""
    return na.c_array_from_buffers(na.int64(), len(cells), [None, struct.pack(f"{len(cells)}q", *cells)])


def _list_array(cells: Sequence[Sequence[Any] | None]) -> Any:
    """An Arrow array of lists, which nanoarrow makes only from its buffers: null flags, offsets and items."""
    items = _array(list(chain.from_iterable(filter(None, cells))))
    is_valid = na.c_buffer([cell is not None for cell in cells], na.bool_())
    offsets = na.c_buffer([0, *accumulate([len(cell) if cell else 0 for cell in cells])], na.int32())
    return na.c_array_from_buffers(na.list_(items.schema), len(cells), [is_valid, offsets], children=[items])
