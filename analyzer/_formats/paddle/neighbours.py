"""The Paddle programs in a folder. One in either format loads the same files of weights."""

from pathlib import Path

from analyzer._formats import sniff
from analyzer._formats.format import Content, Format
from analyzer._model.errors import OpgraphError, UnreadableFile
from analyzer._model.rows import Graph

FORMATS: list[Format] = []  # each adds itself


def programs_in(folder: Path) -> list[Path]:
    suffixes = {format.suffixes[0] for format in FORMATS}
    named = (p for p in sorted(folder.iterdir()) if p.suffix.lower() in suffixes or sniff.is_named_like_a_program(p))
    return [path for path in named if any(format.starts(path) for format in FORMATS)]


def read_program(path: Path) -> Graph:
    try:
        return next(format for format in FORMATS if format.starts(path)).read(Content(path.read_bytes()))
    except UnreadableFile as error:
        raise OpgraphError(f"{path} {error}") from None
