"""Converts between a program's ids in a `Graph`, which count from 0, and its ids in the database."""

from typing import NamedTuple

from analyzer._model.table import Row
from analyzer._store.database import Database
from analyzer._store.library import query

_VALUE_COLUMNS = ("value_id", "source_id", "memory_id")


class StoredIds(NamedTuple):
    """Where one program's ids start in the database. They are stored in the graph's order, without gaps."""

    first_op: int
    first_value: int

    @classmethod
    def of(cls, database: Database, program_id: int) -> "StoredIds":
        ((first_op, first_value),) = database.all(query("programs.first_ids"), program=program_id)
        return cls(first_op or 0, first_value or 0)

    def stored_op(self, graph_id: int) -> int:
        return graph_id + self.first_op

    def stored_value(self, graph_id: int) -> int:
        return graph_id + self.first_value

    def graph_op(self, stored_id: int) -> int:
        return stored_id - self.first_op

    def graph_value(self, stored_id: int) -> int:
        return stored_id - self.first_value

    def stored_row(self, row: Row) -> Row:
        """A row with the graph's ids, given the database's."""
        return self._shifted(row, 1)

    def graph_row(self, row: Row) -> Row:
        """A row with the database's ids, given the graph's."""
        return self._shifted(row, -1)

    def _shifted(self, row: Row, sign: int) -> Row:
        firsts = {"op_id": self.first_op} | dict.fromkeys(_VALUE_COLUMNS, self.first_value)
        return row | {name: row[name] + sign * first for name, first in firsts.items() if row.get(name) is not None}
