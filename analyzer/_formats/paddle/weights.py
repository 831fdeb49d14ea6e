"""Finds a Paddle program's weights, lists them, and copies those that a slice keeps.

A combined file has a record for each name, in the order of the sorted names. A folder has a file of one record for
each name. A checkpoint has them by name, and may have more.
"""

import time
from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from analyzer._formats import sniff
from analyzer._formats.format import head_of
from analyzer._formats.paddle import records, sidecars
from analyzer._formats.paddle.neighbours import programs_in, read_program
from analyzer._formats.paddle.sidecars import INFO_SUFFIX, SUFFIXES
from analyzer._model.edit import Create, Source
from analyzer._model.errors import OpgraphError
from analyzer._model.files import File
from analyzer._model.rows import ValueType
from analyzer._model.weights import Needs, Tensor, WeightsFault, read_extent

SUFFIX = ".pdiparams"
_CHECKPOINT, _OPTIMIZER_STATE = ".pdparams", ".pdopt"
# What Paddle 1.x users called the combined file.
_OLD_NAMES = ("__params__", "params")
# `jit.save(combine_params=True)` writes this beside one file that has the weights of all the layer's functions.
_COMBINED_MARK = ".meta"


def write(source: Source, kept: set[str], create: Create) -> list[str]:
    """Writes the kept weights as one combined file, and returns notes for the user."""
    if not kept:
        return []
    needs = source.needs
    try:
        found = tensors(needs._replace(optional=needs.types.keys() - kept))
    except WeightsFault as fault:
        if fault.kind != "absent":
            raise
        return [
            f"No weights were found beside {source.path}, so only the graph was written. "
            "`--weights` names their file or folder."
        ]
    out = create(SUFFIX)
    for tensor in found:
        if tensor.name in kept:
            records.write(tensor, out)
    # Only copied, never loaded. Paddle does not mind that it lists dropped weights.
    if info := _own(source.path, INFO_SUFFIX):
        create(INFO_SUFFIX).writelines(read_extent(info, 0, info.stat().st_size))
    return []


def tensors(needs: Needs) -> list[Tensor]:
    """Lists a program's weights from a combined file, a folder or a checkpoint, in the order of a combined file."""
    if not (types := _in_order(needs.types)):
        return []
    if not (location := needs.given or _find(needs.path, types)):
        raise _absent(needs)
    if not location.exists():
        raise OpgraphError(f"there are no weights at {location}.")
    if location.is_dir():
        files = {name: _file_of(location, name, name in needs.optional) for name in types}
        return [records.tensors(file, {name: types[name]})[0] for name, file in files.items() if file]
    is_combined = location.suffix.lower() == SUFFIX or location.name in _OLD_NAMES
    if not is_combined and (sniff.is_pickle(head := head_of(location)) or sniff.is_safetensors(head)):
        return _from_checkpoint(location, needs._replace(types=types))
    for other in _functions(location):
        types = {**_types_in(other), **types}
    return [tensor for tensor in records.tensors(location, _in_order(types)) if tensor.name in needs.types]


def _from_checkpoint(path: File, needs: Needs) -> list[Tensor]:
    """Takes the needed weights from a checkpoint, and any that it lacks from the `.pdopt` beside it."""
    from analyzer._formats.paddle import checkpoints

    held = checkpoints.tensors(path)
    # A file without the program's names has those that the weights have in their layer.
    for name, flags in sidecars.read(filter(None, [_own(needs.path, INFO_SUFFIX)])).flags.items():
        if name not in held and flags.structured_name in held:
            held[name] = held[flags.structured_name]._replace(name=name)
    if not held.keys() & needs.types.keys():
        if not needs.given:
            raise _absent(needs)
        problem = "has none of the program's names for its weights. Is it another program's, or is the "
        raise WeightsFault("mismatch", path, f"{problem}{INFO_SUFFIX} missing, which tells their names in the layer?")
    if needs.types.keys() - held.keys() and (state := _own(path, _OPTIMIZER_STATE)):
        held = checkpoints.tensors(state) | held
    for name, declared in needs.types.items():
        if name in held:
            records.check(path, held[name], declared)
        elif name not in needs.optional:
            raise WeightsFault("mismatch", path, f"lacks the weight {name!r}, so it belongs to another program.", name)
    return [held[name] for name in needs.types if name in held]


def _absent(needs: Needs) -> WeightsFault:
    return WeightsFault("absent", needs.path, f"has no weights beside it, such as {needs.path.stem}{SUFFIX}.")


def files_of(needs: Needs) -> list[File]:
    """All the files that a program's weights may be read from, with its sidecars. Some may not exist."""
    location = needs.given or _find(needs.path, needs.types)
    found = [needs.path.with_suffix(SUFFIX), location, *(_own(needs.path, suffix) for suffix in SUFFIXES)]
    if location and location.is_dir():
        found += [location / name for name in needs.types if _is_inside(name)]
    elif location:
        found += _functions(location)  # they say where each record lies
    return [path for path in found if path]


