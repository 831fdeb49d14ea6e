"""Writes statement programs to the database, and reads them back as they were."""

import hashlib
import json
from collections.abc import Sequence
from typing import Any

from analyzer._statements.arguments import Symbol, from_json, to_json
from analyzer._statements.calls import Linker
from analyzer._statements.ir import StatementIR
from analyzer._statements.lowering import FORMAT, UNRESOLVED_CALL, Lowering
from analyzer._statements.statement import LayerFacts, Statement, Weight
from analyzer._store.database import Database


def stored_ids(database: Database, names: Sequence[str] | None = None) -> dict[str, int]:
    """Oldest first. A merge can bring a second program of one name, and the newer then has it."""
    sql = "FROM main._statement_names WHERE $names IS NULL OR list_contains($names, name) ORDER BY program_id"
    return dict(database.all(sql, names=names))


def write(database: Database, programs: Sequence[StatementIR], linker: Linker) -> dict[str, int]:
    """Store each in place of whatever had its name. Gives their ids, by name."""
    from analyzer._store.batch import Header, make_batch
    from analyzer._store.programs import add_batch, insert_rows

    definitions: dict[str, tuple[dict[str, Any], list[dict[str, Any]]]] = {}
    members = []
    for ir in programs:
        lowered = Lowering(ir, linker)
        definitions |= {name: _rows(part) for name, part in lowered.programs.items() if name not in definitions}
        properties = [(row.name, row.value) for row in lowered.graph.program_properties]
        content = json.dumps([FORMAT, properties, *(definitions[name] for name in lowered.programs)])
        members.append((Header(ir.name, hashlib.sha256(content.encode()).hexdigest(), FORMAT), lowered.graph))
    with database.transaction():
        by_hash = add_batch(database, make_batch(members))
        ids = {header.name: by_hash[header.sha256] for header, _ in members}
        stored = set(database.column("SELECT program_id FROM main._statement_programs"))
        new = [({"program_id": id_}, *definitions[name]) for name, id_ in ids.items() if id_ not in stored]
        insert_rows(database, "_statement_programs", [key | head for key, head, _ in new])
        insert_rows(database, "_statements", [key | row for key, _, rows in new for row in rows])
        remove(database, list(ids), keep=list(ids.values()))
    return ids


def remove(database: Database, names: Sequence[str], keep: Sequence[int] = ()) -> None:
    from analyzer._store.programs import remove_programs

    sql = "SELECT program_id FROM main._statement_programs WHERE list_contains($names, name)"
    remove_programs(database, sorted(set(database.column(sql, names=names)) - set(keep)))


def read(database: Database, program_id: int, into: StatementIR) -> None:
    ((inputs, outputs, metas),) = database.all(
        "SELECT inputs, outputs, metas FROM main._statement_programs WHERE program_id = $id", id=program_id
    )
    into._inputs, into._outputs = list(map(Symbol, inputs)), list(map(Symbol, outputs))
    into._metas = from_json(metas)
    into._properties = database.all(
        "SELECT name, value FROM main.program_properties WHERE program_id = $id AND name <> $derived ORDER BY ALL",
        id=program_id,
        derived=UNRESOLVED_CALL,
    )
    rows = database.all(
        "SELECT type, name, args, kwargs, outputs, stack, contexts, layer FROM main._statements "
        "WHERE program_id = $id ORDER BY position",
        id=program_id,
    )
    into._statements = [_statement(*row) for row in rows]


def free_inputs(database: Database, ir: StatementIR) -> list[Symbol]:
    """The statements go in as a parameter, so this works for a copy that is not stored, and read-only."""
    names = database.column(
        """
        WITH given AS (
            SELECT 0 AS program_id, unnest(
                from_json($rows, '[{"position": "INTEGER", "reads": ["TEXT"], "writes": ["TEXT"]}]'), recursive := true
            )
        )
        SELECT name FROM _free_symbols('given') ORDER BY position
        """,
        rows=json.dumps([_mentions(*numbered) for numbered in enumerate(ir._statements)]),
    )
    return list(map(Symbol, names))


def _rows(ir: StatementIR) -> tuple[dict[str, Any], list[dict[str, Any]]]:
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
