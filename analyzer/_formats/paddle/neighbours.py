"""The Paddle programs in a folder. One in either format loads the same files of weights."""

from pathlib import Path

from analyzer._formats.format import Content, Format
from analyzer._model.errors import OpgraphError, UnreadableFile
from analyzer._model.rows import Graph

FORMATS: list[Format] = []  # each adds itself


def programs_in(folder: Path) -> list[Path]:
    return [
        path
        for path in sorted(folder.iterdir())
        if any(
            (path.suffix.lower() in own.suffixes or own.claims(path)) and own.recognises_file(path) for own in FORMATS
        )
    ]


def read_program(path: Path) -> Graph:
    try:
        return next(format for format in FORMATS if format.recognises_file(path)).read(Content(path.read_bytes()))
    except UnreadableFile as error:
        raise OpgraphError(f"{path} {error}") from None