def files_in(folder: Path, parameter_names: set[str]) -> list[Path]:
    """The files in a folder that Paddle would take for weights by their names alone."""
    return [
        path
        for path in folder.glob("*")
        if path.name in parameter_names or path.name in _OLD_NAMES or path.name.lower().endswith((SUFFIX, *SUFFIXES))
    ]


def owns(program: File, path: File) -> bool:
    """Whether the file holds that program's weights, and no others.

    Records have no names, so all that can be checked is that they fit.
    """
    if path.name.endswith(INFO_SUFFIX):
        return True
    try:
        records.tensors(path, _in_order(_types_in(program)))
    except OpgraphError:
        return False
    return True


def users_of(path: Path) -> list[File]:
    """The programs beside a file of weights that have its stem, or were saved together with it."""
    weights = path.with_name(path.name.removesuffix(".info"))
    named_alike = [other for other in programs_in(path.parent) if other.stem == weights.stem]
    return named_alike + _functions(weights)


def loaders_of(path: File) -> list[File]:
    """The programs beside any file that have it among their `files_of`."""
    found = []
    for program in programs_in(path.parent):
        with suppress(OpgraphError):  # its own file is damaged, and has not changed
            found += [program] if path in files_of(Needs.of(program, read_program(program))) else []
    return found


def _types_in(program: File) -> Mapping[str, ValueType]:
    return Needs.of(program, read_program(program)).types


def _in_order(types: Mapping[str, ValueType]) -> dict[str, ValueType]:
    return {name: types[name] for name in sorted(types, key=str.encode)}


def _functions(weights: File) -> list[File]:
    """The programs that were saved with this one file of weights: `model.pdmodel`, `model.encode.pdmodel` and so on."""
    if not weights.with_suffix(_COMBINED_MARK).is_file():
        return []
    # Paddle 3 names that file after the layer. Paddle 2 appends each function's name to it in turn.
    stem = f"{weights.stem}."
    programs = {path: f"{path.stem}." for path in programs_in(weights.parent)}
    return [
        path
        for path, program_stem in programs.items()
        if program_stem.startswith(stem) or stem.startswith(program_stem)
    ]


def _find(program: File, names: Collection[str]) -> File | None:
    """Where a program's weights are: a combined file, the program's folder or a checkpoint. None if nowhere."""
    if combined := _own(program, SUFFIX):
        return combined
    beside = _files_beside(program)
    if any(name in beside.get(name.lower(), ()) for name in names if name != program.name):
        return program.parent
    for path in map(program.with_name, _OLD_NAMES):
        # Such a name does not say whose it is. `__model__` has the first claim; any other must be the only one in need.
        if path.is_file() and (
            program.name == "__model__" or all(p == program or _own(p, SUFFIX) for p in programs_in(program.parent))
        ):
            return path
    return _own(program, _CHECKPOINT)


def _own(program: File, suffix: str) -> File | None:
    """The file with the program's stem and this suffix, which may be in capitals."""
    stems, beside = [program.stem], _files_beside(program)
    layer = program.stem.rpartition(".")[0]  # of `model.encode.pdmodel`, which has the weights of `model`
    if (layer + _COMBINED_MARK).lower() in beside:
        stems.append(layer)
    names = (name for stem in stems for name in beside.get((stem + suffix).lower(), ()) if name.startswith(stem))
    return next(filter(lambda path: path.is_file(), map(program.with_name, names)), None)


def _files_beside(program: File) -> dict[str, list[str]]:
    """The names in the program's folder, grouped by their lower-case form."""
    status = program.parent.stat()
    # A folder can change twice within one tick of its clock, so one that has just changed is not cached.
    listing = _listing if time.time_ns() - status.st_ctime_ns > 50_000_000 else _listing.__wrapped__
    return listing(program.parent, status.st_ctime_ns, status.st_ino)


@lru_cache(16)
def _listing(folder: File, *_state: int) -> dict[str, list[str]]:
    """A folder's names by their lower-case form. `_state` only keys the cache, so that a change is seen."""
    names: dict[str, list[str]] = {}
    for name in sorted((path.name for path in folder.iterdir()), reverse=True):
        names.setdefault(name.lower(), []).append(name)
    return names


def _is_inside(name: str) -> bool:
    """Whether a weight's name, taken as a path, stays inside its folder. The name comes from the model file."""
    return not (Path(name).is_absolute() or ".." in Path(name).parts or "\0" in name)


def _file_of(folder: File, name: str, is_optional: bool) -> File | None:
    """The file of one weight in a folder. If it is missing: None if that is allowed, and else WeightsFault."""
    if _is_inside(name) and (folder / name).is_file():
        return folder / name
    if is_optional:
        return None
    raise WeightsFault("missing", folder, f"has no file for the weight {name!r}.", name)
