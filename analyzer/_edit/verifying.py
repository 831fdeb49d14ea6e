"""Runs a model and what was made of it on the same seeded inputs, and compares their answers."""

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
import pandas as pd
from numpy.typing import NDArray

from analyzer._analyses.shapes.algebra import Expr, evaluate, names_in
from analyzer._analyses.shapes.binding import bind
from analyzer._analyses.shapes.inferring import sample_sizes
from analyzer._analyses.shapes.node import Shape
from analyzer._audit.asking import findings_of
from analyzer._edit import saving
from analyzer._edit.original import Original
from analyzer._edit.resizing import Resized
from analyzer._edit.saving import SavedModel
from analyzer._model import archives
from analyzer._model.edit import Edit, End
from analyzer._model.errors import OpgraphError
from analyzer._model.sizes import Sizes
from analyzer._model.text import first_few

MAX_SECONDS = 600
_MOST_SAMPLES = 8
Array = NDArray[Any]


class Run(NamedTuple):
    """Arrays go by keys."""

    path: Path
    feeds: Mapping[str, str]
    results: Sequence[str]


class Comparison(NamedTuple):
    output: str
    expected: Array | None  # None if the original cannot run at the result's sizes
    made: Array


def of_parts(original: Original, parts: Sequence[tuple[Edit, SavedModel]], sizes: Sizes) -> pd.DataFrame:
    """A slice, or stages in their order. What no part makes is taken from the original."""
    require_runnable(original)
    graph = original.graph
    shapes = bind(sizes.with_dims(sample_sizes(graph, sizes)), graph).shapes
    given = {f"given {end.value_id}": seeded(original, end.value_id, shapes.get(end.value_id)) for end in graph.inputs}
    keys = {end.value_id: f"given {end.value_id}" for end in graph.inputs}
    runs, compared, wanted = [], [], dict[int, End]()
    for edit, saved in parts:
        wanted |= {end.value.value_id: end for end in edit.inputs if end.value.value_id not in keys}
        feeds = {
            name: keys.get(end.value.value_id, f"whole {end.value.value_id}")
            for name, end in zip(saved.inputs, edit.inputs, strict=True)
        }
        ends = {end.value.value_id: end for end in edit.outputs}
        ids = [end.value.value_id for end in edit.outputs] if len(edit.outputs) == len(saved.outputs) else list(ends)
        runs.append(Run(saved.files[0], feeds, [f"part {id_}" for id_ in ids]))
        keys |= {id_: f"part {id_}" for id_ in ids}
        # Of stages, only the model's own outputs are compared.
        final = {id_: end for id_, end in ends.items() if end.name or len(parts) == 1}
        compared += [(name, id_) for name, id_ in zip(saved.outputs, ids, strict=True) if id_ in final]
        wanted |= final
    with tempfile.TemporaryDirectory() as folder:
        path, ids = original.source.path, [end.value_id for end in graph.outputs]
        if wanted.keys() - set(ids) or not runs_as_it_is(original):
            path, ids = copy_of(original, Path(folder), list(wanted)), list(wanted)
        whole = Run(path, {end.name: f"given {end.value_id}" for end in graph.inputs}, [f"whole {id_}" for id_ in ids])
        made = execute(original, [whole, *runs], given)
    return judged(original, [Comparison(name, made[f"whole {id_}"], made[f"part {id_}"]) for name, id_ in compared])


def of_edit(original: Original, edit: Edit, saved: SavedModel, resized: Resized | None) -> pd.DataFrame:
    """At sizes that both take. After a change of batch, the original runs on one sample at a time."""
    require_runnable(original)
    graph, changes = original.graph, resized.changes if resized else {}
    old = resized.old if resized else bind(Sizes(), graph).shapes
    new = resized.new if resized else old
    fixed = {name: change.new for name, change in changes.items() if isinstance(change.new, int)}
    # What was open and is fixed now runs at that size, and what was opened at its old one, unless it is the batch.
    sizes = {
        str(a): b
        for id_ in old
        for a, b in zip(old[id_], new[id_], strict=True)
        if isinstance(a, Expr) and a != b and isinstance(b, int)
    }
    at_old = Sizes(
        {
            end.name: tuple(dim if isinstance(dim, int) else str(dim) for dim in old[end.value_id])
            for end in graph.inputs
            if end.value_id in old
        },
        sizes,
    )
    sizes |= sample_sizes(graph, at_old)
    batch = next((name for name, change in changes.items() if change.is_batch), None)
    sizes |= {name: fixed.get(name, change.old + 3 * (name == batch)) for name, change in changes.items()}
    followed = resized.followed if resized else old
    arrays = {
        end.value_id: seeded(
            original, end.value_id, (shape := followed.get(end.value_id)) and [evaluate(dim, sizes) for dim in shape]
        )
        for end in graph.inputs
    }
    given = {f"given {id_}": array for id_, array in arrays.items()}
    feeds = {name: f"given {end.value.value_id}" for name, end in zip(saved.inputs, edit.inputs, strict=True)}
    runs, count = [], 0
    if all(sizes[name] == change.old for name, change in changes.items() if name != batch):
        count = min(sizes[batch], _MOST_SAMPLES) if batch else 1
    with tempfile.TemporaryDirectory() as folder:
        outputs = [end.value_id for end in graph.outputs]
        path = original.source.path if runs_as_it_is(original) else copy_of(original, Path(folder), outputs)
        for sample in range(count):
            for id_, array in arrays.items():
                repeated = [sample] * changes[batch].old if batch else []
                given[f"{sample} given {id_}"] = _taken(array, followed.get(id_), batch, sizes, repeated)
            runs.append(
                Run(
                    path,
                    {end.name: f"{sample} given {end.value_id}" for end in graph.inputs},
                    [f"{sample} whole {id_}" for id_ in outputs],
                )
            )
        made = execute(
            original, [*runs, Run(saved.files[0], feeds, [f"new {k}" for k in range(len(saved.outputs))])], given
        )
    comparisons = []
    for place, (name, id_) in enumerate(
        zip(saved.outputs, dict.fromkeys(outputs) if len(saved.outputs) < len(outputs) else outputs, strict=True)
    ):
        shape, old_sizes = followed.get(id_), sizes | {key: change.old for key, change in changes.items()}
        if count and (not batch or any(batch in {n.text for n in names_in(dim)} for dim in shape or ())):
            expected = [_taken(made[f"{sample} whole {id_}"], shape, batch, old_sizes, [0]) for sample in range(count)]
            got = [_taken(made[f"new {place}"], shape, batch, sizes, [sample]) for sample in range(count)]
            comparisons.append(Comparison(name, np.stack(expected), np.stack(got)))
        else:
            comparisons.append(Comparison(name, None, made[f"new {place}"]))
    return judged(original, comparisons)


