"""A comparison from start to end: both models are opened and compared, and the errors are stored."""

import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from analyzer._capture import registry
from analyzer._ingest.history.sightings import Sighting
from analyzer._model.errors import OpgraphError
from analyzer._model.table import TEXT, Table
from analyzer._running import observed_run
from analyzer._running.comparison.live_side import LiveSide
from analyzer._running.comparison.pairing import Pairing
from analyzer._running.comparison.request import Request
from analyzer._running.comparison.side_by_side import SideBySide
from analyzer._running.comparison.sides import SavedSide, Side
from analyzer._running.comparison.summary import summary
from analyzer._running.runtime_process import CannotRun, RuntimeProcess, require_runnable, runtime_of, trains
from analyzer._saving.original import Original
from analyzer._store import runs
from analyzer._store.database import Database

_LAYER_COLUMNS = {"layer": TEXT, "own_error": "float64", "old_seconds": "float64", "new_seconds": "float64"}


def compare(database: Database, models: Sequence[Any], request: Request) -> Table:
    """Compares the old and the new model, each an `Original` or a live one, as `Repository.compare` describes."""
    versions = [observed_run.recorded_version(each) if isinstance(each, Original) else None for each in models]
    with ExitStack() as resources:
        # The folder is private, and goes last, when nothing writes into it any more.
        scratch = Path(resources.enter_context(tempfile.TemporaryDirectory(prefix="opgraph-")))
        comparison = SideBySide(_opened(database, models, request, resources), request)
        pairing = Pairing(resources.enter_context(closing(database.cursor())), comparison.old, comparison.new)
        answer = comparison.answer(pairing, scratch)
    for model, version in zip(models, versions, strict=True):
        if version:
            observed_run.require_unchanged(model, version)
    run = _store(database, (comparison.old, comparison.new), versions, answer)
    rows = Table(_LAYER_COLUMNS, answer.attrs["layers"]) if request.by == "layer" else answer
    return rows.with_attrs(**answer.attrs, run=run, summary=summary(answer.attrs))


def _opened(database: Database, models: Sequence[Any], request: Request, resources: ExitStack) -> list[Side]:
    """The two sides. Saved models of one format share a child process, unless their interpreters differ."""
    sides: list[Side] = []
    processes: dict[tuple[str, Path | None], RuntimeProcess] = {}
    for model, python in zip(models, request.pythons, strict=True):
        if not isinstance(model, Original):
            if python:
                raise OpgraphError("a live model runs in this process, and takes no other interpreter.")
            sides.append(LiveSide(database, registry.to_trace(model, None), model))
            continue
        if not model.graph.outputs or trains(model.graph):
            raise CannotRun(f"{model.program.name} trains, or has no outputs. Compare a slice of it, from `prune -o`.")
        require_runnable(model, python)
        model.format.weights.tensors(model.source.needs)  # which says better than a runtime what is wrong with them
        path = resources.enter_context(observed_run.runnable(model, python))
        if (key := (model.format.name, python)) not in processes:
            process = RuntimeProcess(runtime_of(model, python), request.limits, python)
            processes[key] = resources.enter_context(closing(process))
        sides.append(SavedSide(model, path, processes[key]))
    return sides


def _store(database: Database, sides: Sequence[Side], versions: Sequence[Sighting | None], answer: Table) -> str:
    about = answer.attrs
    header = {name: about[name] for name in ("agree", "is_fed", "sizes")}
    header |= {name: worst(row[name] for row in about["outputs"]) for name, worst in (("error", max), ("cosine", min))}
    for name, side, version in zip(("old", "new"), sides, versions, strict=True):
        header |= {name: side.program.path or side.program.name, f"{name}_sha256": side.program.sha256}
        header |= {
            f"{name}_weights_sha256": version and version.weights_sha256,
            f"{name}_paired": about["paired"][name],
        }
    messages = {(origin["old"], origin["new"]): origin["message"] for origin in about["origins"]}
    rows = answer.without("old_value_id", "new_value_id").rows
    return runs.add_comparison(
        database, header, [row | {"message": messages.get((row["old"], row["new"]))} for row in rows]
    )
