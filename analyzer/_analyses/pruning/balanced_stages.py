"""Cuts a row of pieces into stages at the best places. A piece has the costs of one group of ops."""

from bisect import bisect_left
from collections import Counter, deque
from collections.abc import Iterator, Sequence

from analyzer._analyses.pruning.work_graph import Costs


def _stage_ends(pieces: Costs, limit: int) -> Iterator[int]:
    """Fills stage after stage as far as the limit allows, and yields where each ends. A piece over it gets its own."""
    held: set[int] = set()
    total = 0
    for place, piece in enumerate(pieces):
        for thing, cost in piece.items():
            total += 0 if thing in held else cost
        if total > limit and held:
            yield place
            held, total = set(), sum(piece.values())
        held.update(piece)
    yield len(pieces)


def longest_stage(pieces: Costs, limit: int) -> int:
    """How many of the first pieces cost at most `limit` together."""
    return next(_stage_ends(pieces, limit))


def heaviest_piece(pieces: Costs) -> int:
    return max((sum(piece.values()) for piece in pieces), default=0)


def fewest_stages(pieces: Costs, limit: int) -> int | None:
    """The least number of stages that each cost at most `limit`; None if a piece alone is over it."""
    return None if heaviest_piece(pieces) > limit else len(list(_stage_ends(pieces, limit)))


def lowest_limit(pieces: Costs, stages: int) -> int:
    """The lowest limit on a stage's cost at which the pieces fit into that many stages."""
    costly, heaviest = list(filter(None, pieces)), heaviest_piece(pieces)
    limits = range(heaviest, sum(sum(piece.values()) for piece in costly) // stages + heaviest + 1)
    return limits[bisect_left(limits, True, key=lambda limit: len(list(_stage_ends(costly, limit))) <= stages)]


def narrowest(pieces: Costs, widths: Sequence[int], stages: int, limit: int) -> list[int]:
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


def _earliest_starts(pieces: Costs, limit: int) -> list[int]:
    """For each end, where the longest stage within the limit starts."""
    held: Counter[int] = Counter()
    starts, total = [0], 0
    for piece in pieces:
        for thing, cost in piece.items():
            total += 0 if held[thing] else cost
            held[thing] += 1
        start = starts[-1]
        while total > limit:
            for thing, cost in pieces[start].items():
                held[thing] -= 1
                total -= 0 if held[thing] else cost
            start += 1
        starts.append(start)
    return starts
