"""Puts the nodes of a large program into few boxes: by layer where the file names layers, else in program order."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby

from analyzer._present.sketch import Node

# No layer that holds more than this share of the program is folded, or the picture would say nothing.
_LARGEST_SHARE = 0.25
_DEEPEST_LAYER = 32
_FEW = 6  # a row of at most this many boxes is short


@dataclass(slots=True, eq=False)
class Box:
    """Nodes that are drawn as one. They follow each other, and have one state, which decides their colour.

    `layer` is the path that they share, if any, and `parts` are the boxes that this layer opens into.
    """

    nodes: list[Node]
    block_id: int | None
    layer: tuple[str, ...] = ()
    parts: list["Box"] = field(default_factory=list)


def fold(nodes: list[Node], limit: int) -> list[Box]:
    """Puts the nodes into about `limit` boxes at most, folding the smallest layers first."""
    if len(nodes) <= limit:
        return [Box([node], node.block_id) for node in nodes]
    keeps_bodies = len({node.block_id for node in nodes}) <= limit // 4
    groups: dict[tuple[int | None, str | int, str], list[Node]] = {}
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
    """Nests the nodes in boxes by the levels of their layer paths below `layer`.

    Only neighbours in program order share a box, so folding makes no cycle out of a layer that is called twice.
    """
    boxes = []
    for name, run in groupby(nodes, key=lambda node: _level(node, len(layer))):
        members = list(run)
        if name is None or len(members) == 1:
            boxes += [Box([node], block_id) for node in members]
        else:
            boxes.append(Box(members, block_id, (*layer, name), _by_layer(members, block_id, (*layer, name))))
    return boxes


def _level(node: Node, depth: int) -> str | None:
    """The name at this depth of a node's layer path, or None if the path ends before it."""
    if node.layer is None or depth == _DEEPEST_LAYER:
        return None
    levels = node.layer.strip("/").split("/", depth + 1)
    return levels[depth] if depth < len(levels) else None


def _layers(boxes: list[Box]) -> Iterator[Box]:
    """Yields each box that stands for a layer, at any depth."""
    for box in boxes:
        if box.parts:
            yield box
            yield from _layers(box.parts)


def _opened(boxes: list[Box], size: int) -> Iterator[Box]:
    """Yields the boxes, with every layer of more than `size` nodes replaced by its parts."""
    for box in boxes:
        if len(box.nodes) > size:
            yield from _opened(box.parts, size)
        else:
            yield box


def _in_stretches(rows: list[list[Box]], limit: int) -> list[Box]:
    """Joins neighbouring boxes until the limit is met, where folding by layer is not enough.

    A row has the boxes of one block, state and role in program order, and only boxes of one row are joined.
    Small neighbours are joined first, so that large layers keep their names. Short rows stay while there is room.
    """
    has_room = sum(len(row) for row in rows if len(row) <= _FEW) <= limit // 2

    def stretches(size: int) -> list[list[Box]]:
        return [stretch for row in rows for stretch in _packed(row, 0 if has_room and len(row) <= _FEW else size)]

    total = sum(len(box.nodes) for row in rows for box in row)
    size = bisect_left(range(total), True, key=lambda size: len(stretches(size)) <= limit)
    return [_joined(stretch) for stretch in stretches(size)]


def _packed(row: list[Box], size: int) -> list[list[Box]]:
    """Divides a row of boxes into runs of at most `size` nodes. A larger box is a run of its own."""
    stretches: list[list[Box]] = []
    room = 0
    for box in row:
        if len(box.nodes) > room:
            stretches.append([])
            room = size
        stretches[-1].append(box)
        room -= len(box.nodes)
    return stretches


def _joined(boxes: list[Box]) -> Box:
    return boxes[0] if len(boxes) == 1 else Box([node for box in boxes for node in box.nodes], boxes[0].block_id)
