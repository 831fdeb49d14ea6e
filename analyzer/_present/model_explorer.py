"""A whole graph as the JSON that Google's Model Explorer opens."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from analyzer._present.dot import colours_of
from analyzer._present.sketch import Node, State
from analyzer._present.text import visible

Facts = Mapping[int, Sequence[Sequence[str]]]  # by op, pairs of a name and a text
_ALARMS = ("error", "warning", "diff")


def text(name: str, nodes: Sequence[Node], facts: Facts, meanings: Mapping[State, str]) -> str:
    """The JSON of a program's graph.

    A node is red if a fact of it has one of the names in _ALARMS, and else has the colour of its state.
    """
    ids = {node.node_id: str(number) for number, node in enumerate(nodes)}
    graph = {
        "id": visible(name),
        "nodes": [_node(node, ids, facts.get(node.op_id or 0, ()), meanings) for node in nodes],
    }
    return json.dumps({"label": visible(name), "graphs": [graph]})


def _node(
    node: Node, ids: Mapping[int, str], facts: Sequence[Sequence[str]], meanings: Mapping[State, str]
) -> dict[str, Any]:
    colours = colours_of("stopped" if any(name in _ALARMS for name, _ in facts) else node.state)
    # The viewer takes no cycle, so a loop's way back is left out.
    reads = [read for read in node.reads if read.way != "back" and read.source_id in ids]
    return {
        "id": ids[node.node_id],
        "label": visible(node.title),
        "namespace": visible((node.layer or "").strip("/")),
        "attrs": _pairs([("role", node.role), ("state", meanings.get(node.state)), *facts]),
        "incomingEdges": [
            {"sourceNodeId": ids[read.source_id], "sourceNodeOutputId": "0", "targetNodeInputId": str(place)}
            for place, read in enumerate(reads)
        ],
        "outputsMetadata": [
            {"id": "0", "attrs": _pairs([("tensor_name", node.value), ("dtype", node.dtype), ("shape", node.shape)])}
        ],
        "style": {"backgroundColor": colours.fill, "borderColor": colours.line},
    }


def _pairs(pairs: Sequence[Sequence[str | None]]) -> list[dict[str, str]]:
    """Names and texts as the viewer's attributes. Texts of one name are joined, and empty ones are left out."""
    joined: dict[str, list[str]] = {}
    for key, value in pairs:
        if key and value:
            joined.setdefault(visible(key), []).append(visible(value))
    return [{"key": key, "value": " ".join(values)} for key, values in joined.items()]
