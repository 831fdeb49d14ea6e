"""Where a changed dimension goes in a reshape, from the shapes that the reshape had before the change.

A reshape keeps the order of elements. So a dimension keeps its place in that order, which is the product of all that
comes before it, and lands in the axis of the result that covers this place.
"""

from collections.abc import Collection, Iterator, Mapping
from enum import IntEnum
from itertools import accumulate, takewhile
from itertools import product as cartesian_product
from operator import mul
from typing import NamedTuple

from analyzer._analyses.shapes.algebra import Dim, names_in, product
from analyzer._analyses.shapes.node import Shape

_LARGEST_WINDOW = 8


class Part(NamedTuple):
    """A changed dimension within an axis, which may have merged it with others."""

    outer: Dim  # the product of what comes before it in that axis, at the old sizes
    old: Dim
    new: Dim
    # The axes of size 1 that stood before and after it, and that a reshape has merged away. A later reshape that
    # brings them back thereby shows where a dimension of size 1 belongs.
    ones_before: int = 0
    ones_after: int = 0


Parts = Mapping[Dim, tuple[Part, ...]]  # by the new size of an axis. One that is not here is a single part


class Plausibility(IntEnum):
    """How likely it is that a grouping is what the model's author meant. Lower is likelier."""

    LIKELY = 0
    UNLIKELY = 1  # taken only if nothing likely works
    RULED_OUT = 2


class Grouping(NamedTuple):
    """One way to lay the changed dimensions into the result."""

    shape: Shape
    parts: Parts
    plausibility: Plausibility


class _Place(NamedTuple):
    """One axis of the result in which a changed dimension may land."""

    axis: int  # of the result
    part: Part
    plausibility: Plausibility = Plausibility.LIKELY


def groupings(
    old: Shape, new: Shape, parts: Parts, old_result: Shape, target: list[Dim], leading: Collection[str]
) -> list[Grouping]:
    """All ways to lay the changed dimensions into a reshape's result that keep the order of elements, likeliest first.

    There are several for a dimension that was 1, which fits on either side of a border, and for one that is split over
    axes. `old` and `new` are the operand's shapes, `target` is as the op states it, and `leading` names the dimensions
    that come first in an input.
    """
    places = []
    for axis, (before, now) in enumerate(zip(old, new, strict=True)):
        for part in parts.get(now, (Part(1, before, now),)) if before != now else ():
            is_leading = all(name.text in leading for name in names_in(part.new))
            if part.old == 1:
                places.append(_places_of_one(old, axis, part, old_result, target[axis : axis + 1] == [0], is_leading))
            else:
                ordered = list(_places_of_many(old, axis, part, old_result, target))
                places.append(ordered if is_leading else ordered + _other_places(old, axis, part, old_result, ordered))
    found = []
    for chosen in cartesian_product(*places):
        by_axis = [tuple(place.part for place in chosen if place.axis == axis) for axis in range(len(old_result))]
        shape = tuple(
            dim // product(part.old for part in held) * product(part.new for part in held)
            for dim, held in zip(old_result, by_axis, strict=True)
        )
        new_parts = {dim: held for dim, held in zip(shape, by_axis, strict=True) if held}
        found.append(Grouping(shape, new_parts, max(place.plausibility for place in chosen)))
    return sorted(found, key=lambda grouping: grouping.plausibility)


def repeated(parts: Parts, old: Dim, new: Dim, copies: int) -> Parts:
    """The parts of an axis in which `copies` tensors, each of size `new` along it, are laid end to end."""
    held = parts.get(new, (Part(1, old, new),))
    return {copies * new: tuple(part._replace(outer=copies * part.outer) for part in held)}


