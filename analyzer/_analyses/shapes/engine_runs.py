"""Runs the engine on one program, at given sizes or at small ones that it accepts."""

import itertools
from collections import Counter
from collections.abc import Collection

from analyzer._analyses.shapes import algebra
from analyzer._analyses.shapes.algebra import names_in
from analyzer._analyses.shapes.engine import Engine
from analyzer._analyses.shapes.input_shapes import Bound, bind
from analyzer._model.errors import OpgraphError
from analyzer._model.rows import Graph
from analyzer._model.sizes import Sizes


def inferred(graph: Graph, bound: Bound, dead: Collection[int] = ()) -> Engine:
    """Runs the engine on a program with its inputs at the `bound` shapes, and returns it with what it found."""
    engine = Engine(graph, bound.shapes, dead, trusts_file=not bound.conflicts)
    engine.run()
    return engine


def sample_sizes(graph: Graph, sizes: Sizes) -> dict[str, int]:
    """Small sizes at which the program runs, for the dimensions that `sizes` leaves open."""
    shapes = bind(sizes, graph).shapes.values()
    axes = {name.text: axis for shape in shapes for axis, dim in enumerate(shape) for name in names_in(dim)}
    firsts = {name.text for shape in shapes if len(shape) > 1 for name in names_in(shape[0])}
    is_image = any(len(shape) > 3 and names_in(shape[-1]) for shape in shapes)
    tried = [
        {name: batch if name in firsts else size for name in axes}
        for batch in (2, 1)
        for size in (8, 32, 64, 224, 320, 640, 1)[is_image * 2 :]
    ]
    for dims in tried if axes else ():
        if not inferred(graph, bind(sizes.with_dims(dims), graph)).found.failures:
            return dims
    if axes:
        raise OpgraphError(f"no sizes were found at which the model runs. Give them, as in --dim {min(axes)}=N.")
    return {}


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
