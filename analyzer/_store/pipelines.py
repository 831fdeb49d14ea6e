"""Runs a pipeline of the SQL library a stage at a time. queries/graph/stages.sql says what a pipeline is.

Planning is most of what a query costs on small programs, and a stage that is skipped is never planned.
"""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import duckdb

from analyzer._store.library import QUERIES, SEARCH_PATH

_STEP = re.compile(r"(?:Only if (\w+) has rows\.\n)?(?:WITH )?(\w+) AS MATERIALIZED \((.*)\),?$", re.MULTILINE)


class Stage(NamedTuple):
    """One step of a pipeline."""

    only_if: str  # the earlier stage that must have rows for this one to run, or ""
    name: str
    sql: str


def parsed(file: str) -> tuple[list[Stage], str]:
    """The stages and the last query of the pipeline with which `queries/FILE.sql` ends."""
    macro = (QUERIES / f"{file}.sql").read_text(encoding="utf-8").rpartition("CREATE MACRO")[2]
    return [Stage(*step) for step in _STEP.findall(macro)], macro.rpartition("\n\n")[2]


def run(cursor: duckdb.DuckDBPyConnection, file: str, arguments: Mapping[str, Any]) -> duckdb.DuckDBPyConnection:
    """Runs a pipeline with these arguments of its macro. Each stage stays as a TEMP table of the cursor."""
    run_until(cursor, file, arguments, last_stage=None)
    return _execute(cursor, parsed(file)[1], arguments)


def run_until(
    cursor: duckdb.DuckDBPyConnection, file: str, arguments: Mapping[str, Any], last_stage: str | None
) -> None:
    """Runs the stages of a pipeline up to one of them, or all."""
    cursor.execute(f"SET search_path = '{SEARCH_PATH}'")  # where a skipped stage has its empty view
    row_counts: dict[str, int] = {}
    for stage in parsed(file)[0]:
        if not stage.only_if or row_counts.get(stage.only_if):
            made = _execute(cursor, f"CREATE TEMP TABLE {stage.name} AS {stage.sql}", arguments)
            ((row_counts[stage.name],),) = made.fetchall()
        if stage.name == last_stage:
            break


def _execute(cursor: duckdb.DuckDBPyConnection, sql: str, arguments: Mapping[str, Any]) -> duckdb.DuckDBPyConnection:
    used = {name: value for name, value in arguments.items() if re.search(rf"\b{name}\b", sql)}
    return cursor.execute(re.sub(r"\w+", lambda word: "$" * (word[0] in used) + word[0], sql), used)
