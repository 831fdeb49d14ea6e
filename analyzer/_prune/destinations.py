"""The files that saving a model under a prefix replaces, and whether they are its to replace."""

import os
from functools import partial
from pathlib import Path

from analyzer import _formats
from analyzer._errors import OpgraphError
from analyzer._formats import sniff
from analyzer._output import Destination


def of_model(prefix: str | os.PathLike[str], format: str) -> dict[str, Destination]:
    """By suffix, the program's first."""
    text = os.fspath(prefix)
    suffix, *weight_suffixes = _formats.SUFFIXES[format]
    if os.path.basename(text).removesuffix(suffix) in ("", ".", ".."):  # noqa: PTH119 (Path drops a final slash)
        raise OpgraphError(f"{text!r} is a folder. Give a prefix for the files, such as {Path(text, 'model')}.")
    if text.endswith(tuple({own[0] for own in _formats.SUFFIXES.values()} - {suffix})):
        raise OpgraphError(
            f"a slice keeps its source's format, so it cannot be {text}. Give a prefix, without a suffix."
        )
    stem = Path(text.removesuffix(suffix)).expanduser()
    program = Path(f"{stem}{suffix}")
    is_named_in_full = text.endswith(suffix)
    return {suffix: Destination(program, None if is_named_in_full else partial(_no_program, format))} | {
        other: Destination(Path(f"{stem}{other}"), partial(_not_owned, format, program)) for other in weight_suffixes
    }


def _no_program(format: str, path: Path) -> str | None:
    return None if sniff.format_of_file(path) == format else "it exists, and is no model of the slice's format"


def _not_owned(format: str, program: Path, path: Path) -> str | None:
    if users := [other for other in _formats.users_of(format, path) if other != program]:
        return f"it belongs to {users[0]}"
    if sniff.format_of_file(program) == format and _formats.owns(format, program, path):
        return None
    return f"it exists, and is not part of a model at {program}"
