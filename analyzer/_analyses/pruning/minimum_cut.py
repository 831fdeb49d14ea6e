"""The cheapest tensors whose removal parts one side of a graph from the other."""

from collections.abc import Hashable, Iterable
from typing import NamedTuple

import networkx as nx

BEFORE, AFTER = "before", "after"


class Link(NamedTuple):
    """A tensor, which costs its `weight` if one of `sources` is before the cut and one of `targets` after it."""

    sources: Iterable[Hashable]
    targets: Iterable[Hashable]
    weight: int


def nodes_after_cut(links: Iterable[Link], needs: Iterable[tuple[Hashable, Hashable]] = ()) -> set[Hashable]:
    """The nodes on the side of AFTER in a minimum cut from BEFORE. Of equal cuts it takes the latest.

    `needs` has pairs of an earlier and a later node, which the cut never puts the other way round.
    """
    network: nx.DiGraph[Hashable] = nx.DiGraph()
    network.add_nodes_from((BEFORE, AFTER))
    # An edge without a capacity is never cut.
    network.add_edges_from((later, earlier) for earlier, later in needs)
    for number, (sources, targets, weight) in enumerate(links):
        network.add_edges_from((source, ("into", number)) for source in sources)
        network.add_edge(("into", number), ("out of", number), capacity=weight)
        network.add_edges_from((("out of", number), target) for target in targets)
    _, (_, after) = nx.minimum_cut(network, BEFORE, AFTER, flow_func=nx.flow.boykov_kolmogorov)
    return set(after)
