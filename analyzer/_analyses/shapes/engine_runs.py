"""Runs the engine on one program, at given sizes or at small ones that it accepts."""

import itertools
from collections import Counter
from collections.abc import Collection

from analyzer._analyses.shapes import algebra
from analyzer._analyses.shapes.algebra import names_in
from analyzer._analyses.shapes.engine import Engine
from analyzer._analyses.shapes.input_shapes import Bound, bind
from analyzer._analyses.shapes.relations import implied_sizes, relations, totals_in
from analyzer._model.errors import OpgraphError
from analyzer._model.rows import Graph
from analyzer._model.sizes import Sizes


def inferred(graph: Graph, bound: Bound, dead: Collection[int] = ()) -> Engine:
    """Runs the engine on a program with its inputs at the `bound` shapes, and returns it with what it found."""
    engine = Engine(graph, bound.shapes, dead, trusts_file=not bound.conflicts, data_sizes=bound.data_sizes)
    engine.run()
    return engine


def with_implied_sizes(graph: Graph, sizes: Sizes, dead: Collection[int] = ()) -> Sizes:
    """The sizes, and those that follow from them: a total from its parts, or a size that can only be one."""
    declared, bound = bind(Sizes(), graph), bind(sizes, graph)
    if not sizes or bound.conflicts or not any(names_in(dim) for shape in bound.shapes.values() for dim in shape):
        return sizes
    pairs = (pair for id_, shape in declared.shapes.items() for pair in zip(shape, bound.shapes[id_], strict=True))
    named = {str(before): now for before, now in pairs if names_in(before)}
    given = {name: now for name, now in named.items() if isinstance(now, int)}
    implied = implied_sizes(relations(inferred(graph, declared, dead).found), given)
    return sizes.with_dims({str(named[name]): size for name, size in implied.items()})


def sample_sizes(graph: Graph, sizes: Sizes) -> dict[str, int]:
    """Small sizes at which the program runs, for the dimensions that `sizes` leaves open. They keep its relations."""
    bound = bind(sizes, graph)
    shapes = bound.shapes.values()
    if not (names := list(dict.fromkeys(name.text for shape in shapes for dim in shape for name in names_in(dim)))):
        return {}
    firsts = {name.text for shape in shapes if len(shape) > 1 for name in names_in(shape[0])}
    zeros = relations(inferred(graph, bound).found)
    totals = {name for zero in zeros for name in totals_in(zero)}  # they come last, and so follow from their parts
    is_image = any(len(shape) > 3 and names_in(shape[-1]) for shape in shapes) and not totals
    for batch, size in [*itertools.product((2, 1), (8, 32, 64, 224, 320, 640)[is_image * 2 :]), (2, 1), (1, 1)]:
        dims = implied_sizes(zeros, {})
        for name in sorted(names, key=totals.__contains__):
            dims.setdefault(name, batch if name in firsts else size)
            dims |= implied_sizes(zeros, dims)
        if not inferred(graph, bind(sizes.with_dims(dims), graph)).found.failures:
            return {name: dims[name] for name in names}
    raise OpgraphError(f"no sizes were found at which the model runs. Give them, as in --dim {min(names)}=N.")


def sample_data_sizes(graph: Graph, sizes: Sizes) -> dict[str, int]:
    """Sizes to assume for what only a run can tell and the MACs depend on, such as the frames of a speech model.

    Each is as large as the largest of the `sizes` by name. There are none if the program then fails.
    """
    bound = bind(sizes, graph)
    names = {name.text for macs in inferred(graph, bound).found.macs.values() for name in names_in(macs or 0)}
    size = max((dim for dim in sizes.dims.values() if isinstance(dim, int)), default=8)
    dims = dict.fromkeys(sorted(name for name in names if not name.startswith("unknown__")), size)
    return {} if not dims or inferred(graph, bind(sizes.with_dims(dims), graph)).found.failures else dims


def loose_names(graph: Graph) -> set[str]:
    """The dimension names that inputs share although no op ties their sizes together.

    Exporters reuse names, and runtimes do not mind.
    """
    shapes = bind(Sizes(), graph).shapes
    places = {
        f"{id_}_{k}": str(dim)
        for id_, input_shape in shapes.items()
        for k, dim in enumerate(input_shape)
        if names_in(dim)
    }
    if len(set(places.values())) == len(places):
        return set()
    apart = {
        id_: tuple(algebra.name(f"{id_}_{k}") if names_in(dim) else dim for k, dim in enumerate(input_shape))
        for id_, input_shape in shapes.items()
    }
    tied = {place: {place} for place in places}
    for _, _, (relation, a, b) in Engine(graph, apart).run().demands:
        for x, y in itertools.product(names_in(a), names_in(b)) if relation != "is at most" else ():
            if x.text in places and places[x.text] == places.get(y.text):
                joined = tied[x.text] | tied[y.text]
                tied |= dict.fromkeys(joined, joined)
    counts = Counter(places.values())
    return {name for place, name in places.items() if len(tied[place]) < counts[name]}
