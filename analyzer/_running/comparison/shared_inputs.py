"""The samples on which two models are run, and which input of one model is which of the other."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from analyzer._analyses.shapes.input_shapes import bind, require_used
from analyzer._model.errors import NotFound, OpgraphError, close_matches
from analyzer._model.sizes import Sizes
from analyzer._model.text import first_few
from analyzer._running.comparison.sides import InputType, Sample, SavedSide, Side
from analyzer._running.input_sizes import shapes_to_run
from analyzer._running.runtime_process import Array, CannotRun
from analyzer._running.sample_inputs import Feed, Sampler, Style, arrays_of, in_type

Feeds = Feed | Sequence[Feed]

_MOST_SWAPS = 10


class Source(NamedTuple):
    """Where an input of one model comes from: the other model's input or inner tensor of this `name`."""

    name: str
    paired_by: str  # "name", "shape and type", or "the name of an inner tensor"

    @property
    def is_inner(self) -> bool:
        return self.paired_by == _INNER


_INNER = "the name of an inner tensor"


class SharedInputs(NamedTuple):
    """The `samples` have the inputs of the `lead`. Each input of the `follower` has its source there."""

    lead: Side
    follower: Side
    sources: Mapping[str, Source]
    samples: Sequence[Sample]

    def swaps(self) -> Iterator[tuple[str, str]]:
        """Yields the pairs of the follower's inputs that could have been mixed up, as their arrays fit each other."""
        arrays = {name: self.samples[0][source.name] for name, source in self.sources.items() if not source.is_inner}
        fitting = (
            (first, second)
            for (first, a), (second, b) in itertools.combinations(arrays.items(), 2)
            if a.shape == b.shape and _sort(a.dtype.name) == _sort(b.dtype.name) and not np.array_equal(a, b)
        )
        yield from itertools.islice(fitting, _MOST_SWAPS)

    def swapped(self, first: str, second: str) -> "SharedInputs":
        return self._replace(sources={**self.sources, first: self.sources[second], second: self.sources[first]})


def shared_inputs(old: Side, new: Side, feed: Feeds, sizes: Sizes) -> SharedInputs:
    """Reads the user's feed or seeds one, and pairs the models' inputs. Raises if one of them gets nothing."""
    saved = [side for side in (old, new) if isinstance(side, SavedSide)]
    used = {name for side in saved for name in bind(sizes, side.graph).used}
    require_used(sizes, used, [side.graph for side in saved])
    feeds = [] if feed is None else _loaded(feed)
    if not feeds and not saved:
        raise OpgraphError("two live models need a feed, with an array for each of their arguments.")
    for side in (side for side in (old, new) if side not in saved):
        named = {name: _type_of(array) for name, array in feeds[0].items()} if feeds else saved[0].inputs
        side.inputs = {name: type_._replace(dtype=None) for name, type_ in named.items()}
    failures = []
    for lead in _fed(old, new, feeds) if feeds else sorted(saved, key=lambda side: _fitness_to_seed(side, sizes)):
        follower = new if lead is old else old
        sources = _sources(lead, follower, feeds[0] if feeds else {})
        if lacking := [name for name in follower.inputs if name not in sources]:
            failures.append(f"{lead.title} has no counterpart for {first_few(lacking)} of {follower.title}")
            continue
        shared = SharedInputs(lead, follower, sources, [])
        if feeds:
            return shared._replace(samples=[sample for arrays in feeds for sample in _samples(shared, arrays)])
        assert isinstance(lead, SavedSide)
        return shared._replace(samples=[_seeded(lead, sizes)])
    raise CannotRun(f"the models take different inputs: {failures[0]}, by name or by shape and type.")


def _loaded(feed: Feeds) -> list[dict[str, Array]]:
    given: Sequence[Any] = feed if isinstance(feed, list | tuple) else [feed]
    loaded = list(map(arrays_of, given))
    if not loaded or any(each.keys() != loaded[0].keys() for each in loaded):
        raise OpgraphError("a list of feeds must have one or more, all with the same names.")
    return [{name: in_type(name, array, None) for name, array in arrays.items()} for arrays in loaded]


def _fed(old: Side, new: Side, feeds: Sequence[Sample]) -> list[Side]:
    """The models whose inputs the feed names. Raises if there is none."""
    if sides := [side for side in (old, new) if side.inputs.keys() == feeds[0].keys()]:
        return sides
    nearest = max((old, new), key=lambda side: len(side.inputs.keys() & feeds[0].keys()))
    for name in (name for name in feeds[0] if name not in nearest.inputs):
        hint = close_matches(name, nearest.inputs) or f" The inputs are: {first_few(list(nearest.inputs), 12)}."
        raise NotFound(f"the feed has an array named {name!r}, and {nearest.title} has no such input.{hint}")
    raise OpgraphError(f"the feed has no array for {first_few([n for n in nearest.inputs if n not in feeds[0]])}.")


