"""Gives a program's inputs their shapes, from its file and from the caller's sizes."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from analyzer._analyses.shapes import algebra
from analyzer._analyses.shapes.algebra import Dim
from analyzer._analyses.shapes.node import Shape
from analyzer._model.errors import NotFound, OpgraphError, close_matches
from analyzer._model.rows import Graph
from analyzer._model.sizes import Sizes


class Bound(NamedTuple):
    """The shapes of one program's inputs once the caller's sizes are applied to them."""

    shapes: dict[int, Shape]  # by the value of each input whose rank is known
    used: set[str]  # the names in the sizes that mean something to it
    conflicts: list[tuple[int, str]]  # inputs that the file declares otherwise, each with a sentence
    data_sizes: dict[str, Dim]  # the given ones among the sizes that only a run can tell


def bind(sizes: Sizes, graph: Graph) -> Bound:
    """Applies the caller's sizes to the shapes that a program declares for its inputs. What stays open is a name."""
    declared = [(end, declared_dims(graph, end.value_id, end.name)) for end in graph.inputs]
    bound = Bound({}, set(), [], {name: _resolved(sizes, name) for name in sizes.dims if "__" in name})
    dims: dict[str, int | str] = {}
    for end, stated in declared:
        if (given := sizes.inputs.get(end.name)) is not None and stated is not None:
            if len(given) != len(stated):
                raise OpgraphError(
                    f"the input {end.name} is {_text(stated)}, and --input gives {len(given)} dimensions."
                )
            dims |= {old: new for old, new in zip(stated, given, strict=True) if isinstance(old, str) and new != "?"}
            if any(isinstance(old, int) and new != old for old, new in zip(stated, given, strict=True)):
                problem = f"The input {end.name} is declared as {_text(stated)}, and cannot be {_text(given)}."
                bound.conflicts.append((end.value_id, problem))
    for end, stated in declared:
        if (given := sizes.inputs.get(end.name)) is not None:
            bound.used.add(end.name)
            stated_dims = stated or [unnamed(end.name, axis) for axis in range(len(given))]
            opened = (old if isinstance(old, str) else unnamed(end.name, axis) for axis, old in enumerate(stated_dims))
            shape = [old if new == "?" else new for old, new in zip(opened, given, strict=True)]
        elif stated is not None:
            shape = [dims.get(dim, dim) if isinstance(dim, str) and dim not in sizes.dims else dim for dim in stated]
        else:
            continue
        bound.used.update(dim for dim in shape if isinstance(dim, str) and dim in sizes.dims)
        bound.shapes[end.value_id] = tuple(_resolved(sizes, dim) for dim in shape)
    return bound


def _resolved(sizes: Sizes, dim: int | str) -> Dim:
    dim = sizes.dims.get(dim, dim) if isinstance(dim, str) else dim
    return algebra.name(dim) if isinstance(dim, str) else dim


def require_used(sizes: Sizes, used: set[str], graphs: Iterable[Graph]) -> None:
    """Raises if the sizes name an input or a dimension that no program has `used`.

    A program that lacks a name goes without, but some program must have it. `graphs` supply the names for the hint.
    """
    for given, what in ((sizes.inputs, "input"), (sizes.dims, "open dimension")):
        for name in sorted(given.keys() - used):
            ends = [(graph, end) for graph in graphs for end in graph.inputs]
            dims = (dim for graph, end in ends for dim in declared_dims(graph, end.value_id, end.name) or ())
            known = sorted(
                {end.name for _, end in ends} if what == "input" else {d for d in dims if isinstance(d, str)}
            )
            if name in known:
                raise OpgraphError(f"--input and --dim both give a size for {name}. Give it once.")
            hint = close_matches(name, known) or f" There are: {', '.join(known[:8]) or 'none'}."
            if not known and ends:
                graph, end = ends[0]
                dims_text = ",".join(map(str, declared_dims(graph, end.value_id, end.name) or ()))
                hint = f" All are fixed. Give an input's sizes in full, as in --input {end.name}={dims_text}."
            raise NotFound(f"there is no {what} named {name!r}.{hint}")


def declared_dims(graph: Graph, value_id: int, name: str) -> list[int | str] | None:
    """An input's dimensions as the file declares them, with a name for each open one. None if it has no shape."""
    kind, _, shape = graph.ssa_values[value_id - graph.ssa_values[0].value_id].type
    if shape is None or kind != "tensor":
        return None
    names = {row.axis: row.name for row in graph.dimension_names if row.value_id == value_id}
    return [dim if dim >= 0 else names.get(k) or unnamed(name, k) for k, dim in enumerate(shape)]


def unnamed(input_name: str, axis: int) -> str:
    """What an open dimension is called if the file does not say."""
    return re.sub(r"\W|^(?=\d)", "_", f"{input_name}_{axis}")


def _text(dims: Sequence[int | str]) -> str:
    return f"[{', '.join(map(str, dims))}]"
