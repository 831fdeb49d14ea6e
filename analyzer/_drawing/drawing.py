"""A picture of one program."""

import os
from collections.abc import Collection
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from analyzer._drawing import dot, sketch
from analyzer._drawing.folding import fold
from analyzer._drawing.text import counted
from analyzer._errors import OpgraphError
from analyzer._ingest.files import inputs
from analyzer._output import write_text

if TYPE_CHECKING:
    from analyzer._gradients.prediction import Gradients
    from analyzer._program import Program
    from analyzer._prune.slice import Slice

_BODIES = """
    SELECT
        blocks.block_id, parent.block_id, parent.op_id,
        CASE
            WHEN parent.op_id IS NULL THEN 'block ' || blocks.position
            WHEN parent.category = 'branch' THEN if(blocks.body_index = 0, 'then', 'else')
            WHEN parent.category = 'loop' THEN 'loop body'
            ELSE 'body'
        END
    FROM main.blocks
    LEFT JOIN (FROM main.ops WHERE program_id = $program) AS parent ON blocks.parent_op_id = parent.op_id
    WHERE blocks.program_id = $program AND blocks.position > 0
    ORDER BY blocks.block_id
"""


class Drawing:
    """Get one from `Program.draw`. `dot` is its Graphviz source."""

    def __init__(self, dot: str, inputs: Collection[Path] = ()) -> None:
        self.dot = dot
        self._inputs = inputs

    @cached_property
    def svg(self) -> str:
        """Laid out by Graphviz, which the `draw` extra installs."""
        try:
            import pygraphviz
        except ImportError:
            raise OpgraphError(
                "SVG needs pygraphviz. Run `pip install 'opgraph-analyzer[draw]'`, or write DOT, which needs nothing."
            ) from None
        picture: str = pygraphviz.AGraph(string=self.dot).draw(format="svg", prog="dot").decode()
        return picture[picture.index("<svg") :]

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write SVG or DOT, as the name's ending says."""
        path = Path(path).expanduser()
        suffix = path.suffix.lower()
        if suffix not in (".svg", ".dot", ".gv"):
            raise OpgraphError(f"cannot tell which format {path} is to have. End its name in .svg or .dot.")
        return write_text(path, self.svg if suffix == ".svg" else self.dot, self._inputs)

    def _repr_svg_(self) -> str:
        return self.svg


def draw(program: "Program", highlight: "Slice | Gradients | None", max_boxes: int) -> Drawing:
    if max_boxes < 1:
        raise OpgraphError(f"max_boxes must be at least 1, not {max_boxes}.")
    if highlight is not None and getattr(highlight, "program", None) != program:
        raise OpgraphError(f"only what `prune` or `gradients` of {program.name} gave can be drawn on it.")
    database = program._database
    nodes = sketch.load(program)
    meanings = sketch.colour(nodes, highlight)
    nodes = sketch.tuck_in(nodes)
    boxes = fold(nodes, max_boxes)
    bodies = [dot.Body(*row) for row in database.all(_BODIES, program=program.program_id)]
    (op_count,) = database.column("SELECT count(*) FROM main.ops WHERE program_id = $id", id=program.program_id)
    subheading = f"{program.format}, {counted(op_count, 'op')}" + ", folded" * (len(boxes) < len(nodes))
    return Drawing(dot.source(program.name, subheading, boxes, bodies, meanings), inputs(database))
