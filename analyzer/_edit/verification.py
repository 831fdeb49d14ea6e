"""`--verify`: chooses the sizes at which a model and what was made of it are run and compared."""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from analyzer._analyses.shapes import algebra
from analyzer._analyses.shapes.algebra import Expr, names_in, substituted
from analyzer._analyses.shapes.input_shapes import bind
from analyzer._analyses.shapes.node import Demand
from analyzer._edit.new_sizes.batch_independence import is_lost
from analyzer._edit.new_sizes.resized_program import Resized
from analyzer._model.edit import Edit
from analyzer._model.errors import OpgraphError
from analyzer._model.sizes import Sizes
from analyzer._model.table import Table
from analyzer._running.agreement import Tolerance
from analyzer._running.input_sizes import evaluated_shapes, shapes_of, shapes_to_run, sizes_in, small_sizes
from analyzer._running.runtime_process import CannotRun, copy_of, require_runnable, runs_as_it_is
from analyzer._running.sample_inputs import Feed, Sampler, read_feed
from analyzer._running.trials import BatchAxis, Model, SampleTrial, Trial, WholeTrial
from analyzer._running.verdicts import verdicts
from analyzer._saving.model_files import SavedModel
from analyzer._saving.original import Original

Part = tuple[Edit, SavedModel]


@contextmanager
def _verifying() -> Iterator[None]:
    """Says of a model that cannot be run what that means for the user."""
    try:
        yield
    except CannotRun as error:
        raise OpgraphError(f"nothing was verified: {error}") from None


@_verifying()
def of_parts(original: Original, parts: Sequence[Part], sizes: Sizes, feed: Feed, tolerance: Tolerance) -> Table:
    """Verifies a slice, or stages in their order. Of stages, only the model's own outputs are compared."""
    graph, fed = original.graph, read_feed(original, feed, {})
    require_runnable(original)
    shapes = shapes_to_run(original, sizes if fed is None else Sizes(), fed)
    models = [_model(*part) for part in parts]
    made, borrowed, outputs = {end.value_id for end in graph.inputs}, [], dict[str, int]()
    for (edit, saved), model in zip(parts, models, strict=True):
        borrowed += [value_id for value_id in model.inputs.values() if value_id not in made]
        made.update(model.outputs)
        final = {end.value.value_id for end in edit.outputs if end.name or len(parts) == 1}
        outputs |= {name: id_ for name, id_ in zip(saved.outputs, model.outputs, strict=True) if id_ in final}
    with _runnable(original, [*borrowed, *outputs.values()]) as whole:
        trial = WholeTrial(whole, models, shapes, is_fed=fed is not None)
        return verdicts(original, [trial], outputs, Sampler(original, fed), tolerance)


@_verifying()
def of_edit(original: Original, part: Part, resized: Resized | None, feed: Feed, tolerance: Tolerance) -> Table:
    """Verifies an edit at the sizes that both take, sample by sample at a new batch, and runs it at a new length."""
    model, stated = _model(*part), bind(Sizes(), original.graph).shapes
    resized, fed = resized or Resized(stated, stated, {}, stated), read_feed(original, feed, model.inputs)
    require_runnable(original)
    with _runnable(original, model.outputs) as whole:
        if fed is None:
            trials = [
                _trial(whole, model, resized, sizes, evaluated_shapes(original, resized.followed, sizes))
                for sizes in _seeded_sizes(original, resized)
            ]
        else:
            sizes_in(original, fed, resized.new)
            trials = [_trial(whole, model, resized, sizes_in(original, fed, resized.followed), shapes_of(fed))]
            trials[0].is_fed = True
        outputs = dict(zip(part[1].outputs, model.outputs, strict=True))
        return verdicts(original, trials, outputs, Sampler(original, fed), tolerance)


def _model(edit: Edit, saved: SavedModel) -> Model:
    inputs = {name: end.value.value_id for name, end in zip(saved.inputs, edit.inputs, strict=True)}
    outputs = [end.value.value_id for end in edit.outputs]
    # A format may list a value that is fetched twice only once.
    return Model(saved.files[0], inputs, outputs if len(outputs) == len(saved.outputs) else [*dict.fromkeys(outputs)])


