"""Saves a slice: reads its source file again, and has the format's writer cut it."""

import hashlib
import os
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

from analyzer import _formats
from analyzer._errors import OpgraphError
from analyzer._graph.cut import Cut, End, Source
from analyzer._graph.rows import READER_VERSION, Graph
from analyzer._output import staged
from analyzer._prune import destinations
from analyzer._prune.ends import listing

if TYPE_CHECKING:
    from analyzer._program import Program
    from analyzer._prune.slice import Slice

PathLike = str | os.PathLike[str]


class SavedModel(NamedTuple):
    """What `Slice.save` wrote. The program comes first in `files`; `inputs` and `outputs` are its names, in order."""

    files: list[Path]
    inputs: list[str]
    outputs: list[str]
    notes: list[str]


def save(slice_: "Slice", prefix: PathLike, weights: PathLike | None) -> SavedModel:
    program = slice_.program
    source = _source(program, None if weights is None else Path(weights).expanduser())
    planned = destinations.of_model(prefix, program.format)
    program_suffix = next(iter(planned))
    stem = Path(str(planned[program_suffix].path).removesuffix(program_suffix))
    sources = [*program._database.own_files, *_formats.files_of(source)]
    files: dict[str, BinaryIO] = {}
    with staged(list(planned.values()), sources) as create:

        def create_with(suffix: str) -> BinaryIO:
            files[suffix] = create(planned[suffix].path)
            return files[suffix]

        notes = _formats.write(program.format, source, _cut(slice_, source.graph, stem), create_with)
        del source  # an ONNX file can hold its weights
        files[program_suffix].seek(0)
        written = _formats.read(program.format, files[program_suffix].read())
    inputs, outputs = ([end.name for end in ends] for ends in (written.inputs, written.outputs))
    paths = [destination.path for suffix, destination in planned.items() if suffix in files]
    return SavedModel(paths, inputs, outputs, slice_.notes + notes)


def _source(program: "Program", weights: Path | None) -> Source:
    rows = program._database.all(
        "SELECT path, content_sha256, reader_version FROM main.files JOIN main.programs USING (program_id) "
        "WHERE program_id = $program AND path = coalesce($path, path) ORDER BY path",
        program=program.program_id,
        path=program.path,
    )
    if not rows and program.path:
        raise OpgraphError(f"{program.path} has changed since it was stored as this program. Prune it again.")
    if not rows:
        raise OpgraphError(f"{program.name} was not read from a file, so there is no model to write.")
    if len(rows) > 1:
        raise OpgraphError(
            f"{len(rows)} files hold the program {program.name}, and their weights may differ. "
            f"Name the one to cut by its path: {listing([path for path, *_ in rows])}."
        )
    ((path, content_sha256, reader_version),) = rows
    if reader_version != READER_VERSION:
        raise OpgraphError(f"{path} was stored by another version of opgraph. Ingest it again, then prune.")
    try:
        data = Path(path).read_bytes()
    except OSError as error:
        raise OpgraphError(f"cannot read {path}, the source of the slice: {error.strerror}.") from None
    if hashlib.sha256(data).hexdigest() != content_sha256:
        raise OpgraphError(f"{path} has changed since it was stored. Ingest it again, then prune.")
    return Source(Path(path), data, _formats.read(program.format, data), weights)


def _cut(slice_: "Slice", graph: Graph, prefix: Path) -> Cut:
    """Stored ids are the reader's, plus an offset."""
    ((first_op, first_value),) = slice_.program._database.all(
        "SELECT (SELECT min(op_id) FROM main.ops WHERE program_id = $program), "
        "(SELECT min(value_id) FROM main.ssa_values WHERE program_id = $program)",
        program=slice_.program.program_id,
    )
    ops = {op_id - first_op for op_id in slice_._op_ids}
    values = {-node - first_value for node in slice_._nodes if node < 0}
    values.update(v.value_id for v in graph.ssa_values if v.origin == "result" and v.op_id in ops)
    inputs = [
        End(graph.ssa_values[value.value_id - first_value], slice_._input_names.get(value.value_id))
        for value in slice_.inputs
    ]
    outputs = [End(graph.ssa_values[target.value.value_id - first_value], target.name) for target in slice_._targets]
    for value, name in inputs + outputs:
        if name is None and value.origin == "undefined":
            raise OpgraphError(f"nothing writes {value.name}, so a model cannot start or end there.")
    return Cut(ops, values, inputs, outputs, prefix)
