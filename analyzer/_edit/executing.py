"""Has the real runtime run some models, in a child process and under a time limit."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from analyzer._audit.asking import findings_of
from analyzer._edit import saving
from analyzer._edit.original import Original
from analyzer._model import archives
from analyzer._model.edit import Edit
from analyzer._model.errors import OpgraphError

MAX_SECONDS = 600
Array = NDArray[Any]


class Run(NamedTuple):
    """Arrays go by keys."""

    path: Path
    feeds: Mapping[str, str]
    results: Sequence[str]


def require_runnable(original: Original) -> None:
    runtime = original.format.runtime
    if not runtime or not find_spec(runtime):
        raise OpgraphError(f"nothing was verified: that needs {runtime or 'a runtime'}, which is not installed.")
    findings = findings_of(original.database, original.program, ["file-access", "process-bound-op"])
    for row in findings[findings["severity"] == "error"].itertuples():
        raise OpgraphError(f"nothing was verified: the model is not safe to run. {row.rule!s}: {row.message!s}")


def runs_as_it_is(original: Original) -> bool:
    """Whether its files lie where a runtime looks for them."""
    source = original.source
    return original.format.runs_in_place(source) and not source.weights and not archives.archive_of(source.path)


def copy_of(original: Original, folder: Path, value_ids: Sequence[int]) -> Path:
    """With all its ops, and these values as its outputs."""
    graph = original.graph
    ops = {op.op_id for op in graph.ops if op.category != "output"}
    whole = Edit(ops, set(range(len(graph.ssa_values))), [original.end(end.value_id, end.name) for end in graph.inputs])
    return saving.save(original, replace(whole, outputs=list(map(original.end, value_ids))), folder / "whole").files[0]


def execute(original: Original, runs: Sequence[Run], given: Mapping[str, Array]) -> dict[str, Array]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        job = {"format": original.format.name, "runs": [(str(path.absolute()), *rest) for path, *rest in runs]}
        (folder / "job.json").write_text(json.dumps(job))
        np.savez(folder / "given.npz", **given)  # type: ignore[arg-type]
        command = [sys.executable, "-P", "-m", "analyzer._edit.child", scratch]
        try:
            done = subprocess.run(
                command, cwd=folder, capture_output=True, text=True, errors="replace", timeout=MAX_SECONDS, check=False
            )
        except subprocess.TimeoutExpired:
            raise OpgraphError(f"nothing was verified: the runs took over {MAX_SECONDS} seconds.") from None
        if done.returncode:
            lines = done.stderr.strip().splitlines() or [f"it ended with status {done.returncode}"]
            cause = next((line for line in reversed(lines) if "Error" in line), lines[-1]).strip()[:400]
            path = runs[int((folder / "at").read_text()) if (folder / "at").exists() else 0].path
            what = "the original" if path == original.source.path or path.stem == "whole" else str(path)
            raise OpgraphError(f"nothing was verified: {original.format.runtime} fails on {what}: {cause}")
        return dict(np.load(folder / "made.npz"))
