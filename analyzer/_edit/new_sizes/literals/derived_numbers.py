"""Whether a literal may have been worked out from the size that an axis had at export.

An exporter turns `x[:, length - 1]` into `x[:, 3]`, and leaves no sign of it. So these judge by the numbers alone:
what authors write as a constant is trusted, and the rest is in doubt.
"""

import math
from collections.abc import Collection

from analyzer._analyses.shapes.node import AxisArgument


def may_follow(argument: AxisArgument, size: int) -> bool:
    """Whether a literal that is applied along an axis may follow from that axis's `size`."""
    number: int = argument.number
    match argument.role:
        case "position" | "end":
            if number > size:  # a limit that was not reached
                return resembles(number, size)
            if number < 0:  # sizes are seldom negated, and `-1` is the usual way to say "the last"
                return number != -1 and -4 * number >= size
            return size == 1 or (number > 0 and not _is_plain_one(number, size))
        case "count" | "padding":
            return not _is_plain_one(abs(number), size)
        case "step":
            return abs(number) > 1 and _is_large(abs(number), size)
        case "window":
            return _window_may_follow(argument, size)
        case "filter":  # its extent is that of a weight, and a stride within it is part of the layer's design
            return argument.stride > max(number, 2) and _is_large(argument.stride, size)
    return True


def _is_plain_one(number: int, size: int) -> bool:
    """Whether the number is a 1 that can be trusted. Below a size of 4, it is also the half or the last position."""
    return number == 1 and size >= 4


def _is_large(number: int, size: int) -> bool:
    """Whether the number reaches the size, or is above 2 and at least an eighth of it."""
    return number >= size or (number > 2 and 8 * number >= size)


def _window_may_follow(argument: AxisArgument, size: int) -> bool:
    """Whether a window or its stride is large for the axis. Centred windows, and 3 with a stride of 2, are trusted."""
    _, window, _, stride, padding = argument
    is_centred = padding != 0 and (window <= 3 or padding == window - 1)
    if is_centred or (window, stride) == (3, 2):
        return False
    return max(window, stride) > 1 and _is_large(max(window, stride), size)


def is_trivial(number: float) -> bool:
    """Whether the number is zero, one, an epsilon, or the infinity of a mask."""
    return abs(number) in (0, 1) or not 1e-3 < abs(number) < 1e9


def is_simple_ratio(number: int, size: int) -> bool:
    """Whether the number is a multiple of the size, one and a half times it, or a fraction of it down to an eighth."""
    return number % size == 0 or 2 * number == 3 * size or any(number == size // k for k in (2, 3, 4, 8))


def resembles(number: float, size: int) -> bool:
    """Whether the number or its inverse is near the size or a simple ratio of it, or is its root or its logarithm."""
    number = abs(number)
    if not 1e-9 < number < 1e9:
        return False
    for whole in _whole(number, 1 / number):
        is_ratio = size > 1 and (whole % size == 0 or size in (2 * whole, 3 * whole, 4 * whole))
        if whole == size or (whole > 1 and abs(whole - size) <= 2) or (whole > 2 and is_ratio):
            return True
    bessel = 1 + 1 / (number - 1) if number > 1 else 1 / (1 - number) if number < 1 else 0  # of n / (n - 1)
    return size > 1 and size in _whole(number**2, number**-2, math.exp(min(number, 30)), bessel)


def _whole(*numbers: float) -> list[int]:
    return [round(number) for number in numbers if math.isclose(number, round(number), rel_tol=1e-5)]


def is_the_size(number: float, size: int, usual: Collection[float]) -> bool:
    """Whether the number or its inverse is the size or its root, and none of the `usual` ones."""
    if not 0 < abs(number) < math.inf:
        return False
    magnitude = max(abs(number), 1 / abs(number))

    def is_among(*others: float) -> bool:
        return any(math.isclose(magnitude, other, rel_tol=1e-5) for other in others)

    return is_among(size, math.sqrt(size)) and not is_among(1, *usual)
