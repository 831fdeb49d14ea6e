"""A stored program together with its file, which is what every edit starts from."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from analyzer._analyses.pruning.slice_nodes import Kept
from analyzer._formats.format import Writer
from analyzer._formats.registry import FORMATS
from analyzer._handles.program import StoredProgram
from analyzer._model import archives
from analyzer._model.edit import Declared, Edit, End, Source
from analyzer._model.errors import OpgraphError
from analyzer._model.files import open_unchanged
from analyzer._model.paths import PathLike
from analyzer._model.rows import Op
from analyzer._model.sizes import Sizes
from analyzer._model.stamps import READER_VERSION
from analyzer._model.text import first_few
from analyzer._model.weights import Tensor as StoredTensor
from analyzer._model.weights import WeightsFault
from analyzer._store.database import Database
from analyzer._store.library import query
from analyzer._store.stored_ids import StoredIds

if TYPE_CHECKING:
    from analyzer._analyses.shapes.engine import Engine
    from analyzer._analyses.shapes.node import Tensor


class Original:
    """The model that an edit starts from: a stored program, with its file read again as `graph`.

    `ids` converts between the ids of `graph` and those of the database.
    """

    def __init__(self, database: Database, program: StoredProgram, weights: PathLike | None = None) -> None:
        self.database = database
        self.source = _source(database, program, None if weights is None else Path(weights).expanduser())
        self.program = replace(program, path=str(self.source.path))
        self.graph, self.format = self.source.graph, FORMATS[program.format]
        self.ids = StoredIds.of(database, program.program_id)

    @property
    def writer(self) -> Writer:
        if not self.format.writer:
            raise OpgraphError(f"opgraph cannot write {self.format.title} files.")
        return self.format.writer

    @cached_property
    def engine(self) -> "Engine":
        """The shape engine's results for the model, at the sizes that it declares."""
        from analyzer._analyses.shapes.engine_runs import inferred
        from analyzer._analyses.shapes.input_shapes import bind

        return inferred(self.graph, bind(Sizes(), self.graph))

    @cached_property
    def weights(self) -> dict[int, StoredTensor]:
        """The weights that an edit of the model is written with, by value id; empty if they cannot be read."""
        graph = self.graph
        try:
            tensors = {
                each.name: each for each in self.format.weights.tensors(self.source.needs._replace(with_settings=True))
            }
        except WeightsFault:
            return {}
        names = {row.value_id: row.name for rows in (graph.ssa_values, graph.parameters) for row in rows}
        return {value_id: tensors[name] for value_id, name in names.items() if name in tensors}

    def keeping(self, nodes: Collection[int]) -> Edit:
        """An edit that keeps these nodes, given in the database's ids. It has no inputs or outputs yet."""
        ops = {self.ids.graph_op(node) for node in nodes if node > 0}
        values = {self.ids.graph_value(-node) for node in nodes if node < 0}
        values.update(v.value_id for v in self.graph.ssa_values if v.origin == "result" and v.op_id in ops)
        return Edit(ops, values)

    def slice(self, kept: Kept) -> Edit:
        """The edit that writes a slice, with its inputs and outputs."""
        edit = self.keeping(kept.nodes)
        edit.inputs = [self.end(self.ids.graph_value(value_id), name) for value_id, name in kept.inputs]
        edit.outputs = [self.end(self.ids.graph_value(value_id), name) for value_id, name in kept.outputs]
        return edit

    def end(self, value_id: int, name: str | None = None) -> End:
        """Describe a value as an input or an output of the result. `name` is its name as one of the source's own."""
        value = self.graph.ssa_values[value_id]
        if name is not None:
            return End(value, name)
        if value.origin == "undefined":
            raise OpgraphError(f"nothing writes {value.name}, so a model cannot start or end there.")
        is_inferred = value.type.kind in ("tensor", None) and not self.writer.states_all_types
        return End(value, None, None, declared(self.engine.found.tensors[value_id]) if is_inferred else None)

    def place(self, op: Op) -> str:
        """An op's type and position, as a finding names them."""
        block = self.graph.blocks[op.block_id].position
        return f"{op.op_type}, op {op.position}" + f" of block {block}" * bool(block)


def declared(tensor: "Tensor") -> Declared:
    """The type to declare for an inferred tensor. A size that only a run can tell gets no name."""
    dims = tuple(
        dim if isinstance(dim, int) else str(dim) if all(name.operator == "input" for name in dim.names) else None
        for dim in tensor.shape or ()
    )
    return Declared(tensor.dtype, None if tensor.shape is None else dims, tuple(map(declared, tensor.items or ())))


def rename_ends(edit: Edit, names: Mapping[str, str]) -> set[str]:
    """Rename an edit's inputs and outputs, and return the keys of `names` that were found.

    An end goes by its name in the source, or by that of its value.
    """
    found = set()
    for ends in (edit.inputs, edit.outputs):
        for place, end in enumerate(ends):
            if old := next((name for name in _names_of(end) if name in names), None):
                ends[place] = end._replace(new_name=names[old])
                found.add(old)
    new = [names[old] for old in found]
    for name in new:
        if not name or not name.isprintable() or new.count(name) > 1:
            raise OpgraphError(f"a new name must be printable and given only once, and {name!r} is not.")
    return found


def _names_of(end: End) -> list[str]:
    return [name for name in (end.new_name, end.name, f"{end.value.name}#{end.value.version}", end.value.name) if name]


def _source(database: Database, program: StoredProgram, weights: Path | None) -> Source:
    """Read a program's file again. Raises unless exactly one file holds it, unchanged since it was stored."""
    rows = database.all(
        query("files.holding"),
        program=program.program_id,
        path=program.path,
    )
    if not rows and program.path and not Path(program.path).is_absolute():
        raise OpgraphError(f"{program.path} is an earlier version, of which only the graph is kept and no file.")
    if not rows and program.path:
        raise OpgraphError(f"{program.path} has changed since it was stored as this program. Name the file again.")
    if not rows:
        raise OpgraphError(f"{program.name} was not read from a file, so there is no model to write or to run.")
    if len(rows) > 1:
        raise OpgraphError(
            f"{len(rows)} files hold the program {program.name}, and their weights may differ. "
            f"Name one by its path: {first_few([path for path, *_ in rows])}."
        )
    ((path, content_sha256, reader_version),) = rows
    if reader_version != READER_VERSION:
        raise OpgraphError(f"{path} was stored by another version of opgraph. Ingest it again.")
    with open_unchanged(file := archives.located(path), content_sha256) as stream:
        return Source(file, content_sha256, FORMATS[program.format].reader.read(stream), weights)
