"""The files that saving a model under a prefix replaces, and whether they are its to replace."""

import os
from functools import partial
from pathlib import Path

from analyzer._formats.format import Format
from analyzer._formats.registry import FORMATS
from analyzer._model.errors import OpgraphError
from analyzer._model.output import Destination


def of_model(prefix: str | os.PathLike[str], format: Format) -> dict[str, Destination]:
    """By suffix, the program's first."""
    text = os.fspath(prefix)
    suffix, *weight_suffixes = format.suffixes
    if os.path.basename(text).removesuffix(suffix) in ("", ".", ".."):  # noqa: PTH119 (Path drops a final slash)
        raise OpgraphError(f"{text!r} is a folder. Give a prefix for the files, such as {Path(text, 'model')}.")
    if text.endswith(tuple({other.suffixes[0] for other in FORMATS.values()} - {suffix})):
        raise OpgraphError(
            f"a slice keeps its source's format, so it cannot be {text}. Give a prefix, without a suffix."
        )
    stem = Path(text.removesuffix(suffix)).expanduser()
    program = Path(f"{stem}{suffix}")
    is_named_in_full = text.endswith(suffix)
    return {suffix: Destination(program, None if is_named_in_full else partial(_no_program, format))} | {
        other: Destination(Path(f"{stem}{other}"), partial(_not_owned, format, program)) for other in weight_suffixes
    }


def _no_program(format: Format, path: Path) -> str | None:
    return None if format.recognises_file(path) else "it exists, and is no model of the slice's format"


def _not_owned(format: Format, program: Path, path: Path) -> str | None:
    if users := [other for other in format.users_of(path) if other != program]:
        return f"it belongs to {users[0]}"
    if format.recognises_file(program) and format.owns(program, path):
        return None
    return f"it exists, and is not part of a model at {program}"
