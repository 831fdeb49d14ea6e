"""Writes a map's links to the tables and reads them back. Ids change between readings, so addresses stand in."""

from typing import TYPE_CHECKING

from analyzer._errors import NotFound, OpgraphError
from analyzer._gradient_maps.links import Links, OpLink, ValueLink
from analyzer._handles import Block
from analyzer._store.database import Database

if TYPE_CHECKING:
    from analyzer._program import Program

_OP_COLUMNS = ("block", "position", "gradient_block", "gradient_position", "role", "reason")
_VALUE_COLUMNS = (
    "name", "version", "gradient_name", "gradient_version", "is_partial", "is_final", "sum_block", "sum_position",
)  # fmt: skip


def save(program: "Program", name: str, links: Links, block: Block, replace: bool) -> None:
    from analyzer._store.programs import insert_rows

    database = program._database
    ops, values = _op_addresses(program), _value_addresses(program)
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


def load(program: "Program", name: str) -> Links:
    database, links = program._database, Links()
    ops = {address: op_id for op_id, address in _op_addresses(program).items()}
    values = {address: value_id for value_id, address in _value_addresses(program).items()}
    rows = "SELECT {} FROM main.gradient_map_{} WHERE map_name = $name"
    try:
        for row in database.all(rows.format(", ".join(_OP_COLUMNS), "ops"), name=name):
            links.set_op(ops[row[2:4]] or 0, OpLink(ops[row[:2]], *row[4:]))
        for row in database.all(rows.format(", ".join(_VALUE_COLUMNS), "values"), name=name):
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
    return database.column("SELECT name FROM main.gradient_maps ORDER BY name")


def delete(database: Database, name: str) -> None:
    with database.transaction():
        database.execute("DELETE FROM main.gradient_maps WHERE name = $name", name=name)
        database.execute("DELETE FROM main.gradient_map_ops WHERE map_name = $name", name=name)
        database.execute("DELETE FROM main.gradient_map_values WHERE map_name = $name", name=name)


def _op_addresses(program: "Program") -> dict[int | None, tuple[int | None, ...]]:
    rows = program._database.all(
        "SELECT op_id, blocks.position, ops.position FROM main.ops JOIN main.blocks USING (program_id, block_id) "
        "WHERE program_id = $program",
        program=program.program_id,
    )
    return {None: (None, None)} | {row[0]: row[1:] for row in rows}


def _value_addresses(program: "Program") -> dict[int, tuple[str | int, ...]]:
    sql = "SELECT value_id, name, version FROM main.ssa_values WHERE program_id = $program"
    return {row[0]: row[1:] for row in program._database.all(sql, program=program.program_id)}
