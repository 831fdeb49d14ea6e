"""The sizes at which a model is run: those of the user's feed, or small ones that it accepts."""

from collections.abc import Mapping, Sequence

from analyzer._analyses.shapes import algebra
from analyzer._analyses.shapes.engine_runs import sample_sizes
from analyzer._analyses.shapes.input_shapes import bind
from analyzer._analyses.shapes.node import Shape
from analyzer._model.errors import OpgraphError
from analyzer._model.sizes import Sizes
from analyzer._running.runtime_process import CannotRun
from analyzer._running.sample_inputs import ADVICE, Arrays
from analyzer._saving.original import Original

InputShapes = dict[int, Sequence[int]]  # by the value of an input


def shapes_to_run(original: Original, sizes: Sizes, feed: Arrays | None) -> InputShapes:
    """The shape of each input: the feed's, which must fit the sizes, or else the sizes completed with small ones."""
    if feed is None:
        return evaluated_shapes(
            original, bind(sizes.with_dims(small_sizes(original, sizes)), original.graph).shapes, {}
        )
    sizes_in(original, feed, bind(sizes, original.graph).shapes)
    return shapes_of(feed)


def small_sizes(original: Original, sizes: Sizes) -> dict[str, int]:
    """Sizes that the model accepts, for the dimensions that `sizes` leaves open."""
    try:
        return sample_sizes(original.graph, sizes)
    except OpgraphError:
        raise CannotRun(f"the model refuses all sizes that were tried for its open dimensions. {ADVICE}") from None


def shapes_of(feed: Arrays) -> InputShapes:
    return {value_id: array.shape for value_id, array in feed.items()}


def evaluated_shapes(original: Original, shapes: Mapping[int, Shape | None], sizes: Mapping[str, int]) -> InputShapes:
    """Evaluates each input's shape at these sizes. Raises for an input whose shape is unknown."""
    found: InputShapes = {}
    for end in original.graph.inputs:
        if (shape := shapes.get(end.value_id)) is None:
            raise CannotRun(f"the input {end.name} needs sizes, from --input or --feed.")
        found[end.value_id] = [int(algebra.evaluate(dim, sizes)) for dim in shape]
    return found


def sizes_in(original: Original, feed: Arrays, shapes: Mapping[int, Shape | None]) -> dict[str, int]:
    """The size that the feed gives each named dimension in the inputs' `shapes`. Raises if it does not fit them."""
    sizes: dict[str, int] = {}
    for end in original.graph.inputs:
        fed, shape = feed[end.value_id].shape, shapes.get(end.value_id)
        if shape is None:
            continue
        if len(fed) != len(shape) or any(isinstance(a, int) and a != b for a, b in zip(shape, fed, strict=True)):
            raise OpgraphError(f"the input {end.name} is {list(shape)}, and the feed has {list(fed)} for it.")
        sizes |= {str(dim): size for dim, size in zip(shape, fed, strict=True) if not isinstance(dim, int)}
    return sizes
