"""The nodes of a picture, each in the state that decides its colour."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

from analyzer._model.paths import without_local_paths
from analyzer._model.table import Table

State = Literal["plain", "kept", "dead", "cut", "stopped"] | int  # a number is a stage


class Read(NamedTuple):
    """An edge into a node. `way` is `operand`, `flow` for control flow, or `back` for a loop's way back."""

    source_id: int
    way: str
    shape: str | None


@dataclass(slots=True, eq=False)
class Node:
    """One node of a picture, such as an op or an input: a row of `_sketch`.

    After `tuck_in`, parameters and constants are listed in the nodes that read them, as `extras`.
    """

    node_id: int
    role: str
    title: str
    op_id: int | None
    value_id: int | None
    value: str | None
    dtype: str | None
    shape: str | None
    block_id: int
    layer: str | None
    source: str | None
    state: State
    reads: list[Read]
    extras: list["Node"] = field(default_factory=list)


def node_of(row: Sequence[Any]) -> Node:
    """Makes a node of a row of `_sketch`. Each read there starts with its position, which only serves to sort them."""
    *facts, is_dead, reads = row
    return Node(*facts, "dead" if is_dead else "plain", [Read(*read[1:]) for read in reads])  # type: ignore[call-arg]


def shareable_facts(facts: Iterable[Sequence[str]], here: Path) -> list[list[str]]:
    """An op's pairs of a name and a text, without this machine's paths. `Layer` only looks like one, so it stays."""
    return [[name, text if name == "Layer" else text and without_local_paths(text, here)] for name, text in facts]


def colour_slice(nodes: list[Node], kept: set[int], outputs: set[int]) -> dict[State, str]:
    """Marks the nodes as kept by a slice or cut away, and returns what each state means.

    `kept` has node ids, and `outputs` value ids.
    """
    for node in nodes:
        if node.node_id in kept or (node.role == "output" and node.op_id is None and node.value_id in outputs):
            node.state = "kept"
        elif node.state == "plain":
            node.state = "cut"
    return {"kept": "kept", "cut": "cut away", "dead": "dead in the whole program too"}


def colour_stages(nodes: list[Node], stages: dict[int, int]) -> dict[State, str]:
    """Marks the nodes with their stages, and returns what each state means, for a legend of at most 12 stages.

    `stages` is by node id.
    """
    for node in nodes:
        node.state = stages.get(node.node_id, node.state)
    return {stage: f"stage {stage}" for stage in sorted(set(stages.values()))[:12]} | {"dead": "dead"}


def colour_gradient_path(
    nodes: list[Node], on_path: set[int], differentiated: set[int], parameters: Table
) -> dict[State, str]:
    """Marks the nodes as on the gradient path, off it or losing a gradient, and returns what each state means.

    `on_path` has op ids, and `differentiated` value ids.
    """
    # Frozen weights and running statistics get no gradient on purpose, and have no op that loses it.
    starved = parameters.where(lambda row: row["gets_gradient"] is False and row["op_id"] is not None)
    losing, starved_ids = set(starved.column("op_id")), set(starved.column("value_id"))
    for node in nodes:
        if node.node_id in losing or (node.role == "parameter" and node.value_id in starved_ids):
            node.state = "stopped"
        elif node.node_id in on_path or (node.role != "op" and node.value_id in differentiated):
            node.state = "kept"
        elif node.state == "plain":
            node.state = "cut"
    return {"kept": "on the gradient path", "stopped": "gradient lost", "cut": "off the path", "dead": "dead"}


def tuck_in(nodes: list[Node]) -> list[Node]:
    """Move parameters and constants into the ops that read them. Those that anything else reads, or nothing, stay."""
    minor = {node.node_id: node for node in nodes if node.role in ("parameter", "constant") and not node.reads}
    for node in nodes:
        if node.role != "op":
            for read in node.reads:
                minor.pop(read.source_id, None)
    tucked = set()
    for node in nodes:
        if node.role == "op":
            node.extras = [minor[read.source_id] for read in node.reads if read.source_id in minor]
            node.reads = [read for read in node.reads if read.source_id not in minor]
            tucked.update(node.extras)
    return [node for node in nodes if node not in tucked]
