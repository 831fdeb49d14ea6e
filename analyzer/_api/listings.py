"""The rows that commands print, where no method of the library gives them as a `Table`."""

from collections.abc import Sequence
from itertools import compress

from analyzer._api.edited import Edited
from analyzer._api.program import Program
from analyzer._api.repository import Repository
from analyzer._api.results import Gradients, Slice
from analyzer._api.split import Split
from analyzer._handles.graph import Block, Op
from analyzer._model.errors import NotFound, close_matches
from analyzer._model.findings import Finding
from analyzer._model.table import Table
from analyzer._store.database import Rows
from analyzer._store.library import definitions, glossary, query


def kept_ops(part: Slice) -> Table:
    return part._ops


def gradient_table(gradients: Gradients, name: str) -> Table:
    """The rows of the frame of `Gradients` that has this name."""
    return gradients._table(name)


def changes(edited: Edited) -> Table:
    return edited._change_table()


def stages(split: Split) -> Table:
    return split._stage_table()


def fixable(repository: Repository, findings: Table) -> list[Finding]:
    """Those of the findings that a fix would mend."""
    return list(compress(findings.rows, repository._are_fixable(findings)))


def programs(repository: Repository, is_brief: bool, where: Sequence[str]) -> Rows:
    brief = "program_id, name, sha256[:12] AS sha256, format, version, ops, parameters, parameter_bytes"
    sql = f"SELECT {brief if is_brief else '*'} FROM ({query('listings.summaries')})"
    return repository.rows(sql, [repository._labelled_programs(where)])


def unreadable_files(repository: Repository) -> Rows:
    return repository.rows(query("listings.unreadable_files"))


def ops(repository: Repository, program: Program) -> Rows:
    return repository._rows_about(program.program_id, query("listings.ops"))


def summary(repository: Repository, program: Program) -> Rows:
    return repository._rows_about(program.program_id, query("listings.summary"))


def interface(repository: Repository, program: Program) -> Rows:
    shape = "coalesce('[' || array_to_string(dims, ', ') || ']', shape::VARCHAR) AS shape"
    sql = f"SELECT side, name, value, dtype, {shape} FROM interfaces WHERE program_id = ? ORDER BY side, position"
    return repository._rows_about(program.program_id, sql)


def block(repository: Repository, program: Program, index: int) -> Block:
    """The program's block that has this index in the file."""
    rows = repository._rows_about(program.program_id, query("listings.block_positions"))
    indexes = [position for (position,) in rows.rows]
    if index not in indexes:
        raise NotFound(f"{program.name} has no block {index}. Its last is {indexes[-1]}.")
    return program.blocks[indexes.index(index)]


def objects(repository: Repository) -> Rows:
    """Each table, view and macro, with the first paragraph of its description and the question that it answers."""
    columns, rows = repository.rows(query("listings.documentation_by_name"))
    found = {name: (name, type_, " ".join((about or "").split("\n\n")[0].split())) for name, type_, about in rows}
    questions = {name: question for question, names in glossary()["questions"].items() for name in names}
    questions |= dict.fromkeys((name for name in found if name not in questions), "Your own")
    return Rows([*columns, "question"], [(*found[name], question) for name, question in questions.items()])


def described(repository: Repository, name: str) -> tuple[str, Rows]:
    """The description and the columns of a table, view or macro."""
    about = {known: text for known, _, text in repository.rows(query("listings.documentation")).rows}
    if name not in about:
        raise NotFound(f"there is no table, view or macro named {name!r}.{close_matches(name, about)}")
    calls = [
        definition.signature for definition in definitions() if definition.name == name and definition.type != "VIEW"
    ]
    return "\n\n".join([*calls, about[name] or ""]), repository.rows(query("store.columns_of"), {"name": name})


def op_facts(repository: Repository, op: Op) -> Rows:
    """The rows that describe one op: what it is, reads and writes, and every argument."""
    rows: list[tuple[object, ...]] = [("op", key, getattr(op, key)) for key in ("op_type", "kind", "layer", "source")]
    operands = query("listings.operands_of_op")
    for role, *facts in repository._rows_about(op.program_id, operands, op.op_id).rows:
        rows.append(("operand", role, " ".join(str(fact) for fact in facts if fact is not None)))
    rows += [("result", value.name, f"{value.dtype} {value.shape and list(value.shape)}") for value in op.results]
    arguments = query("listings.arguments_of_op")
    return Rows(["part", "name", "value"], rows + repository._rows_about(op.program_id, arguments, op.op_id).rows)
