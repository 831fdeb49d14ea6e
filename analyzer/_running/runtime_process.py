"""Has the real runtime run some models, in a child process and under a time limit."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from analyzer._audit.single_program import findings_of
from analyzer._model import archives
from analyzer._model.edit import Edit
from analyzer._model.errors import OpgraphError
from analyzer._model.rows import Graph
from analyzer._saving import model_files
from analyzer._saving.original import Original

MAX_SECONDS = 600
Array = NDArray[Any]


class Run(NamedTuple):
    """One run of a model.

    A job's arrays are stored under keys. `feeds` maps each input's name to the key that it reads, and `results` has the
    key to store each output under.
    """

    path: Path
    feeds: Mapping[str, str]
    results: Sequence[str]


class Chain(NamedTuple):
    """Runs that follow each other, as stages do. Chains with one seed draw the same random numbers."""

    runs: Sequence[Run]
    seed: int


class Failure(NamedTuple):
    """Why the model at `path` did not load or did not run."""

    path: Path
    is_loaded: bool  # if so, it failed on its inputs
    cause: str


def require_runnable(original: Original) -> None:
    """Raise unless the format's runtime is installed and the model is safe to run."""
    runtime = original.format.runtime
    if not runtime or not find_spec(runtime):
        raise OpgraphError(f"nothing was verified: that needs {runtime or 'a runtime'}, which is not installed.")
    findings = findings_of(original.database, original.program, ["file-access", "process-bound-op"]).rows
    if error := next((finding for finding in findings if finding["severity"] == "error"), None):
        raise OpgraphError(f"nothing was verified: the model is not safe to run. {error['rule']}: {error['message']}")


def runs_as_it_is(original: Original) -> bool:
    """Whether the original can run without being copied, as its files lie where a runtime looks for them."""
    source = original.source
    return original.format.runs_in_place(source) and not source.weights and not archives.archive_of(source.path)


def trains(graph: Graph) -> bool:
    """Whether the program has an optimizer op, so that a run changes its weights."""
    return any(op.category == "optimizer" for op in graph.ops)


def copy_of(original: Original, folder: Path, value_ids: Sequence[int]) -> Path:
    """Write a copy of the original into `folder`, with these values as its outputs, and return its path.

    It keeps all its ops, except that a training program ends after the last of those values.
    """
    graph = original.graph
    whole = Edit({op.op_id for op in graph.ops if op.category != "output"}, set(range(len(graph.ssa_values))))
    if trains(graph):
        _end_after(whole, graph, value_ids)
    whole.inputs = [original.end(end.value_id, end.name) for end in graph.inputs]
    whole.outputs = list(map(original.end, value_ids))
    return model_files.save(original, whole, folder / "whole").files[0]


def _end_after(edit: Edit, graph: Graph, value_ids: Sequence[int]) -> None:
    """Drop from the edit the ops after the last of these values, and the state that only they read.

    A checkpoint may lack the optimizer's state.
    """
    last = max(graph.ssa_values[value_id].op_id or 0 for value_id in value_ids)
    end = next((op.op_id for op in graph.ops[last + 1 :] if not op.block_id), len(graph.ops))
    read = {use.value_id for uses in (graph.uses, graph.implicit_uses) for use in uses if use.op_id < end}
    unread = {weight.value_id for weight in graph.parameters} - read - set(value_ids)
    edit.ops = {op_id for op_id in edit.ops if op_id < end} - {graph.ssa_values[value].op_id for value in unread}
    edit.values -= unread


def execute(
    original: Original, chains: Sequence[Chain], given: Mapping[str, Array]
) -> tuple[dict[str, Array], dict[int, Failure]]:
    """Run the chains in one child process, on the arrays in `given`.

    Returns the results by key, and the failures by the index of their chain.
    """
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        listed = [([(str(path.absolute()), *rest) for path, *rest in runs], seed) for runs, seed in chains]
        job = {"format": original.format.name, "chains": listed, "trains": trains(original.graph)}
        (folder / "job.json").write_text(json.dumps(job))
        np.savez(folder / "given.npz", **given)  # type: ignore[arg-type]
        command = [sys.executable, "-P", "-m", "analyzer._running.child", scratch]
        try:
            done = subprocess.run(
                command, cwd=folder, capture_output=True, text=True, errors="replace", timeout=MAX_SECONDS, check=False
            )
        except subprocess.TimeoutExpired:
            raise OpgraphError(f"nothing was verified: the runs took over {MAX_SECONDS} seconds.") from None
        if done.returncode:
            path = Path((folder / "at").read_text()) if (folder / "at").exists() else original.source.path
            what = "the original" if path == original.source.path or path.stem == "whole" else path.name
            cause = _cause(done.stderr or f"it ended with status {done.returncode}")
            raise OpgraphError(f"nothing was verified: {original.format.runtime} crashes on {what}: {cause}")
        failures = json.loads((folder / "failures.json").read_text())
        return dict(np.load(folder / "made.npz")), {
            int(number): Failure(Path(path), is_loaded, _cause(text))
            for number, (path, is_loaded, text) in failures.items()
        }


def _cause(text: str) -> str:
    """The telling line of a runtime's error, which may come with pages of stack frames."""
    lines = text.strip().splitlines() or ["it gave no cause"]
    return next((line for line in reversed(lines) if "Error" in line), lines[-1]).strip()[:400]
