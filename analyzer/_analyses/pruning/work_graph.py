"""A program's work as a graph to divide into stages.

Its nodes are groups: the units of work that must stay in one stage. A split gives each group a stage, and never an
earlier one than a group that it needs has. The groups up to any stage are then a closed set, which needs no other.
"""

from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple, Protocol

import networkx as nx

UNKNOWN_BYTES = 1 << 45  # what a tensor of unknown size counts as, so that it crosses only if it must

# What each group costs, by the thing that costs it. A thing that several groups of a stage share counts once.
Costs = Sequence[Mapping[int, int]]


class Passage(NamedTuple):
    """A tensor that crosses each cut which has some of its users on either side."""

    users: Sequence[int]  # its maker and its readers
    bytes: int


class WorkGraph:
    """The groups of a program, numbered from 0 in a way that does not depend on the order of the ops in its file."""

    def __init__(
        self,
        units: Sequence[int],
        needs: Iterable[tuple[int, int]],
        ties: Iterable[Sequence[int]],
        passages: Iterable[Passage],
    ) -> None:
        """`units` are sorted by name. `needs` has an earlier and a later unit, and `ties` those that stay together."""
        links: nx.DiGraph[int] = nx.DiGraph()
        links.add_nodes_from(units)
        links.add_edges_from(needs)
        links.add_edges_from(pair for tied in ties for pair in pairwise([*tied, *tied[:1]]))
        # Whatever lies between two tied units is on a cycle with them.
        places = {unit: place for place, unit in enumerate(units)}
        groups = sorted(nx.strongly_connected_components(links), key=lambda group: min(map(places.__getitem__, group)))
        self.size = len(groups)
        self.group_of = group_of = {unit: number for number, group in enumerate(groups) for unit in group}
        self.needs: nx.DiGraph[int] = nx.DiGraph()
        self.needs.add_nodes_from(range(self.size))
        self.needs.add_edges_from(
            sorted({(group_of[a], group_of[b]) for a, b in links.edges if group_of[a] != group_of[b]})
        )
        between = (Passage(sorted({group_of[unit] for unit in users}), size) for users, size in passages)
        self.passages = sorted(passage for passage in between if len(passage.users) > 1)

    def costs(self, rows: Iterable[tuple[int, int, int]]) -> Costs:
        """The costs of the groups, from rows of a unit, a thing and its cost."""
        found: list[dict[int, int]] = [{} for _ in range(self.size)]
        for unit, thing, cost in rows:
            if cost:
                found[self.group_of[unit]][thing] = cost
        return found

    def crossing_bytes(self, stages: Sequence[int]) -> int:
        """The bytes that cross the cuts of a split, summed over the cuts. `stages` has the stage of each group."""
        spans = (([stages[user] for user in users], size) for users, size in self.passages)
        return sum((max(span) - min(span)) * size for span, size in spans)


def heaviest_stage(costs: Costs, stages: Sequence[int]) -> int:
    held: list[dict[int, int]] = [{} for _ in range(max(stages) + 1)]
    for stage, own_costs in zip(stages, costs, strict=True):
        held[stage].update(own_costs)
    return max(sum(things.values()) for things in held)


class Planner(Protocol):
    """Finds splits of a WorkGraph under some costs."""

    def lowest_limit(self, count: int) -> int:
        """The lowest cost of the heaviest stage among the splits into `count` stages."""

    def fewest_stages(self, limit: int) -> int | None:
        """The least number of stages that each cost at most `limit`. None if a group alone is over it."""

    def narrowest(self, count: int, limit: int) -> list[int]:
        """The stage of each group in the split within the limit that passes the fewest bytes, and is best balanced."""