@contextmanager
def _runnable(original: Original, wanted: Sequence[int]) -> Iterator[Model]:
    """Yields the original as a model that can be run and gives the `wanted` values.

    That is its own file, or a temporary copy if the file lacks some of those outputs or cannot run where it lies.
    """
    inputs = {end.name: end.value_id for end in original.graph.inputs}
    outputs = [end.value_id for end in original.graph.outputs]
    if set(wanted) <= set(outputs) and runs_as_it_is(original):
        yield Model(Path(str(original.source.path)), inputs, outputs)
        return
    with tempfile.TemporaryDirectory() as folder:
        outputs = list(dict.fromkeys(wanted))
        yield Model(copy_of(original, Path(folder), outputs), inputs, outputs)


def _batch_of(resized: Resized) -> str | None:
    """The name of the changed dimension that is the batch, if any. One that comes first in an input is preferred."""
    batches = [name for name, change in resized.changes.items() if change.is_batch]
    return max(batches, key=lambda name: resized.changes[name].is_leading, default=None)


def _seeded_sizes(original: Original, resized: Resized) -> list[dict[str, int]]:
    """The sets of sizes at which to verify an edit when the user gives no feed.

    A dimension that is fixed now has that size. One that was opened has its old size, and then another.
    """
    old, new, changes = resized.old, resized.new, resized.changes
    pairs = (pair for value_id in old for pair in zip(old[value_id], new[value_id], strict=True))
    sizes = {str(before): now for before, now in pairs if isinstance(before, Expr) and isinstance(now, int)}
    ends = (end for end in original.graph.inputs if end.value_id in old)
    inputs = {end.name: tuple(dim if isinstance(dim, int) else str(dim) for dim in old[end.value_id]) for end in ends}
    sizes |= small_sizes(original, Sizes(inputs, sizes))
    sizes |= {name: change.new if isinstance(change.new, int) else change.old for name, change in changes.items()}
    opened, batch = [name for name, change in changes.items() if isinstance(change.new, Expr)], _batch_of(resized)
    found = [sizes]
    if batch in opened:
        found.append(sizes | {batch: sizes[batch] + 3})
    if lengths := [name for name in opened if name != batch]:
        others = (sizes | {name: int(sizes[name] * factor) for name in lengths} for factor in (2, 1.5, 0.5))
        found += [other for other in others if other != sizes and _is_accepted(resized, other)][:1]
    return found


def _is_accepted(resized: Resized, sizes: Mapping[str, int]) -> bool:
    """Whether no op is known to fail at these sizes."""
    by_new_name = {**sizes, **{str(change.new): sizes[name] for name, change in resized.changes.items()}}

    def holds(demand: Demand) -> bool:
        a, b = (substituted(side, by_new_name) for side in (demand.a, demand.b))
        if not (isinstance(a, int) and isinstance(b, int)):
            return True
        return a <= b if demand.relation == "is at most" else a == b or (demand.relation != "equals" and 1 in (a, b))

    return 0 not in sizes.values() and all(map(holds, resized.demands))


def _trial(
    whole: Model, result: Model, resized: Resized, sizes: Mapping[str, int], shapes: Mapping[int, Sequence[int]]
) -> Trial:
    """Chooses how to compare at these sizes.

    The two models are compared whole at the old sizes, and sample by sample if only the batch differs. At any other
    sizes the result is only run.
    """
    differing = [name for name, change in resized.changes.items() if sizes[name] != change.old]
    if not differing:
        return WholeTrial(whole, [result], shapes)
    if differing != [batch := _batch_of(resized)] or batch is None:
        return Trial(whole, [result], shapes)
    axes = {value_id: axis for value_id in resized.followed if (axis := _batch_axis(resized, value_id, batch, sizes))}
    return SampleTrial(whole, [result], shapes, old_batch=resized.changes[batch].old, batch=sizes[batch], axes=axes)


def _batch_axis(resized: Resized, value_id: int, batch: str, sizes: Mapping[str, int]) -> BatchAxis | None:
    """Where the samples lie in a tensor. None if it has no batch, or not in one axis that is a multiple of it."""
    shape, name = resized.followed[value_id], algebra.name(batch)
    if shape is None:  # past an op that the user has kept, which is then taken to give a row for each sample
        return BatchAxis(0)
    axes = [axis for axis, dim in enumerate(shape) if names_in(name) <= names_in(dim)]
    if not axes and shape and any(atom.operator == "unknown" for atom in names_in(shape[0])):
        return BatchAxis(0)
    if len(axes) != 1 or is_lost(dim := shape[axes[0]]) or dim // name * name != dim:
        return None
    outers = (part.outer for part in resized.parts.get(value_id, {}).get(dim, ()) if part.new == name)
    return BatchAxis(axes[0], int(algebra.evaluate(next(outers, 1), sizes)))