def _fitness_to_seed(side: SavedSide, sizes: Sizes) -> tuple[int, int]:
    """A sort key that puts first the model that the sizes are for, and then the one with fewer open dimensions."""
    open_count = sum(-1 in (type_.shape or (-1,)) for type_ in side.inputs.values())
    return -len(bind(sizes, side.graph).used), open_count


def _seeded(side: SavedSide, sizes: Sizes) -> Sample:
    for _, conflict in bind(sizes, side.graph).conflicts:
        raise OpgraphError(conflict)
    arrays = Sampler(side.original).draw(Style.NORMAL, shapes_to_run(side.original, sizes, None))
    return {end.name: arrays[end.value_id] for end in side.graph.inputs}


def _sources(lead: Side, follower: Side, fed: Sample) -> dict[str, Source]:
    """The source of each of the follower's inputs that has one. Those of equal types go in their order."""
    sources = {name: Source(name, "name") for name in follower.inputs if name in lead.inputs}
    free = {name: type_ for name, type_ in lead.inputs.items() if name not in sources}
    for name, type_ in follower.inputs.items():
        if name in sources:
            continue
        if lead.inner_value(name) is not None:
            sources[name] = Source(name, _INNER)
        elif fitting := [each for each, own in free.items() if _fits(type_, own, fed.get(each))]:
            sources[name] = Source(fitting[0], "shape and type")
            del free[fitting[0]]
    return sources


def _fits(wanted: InputType, declared: InputType, fed: Array | None) -> bool:
    """Whether one array can be both inputs. The first axis may differ in a feed, which can have several samples."""
    dtype = declared.dtype or (None if fed is None else fed.dtype.name)
    if wanted.dtype and dtype and _sort(wanted.dtype) != _sort(dtype):
        return False
    if wanted.shape is None or declared.shape is None:
        return True
    sizes = [*zip(wanted.shape, declared.shape, strict=False)][fed is not None :]
    return len(wanted.shape) == len(declared.shape) and all(a == b or -1 in (a, b) for a, b in sizes)


def _sort(dtype: str) -> str:
    return "float" if "float" in dtype else "integer" if "int" in dtype or dtype == "bool" else "other"


def _type_of(array: Array) -> InputType:
    return InputType(array.dtype.name, array.shape)


def _samples(shared: SharedInputs, arrays: Sample) -> list[Sample]:
    """Divides a feed into runs: along an extra first axis, or into batches of the size that a model fixes."""
    declared = [(name, type_.shape) for name, type_ in shared.lead.inputs.items() if isinstance(shared.lead, SavedSide)]
    if isinstance(shared.follower, SavedSide):
        outer = ((name, source) for name, source in shared.sources.items() if not source.is_inner)
        declared += [(source.name, shared.follower.inputs[name].shape) for name, source in outer]
    shaped = [(arrays[name], shape) for name, shape in declared if shape is not None]
    if shaped and all(array.ndim == len(shape) + 1 for array, shape in shaped):
        if len(counts := {len(array) for array in arrays.values()}) > 1 or 0 in counts:
            raise OpgraphError("the arrays of the feed do not all have one or more samples, and equally many.")
        stacked = ({name: array[number] for name, array in arrays.items()} for number in range(*counts))
        return [sample for each in stacked for sample in _samples(shared, each)]
    too_long = [(len(array), shape[0]) for array, shape in shaped if array.ndim and shape and 0 < shape[0] < len(array)]
    if not too_long:
        return [arrays]
    length, batch = too_long[0]
    if length % batch:
        raise OpgraphError(f"the feed has {length} samples, and a model takes them {batch} at a time.")
    batched = {name for name, array in arrays.items() if array.shape[:1] == (length,)}
    return [
        {name: array[start : start + batch] if name in batched else array for name, array in arrays.items()}
        for start in range(0, length, batch)
    ]


def for_side(side: Side, arrays: Sample) -> Sample:
    """The arrays in the types of a model's inputs. Raises if one does not fit its input."""
    for name, (_, shape) in side.inputs.items() if isinstance(side, SavedSide) else ():
        given = arrays[name].shape
        if shape is not None and not _fits(InputType(None, shape), InputType(None, given), None):
            raise CannotRun(
                f"the input {name} of {side.title} is {list(shape)}, and the other model or the feed has {list(given)} "
                "for it. Give sizes that both models take with --input or --dim, or a feed."
            )
    return {name: in_type(name, arrays[name], type_.dtype) for name, type_ in side.inputs.items()}
