"""Chooses the cuts that give a program balanced stages. A piece is what lies between two neighbouring cuts."""

from bisect import bisect_left
from collections import Counter, deque
from collections.abc import Mapping, Sequence

# What each piece costs, by the thing that costs it. A thing that several pieces of a stage share counts once.
Pieces = Sequence[Mapping[int, int]]


def fewest_stages(pieces: Pieces, limit: int) -> int | None:
    """The least number of stages that each cost at most `limit`; None if a piece alone is over it."""
    starts, end, count = _earliest_starts(pieces, limit), len(pieces), 0
    while end:
        if starts[end] == end:
            return None
        end, count = starts[end], count + 1
    return count


def lowest_limit(pieces: Pieces, stages: int) -> int:
    """The lowest limit on a stage's cost at which the pieces fit into that many stages."""
    total = sum({thing: cost for piece in pieces for thing, cost in piece.items()}.values())
    return bisect_left(range(total + 1), True, key=lambda limit: (fewest_stages(pieces, limit) or stages + 1) <= stages)


def narrowest(pieces: Pieces, widths: Sequence[int], stages: int, limit: int) -> list[int]:
    """Choose the cuts of least total width that give `stages` stages within the limit. Cut k follows piece k."""
    starts = _earliest_starts(pieces, limit)
    passed: dict[int, int] = {0: 0}  # the least total width so far, by the piece at which the next stage starts
    came_from: list[dict[int, int]] = []
    for _ in range(stages):
        window: deque[int] = deque()  # of possible starts, best first
        came_from.append({})
        for end in range(1, len(pieces) + 1):
            if end - 1 in passed:
                while window and passed[window[-1]] >= passed[end - 1]:
                    window.pop()
                window.append(end - 1)
            while window and window[0] < starts[end]:
                window.popleft()
            if window:
                came_from[-1][end] = window[0]
        passed = {
            end: passed[start] + (widths[end - 1] if end < len(pieces) else 0) for end, start in came_from[-1].items()
        }
    ends = [len(pieces)]
    for earlier in reversed(came_from[1:]):
        ends.insert(0, earlier[ends[0]])
    return [end - 1 for end in ends[:-1]]


def _earliest_starts(pieces: Pieces, limit: int) -> list[int]:
    """For each end, where the longest stage within the limit starts."""
    held: Counter[int] = Counter()
    starts, total = [0], 0
    for piece in pieces:
        total += sum(cost for thing, cost in piece.items() if not held[thing])
        held.update(piece.keys())
        start = starts[-1]
        while total > limit:
            held.subtract(pieces[start].keys())
            total -= sum(cost for thing, cost in pieces[start].items() if not held[thing])
            start += 1
        starts.append(start)
    return starts
