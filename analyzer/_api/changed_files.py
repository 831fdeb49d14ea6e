"""Tells which models some changed files belong to."""

from collections.abc import Iterable
from pathlib import Path

from analyzer._formats.format import head_of
from analyzer._formats.registry import FORMATS, format_of, is_claimed, other_format
from analyzer._model import archives
from analyzer._model.arguments import SETTINGS_NAME
from analyzer._model.paths import absolute


def to_audit(changed: Iterable[Path]) -> list[str]:
    """The models to audit after some files have changed.

    Programs and archives stand for themselves, weights for the programs beside them that load them, and a file of
    settings for its folder. Weights count also if they were deleted.
    """
    chosen = []
    for path in map(absolute, changed):
        head = head_of(path) if path.is_file() else None
        if path.name == SETTINGS_NAME and head is not None:
            chosen.append(str(path.parent))
        elif path.is_dir() or not path.parent.is_dir() or (head is not None and other_format(path, head)):
            continue
        elif head is not None and (format_of(head) or is_claimed(path) or archives.is_archive(path)):
            chosen.append(str(path))
        else:
            chosen += [str(program) for format in FORMATS.values() for program in format.weights.loaders_of(path)]
    return list(dict.fromkeys(chosen))
