"""Saves a slice: reads its source file again, and has the format's writer cut it."""

import hashlib
from pathlib import Path
from typing import BinaryIO, NamedTuple

from analyzer._analyses.pruning.slicing import Kept
from analyzer._edit import destinations
from analyzer._formats.format import Content
from analyzer._formats.registry import FORMATS
from analyzer._handles.program import StoredProgram
from analyzer._model import archives
from analyzer._model.cut import Cut, End, Source
from analyzer._model.errors import OpgraphError
from analyzer._model.output import staged
from analyzer._model.paths import PathLike
from analyzer._model.rows import READER_VERSION, Graph
from analyzer._model.text import first_few
from analyzer._store.database import Database
from analyzer._store.library import query


class SavedModel(NamedTuple):
    """What `Slice.save` wrote. The program comes first in `files`; `inputs` and `outputs` are its names, in order."""

    files: list[Path]
    inputs: list[str]
    outputs: list[str]
    notes: list[str]


def save(
    database: Database, program: StoredProgram, kept: Kept, notes: list[str], prefix: PathLike, weights: PathLike | None
) -> SavedModel:
    source = _source(database, program, None if weights is None else Path(weights).expanduser())
    format = FORMATS[program.format]
    planned = destinations.of_model(prefix, format)
    program_suffix = next(iter(planned))
    stem = Path(str(planned[program_suffix].path).removesuffix(program_suffix))
    sources = [*database.own_files, archives.archive_of(source.path) or source.path, *format.weight_files(source.needs)]
    files: dict[str, BinaryIO] = {}
    with staged(list(planned.values()), sources) as create:

        def create_with(suffix: str) -> BinaryIO:
            files[suffix] = create(planned[suffix].path)
            return files[suffix]

        notes = notes + format.write(source, _cut(database, program.program_id, kept, source.graph, stem), create_with)
        del source  # an ONNX file can hold its weights
        files[program_suffix].seek(0)
        written = format.read(Content(files[program_suffix].read()))
    inputs, outputs = ([end.name for end in ends] for ends in (written.inputs, written.outputs))
    paths = [destination.path for suffix, destination in planned.items() if suffix in files]
    return SavedModel(paths, inputs, outputs, notes)


def _source(database: Database, program: StoredProgram, weights: Path | None) -> Source:
    rows = database.all(
        query("files.holding"),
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
            f"Name the one to cut by its path: {first_few([path for path, *_ in rows])}."
        )
    ((path, content_sha256, reader_version),) = rows
    if reader_version != READER_VERSION:
        raise OpgraphError(f"{path} was stored by another version of opgraph. Ingest it again, then prune.")
    try:
        data = archives.located(path).read_bytes()
    except OSError as error:
        raise OpgraphError(f"cannot read {path}, the source of the slice: {error.strerror}.") from None
    if hashlib.sha256(data).hexdigest() != content_sha256:
        raise OpgraphError(f"{path} has changed since it was stored. Ingest it again, then prune.")
    return Source(archives.located(path), data, FORMATS[program.format].read(Content(data)), weights)


def _cut(database: Database, program_id: int, kept: Kept, graph: Graph, prefix: Path) -> Cut:
    """Stored ids are the reader's, plus an offset."""
    ((first_op, first_value),) = database.all(
        query("programs.first_ids"),
        program=program_id,
    )
    ops = {node - first_op for node in kept.nodes if node > 0}
    values = {-node - first_value for node in kept.nodes if node < 0}
    values.update(v.value_id for v in graph.ssa_values if v.origin == "result" and v.op_id in ops)
    inputs = [End(graph.ssa_values[value_id - first_value], name) for value_id, name in kept.inputs]
    outputs = [End(graph.ssa_values[value_id - first_value], name) for value_id, name in kept.outputs]
    for value, name in inputs + outputs:
        if name is None and value.origin == "undefined":
            raise OpgraphError(f"nothing writes {value.name}, so a model cannot start or end there.")
    return Cut(ops, values, inputs, outputs, prefix)
