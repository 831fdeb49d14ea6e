"""ProgramDesc as a `Format`."""

import re
from collections.abc import Sequence

from analyzer._formats.format import Writer
from analyzer._formats.paddle.format import WEIGHT_SUFFIXES, PaddleFormat, PaddleReader
from analyzer._formats.paddle.runtime import PaddleRuntime, Probe
from analyzer._formats.runtime import Job, Runner
from analyzer._model.edit import Create, Edit, Source
from analyzer._model.rows import Graph


class _Reader(PaddleReader):
    max_bytes = 2**31 - 1  # protobuf's own limit

    def read_program(self, data: bytes) -> Graph:
        from analyzer._formats.program_desc.reader import read

        return read(data)


class _Writer(Writer):
    size_dtype = "int32"

    def write(self, source: Source, edit: Edit, create: Create) -> list[str]:
        from analyzer._formats.program_desc.writer import write

        return write(source, edit, create)


class _Runtime(PaddleRuntime):
    def load_with_probes(self, job: Job, probes: Sequence[Probe]) -> Runner:
        from analyzer._formats.program_desc.probes import load

        return load(job, probes)


class ProgramDesc(PaddleFormat):
    name, title, suffixes = "program_desc", "ProgramDesc", (".pdmodel", *WEIGHT_SUFFIXES)
    reader, writer, runtime = _Reader(), _Writer(), _Runtime()

    def recognises(self, head: bytes) -> bool:
        # Field 1 (a block), whose fields 1 and 2 are its index, 0, and its parent. U+FFFD there means a mangled file.
        return bool(re.match(rb"\n[\x80-\xff]{0,4}[\x00-\x7f]\x08\x00\x10(?!\xef\xbf\xbd)", head))
