"""Runs a model and what was made of it on the same seeded inputs, and compares their answers."""

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from analyzer._analyses.shapes import algebra
from analyzer._analyses.shapes.algebra import Expr, evaluate, names_in
from analyzer._analyses.shapes.binding import bind
from analyzer._analyses.shapes.inferring import sample_sizes
from analyzer._analyses.shapes.mixing import is_lost
from analyzer._analyses.shapes.node import Shape
from analyzer._edit.executing import Array, Run, copy_of, execute, require_runnable, runs_as_it_is
from analyzer._edit.original import Original
from analyzer._edit.resizing import Resized
from analyzer._edit.saving import SavedModel
from analyzer._model.edit import Edit, End
from analyzer._model.errors import OpgraphError
from analyzer._model.sizes import Sizes
from analyzer._model.text import first_few
from analyzer._store.library import query

_MOST_SAMPLES = 8
_MOST_IDS = 100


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
    graph, stated = original.graph, bind(Sizes(), original.graph).shapes
    _, shapes, changes, _ = resized = resized or Resized(stated, stated, {}, stated)
    batch = next((name for name, change in changes.items() if change.is_batch), None)
    sizes = _trial_sizes(original, resized, batch)
    old_sizes = sizes | {name: change.old for name, change in changes.items()}
    is_comparable = all(sizes[name] == old_sizes[name] for name in changes if name != batch)
    samples = range((min(sizes[batch], _MOST_SAMPLES) if batch else 1) * is_comparable)

    given = {}
    for id_, shape in ((end.value_id, shapes.get(end.value_id)) for end in graph.inputs):
        given[f"given {id_}"] = array = seeded(original, id_, shape and [evaluate(dim, sizes) for dim in shape])
        copies = old_sizes.get(batch or "", 1)
        given |= {f"{k} given {id_}": _taken(array, shape, batch, sizes, [k] * copies) for k in samples}
    outputs = [end.value_id for end in graph.outputs]
    # A format may list a value that is fetched twice only once.
    new_outputs = outputs if len(saved.outputs) == len(outputs) else list(dict.fromkeys(outputs))
    feeds = {name: f"given {end.value.value_id}" for name, end in zip(saved.inputs, edit.inputs, strict=True)}
    with tempfile.TemporaryDirectory() as folder:
        path = original.source.path if runs_as_it_is(original) else copy_of(original, Path(folder), outputs)
        runs = [
            Run(
                path, {end.name: f"{k} given {end.value_id}" for end in graph.inputs}, [f"{k} old {o}" for o in outputs]
            )
            for k in samples
        ]
        made = execute(original, [*runs, Run(saved.files[0], feeds, [f"new {id_}" for id_ in new_outputs])], given)

    comparisons = []
    for name, id_ in zip(saved.outputs, new_outputs, strict=True):
        shape, new = shapes.get(id_), made[f"new {id_}"]
        if samples and batch and (shape is None or any(map(is_lost, shape[:1]))):
            # Nothing is known of it, but that it has a row for each sample.
            shape = (algebra.name(batch),) if made[f"0 old {id_}"].shape[:1] == (old_sizes[batch],) else None
        axes = [axis for axis, dim in enumerate(shape or ()) if batch in {own.text for own in names_in(dim)}]
        if samples and batch and any(axis >= new.ndim or new.shape[axis] % sizes[batch] for axis in axes):
            comparisons.append(Comparison(name, made[f"0 old {id_}"][None], new))
        elif samples and (not batch or axes):
            expected = np.stack([_taken(made[f"{k} old {id_}"], shape, batch, old_sizes, [0]) for k in samples])
            comparisons.append(
                Comparison(name, expected, np.stack([_taken(new, shape, batch, sizes, [k]) for k in samples]))
            )
        else:
            comparisons.append(Comparison(name, None, new))
    return judged(original, comparisons)


def _trial_sizes(original: Original, resized: Resized, batch: str | None) -> dict[str, int]:
    """What is fixed now runs at that size, and what was opened at its old one, unless it is the batch."""
    old, _, changes, new = resized
    pairs = (pair for id_ in old for pair in zip(old[id_], new[id_], strict=True))
    sizes = {str(before): now for before, now in pairs if isinstance(before, Expr) and isinstance(now, int)}
    ends = (end for end in original.graph.inputs if end.value_id in old)
    inputs = {end.name: tuple(dim if isinstance(dim, int) else str(dim) for dim in old[end.value_id]) for end in ends}
    sizes |= sample_sizes(original.graph, Sizes(inputs, sizes))
    for name, (before, now, *_) in changes.items():
        sizes[name] = now if isinstance(now, int) else before + 3 * (name == batch)
    return sizes


def _taken(array: Array, shape: Shape | None, batch: str | None, sizes: Mapping[str, int], samples: list[int]) -> Array:
    """Some samples of it. In an axis that is a multiple of the batch, each has a block."""
    for axis, dim in enumerate(shape or ()):
        if batch and batch in {name.text for name in names_in(dim)}:
            blocks = np.split(array, sizes[batch], axis)
            array = np.concatenate([blocks[sample] for sample in samples], axis)
    return array


def seeded(original: Original, value_id: int, shape: Sequence[Any] | None) -> Array:
    """Ids run through their table. Other integers are 0 or 1, and start with a 1, so that no mask is empty."""
    value, rng = original.graph.ssa_values[value_id], np.random.default_rng(value_id)
    if shape is None or value.type.dtype not in np.sctypeDict:
        raise OpgraphError(f"nothing was verified: the input {value.name} needs sizes, or is no tensor of numbers.")
    if "float" in value.type.dtype:
        return np.asarray(rng.standard_normal(shape), value.type.dtype)
    if (rows := _table_rows(original, value_id)) > 2:
        return np.asarray(rng.integers(0, min(rows, _MOST_IDS), shape), value.type.dtype)
    numbers = np.asarray(rng.integers(0, 2, shape), value.type.dtype)
    numbers[(..., slice(1))[: 1 + bool(shape)]] = 1
    return numbers


def _table_rows(original: Original, value_id: int) -> int:
    """Of the smallest table that an input is looked up in, or 0."""
    sql, program = query("pruning.table_rows"), original.program.program_id
    return original.database.column(sql, program=program, value=value_id + original.first_value)[0] or 0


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
