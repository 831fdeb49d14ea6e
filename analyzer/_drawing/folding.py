"""Puts the nodes of a large program into few boxes: by layer where the file names layers, else in program order."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby
from math import ceil

from analyzer._drawing.sketch import Node

# No layer that holds more than this share of the program is folded, or the picture would say nothing.
_LARGEST_SHARE = 0.25
_DEEPEST_LAYER = 32
_FEW = 6


@dataclass(slots=True, eq=False)
class Box:
    """Nodes of one state that follow each other in one block. `layer` is the path that they share, if any."""

    nodes: list[Node]
    block_id: int | None
    layer: tuple[str, ...] = ()
    parts: list["Box"] = field(default_factory=list)


def fold(nodes: list[Node], limit: int) -> list[Box]:
    if len(nodes) <= limit:
        return [Box([node], node.block_id) for node in nodes]
    keeps_bodies = len({node.block_id for node in nodes}) <= limit // 4
    groups: dict[tuple[int | None, str, str], list[Node]] = {}
    for node in nodes:
        role = node.role if node.role in ("input", "output", "parameter") else "op"
        groups.setdefault((node.block_id if keeps_bodies else None, node.state, role), []).append(node)
    trees = [_by_layer(group, block_id, ()) for (block_id, _, _), group in groups.items()]

    def fits(size: int) -> bool:
        return sum(1 for tree in trees for _ in _opened(tree, size)) <= limit

    largest = _LARGEST_SHARE * len(nodes)
    sizes = sorted({1, *(len(box.nodes) for tree in trees for box in _layers(tree) if len(box.nodes) <= largest)})
    size = sizes[min(bisect_left(sizes, True, key=fits), len(sizes) - 1)]
    rows = [list(_opened(tree, size)) for tree in trees]
    if sum(map(len, rows)) <= limit:
        return [box for row in rows for box in row]
    return _in_stretches(rows, limit)


def _by_layer(nodes: list[Node], block_id: int | None, layer: tuple[str, ...]) -> list[Box]:
    """Only neighbours in program order share a box, so folding makes no cycle out of a layer that is called twice."""
    boxes = []
    for name, run in groupby(nodes, key=lambda node: _level(node, len(layer))):
        members = list(run)
        if name is None or len(members) == 1:
            boxes += [Box([node], block_id) for node in members]
        else:
            boxes.append(Box(members, block_id, (*layer, name), _by_layer(members, block_id, (*layer, name))))
    return boxes


def _level(node: Node, depth: int) -> str | None:
    if node.layer is None or depth == _DEEPEST_LAYER:
        return None
    levels = node.layer.strip("/").split("/", depth + 1)
    return levels[depth] if depth < len(levels) else None


def _layers(boxes: list[Box]) -> Iterator[Box]:
    for box in boxes:
        if box.parts:
            yield box
            yield from _layers(box.parts)


def _opened(boxes: list[Box], size: int) -> Iterator[Box]:
    """With every layer of more than `size` nodes replaced by its parts."""
    for box in boxes:
        if len(box.nodes) > size:
            yield from _opened(box.parts, size)
        else:
            yield box


def _in_stretches(rows: list[list[Box]], limit: int) -> list[Box]:
    """Short rows, such as the inputs, stay as they are while there is room."""
    short = [row for row in rows if len(row) <= _FEW]
    if sum(map(len, short)) > limit // 2:
        short = []
    long = [row for row in rows if not short or len(row) > _FEW]
    boxes = [box for row in short for box in row]
    length = ceil(sum(map(len, long)) / max(1, limit - len(boxes) - len(long) + 1))
    for row in long:
        for start in range(0, len(row), length):
            stretch = row[start : start + length]
            nodes = [node for box in stretch for node in box.nodes]
            boxes.append(stretch[0] if len(stretch) == 1 else Box(nodes, stretch[0].block_id))
    return boxes
