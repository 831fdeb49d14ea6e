"""What callers ask about shapes: a program's tensors, the sizes that it accepts, and what programs cost."""

import re
from collections.abc import Sequence
from typing import Literal, get_args

import duckdb
import pandas as pd
import pyarrow as pa

from analyzer._analyses.program_selection import Audited
from analyzer._analyses.shapes.stored import cursor_with_shapes
from analyzer._model.arguments import Progress
from analyzer._model.errors import OpgraphError
from analyzer._model.sizes import Sizes
from analyzer._model.text import counted, first_few
from analyzer._store.database import Database
from analyzer._store.library import query

By = Literal["program", "layer", "op"]


def shapes(database: Database, program_id: int, sizes: Sizes) -> "pd.DataFrame":
    """A frame of a program's inferred tensors at these sizes. `attrs["notes"]` says if an op fails at them."""
    with cursor_with_shapes(database, [program_id], sizes) as cursor:
        frame = cursor.execute(query("shapes.of_program"), {"program": program_id}).df()
        frame["dims"] = [None if dims is None or dims is pd.NA else dims.tolist() for dims in frame["dims"]]
        frame.attrs["notes"] = _failures(cursor, [program_id])
    return frame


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


def costs(
    database: Database, audited: Sequence[Audited], sizes: Sizes, by: By, progress: Progress | None
) -> "pd.DataFrame":
    """A frame of the programs' costs at these sizes, by program, layer or op. `attrs["notes"]` has the caveats."""
    if by not in get_args(By):
        raise OpgraphError(f"`by` must be program, layer or op, not {by!r}.")
    ids = sorted({item.program_id for item in audited})
    with cursor_with_shapes(database, ids, sizes, progress) as cursor:
        columns = [
            pa.array([item.program_id for item in audited], pa.int32()),
            pa.array([item.path for item in audited], pa.string()),
        ]
        cursor.register("_incoming", pa.table(columns, ["program_id", "path"]))
        totals = cursor.execute(query("shapes.by_program"), {"ids": ids}).df()
        frame = totals if by == "program" else cursor.execute(query(f"shapes.by_{by}"), {"ids": ids}).df()
        frame.attrs["notes"] = doubts(cursor, ids) + _remarks(totals)
    return frame


def _failures(cursor: duckdb.DuckDBPyConnection, program_ids: list[int]) -> list[str]:
    rows = cursor.execute(query("shapes.limits"), {"ids": program_ids}).fetchall()
    statements = [statement for _, verdict, statement, _ in rows if verdict == "fails"]
    return [f"It fails at these sizes, so what follows is unknown: {statements[0]}"] if statements else []


def doubts(cursor: duckdb.DuckDBPyConnection, program_ids: list[int]) -> list[str]:
    """Notes on what the costs leave out."""
    notes = _failures(cursor, program_ids)
    if types := [name for (name,) in cursor.execute(query("shapes.uncounted_types"), {"ids": program_ids}).fetchall()]:
        notes.append(f"Not counted, as their cost or their shapes are unknown: {first_few(types, 8)}.")
    return notes


def _remarks(totals: "pd.DataFrame") -> list[str]:
    """Notes on why a count of MACs is not a plain number, or is only an estimate."""
    notes = []
    formulas = " ".join(totals["formula"][totals["macs"].isna()])
    names = sorted(set(re.findall(r"[^\W\d][\w.]*", formulas)) - {"min", "max"})
    if open_dims := [name for name in names if "__" not in name]:
        flags = " ".join(f"--dim {name}=N" for name in open_dims[:4])
        notes.append(f"The MACs depend on open dimensions. For a number, give {flags}, or --input NAME=DIMS.")
    elif names:
        notes.append(f"The MACs depend on sizes that only a run can tell: {first_few(names)}.")
    if unsure := int(totals["unsure_bodies"].sum()):
        notes.append(
            f"Where a run decides, each branch and the body of each loop counts once: {counted(unsure, 'op')}."
        )
    return notes
