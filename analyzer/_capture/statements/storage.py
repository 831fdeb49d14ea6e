"""Writes statement programs to the database, and reads them back as they were."""

import hashlib
import json
from collections.abc import Sequence
from typing import Any

from sqlalchemy import select

from analyzer import schema
from analyzer._capture.statements.arguments import Symbol, from_json, to_json
from analyzer._capture.statements.calls import Linker
from analyzer._capture.statements.graph_rows import FORMAT, UNRESOLVED_CALL, Lowering
from analyzer._capture.statements.ir import StatementIR
from analyzer._capture.statements.statement import LayerFacts, Statement, Weight
from analyzer._store.batch import Header, make_batch
from analyzer._store.database import Database
from analyzer._store.library import query
from analyzer._store.programs import add_batches, insert_rows, remove_programs

_HEADS, _STATEMENTS = schema.statement_programs.c, schema.statements.c


def stored_ids(database: Database, names: Sequence[str] | None = None) -> dict[str, int]:
    """The ids of the stored statement programs by name, oldest first: all, or those in `names`.

    A merge can bring a second program of one name, and the newer then has it.
    """
    sql = query("statements.names")
    return dict(database.all(sql, names=names))


def write(database: Database, programs: Sequence[StatementIR], linker: Linker) -> dict[str, int]:
    """Store each in place of whatever had its name. Gives their ids, by name."""
    definitions: dict[str, tuple[dict[str, Any], list[dict[str, Any]]]] = {}
    members = []
    for ir in programs:
        lowered = Lowering(ir, linker)
        definitions |= {name: _rows(part) for name, part in lowered.programs.items() if name not in definitions}
        properties = [(row.name, row.value) for row in lowered.graph.program_properties]
        content = json.dumps([FORMAT, properties, *(definitions[name] for name in lowered.programs)])
        members.append((Header(ir.name, hashlib.sha256(content.encode()).hexdigest(), FORMAT), lowered.graph))
    with database.transaction():
        by_hash = add_batches(database, [make_batch(members)])
        ids = {header.name: by_hash[header.sha256] for header, _ in members}
        stored = set(database.column(select(_HEADS.program_id)))
        new = [({"program_id": id_}, *definitions[name]) for name, id_ in ids.items() if id_ not in stored]
        insert_rows(database, "_statement_programs", [key | head for key, head, _ in new])
        insert_rows(database, "_statements", [key | row for key, _, rows in new for row in rows])
        remove(database, list(ids), keep=list(ids.values()))
    return ids


def remove(database: Database, names: Sequence[str], keep: Sequence[int] = ()) -> None:
    """Remove the statement programs of these names, except those whose id is in `keep`."""
    named = database.column(select(_HEADS.program_id).where(_HEADS.name.in_(names)))
    remove_programs(database, sorted(set(named) - set(keep)))


def read(database: Database, program_id: int, into: StatementIR) -> None:
    """Fill the empty program `into` from the database."""
    head = select(_HEADS.inputs, _HEADS.outputs, _HEADS.metas).where(_HEADS.program_id == program_id)
    ((inputs, outputs, metas),) = database.all(head)
    into._inputs, into._outputs = list(map(Symbol, inputs)), list(map(Symbol, outputs))
    into._metas = from_json(metas)
    facts = schema.program_properties.c
    stated = select(facts.name, facts.value).where(facts.program_id == program_id, facts.name != UNRESOLVED_CALL)
    into._properties = sorted(database.all(stated))
    columns = select(*_STATEMENTS["type", "name", "args", "kwargs", "outputs", "stack", "contexts", "layer"])
    rows = database.all(columns.where(_STATEMENTS.program_id == program_id).order_by(_STATEMENTS.position))
    into._statements = [_statement(*row) for row in rows]


def free_inputs(database: Database, ir: StatementIR) -> list[Symbol]:
    """The symbols that a program reads before any statement writes them.

    The statements go in as a parameter, so this works for a copy that is not stored, and read-only.
    """
    names = database.column(
        query("programs.free_symbols"),
        rows=json.dumps([_mentions(*numbered) for numbered in enumerate(ir._statements)]),
    )
    return list(map(Symbol, names))


def _rows(ir: StatementIR) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """A program's row of `_statement_programs`, and its rows of `_statements`."""
    head = {"name": ir.name, "inputs": _names(ir._inputs), "outputs": _names(ir._outputs), "metas": to_json(ir._metas)}
    return head, [
        {
            **_mentions(position, statement),
            "type": statement.type,
            "name": statement.name,
            "args": to_json(list(statement.args)),
            "kwargs": to_json(statement.kwargs),
            "outputs": to_json(statement.outputs),
            "stack": list(statement.stack),
            "contexts": list(statement.contexts),
            "layer": to_json(statement._facts) if statement._facts.name else None,
        }
        for position, statement in enumerate(ir._statements)
    ]


def _mentions(position: int, statement: Statement) -> dict[str, Any]:
    return {"position": position, "reads": _names(statement.reads), "writes": _names(statement.writes)}


def _names(symbols: Sequence[Symbol]) -> list[str]:
    return [symbol.name for symbol in symbols]


def _statement(
    type_: str,
    name: str,
    args: str,
    kwargs: str,
    outputs: str,
    stack: list[str],
    contexts: list[str],
    layer: str | None,
) -> Statement:
    layer_name, training, weights = from_json(layer) if layer else LayerFacts()
    facts = LayerFacts(layer_name, training, tuple(Weight(*weight) for weight in weights))
    return Statement(
        type_, name, tuple(from_json(args)), from_json(kwargs), from_json(outputs), tuple(stack), tuple(contexts), facts
    )
