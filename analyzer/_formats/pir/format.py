"""PIR as a `Format`."""

import re

from analyzer._formats.paddle.format import WEIGHT_SUFFIXES, PaddleFormat
from analyzer._model.edit import Create, Edit, Source
from analyzer._model.rows import Graph


class Pir(PaddleFormat):
    name, title, suffixes = "pir", "PIR", (".json", *WEIGHT_SUFFIXES)
    max_bytes = 2**30

    def recognises(self, head: bytes) -> bool:
        return bool(
            re.match(rb'(\xef\xbb\xbf)?\s*\{(.*"base_code"\s*:|\s*"program"\s*:\s*\{\s*"regions")', head, re.DOTALL)
        )

    def read_program(self, data: bytes) -> Graph:
        from analyzer._formats.pir.reader import read

        return read(data)

    def write(self, source: Source, edit: Edit, create: Create) -> list[str]:
        from analyzer._formats.pir.writer import write

        return write(source, edit, create)
