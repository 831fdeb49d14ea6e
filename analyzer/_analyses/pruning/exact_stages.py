"""Finds the best split of a small graph, by dynamic programming over all its closed sets of groups."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from analyzer._analyses.pruning.work_graph import Costs, WorkGraph

MOST_GROUPS = 16


def _bits(groups: Iterable[int]) -> int:
    """A set of groups as a number, with a bit for each."""
    return sum(1 << group for group in groups)


class ExactPlanner:
    """A Planner that tries every split. A stage is the difference between two closed sets."""

    def __init__(self, graph: WorkGraph, costs: Costs) -> None:
        self._size, sets = graph.size, np.arange(1 << graph.size)
        is_closed = np.ones(len(sets), bool)
        for earlier, later in graph.needs:
            is_closed &= sets >> later & 1 <= sets >> earlier & 1
        self._closed = sets[is_closed]
        holders: dict[tuple[int, int], list[int]] = defaultdict(list)
        for group, own_costs in enumerate(costs):
            for thing_and_cost in own_costs.items():
                holders[thing_and_cost].append(group)
        totals: Counter[int] = Counter()
        for (_, cost), groups in holders.items():
            totals[_bits(groups)] += cost
        self._cost = np.zeros(len(sets))  # of every set, as a stage
        for members, cost in totals.items():
            self._cost += float(cost) * (sets & members != 0)
        self._width = np.zeros(len(self._closed))  # of the cut after each closed set
        for users, size in graph.passages:
            inside = self._closed & _bits(users)
            self._width += float(size) * ((inside != 0) & (inside != _bits(users)))

    def _last_stages(self) -> Iterator[tuple[int, NDArray[Any], NDArray[Any]]]:
        """Yields the index of each closed set, those of the closed sets inside it, and what the rest of it costs."""
        for end, members in enumerate(self._closed[1:], 1):
            starts = np.flatnonzero(self._closed[:end] & ~members == 0)
            yield end, starts, self._cost[self._closed[starts] ^ members]

    def _lowest_limits(self, most: int) -> NDArray[Any]:
        """For each number of stages up to `most`, the least that the heaviest costs."""
        heaviest = np.full((most + 1, len(self._closed)), np.inf)  # by number of stages and closed set
        heaviest[0, 0] = 0
        for end, starts, costs in self._last_stages():
            heaviest[1:, end] = np.maximum(heaviest[:-1, starts], costs).min(axis=1)
        return heaviest[:, -1]

    def lowest_limit(self, count: int) -> int:
        return int(self._lowest_limits(min(count, self._size))[-1])

    def fewest_stages(self, limit: int) -> int | None:
        return next(map(int, np.flatnonzero(self._lowest_limits(self._size) <= limit)), None)

    def narrowest(self, count: int, limit: int) -> list[int]:
        shape, rows = (count + 1, len(self._closed)), np.arange(count)
        passed, heaviest, came_from = np.full(shape, np.inf), np.zeros(shape), np.zeros(shape, int)
        passed[0, 0] = 0
        for end, starts, costs in self._last_stages():
            sums = np.where(costs <= limit, passed[:-1, starts], np.inf)
            tops = np.maximum(heaviest[:-1, starts], costs)
            best = np.where(sums == sums.min(axis=1, keepdims=True), tops, np.inf).argmin(axis=1)
            passed[1:, end] = sums[rows, best] + self._width[end]
            heaviest[1:, end], came_from[1:, end] = tops[rows, best], starts[best]
        before, end = [], len(self._closed) - 1
        for stage in range(count, 1, -1):
            end = came_from[stage, end]
            before.append(int(self._closed[end]))
        return [sum(not members >> group & 1 for members in before) for group in range(self._size)]
