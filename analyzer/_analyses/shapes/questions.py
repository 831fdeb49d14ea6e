"""What callers ask about shapes: a program's tensors, the sizes that it accepts, and what programs cost."""

import re
from collections.abc import Sequence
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
            others.append(statement.removesuffix("."))
    return [
        f"{names[0]} is {words}"
        if len(names) == 1
        else f"{', '.join(names[:-1])} and {names[-1]} are {words.replace('a multiple', 'multiples', 1)}"
        for words, names in alike.items()
    ] + others


def costs(database: Database, audited: Sequence[Audited], sizes: Sizes, by: By, progress: Progress | None) -> Table:
    """The programs' costs at these sizes, by program, layer or op. `attrs["notes"]` has the caveats."""
    if by not in get_args(By):
        raise OpgraphError(f"`by` must be program, layer or op, not {by!r}.")
    ids = sorted({item.program_id for item in audited})
    with cursor_with_shapes(database, ids, sizes, progress) as cursor:
        files = {"ids": ids, "program_ids": [item.program_id for item in audited], "paths": [p for _, p in audited]}
        totals = Table.of_result(cursor.execute(query("shapes.by_program"), files))
        found = totals if by == "program" else Table.of_result(cursor.execute(query(f"shapes.by_{by}"), files))
        return found.with_attrs(notes=doubts(cursor, ids) + _remarks(totals))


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
        notes.append(f"Not counted, as their cost or their shapes are unknown: {first_few(types, 8)}.")
    return notes


def _remarks(totals: Table) -> list[str]:
    """Notes on why a count of MACs is not a plain number, or is only an estimate."""
    notes = []
    formulas = " ".join(row["formula"] for row in totals.rows if row["macs"] is None)
    names = sorted(set(re.findall(r"[^\W\d][\w.]*", formulas)) - {"min", "max"})
    if open_dims := [name for name in names if "__" not in name]:
        flags = " ".join(f"--dim {name}=N" for name in open_dims[:4])
        notes.append(f"The MACs depend on open dimensions. For a number, give {flags}, or --input NAME=DIMS.")
    elif names:
        notes.append(f"The MACs depend on sizes that only a run can tell: {first_few(names)}.")
    if unsure := sum(totals.column("unsure_bodies")):
        notes.append(
            f"Where a run decides, each branch and the body of each loop counts once: {counted(unsure, 'op')}."
        )
    return notes
