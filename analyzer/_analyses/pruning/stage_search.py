"""Searches for a good split of a large graph, for which the best is NP-hard to find.

It lays the groups out in several orders, and cuts each order at its best places. Then it moves each cut to the minimum
cut of the graph nearby, which need not be a place in any of the orders.
"""

from bisect import bisect_left
from collections.abc import Hashable
from itertools import accumulate

from analyzer._analyses.pruning import balanced_stages
from analyzer._analyses.pruning.minimum_cut import AFTER, BEFORE, Link, nodes_after_cut
from analyzer._analyses.pruning.work_graph import Costs, WorkGraph, heaviest_stage

_SPLITS_REFINED = 3
_REACH = 2000  # how many groups on either side of a cut a minimum cut may move


class SearchPlanner:
    """A Planner that takes time in proportion to the graph, and may miss the best split."""

    def __init__(self, graph: WorkGraph, costs: Costs) -> None:
        self._graph, self._costs = graph, costs
        self._orders = graph.orders
        self._limits: dict[int, list[int]] = {}

    def _pieces(self, order: tuple[int, ...]) -> Costs:
        return [self._costs[group] for group in order]

    def _limits_by_order(self, count: int) -> list[int]:
        if count not in self._limits:
            self._limits[count] = [balanced_stages.lowest_limit(self._pieces(order), count) for order in self._orders]
        return self._limits[count]

    def lowest_limit(self, count: int) -> int:
        return min(self._limits_by_order(count))

    def fewest_stages(self, limit: int) -> int | None:
        counts = (balanced_stages.fewest_stages(self._pieces(order), limit) for order in self._orders)
        return min(filter(None, counts), default=None)

    def narrowest(self, count: int, limit: int) -> list[int]:
        # Tighter limits are tried too, so that of equally narrow splits a better balanced one is found.
        best = self.lowest_limit(count)
        limits = {best + (limit - best) * quarters // 4 for quarters in (0, 1, 4)}
        splits: dict[tuple[int, ...], tuple[int, ...]] = {}  # the order of each, by the stages of the groups
        for order, lowest in zip(self._orders, self._limits_by_order(count), strict=True):
            widths = self._widths(order) if lowest <= limit else []
            for tried in sorted(each for each in limits if each >= lowest):
                cuts = balanced_stages.narrowest(self._pieces(order), widths, count, tried)
                stage_of = {group: bisect_left(cuts, place) for place, group in enumerate(order)}
                splits.setdefault(tuple(stage_of[group] for group in range(len(order))), order)
        promising = sorted(splits, key=self._score)[:_SPLITS_REFINED]
        return min((self._refined(list(stages), splits[stages], limit) for stages in promising), key=self._score)

    def _score(self, stages: list[int] | tuple[int, ...]) -> tuple[int, int]:
        return self._graph.crossing_bytes(stages), heaviest_stage(self._costs, stages)

    def _widths(self, order: tuple[int, ...]) -> list[int]:
        """The bytes that cross after each place of an order."""
        places, changes = {group: place for place, group in enumerate(order)}, [0] * len(order)
        for users, size in self._graph.passages:
            span = [places[user] for user in users]
            changes[min(span)] += size
            changes[max(span)] -= size
        return list(accumulate(changes))

    def _refined(self, stages: list[int], order: tuple[int, ...], limit: int) -> list[int]:
        """Moves each cut in turn to a narrower one, if there is one that keeps both its stages within the limit."""
        passages_of: list[list[int]] = [[] for _ in order]
        for number, passage in enumerate(self._graph.passages):
            for user in passage.users:
                passages_of[user].append(number)
        for stage in range(max(stages)):
            both = [group for side in (stage, stage + 1) for group in order if stages[group] == side]
            middle = sum(stages[group] == stage for group in both)
            sides = self._sides(both, middle, limit)

            def side_of(group: int, stage: int = stage, sides: dict[int, Hashable] = sides) -> Hashable:
                return sides.get(group, BEFORE if stages[group] <= stage else AFTER)

            free = {group for group in both if sides[group] == group}
            near = [self._graph.passages[n] for n in sorted({n for group in free for n in passages_of[group]})]
            links = [Link(ends, ends, size) for users, size in near for ends in [list(map(side_of, users))]]
            needs = (need for need in self._graph.needs if not free.isdisjoint(need))
            after = nodes_after_cut(links, ((side_of(earlier), side_of(later)) for earlier, later in needs))
            was = sum(size for users, size in near if len({stages[user] > stage for user in users}) > 1)
            if sum(size for ends, _, size in links if len({end in after for end in ends}) > 1) < was:
                for group in free:
                    stages[group] = stage + (group in after)
        return stages

    def _sides(self, both: list[int], middle: int, limit: int) -> dict[int, Hashable]:
        """For the groups of two stages in order: BEFORE or AFTER for one that must stay, and else the group itself.

        A group is free if it costs nothing, or if all from it to the cut could change sides within the limit.
        """
        pieces = [self._costs[group] for group in both]
        last = balanced_stages.longest_stage(pieces, limit)
        first = len(both) - balanced_stages.longest_stage(pieces[::-1], limit)
        sides: dict[int, Hashable] = {}
        for place, group in enumerate(both):
            is_near = abs(place - middle) <= _REACH and 0 < place < len(both) - 1  # no stage may become empty
            is_free = is_near and (first <= place < last or not pieces[place])
            sides[group] = group if is_free else BEFORE if place < middle else AFTER
        return sides
