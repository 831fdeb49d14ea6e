"""Where a changed dimension goes in a reshape, from the shapes that the reshape had before the change.

A reshape keeps the order of elements. So a dimension keeps its place in that order, which is the product of all that
comes before it, and lands in the axis of the result that covers this place.
"""

from collections.abc import Iterator, Mapping
from itertools import accumulate
from itertools import product as combinations
from operator import mul
from typing import NamedTuple

from analyzer._analyses.shapes.algebra import Dim, product
from analyzer._analyses.shapes.node import Shape


class Part(NamedTuple):
    """A changed dimension within an axis, which may have merged it with others."""

    outer: Dim  # the product of what comes before it in that axis, at the old sizes
    old: Dim
    new: Dim


Parts = Mapping[Dim, tuple[Part, ...]]  # by the new size of an axis. One that is not here is a single part


class Grouping(NamedTuple):
    shape: Shape
    parts: Parts


def groupings(old: Shape, new: Shape, parts: Parts, old_result: Shape, free: int | None) -> Iterator[Grouping]:
    """The likeliest first. There are several only for a dimension that was 1, which fits on either side of a border.

    `free` is the axis that the target leaves to the runtime, with -1.
    """
    places = [
        list(_places(axis, product(old[:axis]) * part.outer, part, old_result, free))
        for axis, (before, now) in enumerate(zip(old, new, strict=True))
        if before != now
        for part in parts.get(now, (Part(1, before, now),))
    ]
    for chosen in combinations(*places):
        own = [tuple(part for axis, part in chosen if axis == k) for k in range(len(old_result))]
        shape = tuple(
            dim // product(part.old for part in held) * product(part.new for part in held)
            for dim, held in zip(old_result, own, strict=True)
        )
        yield Grouping(shape, {dim: held for dim, held in zip(shape, own, strict=True) if held})


def _places(own_axis: int, before: Dim, part: Part, result: Shape, free: int | None) -> Iterator[tuple[int, Part]]:
    starts = list(accumulate(result, mul, initial=1))
    covering = [k for k in range(len(result)) if _divides(starts[k], before) and _divides(before, starts[k + 1])]
    for k in sorted(covering, key=lambda k: (result[k] != 1, result[k] == 1 and k != own_axis, starts[k] != before)):
        outer, share = before // starts[k], starts[k + 1] // before
        if _divides(part.old, share):
            yield k, part._replace(outer=outer)
        elif share != 1 and _divides(share, part.old):
            # It is split over axes, as into patches. The free one grows if it is among them, and else the outermost.
            if free is not None and free > k and result[free] != 1 and _divides(starts[free + 1], before * part.old):
                k, outer, share = free, 1, result[free]
            yield k, Part(outer, share, part.new // (part.old // share))


def _divides(a: Dim, b: Dim) -> bool:
    return a != 0 and b // a * a == b
