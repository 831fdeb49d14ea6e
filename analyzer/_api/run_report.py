"""Gathers what the page of a run, a comparison or a trace shows."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from analyzer._analyses.shapes.stored import cursor_with_shapes
from analyzer._api.page import Report, graphs
from analyzer._api.program import Program
from analyzer._ingest.files import inputs
from analyzer._model.errors import NotFound, OpgraphError
from analyzer._model.paths import relative
from analyzer._present import run_page
from analyzer._present.run_page import Content, Drawn
from analyzer._running import run_answers
from analyzer._store.database import Database
from analyzer._store.library import query

_ORIGINS_FOLLOWED = 10


def of_run(database: Database, about: Mapping[str, Any], title: str | None) -> Report:
    program_id, path, model = _stored(database, "page.program_of_run", about["run"])
    tensors = run_answers.answer(database, program_id, about["run"], "tensor")
    spreads = {
        value_id: database.column(query("page.spread"), program=program_id, run=about["run"], origin=value_id)
        for value_id in (origin["value_id"] for origin in tensors.attrs["origins"][:_ORIGINS_FOLLOWED])
    }
    stated = set(database.column(query("page.stated_values"), program=program_id))
    content = run_page.of_run(tensors, stated, set(database.column(query("runs.masks"), run=about["run"])), spreads)
    return _report(database, content, title or f"A run of {model}", [_drawn(program_id, path or model)])


def of_comparison(database: Database, about: Mapping[str, Any], title: str | None) -> Report:
    old_id, old, new_id, new = _stored(database, "page.compared_programs", about["run"])
    content = run_page.of_comparison(database.table(query("page.compared_tensors"), run=about["run"]), about)
    sides = [_drawn(old_id, old), _drawn(new_id, new)]
    return _report(database, content, title or " against ".join(side.name for side in sides), sides)


def of_trace(database: Database, program: Program, title: str | None) -> Report:
    parameters = program.gradients()._table("parameters") if program.format == "trace" else None
    if parameters is None or not any(parameters.column("observed")):
        raise OpgraphError(f"{program.name} is no trace of a backward pass, so there are no gradients to show.")
    (run,) = database.column(query("page.latest_run"), program=program.program_id)
    content = run_page.of_trace(
        parameters, database.table(query("runs.origins"), program=program.program_id, run=run).rows
    )
    sides = [Drawn((program.program_id, None), program.name)]
    return _report(database, content, title or f"The gradients of {program.name}", sides, [program.program_id])


def _stored(database: Database, statement: str, run: str) -> tuple[Any, ...]:
    for row in database.all(query(statement), run=run):
        return row
    raise NotFound(f"{database.path} does not hold the run {run} with its models. Run it again.")


def _drawn(program_id: int, path_or_name: str) -> Drawn:
    path = relative(path_or_name, Path.cwd()) if Path(path_or_name).is_absolute() else None
    return Drawn((program_id, path), path or path_or_name)


def _report(
    database: Database, content: Content, title: str, sides: Sequence[Drawn], training: Sequence[int] = ()
) -> Report:
    files = list(dict.fromkeys(side.file for side in sides))
    with cursor_with_shapes(database, sorted({id_ for id_, _ in files if id_ is not None})) as cursor:
        return Report(run_page.render(content, title, sides, graphs(cursor, files, training)), inputs(database))
