"""Writes boxes in Graphviz's DOT language. A name only ever appears escaped, in a label or a tooltip."""

from collections import Counter
from collections.abc import Iterator
from itertools import accumulate
from typing import NamedTuple

from analyzer._model.text import counted
from analyzer._present.folded_boxes import Box
from analyzer._present.sketch import Node, State
from analyzer._present.text import markup, shortened, visible


class Body(NamedTuple):
    """A block other than the top level, such as a loop's body, which is drawn as a frame around its boxes."""

    block_id: int
    outer_block_id: int | None
    parent_op_id: int | None
    caption: str


class _Colours(NamedTuple):
    fill: str
    line: str
    text: str
    detail: str


_COLOURS: dict[State, _Colours] = {
    "plain": _Colours("#ffffff", "#7b8494", "#1a1f29", "#5d6675"),
    "kept": _Colours("#e3edff", "#2f62d0", "#12306e", "#3c5a99"),
    "cut": _Colours("#f6f7f9", "#c5cad3", "#6f7786", "#8a92a0"),
    "dead": _Colours("#fff4dc", "#c08415", "#6b4700", "#8a6a24"),
    "stopped": _Colours("#fde8e6", "#cf3a2d", "#84180f", "#b5281c"),
}
_STAGE_COLOURS = [
    _COLOURS["kept"],
    _Colours("#e2f6e9", "#22874a", "#0f4724", "#2f6b45"),
    _Colours("#f3e8fd", "#8345c4", "#421a6e", "#684196"),
    _Colours("#def5f7", "#12808c", "#07444b", "#246970"),
    _Colours("#fde7f1", "#c0337a", "#6e1240", "#953a66"),
]
_FONT = "Arial,Liberation Sans,Helvetica,sans-serif"
_ENDS = ("input", "output")
_LONGEST_NAME = 36
_EXTRAS_SHOWN = 4
# Graphviz routes an edge past each box between its ends, as from a forward op to its gradient. With more such
# passings than this, a careful layout takes minutes.
_MOST_PASSINGS_WITH_CARE = 6000
# Each box keeps its shortest line in and out. Of the other lines, shortest first, this many are always drawn, and more
# while their passings add up to no more than the second limit.
_LINES_ALWAYS_DRAWN, _MOST_PASSINGS = 100, 4000


def colours_of(state: State) -> _Colours:
    return _STAGE_COLOURS[state % len(_STAGE_COLOURS)] if isinstance(state, int) else _COLOURS[state]


def source(heading: str, subheading: str, boxes: list[Box], bodies: list[Body], meanings: dict[State, str]) -> str:
    """The DOT text of a whole picture. `meanings` has the legend's text for each state."""
    numbers = {box: number for number, box in enumerate(boxes)}
    names = {box: f"n{number}" for box, number in numbers.items()}
    box_of = {node.node_id: box for box in boxes for node in box.nodes}
    edges = _edges(boxes, box_of)
    lengths = {(start, end): abs(numbers[end] - numbers[start]) for start, end in edges}
    is_crowded = sum(lengths.values()) > _MOST_PASSINGS_WITH_CARE
    if left_out := _too_long(lengths):
        subheading += f", without the {len(left_out):,} longest of {len(edges):,} lines"
        edges = {ends: edge for ends, edge in edges.items() if ends not in left_out}
    present = {item.state for box in boxes for node in box.nodes for item in (node, *node.extras)}
    legend = {state: meaning for state, meaning in meanings.items() if state in present}
    lines = [
        f'graph [fontname="{_FONT}", bgcolor="white", pad=0.3, nodesep=0.3, ranksep=0.26, compound=true, '
        f'labelloc=t, tooltip=" ", label={_heading(heading, subheading, legend)}];',
        *["graph [nslimit=2, mclimit=0.2, splines=line];"] * is_crowded,
        f'node [fontname="{_FONT}", fontsize=11, shape=box, height=0.3, margin="0.14,0.06"];',
        f'edge [fontname="{_FONT}", fontsize=8, fontcolor="#6f7786", arrowsize=0.55, tooltip=" "];',
        *_blocks(boxes, bodies, names),
    ]
    for (start, end), (way, shape) in edges.items():
        states = {start.nodes[0].state, end.nodes[0].state}
        line = colours_of("cut" if "cut" in states else "plain" if len(states) > 1 else states.pop()).line
        options = [f'color="{line}"']
        options += ["style=dashed"] * (way != "operand") + ["dir=back"] * (way == "back")
        if shape and way == "operand" and not is_crowded and start.nodes[0].role != "input":
            options.append(f"label=< {_text(shape)}>")
        upper, lower = (end, start) if way == "back" else (start, end)
        lines.append(f"{names[upper]} -> {names[lower]} [{', '.join(options)}];")
    first_boxes = {box.block_id: box for box in reversed(boxes)}
    for block_id, _, parent_op_id, _ in bodies:
        if parent_op_id in box_of and block_id in first_boxes:
            ends = f"{names[box_of[parent_op_id]]} -> {names[first_boxes[block_id]]}"
            lines.append(f'{ends} [lhead=cluster_{block_id}, style=dotted, color="#7b8494", minlen=2];')
    return "digraph program {\n" + "".join(f"  {line}\n" for line in lines) + "}\n"


