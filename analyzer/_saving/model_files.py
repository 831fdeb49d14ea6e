"""Has a format's writer apply edits to the source file, and puts the results in place together."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO, NamedTuple

from analyzer._ingest.run import ingest
from analyzer._model import archives
from analyzer._model.edit import Edit
from analyzer._model.output import Destination, staged
from analyzer._model.paths import PathLike, absolute
from analyzer._model.rows import Graph
from analyzer._model.text import storable
from analyzer._saving import destinations
from analyzer._saving.destinations import Ownership
from analyzer._saving.original import Original
from analyzer._store.library import query

Open = Callable[[Path], BinaryIO]


class SavedModel(NamedTuple):
    """What `save` wrote. The program comes first in `files`; `inputs` and `outputs` are its names, in order."""

    files: list[Path]
    inputs: list[str]
    outputs: list[str]
    notes: list[str]


def save(original: Original, edit: Edit, prefix: PathLike, check: Callable[[Graph], None] | None = None) -> SavedModel:
    """Write the edited model under `prefix`. `check` can refuse the result before its files are put in place."""
    ownership = Ownership(original.database)
    planned = destinations.of_model(prefix, original.format, ownership)
    with staging(original, list(planned.values())) as create:
        saved, written = write(original, edit, planned, create, ownership)
        if check:
            check(written)
    return saved


@contextmanager
def temporary_models(original: Original, edits: Sequence[Edit]) -> Iterator[list[SavedModel]]:
    """Write the edited models into a temporary folder, so that they can be checked before any is put in place."""
    with tempfile.TemporaryDirectory(prefix="opgraph-") as folder:
        names = ["result"] if len(edits) == 1 else [f"stage_{number}" for number in range(len(edits))]
        yield [save(original, edit, Path(folder, name)) for edit, name in zip(edits, names, strict=True)]


@contextmanager
def staging(original: Original, planned: Sequence[Destination]) -> Iterator[Open]:
    """Give a function that creates the planned files, which are put in place when the block ends.

    The source model and the database are never replaced.
    """
    source = original.source
    sources = map(archives.on_disk, [source.path, *original.format.weights.files(source.needs)])
    with staged(planned, [*original.database.own_files, *sources]) as create:
        yield create


def write(
    original: Original, edit: Edit, planned: dict[str, Destination], create: Open, ownership: Ownership
) -> tuple[SavedModel, Graph]:
    """Write one edited model through `create`, and return its description and its graph as read back."""
    program_suffix, files = next(iter(planned)), dict[str, BinaryIO]()

    def create_with(suffix: str) -> BinaryIO:
        files[suffix] = create(planned[suffix].path)
        return files[suffix]

    prefix = Path(str(planned[program_suffix].path).removesuffix(program_suffix))
    notes = original.writer.write(original.source, replace(edit, prefix=prefix), create_with)
    for file in files.values():
        file.flush()
    files[program_suffix].seek(0)
    written = original.format.reader.read(files[program_suffix])
    inputs, outputs = ([end.name for end in ends] for ends in (written.inputs, written.outputs))
    paths = [destination.path for suffix, destination in planned.items() if suffix in files]
    destinations.require_no_weights_lost(planned.values(), paths, ownership)
    return SavedModel(paths, inputs, outputs, notes), written


def record(original: Original, model: SavedModel) -> None:
    """Note that opgraph wrote the model, if the database can be written now."""
    original.database.write_if_free(lambda: Ownership(original.database).record(model.files[:1]))


def store(original: Original, models: Sequence[SavedModel]) -> None:
    """Like `record`, but also ingest the models, with the original as their origin."""
    database, paths = original.database, [absolute(model.files[0]) for model in models]

    def write_rows() -> None:
        Ownership(database).record(paths)
        ingest(database, paths, workers=1, keep=[original.program.program_id])
        database.execute(query("programs.set_origin"), paths=list(map(storable, paths)), origin=original.program.sha256)

    database.write_if_free(write_rows)
