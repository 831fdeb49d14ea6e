"""Tells which models some changed files belong to."""

from collections.abc import Iterable
from pathlib import Path

from analyzer._formats.format import head_of
from analyzer._formats.registry import FORMATS, format_of, is_claimed, other_format
from analyzer._model import archives
from analyzer._model.paths import absolute


def to_audit(changed: Iterable[Path]) -> list[str]:
    """The models to audit after some files have changed.

    Programs and archives stand for themselves, and weights for the programs beside them that load them.
    """
    chosen = []
    for path in filter(Path.is_file, map(absolute, changed)):
        head = head_of(path)
        if other_format(path, head):
            continue
        if format_of(head) or is_claimed(path) or archives.is_archive(path):
            chosen.append(str(path))
        else:
            chosen += [str(program) for format in FORMATS.values() for program in format.weights.loaders_of(path)]
    return list(dict.fromkeys(chosen))
