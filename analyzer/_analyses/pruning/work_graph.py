"""A program's work as a graph to divide into stages.

Its nodes are groups: the units of work that must stay in one stage. A split gives each group a stage, and never an
earlier one than a group that it needs has. The groups up to any stage are then a closed set, which needs no other.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import duckdb

from analyzer._store.library import query

_UNKNOWN_BYTES = 1 << 45  # what a tensor of unknown size counts as, so that it crosses only if it must
# Random orders cost little for a small graph, and matter most there, since one heavy op is a large share of a stage.
_MOST_RANDOM_TRIALS, _GROUPS_IN_RANDOM_TRIALS = 100, 20_000

# What each group costs, by the thing that costs it. A thing that several groups of a stage share counts once.
Costs = Sequence[Mapping[int, int]]


class Passage(NamedTuple):
    """A tensor that crosses each cut which has some of its users on either side."""

    users: Sequence[int]  # its maker and its readers
    bytes: int


class WorkGraph:
    """The groups of a program, numbered from 0 in a way that does not depend on the order of the ops in its file."""

    def __init__(self, cursor: duckdb.DuckDBPyConnection) -> None:
        """`cursor` has the tables that `queries/calls/work_graph.sql` reads."""
        self._cursor = cursor
        self._keep("_groups", "make_groups")
        self._keep("_group_needs", "make_group_needs")
        self.group_of: dict[int, int] = dict(cursor.execute("FROM _groups").fetchall())
        self.size = max(self.group_of.values()) + 1
        self.needs: list[tuple[int, int]] = cursor.execute("FROM _group_needs").fetchall()  # an earlier and a later one
        self.passages = [
            Passage(users, _UNKNOWN_BYTES if size is None else min(size, _UNKNOWN_BYTES))
            for users, size in cursor.execute(query("work_graph.passages")).fetchall()
        ]

    def _keep(self, table: str, statement: str, **parameters: Any) -> None:
        self._cursor.execute(f"CREATE OR REPLACE TEMP TABLE {table} AS {query(f'work_graph.{statement}')}", parameters)

    @cached_property
    def orders(self) -> list[tuple[int, ...]]:
        """Orders in which each group comes after those that it needs: branch after branch, and all branches abreast."""
        trials = 2 + min(_GROUPS_IN_RANDOM_TRIALS // self.size, _MOST_RANDOM_TRIALS)
        self._keep("_steps", "make_steps", trials=trials, size=self.size)
        abreast = self._by_longest_paths(forward_parity=0)
        self._keep("_steps", "steps_over_branches")
        return list(dict.fromkeys(self._by_longest_paths(forward_parity=1) + abreast))

    def _by_longest_paths(self, forward_parity: int) -> list[tuple[int, ...]]:
        self._keep("_paths", "make_paths")
        found = self._cursor.execute(query("work_graph.orders"), {"parity": forward_parity, "size": self.size})
        return [tuple(order) for (order,) in found.fetchall()]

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
