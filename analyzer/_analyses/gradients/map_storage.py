"""Writes a gradient map's links to the tables, and reads them back.

Ids change between readings, so addresses stand in: an op's block and position, and a value's name and version.
"""

from sqlalchemy import select

from analyzer import schema
from analyzer._analyses.gradients.links import Links, OpLink, ValueLink
from analyzer._handles.graph import Block
from analyzer._handles.program import StoredProgram
from analyzer._model.errors import NotFound, OpgraphError
from analyzer._store.database import Database
from analyzer._store.programs import insert_rows

_MAPS, _OPS, _VALUES = schema.gradient_maps, schema.gradient_map_ops, schema.gradient_map_values
_OP_COLUMNS = ("block", "position", "gradient_block", "gradient_position", "role", "reason")
_VALUE_COLUMNS = (
    "name", "version", "gradient_name", "gradient_version", "is_partial", "is_final", "sum_block", "sum_position",
)  # fmt: skip


def save(database: Database, program: StoredProgram, name: str, links: Links, block: Block, replace: bool) -> None:
    ops, values = _op_addresses(database, program.program_id), _value_addresses(database, program.program_id)
    if not values:
        raise NotFound(f"{program.name} was removed from the database, so its gradient map cannot be saved.")
    op_rows = [(*ops[link.op_id], *ops[op_id], link.role, link.reason) for op_id, link in links.ops.items()]
    value_rows = [
        (*values[value], *values[gradient], link.is_partial, link.is_final, *ops[sum_id])
        for value, gradient, link in links.values
        for sum_id in link.summed_by or [None]
    ]
    with database.transaction():
        if not replace and name in names(database):
            raise OpgraphError(f"a gradient map named {name!r} is saved already. Pass `replace=True` to overwrite it.")
        delete(database, name)
        header = {"name": name, "sha256": program.sha256, "block": program.blocks.index(block)}
        insert_rows(database, "gradient_maps", [header])
        for table, columns, rows in (("ops", _OP_COLUMNS, op_rows), ("values", _VALUE_COLUMNS, value_rows)):
            named = [{"map_name": name, **dict(zip(columns, row, strict=True))} for row in rows]
            insert_rows(database, f"gradient_map_{table}", named)


def load(database: Database, program: StoredProgram, name: str) -> Links:
    links = Links()
    ops = {address: op_id for op_id, address in _op_addresses(database, program.program_id).items()}
    values = {address: value_id for value_id, address in _value_addresses(database, program.program_id).items()}
    try:
        for row in database.all(select(*_OPS.c[_OP_COLUMNS]).where(_OPS.c.map_name == name)):
            links.set_op(ops[row[2:4]] or 0, OpLink(ops[row[:2]], *row[4:]))
        for row in database.all(select(*_VALUES.c[_VALUE_COLUMNS]).where(_VALUES.c.map_name == name)):
            value, gradient = values[row[:2]], values[row[2:4]]
            earlier = links.values.forwards(gradient).get(value)
            sums = frozenset(filter(None, [ops[row[6:]], *(earlier.summed_by if earlier else ())]))
            links.values.add(value, gradient, ValueLink(row[4], row[5], sums))
    except KeyError as error:
        raise NotFound(
            f"the gradient map {name!r} refers to {error}, which this reading of {program.name} lacks. "
            "Its links are still in the tables gradient_map_ops and gradient_map_values."
        ) from None
    return links


def names(database: Database) -> list[str]:
    return database.column(select(_MAPS.c.name).order_by(_MAPS.c.name))


def header(database: Database, name: str) -> tuple[str, int | None, int]:
    """The hash of the map's program, its id if it is stored, and the position of the map's block."""
    with_program = _MAPS.outerjoin(schema.programs, _MAPS.c.sha256 == schema.programs.c.sha256)
    columns = select(_MAPS.c.sha256, schema.programs.c.program_id, _MAPS.c.block).select_from(with_program)
    ((sha256, program_id, block),) = database.all(columns.where(_MAPS.c.name == name))
    return sha256, program_id, block


def delete(database: Database, name: str) -> None:
    with database.transaction():
        for key in (_MAPS.c.name, _OPS.c.map_name, _VALUES.c.map_name):
            database.execute(key.table.delete().where(key == name))


def _op_addresses(database: Database, program_id: int) -> dict[int | None, tuple[int | None, ...]]:
    ops, blocks = schema.ops.c, schema.blocks.c
    addresses = select(ops.op_id, blocks.position, ops.position).where(ops.block_id == blocks.block_id)
    rows = database.all(addresses.where(ops.program_id == program_id))
    return {None: (None, None)} | {row[0]: row[1:] for row in rows}


def _value_addresses(database: Database, program_id: int) -> dict[int, tuple[str | int, ...]]:
    values = schema.ssa_values.c
    rows = database.all(select(values.value_id, values.name, values.version).where(values.program_id == program_id))
    return {row[0]: row[1:] for row in rows}
