"""What callers ask about shapes: a program's tensors, the sizes that it accepts, and what programs cost."""

import re
from collections.abc import Iterable, Sequence
from typing import Literal, get_args

import duckdb

from analyzer._analyses.program_selection import Audited
from analyzer._analyses.shapes.stored import cursor_with_shapes
from analyzer._model.arguments import Progress
from analyzer._model.errors import OpgraphError
from analyzer._model.sizes import Sizes
from analyzer._model.table import Table
from analyzer._model.text import counted, first_few
from analyzer._store.database import Database
from analyzer._store.library import query

By = Literal["program", "layer", "op"]
_SUM = r"(?P<sum>[\w.]+(?:\+[\w.]+)+)"
# The limits that `relations` takes for a total and its parts, each with what else it allows.
_TOTALS = {
    rf"(?P<total>[\w.]+) broadcasts with {_SUM}": "is 1",
    rf"(?P<total>[\w.]+) is at most {_SUM}": "is less",
    rf"{_SUM} is at most (?P<total>[^\W\d][\w.]*)": "is more",
}


def shapes(database: Database, program_id: int, sizes: Sizes) -> Table:
    """A program's tensors, as inferred at these sizes. `attrs["notes"]` says if an op fails at them.

    It also says if the file states another shape for a tensor.
    """
    with cursor_with_shapes(database, [program_id], sizes) as cursor:
        tensors = Table.of_result(cursor.execute(query("shapes.of_program"), {"program": program_id}))
        return tensors.with_attrs(notes=_failures(cursor, [program_id]))


def accepted_sizes(database: Database, program_id: int) -> list[str]:
    """Sentences on the input sizes that a program accepts. Dimensions with the same limit share a sentence."""
    with cursor_with_shapes(database, [program_id]) as cursor:
        rows = cursor.execute(query("shapes.limits"), {"ids": [program_id]}).fetchall()
    alike: dict[str, list[str]] = {}
    others = []
    for _, verdict, statement, subject in rows:
        if verdict == "limit" and subject:
            alike.setdefault(statement.removeprefix(f"{subject} is "), []).append(subject)
        elif verdict in ("limit", "frozen", "fails"):
            others.append(_as_total(statement) or statement.removesuffix("."))
    return [
        f"{names[0]} is {words}"
        if len(names) == 1
        else f"{', '.join(names[:-1])} and {names[-1]} are {words.replace('a multiple', 'multiples', 1)}"
        for words, names in alike.items()
    ] + others


def _as_total(statement: str) -> str | None:
    """Words a limit as `total = past + length` if it is about a total and its parts."""
    for pattern, otherwise in _TOTALS.items():
        if (found := re.fullmatch(pattern, statement)) and not found["sum"].rpartition("+")[2].isdigit():
            return f"{found['total']} = {found['sum'].replace('+', ' + ')}, or {otherwise}"
    return None


def costs(database: Database, audited: Sequence[Audited], sizes: Sizes, by: By, progress: Progress | None) -> Table:
    """The programs' costs at these sizes, by program, layer or op. `attrs["notes"]` has the caveats."""
    if by not in get_args(By):
        raise OpgraphError(f"`by` must be program, layer or op, not {by!r}.")
    ids = sorted({item.program_id for item in audited})
    with cursor_with_shapes(database, ids, sizes, progress) as cursor:
        files = {"ids": ids, "program_ids": [item.program_id for item in audited], "paths": [p for _, p in audited]}
        totals = Table.of_result(cursor.execute(query("shapes.by_program"), files))
        found = totals if by == "program" else Table.of_result(cursor.execute(query(f"shapes.by_{by}"), files))
        return found.with_attrs(notes=doubts(cursor, ids) + _remarks(totals) + _about_peaks(cursor, ids, totals))


def _failures(cursor: duckdb.DuckDBPyConnection, program_ids: list[int]) -> list[str]:
    """Notes on the first op that fails, and on the first whose result the file states otherwise."""
    rows = cursor.execute(query("shapes.limits"), {"ids": program_ids}).fetchall()
    first = {verdict: statement for _, verdict, statement, _ in reversed(rows)}
    openings = {"fails": "It fails at these sizes, so what follows is unknown: ", "contradicts file": ""}
    return [opening + first[verdict] for verdict, opening in openings.items() if verdict in first]


def doubts(cursor: duckdb.DuckDBPyConnection, program_ids: list[int]) -> list[str]:
    """Notes on what the costs leave out."""
    notes = _failures(cursor, program_ids)
    if types := [name for (name,) in cursor.execute(query("shapes.uncounted_types"), {"ids": program_ids}).fetchall()]:
        cause = "" if notes else _first_loss(cursor, program_ids)
        notes.append(f"Not counted, as their cost or their shapes are unknown: {first_few(types, 8)}. {cause}".strip())
    return notes


def _first_loss(cursor: duckdb.DuckDBPyConnection, program_ids: list[int]) -> str:
    """A sentence on where a shape or a dtype first becomes unknown. It is empty if none does."""
    for op_type, name, lacks_shape in cursor.execute(query("shapes.first_lost"), {"ids": program_ids}).fetchall():
        where = f"{name}, which {op_type} gives" if op_type else name
        return f"The first unknown {'shape' if lacks_shape else 'dtype'} is that of {where}."
    return ""


def _about_peaks(cursor: duckdb.DuckDBPyConnection, program_ids: list[int], totals: Table) -> list[str]:
    """A note on why `peak_bytes` is unknown, unless it is for the same open sizes as the MACs."""
    blank = [row for row in totals.rows if row["peak_bytes"] is None]
    if not blank or _failures(cursor, program_ids):
        return []
    ids = [row["program_id"] for row in blank]
    if cause := _first_loss(cursor, ids):
        return [f"peak_bytes is unknown. {cause}"]
    names = _names_in(dim for (dim,) in cursor.execute(query("shapes.open_sizes"), {"ids": ids}).fetchall())
    others = [name for name in names if name not in _names_in(row["formula"] for row in blank)]
    return [_how_to_give(others, "peak_bytes depends")] if others else []


def _names_in(formulas: Iterable[str]) -> list[str]:
    return sorted(set(re.findall(r"[^\W\d][\w.]*", " ".join(formulas))) - {"min", "max"})


def _how_to_give(names: list[str], opening: str) -> str:
    """A note that a figure depends on these names, with the options that give them. Those of the inputs come first."""
    open_dims = [name for name in names if "__" not in name]
    flags = " ".join(f"--dim {name}=N" for name in (open_dims or names)[:4])
    if open_dims:
        return f"{opening} on open dimensions. For a number, give {flags}, or --input NAME=DIMS."
    return f"{opening} on sizes that only a run can tell: {first_few(names)}. For a number, give them, as in {flags}."


def _remarks(totals: Table) -> list[str]:
    """Notes on why a count of MACs is not a plain number, or is only an estimate."""
    names = _names_in(row["formula"] for row in totals.rows if row["macs"] is None)
    notes = [_how_to_give(names, "The MACs depend")] if names else []
    if unsure := sum(totals.column("unsure_bodies")):
        notes.append(
            f"Where a run decides, each branch and the body of each loop counts once: {counted(unsure, 'op')}."
        )
    return notes
