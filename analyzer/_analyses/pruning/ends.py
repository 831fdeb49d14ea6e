"""Resolves the names that bound a slice, and refuses those that cannot."""

from typing import NamedTuple

from analyzer._handles.graph import Value, find_ops, find_values
from analyzer._handles.program import StoredProgram
from analyzer._model.errors import NotFound, OpgraphError
from analyzer._model.text import first_few
from analyzer._store.database import Database
from analyzer._store.library import query

_LAYER = "layer:"


class Target(NamedTuple):
    """A value that a slice must compute, and the op that fetches it if there is one."""

    value: Value
    name: str | None = None  # if it is one of the program's outputs
    fetch_id: int | None = None


def targets(database: Database, program: StoredProgram, given: list[str | Value]) -> list[Target]:
    """Resolve the names that a slice ends at. With none, it ends at the program's own outputs."""
    sql = query("pruning.output_ops")
    names = database.all(sql, program=program.program_id)
    outputs = [Target(value, *named) for value, named in zip(program.outputs, names, strict=True)]
    if not given:
        if not outputs:
            raise OpgraphError(
                f"{program.name} declares no outputs, so say what to keep with --to. "
                "`opgraph show PROGRAM --values` lists its values."
            )
        return outputs
    chosen = []
    for name in given:
        for value in at_top_level(database, program, name):
            same = [output for output in outputs if output.value == value]
            chosen.append(next((output for output in same if output.name == name), same[0] if same else Target(value)))
    return list(dict.fromkeys(chosen))


def at_top_level(database: Database, program: StoredProgram, name: str | Value, is_source: bool = False) -> list[Value]:
    """Resolve a name to values of the top-level block.

    If no value has that name, it may be a glob pattern, or `layer:` and a layer. A layer stands for the tensors that
    leave it or, with `is_source`, for those that enter it.
    """
    try:
        return [_at_top_level(database, program, program.value(name))]
    except NotFound:
        if not isinstance(name, str) or not (name.startswith(_LAYER) or set(name) & set("*?[")):
            raise
    chosen = {"program": program.program_id}
    if name.startswith(_LAYER):
        ids = database.column(query("pruning.layer_ends"), layer=name[len(_LAYER) :], entering=is_source, **chosen)
    else:
        ids = database.column(query("pruning.matching"), pattern=name, **chosen)
    if not ids:
        raise NotFound(f"no tensor at the top level of {program.name} matches {name!r}. `opgraph shapes` lists them.")
    return find_values(database, program.program_id, "value_id IN (SELECT unnest($ids))", "value_id", ids=ids)


def _at_top_level(database: Database, program: StoredProgram, value: Value) -> Value:
    """Return the value if it is at the top level, and otherwise raise an error that says what to choose instead."""
    if (producer := value.producer) and producer.kind == "fetch":  # its result stands for what it fetches
        value = producer.operands[0]
    if value.block == program.blocks[0]:
        return value
    around = query("pruning.ops_around_block")
    outermost = (
        f"op_id IN (SELECT op_id FROM ({around}) WHERE outer_block_id IN "
        "(SELECT block_id FROM main.blocks WHERE program_id = $program AND parent_op_id IS NULL))"
    )
    outer = next(iter(find_ops(database, program.program_id, outermost, id=value.block_id)), None)
    if outer is None:
        raise OpgraphError(f"{value} is in a block that no op of {program.name} runs. Choose a top-level value.")
    results = [str(result) for result in outer.results if result.kind != "scope"]
    raise OpgraphError(
        f"{value} is inside the body of a {outer.op_type} op, where it may be written many times or never. "
        "Choose a value before that op, or "
        + (f"one of its results: {first_few(results)}." if results else "after it.")
    )