def _edges(boxes: list[Box], box_of: dict[int, Box]) -> dict[tuple[Box, Box], tuple[str, str | None]]:
    """The lines between boxes, by their two ends, each with its `Read.way` and its tensor's shape.

    One that stands for tensors of several shapes names none.
    """
    edges: dict[tuple[Box, Box], tuple[str, str | None]] = {}
    for box in boxes:
        for node in box.nodes:
            for source_id, way, shape in node.reads:
                if (start := box_of.get(source_id, box)) is not box:
                    known_way, known_shape = edges.get((start, box), (way, shape))
                    edges[start, box] = (max(way, known_way), shape if shape == known_shape else None)
    return edges


def _too_long(lengths: dict[tuple[Box, Box], int]) -> set[tuple[Box, Box]]:
    """The lines that a densely connected graph has no room for. Each box keeps its shortest way in and out."""
    shortest_first = sorted(lengths, key=lengths.__getitem__)
    needed = {ends for side in (0, 1) for ends in {ends[side]: ends for ends in reversed(shortest_first)}.values()}
    others = [ends for ends in shortest_first if ends not in needed]
    totals = accumulate(lengths[ends] for ends in others)
    passing = enumerate(zip(others, totals, strict=True))
    return {ends for count, (ends, total) in passing if total > _MOST_PASSINGS and count >= _LINES_ALWAYS_DRAWN}


def _blocks(boxes: list[Box], bodies: list[Body], names: dict[Box, str]) -> Iterator[str]:
    """Yields the DOT statements that declare the boxes, with each body as a nested cluster."""
    body_ids = {body.block_id for body in bodies}
    members: dict[int | None, list[Box]] = {}
    for box in boxes:
        members.setdefault(box.block_id if box.block_id in body_ids else None, []).append(box)
    inner: dict[int | None, list[Body]] = {}
    for body in bodies:
        inner.setdefault(body.outer_block_id if body.outer_block_id in body_ids else None, []).append(body)

    def content(block_id: int | None) -> Iterator[str]:
        for box in members.get(block_id, ()):
            yield f"{names[box]} [{_appearance(box)}];"
        for body in inner.get(block_id, ()):
            if lines := list(content(body.block_id)):
                yield f"subgraph cluster_{body.block_id} {{"
                yield (
                    f'  graph [label=<{_font(body.caption, "#5d6675", 10)}>, labeljust=l, style="rounded,filled", '
                    'color="#d5d9e0", fillcolor="#f9fafb", margin=12];'
                )
                yield from (f"  {line}" for line in lines)
                yield "}"

    return content(None)


