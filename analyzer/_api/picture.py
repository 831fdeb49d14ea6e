"""A picture of one program."""

import os
from collections.abc import Collection
from functools import cached_property
from pathlib import Path

import duckdb

from analyzer._analyses.shapes.stored import cursor_with_shapes
from analyzer._api.results import Gradients, Slice
from analyzer._handles.program import StoredProgram
from analyzer._ingest.files import inputs
from analyzer._model.errors import OpgraphError
from analyzer._model.output import write_text
from analyzer._model.paths import without_local_paths
from analyzer._model.text import counted
from analyzer._present import dot, model_explorer, sketch
from analyzer._present.folded_boxes import fold
from analyzer._present.notebook import card, first_lines
from analyzer._present.text import byte_size
from analyzer._store.database import Database
from analyzer._store.library import query

Highlight = Slice | Gradients | str | os.PathLike[str] | None


class Drawing:
    """A picture of a program. Get one from `Program.draw`. `dot` is its Graphviz source."""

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


class ExplorerGraph:
    """A program's graph for Model Explorer.

    Get one from `Program.model_explorer`. `json` is the text that Model Explorer opens.
    """

    def __init__(self, json: str, inputs: Collection[Path] = ()) -> None:
        self.json = json
        self._inputs = inputs

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write the JSON to a file. It never replaces the database or a stored model."""
        return write_text(path, self.json, self._inputs)


def draw(database: Database, program: StoredProgram, highlight: Highlight, max_boxes: int) -> Drawing:
    if max_boxes < 1:
        raise OpgraphError(f"max_boxes must be at least 1, not {max_boxes}.")
    named = database.column(query("pictures.programs_with_dimension_names"), id=program.program_id)
    with cursor_with_shapes(database, named) as cursor:
        nodes = _nodes(cursor, program)
    meanings = _colour(database, program, nodes, highlight)
    nodes = sketch.tuck_in(nodes)
    boxes = fold(nodes, max_boxes)
    bodies = [dot.Body(*row) for row in database.all(query("pictures.bodies"), program=program.program_id)]
    (op_count,) = database.column(query("pictures.op_count"), id=program.program_id)
    subheading = f"{program.format}, {counted(op_count, 'op')}" + ", folded" * (len(boxes) < len(nodes))
    return Drawing(dot.source(program.name, subheading, boxes, bodies, meanings), inputs(database))


def explorer_graph(database: Database, program: StoredProgram, highlight: Highlight, against: object) -> ExplorerGraph:
    from analyzer._analyses.comparison.diff import differences
    from analyzer._audit.rules import tagged
    from analyzer._audit.single_program import findings_of

    with cursor_with_shapes(database, [program.program_id]) as cursor:
        nodes = _nodes(cursor, program)
        facts = dict(cursor.execute(query("pictures.op_facts"), [[program.program_id]]).fetchall())
    for row in findings_of(database, program, ignore=tagged("reads weights")).rows:
        facts.get(row["op_id"], []).append([row["severity"], f"{row['rule']}: {row['message']}"])
    for row in differences(database, against, program).rows if against is not None else ():
        change = f"{row['property']}: {row['old']} to {row['new']}" if row["property"] else row["change"]
        facts.get(row["op_id"], []).append(["diff", change])
    meanings = _colour(database, program, nodes, highlight)
    facts = {op_id: sketch.shareable_facts(pairs, Path.cwd()) for op_id, pairs in facts.items()}
    return ExplorerGraph(model_explorer.text(program.name, nodes, facts, meanings), inputs(database))


def _nodes(cursor: duckdb.DuckDBPyConnection, program: StoredProgram) -> list[sketch.Node]:
    nodes, here = (
        list(map(sketch.node_of, cursor.execute(query("pictures.sketch"), [program.program_id]).fetchall())),
        Path.cwd(),
    )
    for node in nodes:
        node.source = node.source and without_local_paths(node.source, here)
    return nodes


def stages_in(database: Database, program: StoredProgram, folder: Path) -> dict[int, int]:
    """The first stage that each op is in, by op id, according to the manifest of a saved split."""
    from analyzer._edit.stage_files import MANIFEST, read_manifest

    manifest = read_manifest(path := folder / MANIFEST if folder.is_dir() else folder)
    try:
        stages = {
            place: number
            for number, stage_entry in reversed(list(enumerate(manifest["stages"])))
            for place in stage_entry["source_ops"]
        }
        is_own = manifest["source"]["sha256"] == program.sha256
    except (LookupError, TypeError):
        is_own = False
    if not is_own:
        raise OpgraphError(f"{path} is not about {program.name}.")
    places = database.all(query("pictures.top_level_places"), program=program.program_id)
    return {op_id: stages[place] for op_id, place in places if place in stages}


def _colour(
    database: Database, program: StoredProgram, nodes: list[sketch.Node], highlight: Highlight
) -> dict[sketch.State, str]:
    """Sets the nodes' states to show the highlight, and returns what each state means, for the legend."""
    if isinstance(highlight, str | os.PathLike):
        return sketch.colour_stages(nodes, stages_in(database, program, Path(highlight).expanduser()))
    if highlight is not None and getattr(highlight, "program", None) != program:
        raise OpgraphError(f"only what `prune` or `gradients` of {program.name} gave can be drawn on it.")
    if isinstance(highlight, Gradients):
        on_path = set(highlight._table("ops").column("op_id"))
        differentiated = set(highlight._table("values").column("value_id"))
        return sketch.colour_gradient_path(nodes, on_path, differentiated, highlight._table("parameters"))
    if highlight:
        kept = {*highlight._ops.column("op_id"), *highlight._kept().nodes}
        return sketch.colour_slice(nodes, kept, {value.value_id for value in highlight.outputs})
    return {"dead": "dead: reaches no output"}


def program_card(database: Database, program: StoredProgram) -> str:
    """The HTML summary that a notebook shows for a program."""
    chosen = {"program": program.program_id}
    ((version, ops, blocks, parameters, size),) = database.all(
        query("pictures.program_card"),
        **chosen,
    )
    ends = database.all(
        query("pictures.ends"),
        **chosen,
    )
    kinds = database.column(
        query("pictures.kinds"),
        **chosen,
    )
    facts: dict[str, list[str]] = {
        "Inputs": first_lines([text for side, text in ends if side == "input"]),
        "Outputs": first_lines([text for side, text in ends if side == "output"]),
        "Parameters": [f"{counted(parameters, 'tensor')}, {byte_size(size)}"],
        "Ops": [f"{ops:,} in {counted(blocks, 'block')}", ", ".join(first_lines(kinds))],
    }
    return card(program.name, " ".join(filter(None, (program.format, version, "·", program.sha256[:12]))), facts)
