"""The Paddle programs in a folder. One in either format loads the same files of weights."""

from analyzer._formats.format import Format
from analyzer._model.errors import OpgraphError, UnreadableFile
from analyzer._model.files import File
from analyzer._model.rows import Graph

FORMATS: list[Format] = []  # each subclass of PaddleFormat adds an instance of itself


def programs_in(folder: File) -> list[File]:
    return [
        path
        for path in sorted(folder.iterdir(), key=str)
        if any(
            (path.suffix.lower() in format.suffixes or format.claims(path)) and format.recognises_file(path)
            for format in FORMATS
        )
    ]


def read_program(path: File) -> Graph:
    try:
        with path.open("rb") as stream:
            return next(format for format in FORMATS if format.recognises_file(path)).reader.read(stream)
    except UnreadableFile as error:
        raise OpgraphError(f"{path} {error}") from None
