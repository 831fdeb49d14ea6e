"""Small hashable references to stored blocks, ops and values. Each property asks the database when it is read."""

import json
from dataclasses import dataclass, field
from typing import Any

from analyzer._store.database import Database
from analyzer._store.library import query


@dataclass(frozen=True, slots=True)
class Block:
    """A program's top level, or the body of a branch or a loop."""

    _database: Database = field(repr=False)
    program_id: int
    block_id: int

    @property
    def parent(self) -> "Op | None":
        """The op whose body this is."""
        inner = query("handles.parent_op")
        return next(iter(find_ops(self._database, self.program_id, f"op_id IN ({inner})", id=self.block_id)), None)

    @property
    def ops(self) -> list["Op"]:
        return find_ops(self._database, self.program_id, "block_id = $id", id=self.block_id)

    @property
    def arguments(self) -> list["Value"]:
        condition = "block_id = $id AND origin = 'argument'"
        return find_values(self._database, self.program_id, condition, id=self.block_id)


@dataclass(frozen=True, slots=True)
class Op:
    """A reference to one stored op: a row of `ops`."""

    _database: Database = field(repr=False)
    program_id: int = field(repr=False)
    op_id: int
    block_id: int = field(repr=False)
    position: int = field(repr=False)
    op_type: str
    kind: str = field(repr=False)
    layer: str | None = field(repr=False)
    source: str | None = field(repr=False)

    @property
    def block(self) -> Block:
        return Block(self._database, self.program_id, self.block_id)

    @property
    def parent(self) -> "Op | None":
        """The branch or loop that holds this op."""
        return self.block.parent

    @property
    def bodies(self) -> list[Block]:
        ids = self._database.column(query("handles.bodies"), id=self.op_id)
        return [Block(self._database, self.program_id, block_id) for block_id in ids]

    @property
    def operands(self) -> list["Value"]:
        """The values that the op reads, as the file lists them, repeats included."""
        return listed_values(self._database, self.program_id, "uses", "listing.op_id = $id", id=self.op_id)

    @property
    def results(self) -> list["Value"]:
        """The values that the op writes, as the file lists them."""
        condition = "op_id = $id AND position IS NOT NULL"
        return find_values(self._database, self.program_id, condition, order="position", id=self.op_id)

    @property
    def attributes(self) -> dict[str, Any]:
        rows = self._database.all(
            query("handles.attributes"),
            program=self.program_id,
            id=self.op_id,
        )
        return {name: json.loads(value) for name, value in rows}


@dataclass(frozen=True, slots=True)
class Value:
    """One write of a name: a row of `ssa_values`."""

    _database: Database = field(repr=False)
    program_id: int = field(repr=False)
    value_id: int
    block_id: int = field(repr=False)
    name: str
    version: int
    kind: str | None = field(repr=False)
    dtype: str | None
    shape: tuple[int, ...] | None
    stop_gradient: bool | None = field(repr=False)

    def __str__(self) -> str:
        """The name that picks this very write."""
        return f"{self.name}#{self.version}"

    @property
    def block(self) -> Block:
        return Block(self._database, self.program_id, self.block_id)

    @property
    def producer(self) -> Op | None:
        return next(iter(self._ops_from("ssa_values")), None)

    @property
    def users(self) -> list[Op]:
        """The ops that list it as an operand."""
        return self._ops_from("uses")

    def _ops_from(self, table: str) -> list[Op]:
        inner = f"SELECT op_id FROM main.{table} WHERE program_id = $program AND value_id = $id"
        return find_ops(self._database, self.program_id, f"op_id IN ({inner})", id=self.value_id)


_VALUE_COLUMNS = "v.value_id, v.block_id, v.name, v.version, v.kind, v.dtype, v.shape, v.stop_gradient"


def find_ops(database: Database, program_id: int, condition: str = "true", **parameters: Any) -> list[Op]:
    """A program's ops that meet a SQL condition, in program order.

    `condition` is our own SQL. A user's text goes in `parameters`.
    """
    rows = database.all(
        "SELECT op_id, block_id, position, op_type, kind, layer, source FROM main.ops "
        f"WHERE program_id = $program AND ({condition}) ORDER BY op_id",
        program=program_id,
        **parameters,
    )
    return [Op(database, program_id, *row) for row in rows]


def find_values(
    database: Database, program_id: int, condition: str = "true", order: str = "value_id", **parameters: Any
) -> list[Value]:
    """A program's values that meet a SQL condition, which is given as for `find_ops`."""
    sql = f"main.ssa_values AS v WHERE program_id = $program AND ({condition}) ORDER BY {order}"
    return _values(database, program_id, sql, parameters)


def listed_values(
    database: Database, program_id: int, table: str, condition: str = "true", **parameters: Any
) -> list[Value]:
    """The values that the rows of a table name, in the order of its `position`."""
    sql = (
        f"main.{table} AS listing JOIN main.ssa_values AS v USING (program_id, value_id) "
        f"WHERE program_id = $program AND ({condition}) ORDER BY listing.position"
    )
    return _values(database, program_id, sql, parameters)


def _values(database: Database, program_id: int, source: str, parameters: dict[str, Any]) -> list[Value]:
    rows = database.all(f"SELECT {_VALUE_COLUMNS} FROM {source}", program=program_id, **parameters)
    return [
        Value(
            database,
            program_id,
            id_,
            block,
            name,
            version,
            kind,
            dtype,
            None if shape is None else tuple(shape),
            stops,
        )
        for id_, block, name, version, kind, dtype, shape, stops in rows
    ]