def _places_of_many(old: Shape, old_axis: int, part: Part, result: Shape, target: list[Dim]) -> Iterator[_Place]:
    """The axes of the result in which a dimension that was larger than 1 may land.

    If it is split over axes, as into patches, any of them may grow.
    """
    start, ones_before = product(old[:old_axis]) * part.outer, _leading_ones(old[:old_axis][::-1]) + part.ones_before
    starts, end = list(accumulate(result, mul, initial=1)), start * part.old
    is_settled = False
    for axis in range(len(result)):
        first = start if _divides(starts[axis], start) else starts[axis]
        last = end if _divides(end, starts[axis + 1]) else starts[axis + 1]
        if first != last and _divides(start, first) and _divides(first, last) and _divides(last, end):
            share = last // first
            hidden_ones = max(0, ones_before - _leading_ones(result[:axis][::-1])) if first == start else 0
            grown = Part(first // starts[axis], share, part.new // (part.old // share), hidden_ones)
            yield _Place(axis, grown, Plausibility.RULED_OUT if is_settled else Plausibility.LIKELY)
            # `[-1, 4]` asks for pieces of 4, however many. `[4, -1]` may as well have been `[length // 2, -1]`.
            is_settled |= first == start and target[axis : axis + 1] == [-1]


def _other_places(old: Shape, axis: int, part: Part, result: Shape, ordered: list[_Place]) -> list[_Place]:
    """Where a length may have been meant to go, although the order of elements does not lead there."""
    if len(ordered) != 1:
        return []
    place = ordered[0].axis
    if result[place] != part.old:
        # It is merged with others, and yet another axis has its size, as in `x.reshape(batch, width, length)`.
        is_explained = result.count(part.old) <= old.count(part.old) - (old[axis] == part.old)
        return [
            _Place(k, part._replace(outer=1)) for k, dim in enumerate(result) if dim == part.old and not is_explained
        ]
    # A small map may have been one window, and then a new axis of size 1 before it counts the windows.
    has_new_one = _leading_ones(result[:place][::-1]) > _leading_ones(old[:axis][::-1]) + part.ones_before
    if has_new_one and isinstance(part.old, int) and part.old <= _LARGEST_WINDOW and part.outer == 1:
        return [_Place(place - 1, Part(1, 1, part.new // part.old))]
    return []


def _places_of_one(old: Shape, axis: int, part: Part, result: Shape, is_copied: bool, is_leading: bool) -> list[_Place]:
    """The axes of the result in which a dimension that was 1 may land.

    It may become any axis of size 1 at its place, or join a neighbour.
    """
    start, starts = product(old[:axis]) * part.outer, list(accumulate(result, mul, initial=1))
    covering = [k for k in range(len(result)) if _divides(starts[k], start) and _divides(start, starts[k + 1])]
    ones = [k for k in covering if result[k] == 1]
    shown_before = _leading_ones(old[:axis][::-1]) if part.outer == 1 else 0
    shown_after = _leading_ones(old[axis + 1 :]) if part.outer == old[axis] else 0
    all_before, all_after = shown_before + part.ones_before, shown_after + part.ones_after
    unmoved = [k for k in covering if (starts[k], result[k]) == (product(old[:axis]), old[axis])]

    certain = None
    if is_copied and axis in covering:
        certain = axis
    elif len(ones) == shown_before + (old[axis] == 1) + shown_after and unmoved:
        certain = ones[shown_before] if old[axis] == 1 else unmoved[0]
    elif len(ones) == all_before + 1 + all_after:
        certain = ones[all_before]

    def plausibility(k: int) -> Plausibility:
        if certain is not None:
            return Plausibility.LIKELY if k == certain else Plausibility.RULED_OUT
        # A batch keeps an axis of its own if there is one, and stays in front if it was there.
        usual = (ones[:1] if start == 1 and not all_before else ones) if is_leading else []
        return Plausibility.UNLIKELY if usual and k not in usual else Plausibility.LIKELY

    def placed(k: int) -> Part:
        hidden_before = max(0, all_before - sum(other < k for other in ones))
        hidden_after = max(0, all_after - sum(other > k for other in ones))
        return Part(start // starts[k], 1, part.new, hidden_before, hidden_after)

    in_order = sorted(covering, key=lambda k: (result[k] != 1, starts[k] != start))
    return [_Place(k, placed(k), plausibility(k)) for k in in_order]


def _leading_ones(dims: Shape) -> int:
    return len(list(takewhile(lambda dim: dim == 1, dims)))


def _divides(a: Dim, b: Dim) -> bool:
    return a != 0 and b // a * a == b