def _taken(array: Array, shape: Shape | None, batch: str | None, sizes: Mapping[str, int], samples: list[int]) -> Array:
    """Some samples of it. In an axis that is a multiple of the batch, each has a block."""
    for axis, dim in enumerate(shape or ()):
        if batch and batch in {name.text for name in names_in(dim)}:
            blocks = np.split(array, sizes[batch], axis)
            array = np.concatenate([blocks[sample] for sample in samples], axis)
    return array


def require_runnable(original: Original) -> None:
    runtime = original.format.runtime
    if not runtime or not find_spec(runtime):
        raise OpgraphError(f"nothing was verified: that needs {runtime or 'a runtime'}, which is not installed.")
    findings = findings_of(original.database, original.program, ["file-access", "process-bound-op"])
    for row in findings[findings["severity"] == "error"].itertuples():
        raise OpgraphError(f"nothing was verified: the model is not safe to run. {row.rule!s}: {row.message!s}")


def runs_as_it_is(original: Original) -> bool:
    """Whether its files lie where a runtime looks for them."""
    source, format = original.source, original.format
    beside = (
        not source.graph.parameters
        or not format.states_all_types
        or source.path.with_suffix(format.suffixes[1]).is_file()
    )
    return beside and not source.weights and not archives.archive_of(source.path)


def copy_of(original: Original, folder: Path, value_ids: Sequence[int]) -> Path:
    """With all its ops, and these values as its outputs."""
    graph = original.graph
    ops = {op.op_id for op in graph.ops if op.category != "output"}
    whole = Edit(ops, set(range(len(graph.ssa_values))), [original.end(end.value_id, end.name) for end in graph.inputs])
    return saving.save(original, replace(whole, outputs=list(map(original.end, value_ids))), folder / "whole").files[0]


def seeded(original: Original, value_id: int, shape: Sequence[Any] | None) -> Array:
    """Integers are 0 or 1, which every table has a row for, and start with a 1, so that no mask is empty."""
    value, rng = original.graph.ssa_values[value_id], np.random.default_rng(value_id)
    if shape is None or value.type.dtype not in np.sctypeDict:
        raise OpgraphError(f"nothing was verified: the input {value.name} needs sizes, or is no tensor of numbers.")
    if "float" in value.type.dtype:
        return np.asarray(rng.standard_normal(shape), value.type.dtype)
    numbers = np.asarray(rng.integers(0, 2, shape), value.type.dtype)
    numbers[(..., slice(1))[: 1 + bool(shape)]] = 1
    return numbers


def execute(original: Original, runs: Sequence[Run], given: Mapping[str, Array]) -> dict[str, Array]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        job = {"format": original.format.name, "runs": [(str(path.absolute()), *rest) for path, *rest in runs]}
        (folder / "job.json").write_text(json.dumps(job))
        np.savez(folder / "given.npz", **given)  # type: ignore[arg-type]
        command = [sys.executable, "-P", "-m", "analyzer._edit.running", scratch]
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


def judged(original: Original, comparisons: Sequence[Comparison]) -> pd.DataFrame:
    rows = [(name, None, None) if a is None else (name, *_difference(a, b)) for name, a, b in comparisons]
    frame = pd.DataFrame(rows, columns=["output", "largest_difference", "is_same"])
    frame = frame.astype({"largest_difference": "float64", "is_same": "boolean"})
    random = sorted({op.op_type for op in original.graph.ops if op.effect == "random"})
    frame.attrs["notes"] = [f"Two runs may differ by chance, through {first_few(random)}."] * bool(
        random and not frame["is_same"].all()
    )
    return frame


def _difference(expected: Array, made: Array) -> tuple[float, bool]:
    """Floats may differ by their rounding, measured against the largest of them."""
    if expected.shape != made.shape:
        return np.inf, False
    a, b = expected.astype("float64"), made.astype("float64")
    with np.errstate(invalid="ignore"):
        gaps = np.where((a == b) | (np.isnan(a) & np.isnan(b)), 0, np.nan_to_num(np.abs(a - b), nan=np.inf))
    tolerance = {"float16": 1e-2, "float32": 1e-4, "float64": 1e-9}.get(expected.dtype.name, 0)
    largest = float(gaps.max(initial=0))
    return largest, bool(largest <= tolerance * np.abs(a[np.isfinite(a)]).max(initial=0))
