"""Reads the settings in a model's external data, and copies a slice's. Only the model's own folder is opened."""

import math
import os
import re
from contextlib import suppress
from pathlib import Path

from onnx import ModelProto, TensorProto

from analyzer._formats.format import Surroundings
from analyzer._formats.onnx import provenance, syntax, without_weights
from analyzer._formats.onnx.attributes import MAX_SETTING_ELEMENTS
from analyzer._model.edit import Create, Source
from analyzer._model.errors import OpgraphError, UnreadableFile
from analyzer._model.files import File
from analyzer._model.weights import WeightsFault, read_extent

SUFFIX = ".onnx.data"
_IN_HUB_CACHE = re.compile(r"(?P<repository>(?P<hub>.*)/models--[^/]+)/snapshots/")
LOCATION_KEY = b"\x0a\x08location"  # as protobuf writes it
_PAGE_BYTES = 4096  # a runtime can map a tensor that starts on a page


def owns(program: Path, path: Path) -> bool:
    """Whether the model keeps external data in the file at `path`."""
    try:
        with program.open("rb") as file:
            locations = _by_location(syntax.parse(without_weights.skim(file, program.stat().st_size)))
    except UnreadableFile:
        return False
    return any("\0" not in name and (program.parent / name).resolve() == path.resolve() for name in locations)


def with_settings(file: File, data: bytes) -> Surroundings:
    """Reads into a model the external tensors that are short enough to be settings."""
    model = syntax.parse(data)
    locations, is_changed = [], False
    for location, tensors in _by_location(model).items():
        if short := [tensor for tensor in tensors if 0 <= math.prod(tensor.dims) <= MAX_SETTING_ELEMENTS]:
            with suppress(OpgraphError, OSError):  # the graph can be read without them
                holder = inside_folder(file, file.parent, location)
                locations.append(location)
                if holder.is_file():
                    with holder.open("rb") as stream:
                        for tensor in short:
                            stream.seek(extent(tensor, holder, stream.seek(0, os.SEEK_END))[0])
                            tensor.raw_data, is_changed = stream.read(syntax.data_bytes(tensor)), True
    return Surroundings(completed=model.SerializeToString() if is_changed else None, named_files=tuple(locations))


def copy(model: ModelProto, source: Source, prefix: Path, create: Create) -> list[str]:
    """Copies the model's external data into one new file, points its tensors there, and returns notes for the user."""
    tensors, folder = _by_location(model), source.needs.folder
    paths = {location: inside_folder(source.path, folder, location) for location in tensors}
    if missing := [location for location, path in paths.items() if not path.is_file()]:
        if source.weights:
            raise OpgraphError(f"there is no {missing[0]} in {folder}. Give the folder that holds it.")
        for location in (location for location in missing if os.path.lexists(prefix.parent / location)):
            raise OpgraphError(
                f"{location} is not beside the source, so the result would load the unrelated one in "
                f"{prefix.parent}. Give the source's with --weights FOLDER, or write to another folder."
            )
        return [f"No weights were written: {missing[0]} is not beside the source. The slice still refers to it."]
    if not tensors:
        return []
    target = create(SUFFIX)
    for location, path in paths.items():
        for tensor in tensors[location]:
            offset, length = extent(tensor, path, path.stat().st_size)
            target.write(bytes(-target.tell() % _PAGE_BYTES if length > _PAGE_BYTES else -target.tell() % 16))
            _point(tensor, prefix.name + SUFFIX, target.tell(), length)
            target.writelines(read_extent(path, offset, length))
    return []


def _by_location(model: ModelProto) -> dict[str, list[TensorProto]]:
    """The model's external tensors, by the file that it states for each."""
    found: dict[str, list[TensorProto]] = {}
    for block in syntax.blocks(model):
        for tensor in syntax.tensors(block):
            if (location := provenance.location(tensor)) is not None:
                found.setdefault(location, []).append(tensor)
    return found


def inside_folder(model: File, folder: File, location: str) -> File:
    """The file at a location, unless that or a link leads out of the model's folder.

    A model that is itself a link has its target's folder too. In a hub's cache, every file is a link to a blob.
    """
    if "\0" not in location and not Path(location).is_absolute():
        file, home = (folder / location).resolve(), Path(str(folder.resolve()))
        homes, is_beside_target = [home], False
        if ".." not in Path(location).parts:
            is_beside_target = file.parent == model.resolve().parent
            cache = _IN_HUB_CACHE.match(home.as_posix())
            homes += [Path(cache[owner], "blobs") for owner in ("repository", "hub")] if cache else []
        path = Path(os.path.normpath(str(file)))
        if is_beside_target or any(map(path.is_relative_to, homes)):
            return file
    raise WeightsFault(
        "missing",
        model,
        f"keeps weights in {location!r}, which is outside its folder and was not opened. "
        "If you trust the model, save it again with its data beside it.",
    )


def extent(tensor: TensorProto, path: File, size: int) -> tuple[int, int]:
    """The offset and length of an external tensor in its file of `size` bytes.

    Raises WeightsFault if they do not fit the file or the tensor's shape.
    """
    entries = {entry.key: syntax.text(entry.value) for entry in tensor.external_data}
    try:
        offset = int(entries.get("offset") or 0)
        length = int(entries.get("length") or 0) or syntax.data_bytes(tensor)
    except ValueError:
        offset = length = -1
    if min(offset, length) < 0 or offset + length > size or length != syntax.data_bytes(tensor):
        name = syntax.text(tensor.name)
        problem = (
            f"does not hold the data that the model states for {name}: it is cut short, or belongs to another model."
        )
        raise WeightsFault("damaged", path, problem, name)
    return offset, length


def _point(tensor: TensorProto, location: str, offset: int, length: int) -> None:
    del tensor.external_data[:]
    for key, value in (("location", location), ("offset", offset), ("length", length)):
        tensor.external_data.add(key=key, value=str(value))
