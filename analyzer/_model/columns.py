"""`Columns`, which holds the rows of one table of a program."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any, Self, TypeVar, overload

from msgspec import Struct
from msgspec.structs import astuple

Row = TypeVar("Row", bound=Struct)


class Columns(Sequence[Row]):
    """The rows of one table, kept as bare cells so that whole columns can be handed to the database.

    Indexing and iterating give row objects. They are frozen copies, so a row is changed only with `update`.

    All cells are in one list, row after row, and a column is a slice of it. Adding a row is then one operation,
    where a list for each column would take one for each cell.
    """

    __slots__ = ("_row_type", "_width", "cells")

    def __init__(self, row_type: type[Row], rows: Iterable[Row] = ()) -> None:
        self._row_type, self._width = row_type, len(row_type.__struct_fields__)
        self.cells: list[Any] = []
        self.extend(rows)

    def append(self, row: Row) -> None:
        self.cells += astuple(row)

    def extend(self, rows: Iterable[Row]) -> None:
        self.cells += chain.from_iterable(map(astuple, rows))

    def __iadd__(self, rows: Iterable[Row]) -> Self:
        self.extend(rows)
        return self

    def column(self, name: str, start: int = 0) -> list[Any]:
        """The cells of one column, from the row `start` on."""
        return self.cells[start * self._width + self._row_type.__struct_fields__.index(name) :: self._width]

    def update(self, index: int, /, **changes: Any) -> Row:
        """Changes some cells of one row, and returns the row as it is then."""
        start, names = index * self._width, self._row_type.__struct_fields__
        for name, cell in changes.items():
            self.cells[start + names.index(name)] = cell
        return self._row_type(*self.cells[start : start + self._width])

    def __len__(self) -> int:
        return len(self.cells) // self._width

    def __iter__(self) -> Iterator[Row]:
        # Every argument draws from the one iterator, so each call takes the cells of the next row.
        return map(self._row_type, *[iter(self.cells)] * self._width)

    @overload
    def __getitem__(self, index: int) -> Row: ...

    @overload
    def __getitem__(self, index: slice) -> list[Row]: ...

    def __getitem__(self, index: int | slice) -> Row | list[Row]:
        if isinstance(index, slice):
            return [self[each] for each in range(*index.indices(len(self)))]
        start = index * self._width
        if not (cells := self.cells[start : start + self._width or None]):
            raise IndexError(index)
        return self._row_type(*cells)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Columns) and self.cells == other.cells

    def __repr__(self) -> str:
        return repr(list(self))