def _appearance(box: Box) -> str:
    """The DOT attributes of a box: its colours, outline, label and tooltip."""
    first = box.nodes[0]
    colours = colours_of(first.state)
    common = f'class="{first.state}", color="{colours.line}", fillcolor="{colours.fill}"'
    if len(box.nodes) > 1:
        title, details, tooltip = _folded_text(box)
        rows = [_font(detail, colours.detail, 9) for detail in details]
        if lost := {extra for node in box.nodes for extra in node.extras if extra.state == "stopped"}:
            rows.append(_font(f"{counted(len(lost), 'parameter')} without gradient", colours_of("stopped").detail, 9))
        outline = "shape=box3d, style=filled"
    else:
        title, rows, tooltip = first.title, _details(first), _tooltip(first)
        if first.role == "join":
            return f'{common}, shape=circle, style=filled, label="", width=0.11, height=0.11, tooltip="{tooltip}"'
        dashes = ",dashed" * (first.state == "dead" or first.role == "undefined")
        outline = f'style="rounded,filled{dashes}"' + ", penwidth=2" * (first.role in _ENDS)
    label = _table([f"<b>{_font(title, colours.text, 11)}</b>", *rows])
    return f'{common}, {outline}, label={label}, tooltip="{tooltip}"'


def _details(node: Node) -> list[str]:
    """The lines under a node's title: an op's parameters, or any other node's role and type."""
    colour = colours_of(node.state).detail
    if node.role != "op":
        return [_font(" ".join(filter(None, (node.role, node.dtype, node.shape))), colour, 9)]
    weights = [extra for extra in node.extras if extra.role == "parameter"]
    rows = [
        _font(
            f"{shortened(weight.title, 24)}  {weight.shape or ''}",
            colours_of("stopped").detail if weight.state == "stopped" else colour,
            9,
        )
        for weight in weights[:_EXTRAS_SHOWN]
    ]
    return rows + [_font(f"and {len(weights) - _EXTRAS_SHOWN:,} more", colour, 9)] * (len(weights) > _EXTRAS_SHOWN)


def _tooltip(node: Node) -> str:
    facts = (node.title, node.value, " ".join(filter(None, (node.dtype, node.shape))), node.layer, node.source)
    return "&#10;".join(_text(shortened(fact, 300)) for fact in dict.fromkeys(facts) if fact)


def _folded_text(box: Box) -> tuple[str, list[str], str]:
    """The title, the lines of detail and the tooltip of a box that stands for several nodes."""
    first, last = box.nodes[0], box.nodes[-1]
    if first.role in (*_ENDS, "parameter"):
        return counted(len(box.nodes), first.role), [first.title, f"to {last.title}"], " "
    kinds = Counter(node.title for node in box.nodes if node.role in ("op", "constant"))
    size = counted(kinds.total(), "op") if kinds else counted(len(box.nodes), "value")
    commonest = ", ".join(f"{count:,} {title}" for title, count in kinds.most_common(2))
    details = [commonest + ", …" * (len(kinds) > 2)] if kinds else []
    if box.layer:
        return box.layer[-1], [size, *details], _text(shortened(f"/{'/'.join(box.layer)}/", 300))
    outermost = {(node.layer or "").strip("/").partition("/")[0] for node in box.nodes}
    if len(outermost) == 1 and (name := outermost.pop()):
        size += f" of {name}"
    return size, details, _text(shortened(f"{first.value or first.title} to {last.value or last.title}", 300))


def _heading(heading: str, subheading: str, legend: dict[State, str]) -> str:
    rows = [f"<b>{_font(heading, '#1a1f29', 15, 80)}</b>", _font(subheading, "#5d6675", 10, 80)]
    if legend:
        swatches = "".join(
            f'<td border="1" color="{colours_of(state).line}" bgcolor="{colours_of(state).fill}">'
            f"{_font(meaning, colours_of(state).text, 9)}</td>"
            for state, meaning in legend.items()
        )
        rows.append(f'<table border="0" cellspacing="6" cellpadding="3"><tr>{swatches}</tr></table>')
    return _table([*rows, " "])


def _table(rows: list[str]) -> str:
    cells = "".join(f"<tr><td>{row}</td></tr>" for row in rows)
    return f'<<table border="0" cellspacing="0" cellpadding="1">{cells}</table>>'


def _font(text: str, colour: str, size: int, limit: int = _LONGEST_NAME) -> str:
    """A `<font>` element with the text, shortened and escaped. It is never empty, which Graphviz would refuse."""
    return f'<font color="{colour}" point-size="{size}">{_text(shortened(visible(text), limit)) or " "}</font>'


def _text(text: str) -> str:
    r"""Escapes text for a label or a tooltip, backslashes too, since Graphviz would replace \N and the like."""
    return markup(text).replace("\\", "\\\\")
